"""Gives a block that is no shell command to the binary, in the role that its page gives it."""

import csv
import gzip
import io
import json
import re

import scenes
from models import OLLAMA_PORT
from pages import Drift
from place import ROOT

MODEL = {"base_url": f"http://127.0.0.1:{OLLAMA_PORT}", "name": "scripted"}
STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//.*')


def parse(text):
    try:
        return json.loads(STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))
    except ValueError as error:
        raise Drift(f"not JSON: {error}") from error


def config(place, block):
    scenes.number(place)
    keys = place.json("metaharness.json") | parse(block.text)
    place.write("metaharness.json", keys)
    tasks = [{"id": f"t{n}", "type": "metric", "command": "cat n"} for n in range(12)]
    place.write("tasks.json", tasks)
    for model in filter(None, map(keys.get, ("model", "judge"))):
        place.env[model.get("api_key_env", "NO_KEY")] = "not-a-real-key"
    # With --quick, nothing that the snippet names is run or contacted.
    place.shell("metaharness check --quick")


def task(place, block):
    """Makes the data set or the commits that the task names."""
    spec = parse(block.text)
    scenes.small_repository(place)
    keys = {"objective": "Pass.", "baseline_dir": ".", "allowed_write_paths": ["AGENTS.md"]}
    place.write("metaharness.json", keys | {"default_backend": "claude", "model": MODEL})
    place.write("tasks.json", f"[{block.text}]")
    for key, commit in (("commit", "HEAD~1"), ("check_commit", "HEAD")):
        if key in spec:
            place.shell(f"git tag {spec[key]} {commit}")
    if spec["type"] == "dataset":
        write_data(place.dir / spec["path"], spec)
    place.shell("metaharness check --quick")


def write_data(file, spec):
    inputs = spec.get("input", "input")
    columns = dict.fromkeys([inputs] if isinstance(inputs, str) else inputs, "a")
    columns[spec.get("expected", "expected")] = (
        "A" if spec.get("grader") == "choice" else "assert True"
    )
    rows = [columns | {spec.get("case_id", "id"): case} for case in spec.get("cases", ["1"])]
    text = io.StringIO()
    if "rows" in spec:
        json.dump({spec["rows"]: rows}, text)
    elif ".json" in file.name:
        text.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        csv.writer(text).writerows([rows[0].keys(), *(row.values() for row in rows)])
    data = text.getvalue().encode()
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(gzip.compress(data) if file.suffix == ".gz" else data)


def optimize(place, block, flags, tasks=None, **keys):
    """Runs a small project with the block in $SNIPPET, and returns the ledger's last row."""
    scenes.number(place)
    place.write("metaharness.json", {"objective": "Raise n.", **keys})
    place.write("cases.csv", "input,expected\nhello,{}\n")
    if tasks:
        place.write("tasks.json", tasks)
    place.env["SNIPPET"] = block.text
    place.shell(f"metaharness optimize --run-name r {flags}")
    place.require_no_crash()
    return json.loads(place.shell("metaharness ledger --json"))[-1]


def first_trial(place):
    trials = place.dir / "runs/r/candidates/c0000/evaluation/trials.jsonl"
    return json.loads(trials.read_text().splitlines()[0])


def require_same(shown, recorded):
    """Each key that the page shows must have reached the run."""
    if lost := {key: value for key, value in shown.items() if recorded.get(key) != value}:
        raise Drift(f"the run did not take {lost}")


def score(place, block):
    tasks = [{"id": "t", "type": "metric", "command": 'echo "$SNIPPET"'}]
    optimize(place, block, "--budget 0", tasks)
    require_same(parse(block.text), first_trial(place))


def summary(place, block):
    row = optimize(place, block, """--proposer-command 'echo 11 > n; echo "$SNIPPET"'""")
    result = place.json("runs/r/candidates/c0001/proposal/result.json")
    require_same(parse(block.text), row | result | result["token_usage"])


def manifest(place, block):
    command = 'echo 11 > n; echo "$SNIPPET" > .metaharness/change_manifest.json'
    row = optimize(place, block, f"--proposer-command '{command}'")
    require_same({key: value for key, value in parse(block.text).items() if value}, row)


def harness(place, block):
    """It must get the model's answer through the gateway, or else add a metric to its trial."""
    command = {"python": "python3", "sh": "bash -e"}[block.language] + ' -c "$SNIPPET"'
    tasks = [{"id": "t", "type": "dataset", "path": "cases.csv", "command": command}]
    optimize(place, block, "--budget 0 --repeats 1", tasks, model=MODEL)
    trial = first_trial(place)
    if trial["status"] != "passed" and not any(
        f'"{key}"' in block.text for key in trial["metrics"]
    ):
        raise Drift(f"it gave no answer and no metric: {trial}")


def program(place, block):
    """It runs with the package of python/, and `openai.OpenAI()` reaches the scripted model."""
    place.write("program.py", block.text)
    place.write("questions.csv", "question,answer\n" + "".join(f"{n}+1,{n + 1}\n" for n in (1, 2)))
    place.env["PYTHONPATH"] = str(ROOT / "python")
    place.env |= {"OPENAI_BASE_URL": MODEL["base_url"] + "/v1", "OPENAI_API_KEY": "not-a-real-key"}
    place.shell("python3 -B program.py")
    place.require_no_crash()
    if not list(place.dir.glob("runs/*/candidates/c0001/evaluation/trials.jsonl")):
        raise Drift("it made no run with a scored candidate")


KINDS = {kind.__name__: kind for kind in (config, task, score, summary, manifest, harness, program)}


def kind_of(block):
    """What a JSON block is if its page does not say."""
    value = parse(block.text)
    if not isinstance(value, dict):
        raise Drift("show one object: a task, or keys of a config")
    return "task" if {"id", "type"} <= value.keys() else "config"
