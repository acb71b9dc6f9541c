"""A real, small model behind the gateway. Figures are printed; assertions leave a margin, since
another CPU may round its way to other tokens."""

import gzip
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from projects import Copy, dataset, metaharness, read_lines

HERE = Path(__file__).parent
DATA = os.environ.get("METAHARNESS_DATA")
HUMANEVAL = f"{DATA}/humaneval/HumanEval.jsonl.gz"
# Model-written one-liners, none chosen or dropped for its result. The first four are searched on.
FUNCTIONS = HERE / "functions.jsonl"
# Chosen as easy: on a random sample this model would show little with either harness.
HUMANEVAL_SEARCH = [22, 30, 42]
HUMANEVAL_EASY = [2, 7, 13, 23, 27, 28, 29, 35, 53, 60]
PAGES = ["kettle", "flight-board", "parcel-tracking"]
PROBLEMS = ["clamp", "count-vowels", "compare-versions"]


def humaneval(numbers):
    return {
        **dataset("code_gen"),
        "id": "humaneval",
        "path": HUMANEVAL,
        "input": "prompt",
        "expected": "test",
        "case_id": "task_id",
        "cases": [f"HumanEval/{number}" for number in numbers],
    }


def total(trials, metric):
    return sum(trial["metrics"].get(metric, 0) for trial in trials)


def optimize_the_naive_harness(ollama, folder, search, test, max_tokens):
    """The one edit is scripted: it takes the code out of the reply's fence."""
    project = Copy(folder, base_url=ollama, name="smol", temperature=0, max_tokens=max_tokens)
    for source, tree in (("naive.py", "baseline"), ("edited.py", "edits/1")):
        (project.folder / tree / "harnesses").mkdir(parents=True, exist_ok=True)
        shutil.copy(HERE / "harnesses" / source, project.folder / tree / "harnesses/plain.py")
    project.use(search, test)
    project.config["backends"] = {"fake": {"edits_dir": "edits"}}
    project.optimize("run", "--backend", "fake", "--budget", "1", HARNESS="plain")

    run = project.folder / "runs/run"
    verdict = json.loads((run / "indexes/leaderboard.json").read_text())["verdict"]
    print()
    for path in sorted(run.glob("candidates/*/evaluation/*trials.jsonl")):
        trials = read_lines(path)
        failed = [trial["case"] for trial in trials if trial["status"] != "passed"]
        tokens = f"{total(trials, 'input_tokens')} + {total(trials, 'output_tokens')} tokens"
        print(f"{path.relative_to(run)}: {len(trials)} trials, {tokens}, failed {failed}")
        assert all(trial["metrics"]["model_calls"] == 1 for trial in trials)
        assert total(trials, "output_tokens") > 0 == total(trials, "estimated_calls")
    print(json.dumps(verdict))
    assert (verdict["on"], verdict["status"]) == ("test", "improved")


def test_the_edit_is_improved_on_24_one_liners(ollama, tmp_path):
    names = [case["id"] for case in read_lines(FUNCTIONS)]
    search, test = (
        {**dataset("code_gen", *cases), "path": str(FUNCTIONS)} for cases in (names[:4], names[4:])
    )
    optimize_the_naive_harness(ollama, tmp_path, search, test, max_tokens=80)


@pytest.mark.skipif(not DATA, reason="METAHARNESS_DATA holds no HumanEval")
@pytest.mark.usefixtures("only_full")
def test_the_edit_is_improved_on_34_humaneval_problems(ollama, tmp_path):
    with gzip.open(HUMANEVAL) as lines:
        lengths = [len(json.loads(line)["prompt"]) for line in lines]
    unused = [n for n in range(len(lengths)) if n not in HUMANEVAL_SEARCH + HUMANEVAL_EASY]
    shortest = sorted(unused, key=lengths.__getitem__)[:24]
    search, test = humaneval(HUMANEVAL_SEARCH), humaneval(HUMANEVAL_EASY + shortest)
    optimize_the_naive_harness(ollama, tmp_path, search, test, max_tokens=160)


def score(ollama, folder, harness, api, task, model="smol"):
    project = Copy(folder, base_url=ollama, name=model, temperature=0, max_tokens=200)
    project.use(task)
    trials = project.score(harness, api, HARNESS_MAX_TURNS="3")
    stops = Counter(line["reason"] for line in project.trace(harness, api) if "reason" in line)
    names = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "truncated_replies")
    figures = {name: total(trials, name) for name in names}
    figures["field_accuracy"] = [trial["metrics"].get("field_accuracy") for trial in trials]
    passed = [trial["case"] for trial in trials if trial["status"] == "passed"]
    print(f"\n{len(passed)} of {len(trials)} passed {passed}, {dict(stops)}, {figures}")
    assert stops.total() == len(trials) and not stops.keys() & {"request_refused", "bad_usage"}
    assert all(trial["metrics"]["output_tokens"] > 0 for trial in trials)
    return trials


def test_the_messages_api_works(ollama, tmp_path):
    task = dataset("code_gen", *PROBLEMS)
    assert any(
        trial["score"] for trial in score(ollama, tmp_path, "single_shot", "anthropic", task)
    )


@pytest.mark.usefixtures("only_full")
@pytest.mark.parametrize(
    ("harness", "kind"),
    [
        ("single_shot", "html_extract"),
        ("single_shot", "code_gen"),
        ("chain_of_thought", "code_gen"),
    ],
)
def test_a_single_call_harness_runs(ollama, tmp_path, harness, kind):
    task = dataset(kind, *(PAGES if kind == "html_extract" else PROBLEMS))
    trials = score(ollama, tmp_path, harness, "openai", task)
    assert total(trials, "model_calls") == len(trials) and any(trial["output"] for trial in trials)


@pytest.mark.usefixtures("only_full")
@pytest.mark.parametrize(
    ("harness", "api"), [("react", "openai"), ("streaming_react", "anthropic")]
)
def test_a_tool_using_harness_runs(ollama, tmp_path, harness, api):
    trials = score(ollama, tmp_path, harness, api, dataset("html_extract", *PAGES), "smol-tools")
    assert total(trials, "tool_calls") > 0


@pytest.mark.usefixtures("only_full")
def test_refine_scores_the_draft_and_writes_its_best_version(ollama, tmp_path):
    draft = "## Cache\n\nUse a cache.\n\n## Other\n\nDo other things too.\n"
    (tmp_path / "tips.md").write_text(draft)
    task = "Give exactly three ways to make a slow test suite faster."
    model = ["--base-url", ollama, "--model", "smol", "--temperature", "0", "--max-tokens", "200"]
    done = metaharness(tmp_path, "refine", "tips.md", "--task", task, "--run-name", "run", *model)
    print(f"\n{done.stdout}{done.stderr}")
    traces = (tmp_path / "runs/run/candidates/c0000/evaluation").rglob("*.trace.jsonl")
    lines = [line for path in traces for line in read_lines(path)]
    assert done.returncode == 0 and re.search(r"^round 1: \d", done.stdout, re.MULTILINE)
    assert {"model_call", "judgement"} <= {line["event"] for line in lines}
    assert (tmp_path / "tips.md").read_text() == draft
    assert (tmp_path / "tips.refined.md").read_text()
