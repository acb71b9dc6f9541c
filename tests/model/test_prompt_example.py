"""`init --example prompt`, with the 1.7B model as the proposer and as the frozen model."""

import json

from projects import metaharness


def test_a_proposed_prompt_is_improved_on_held_out_tickets(larger_ollama, tmp_path):
    assert metaharness(tmp_path, "init", "--example", "prompt", ".").returncode == 0
    path = tmp_path / "metaharness.json"
    config = json.loads(path.read_text())
    config["model"].update(base_url=larger_ollama, name="smol")
    path.write_text(json.dumps(config))

    # Proposals are sampled, and some fail. It stops at the first prompt that passes three tickets.
    options = "--run-name run --repeats 1 --budget 8 --target 0.15"
    done = metaharness(tmp_path, "optimize", *options.split())
    print(f"\n{done.stdout}{done.stderr}")
    assert done.returncode == 0
    verdict = json.loads((tmp_path / "runs/run/indexes/leaderboard.json").read_text())["verdict"]
    assert (verdict["on"], verdict["status"]) == ("test", "improved")
