"""matrix.json: every harness on every kind of task that it takes."""

import csv
import importlib
import json

from projects import Copy, metaharness
from samples import PROJECT

VARIANTS = json.loads((PROJECT / "matrix.json").read_bytes())["variants"]


def test_the_matrix_has_each_harness_on_the_tasks_that_it_takes():
    names = [file.stem for file in (PROJECT / "baseline/harnesses").glob("[a-z]*.py")]
    modules = {name: importlib.import_module(f"harnesses.{name}") for name in names}
    wanted = [(name, kind) for name, module in modules.items() for kind in module.TASKS]
    found = []
    for variant in VARIANTS:
        [task] = json.loads((PROJECT / variant["project_overrides"]["tasks_file"]).read_bytes())
        assert (variant["name"], variant["group"]) == (variant["env"]["HARNESS"], task["id"])
        found.append((variant["name"], task["id"]))
    assert len(names) == 16 and sorted(found) == sorted(wanted)


def test_a_pilot_meters_each_variant_as_the_harness_that_it_names(server, tmp_path):
    prices = {"input": 2, "output": 10}
    project = Copy(tmp_path, base_url=server.url, usd_per_million=prices)
    project.write("metaharness.json", project.config)
    matrix = json.loads((PROJECT / "matrix.json").read_bytes())
    chosen = [("single_shot", "code_gen"), ("self_consistency", "html_extract")]
    matrix["variants"] = [v for v in VARIANTS if (v["name"], v["group"]) in chosen]
    project.write("matrix.json", matrix)
    server.script = lambda seen: "{}"
    done = metaharness(project.folder, "experiment", "--config", "matrix.json", "--pilot", "--json")
    assert done.returncode == 0, done.stderr
    with open(json.loads(done.stdout)["paths"]["results_csv"], newline="") as file:
        rows = {row["config"]: row for row in csv.DictReader(file)}
    assert len(server.seen) == 6
    for column in ("tokens", "cost_usd"):
        one, five = (float(rows[name][column]) for name, _ in chosen)
        assert round(five / one, 6) == 5
