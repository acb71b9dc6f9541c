"""`init --example prompt`, with the 1.7B model as the proposer and as the frozen model."""

import json

from projects import metaharness


def test_a_proposed_prompt_is_improved_on_held_out_tickets(larger_ollama, tmp_path):
    assert metaharness(tmp_path, "init", "--example", "prompt", ".").returncode == 0
    path = tmp_path / "metaharness.json"
    config = json.loads(path.read_text())
    config["model"].update(base_url=larger_ollama, name="smol")
    path.write_text(json.dumps(config))

    # Proposals are sampled and most of this model's fail, so a run may keep none. One that keeps
    # a prompt which passes three tickets stops there, and its verdict decides the test.
    for seed in range(3):
        options = f"--run-name {seed} --seed {seed} --repeats 1 --budget 8 --target 0.15"
        done = metaharness(tmp_path, "optimize", *options.split())
        print(f"\n{done.stdout}{done.stderr}")
        board = json.loads((tmp_path / f"runs/{seed}/indexes/leaderboard.json").read_text())
        if board["best_objective"] >= 0.15:
            break
    assert done.returncode == 0
    assert (board["verdict"]["on"], board["verdict"]["status"]) == ("test", "improved")
