"""The scripted models behind the docs' commands: one for agent CLIs, and one for harnesses."""

import json

from scripted import Server
from scripted_server import Answer, Run, ScriptedServer

RULE = "Register each new function in calc/registry.py."
OLLAMA_PORT = 11434
DIMENSIONS = ("relevance", "completeness", "depth", "specificity", "structure")
# One useful edit for each scene. Made again, it changes nothing.
EDIT = """
if [ -f train.py ]; then sed -i s/0.9/0.5/ train.py
elif [ -f prompt.txt ]; then echo 'Answer with a number.' > prompt.txt
elif [ -f n ]; then echo 11 > n
elif [ -f harness.json ]; then sed -i s/react/single_shot/ harness.json
else grep -q scripts/test.sh AGENTS.md || echo 'Run scripts/test.sh.' >> AGENTS.md
fi"""


def proposer(request):
    return Answer("Made one edit.") if request.step else Run(EDIT)


def frozen(seen):
    """A reviser, a judge that likes everything, and otherwise a model with nothing to say."""
    if seen.text.startswith("Revise"):
        return "".join(f"## Way {n}\n\nA way.\n\n" for n in range(5))
    if all(name in seen.text for name in DIMENSIONS):
        return json.dumps(dict.fromkeys(DIMENSIONS, 9) | {"issues": []})
    return "{}"


def serve_agents():
    """It also lists a model as Ollama does, for Codex with a local model."""
    server = ScriptedServer(proposer)

    class Handler(server.RequestHandlerClass):
        def do_GET(self):
            facts = {"version": "0.24.0", "models": [{"name": "gpt-oss:20b"}]}
            self._reply(200, "application/json", json.dumps(facts))

    server.RequestHandlerClass = Handler
    return server


def serve_frozen_model():
    """Listens at Ollama's port, which the docs name. The network is this test's own."""
    server = Server(OLLAMA_PORT)
    server.script = frozen
    return server
