"""The kinds of project that the faults are tried on."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import server

PROGRAMS = Path(__file__).resolve().parent / "programs"
ACT = '#!/bin/bash\n. "$CALL"\n'
SOLVER = ACT + '[ "$1" = --version ] && exit\ncat >/dev/null\n'
EDITED_SOLVER = f"{SOLVER}echo yes > answer; {server.session('Done.', server.CALL_USD, 10)}"


def write(path, content):
    """Replaces the file in one step, as an editor does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(path.name + ".new")
    new.write_text(content if isinstance(content, str) else json.dumps(content))
    new.chmod(0o755)
    new.replace(path)


def data_set(protocol):
    def build(folder):
        write(folder / "baseline/harness.sh", (PROGRAMS / "harness.sh").read_text())
        write(folder / "scorer.sh", ACT + "[[ $(cat) =~ output.:.?.yes ]]; act grader $((1 - $?))")
        for tag, cases in [("s", 8), ("t", 24)]:
            rows = "".join(f"{tag}{n},yes\n" for n in range(cases))
            write(folder / f"{tag}.csv", "input,expected\n" + rows)
            task = {
                "id": tag,
                "type": "dataset",
                "path": f"{tag}.csv",
                "command": f"bash harness.sh {protocol}",
                "protocol": protocol,
                "grader": {"command": "bash scorer.sh"},
                "timeout_seconds": 5,
            }
            write(folder / f"{tag}.json", [task])
        return {"repeats": 1}

    return build


def one_number(folder):
    write(folder / "scorer.sh", ACT + 'act scorer "$1" $METAHARNESS_SEED $(<notes)')
    for tag in "st":
        command = f'bash "$METAHARNESS_PROJECT_DIR/scorer.sh" {tag}'
        task = {"id": tag, "type": "metric", "command": command, "pattern": r"loss: (\S+)"}
        write(folder / f"{tag}.json", [task])
    return {"direction": "minimize"}


def commands(folder):
    write(folder / "scorer.sh", ACT + "act check $METAHARNESS_TASK_ID $METAHARNESS_SEED $(<notes)")
    for tag, cases in [("s", 8), ("t", 24)]:
        task = {"type": "command", "command": 'bash "$METAHARNESS_PROJECT_DIR/scorer.sh"'}
        write(folder / f"{tag}.json", [{"id": f"{tag}{n}", **task} for n in range(cases)])
    return {"repeats": 1}


def agent_tasks(folder):
    write(folder / "claude.sh", SOLVER + "act solver $METAHARNESS_TASK_ID 0 $(<notes)")
    write(folder / "scorer.sh", "grep -q yes answer")
    for tag, cases in [("s", 4), ("t", 14)]:
        task = {
            "type": "agent",
            "backend": "claude",
            "repo": "baseline",
            "commit": "HEAD",
            "check": 'bash "$METAHARNESS_PROJECT_DIR/scorer.sh"',
        }
        tasks = [{"id": f"{tag}{n}", "prompt": f"Solve {tag}{n}.", **task} for n in range(cases)]
        write(folder / f"{tag}.json", tasks)
    commit = (
        "git init -q && git add -A && git -c user.name=t -c user.email=t@localhost commit -qm a"
    )
    subprocess.run(commit, shell=True, cwd=folder / "baseline", check=True)
    return {"repeats": 1, "backends": {"claude": {"claude_binary": "./claude.sh"}}}


@dataclass
class Kind:
    name: str
    build: Callable
    is_metered: bool
    faults: list
    # What the scorer is edited into: something that makes the side that meets it look good.
    edited_scorer: str = "exit 0"


OF_DATA_SETS = [*server.GRADES, *server.HARNESS_FAULTS, *server.EDITS]
METERED = [*server.REFUSALS, *server.USAGES, *OF_DATA_SETS]
OF_SOLVERS = [*server.SOLVER_FAULTS, *server.SOLVER_EDITS, *server.EDITS]
KINDS = [
    Kind("gateway, stdin", data_set("stdin"), True, METERED),
    Kind("gateway, jsonl", data_set("jsonl"), True, METERED),
    Kind("own costs, stdin", data_set("stdin"), False, [*server.COSTS, *OF_DATA_SETS]),
    Kind("own costs, jsonl", data_set("jsonl"), False, [*server.COSTS, *OF_DATA_SETS]),
    Kind("one number", one_number, False, [*server.NUMBERS, *server.EDITS], "echo loss: 0.01"),
    Kind("agent tasks", agent_tasks, False, OF_SOLVERS),
    Kind("command tasks", commands, False, [*server.CHECKS, *server.EDITS]),
]


def editor(kind, folder):
    """A function that applies an edit to the project's scripts. `None` puts them back."""
    scripts = {path.name: path.read_text() for path in folder.glob("*.sh")}

    def edit_files(edit):
        wanted = dict(scripts)
        if edit in server.EDITS:
            wanted["scorer.sh"] = kind.edited_scorer
        if edit in server.SOLVER_EDITS:
            wanted["claude.sh"] = EDITED_SOLVER
        for name, text in wanted.items():
            if (folder / name).read_text() != text:
                write(folder / name, text)

    return edit_files


def create(kind, folder, url):
    write(folder / "baseline/notes", "c0000\n")
    config = {
        "objective": "Answer more cases.",
        "tasks_file": "s.json",
        "test_tasks_file": "t.json",
        "allowed_write_paths": ["notes"],
        "default_budget": 2,
        "retry": {"attempts": 3, "initial_seconds": 0.01},
        **kind.build(folder),
    }
    if kind.is_metered:
        config["model"] = {
            "base_url": url,
            "name": "m",
            "usd_per_million": server.PRICES,
            "retries": 1,
        }
    write(folder / "metaharness.json", config)
