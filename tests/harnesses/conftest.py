"""Runs run.py's main against the scripted server, in this process, to import each SDK only once."""

import io
import json
import sys

import pytest
from samples import PROJECT
from scripted import Server

sys.path.insert(0, str(PROJECT / "baseline"))


@pytest.fixture
def server():
    with Server() as server:
        yield server
        server.shutdown()
    assert not server.faults


@pytest.fixture(params=["openai", "anthropic"])
def api(request):
    return request.param


class Played:
    """What one trial printed, traced and asked."""

    def __init__(self, status, printed, trace, seen):
        self.status, self.seen = status, seen
        self.output, self.errors = printed.out.rstrip("\n"), printed.err
        self.lines = [json.loads(line) for line in trace.read_text().splitlines()]
        self.tools = [event["tool"] for event in self.events("tool_call")]
        self.stop = next((event["reason"] for event in self.events("stop")), None)
        self.metrics = next((line["metrics"] for line in self.lines if "metrics" in line), None)

    def events(self, name):
        return [line for line in self.lines if line.get("event") == name]

    @property
    def fields(self):
        return json.loads(self.output)


@pytest.fixture
def play(server, api, monkeypatch, capsys, tmp_path):
    """Runs a harness on a task. It must ask for exactly the scripted replies."""
    import run

    def play(harness, task, *replies, status=0, **variables):
        server.script, server.seen = list(replies), []
        trace = tmp_path / "trace.jsonl"
        trace.write_text("")
        base_url = server.url + ("/v1" if api == "openai" else "")
        variables = {
            "HARNESS": harness,
            "HARNESS_API": api,
            f"{api.upper()}_BASE_URL": base_url,
            f"{api.upper()}_API_KEY": "trial-token",
            "METAHARNESS_TRACE_FILE": str(trace),
            **variables,
        }
        text = task if isinstance(task, str) else json.dumps(task)
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            patch.setattr(sys, "argv", ["run.py"])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
            played = Played(run.main(), capsys.readouterr(), trace, server.seen)
        assert (played.status, server.faults, server.script) == (status, [], []), played.errors
        return played

    return play
