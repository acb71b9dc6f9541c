"""The project's place and data, and a small task of each kind with its answers."""

import json
from pathlib import Path

from scripted import call

PROJECT = Path(__file__).resolve().parents[2] / "baselines" / "harnesses"
PAGES = json.loads((PROJECT / "data" / "html_extract.json").read_bytes())
PROBLEMS = json.loads((PROJECT / "data" / "code_gen.json").read_bytes())

PAGE = {
    "type": "html_extract",
    "prompt": "Extract the product.",
    "fields": {"name": "its name", "price": "its price"},
    "html": "<p class=ad>Mug $1<div id=item><h1>Café lamp</h1><s>$12</s><b>$9</b></div>",
}
FIELDS = {"name": "Café lamp", "price": "$9"}
SUBMIT = call("submit_answer", **FIELDS)
SUBMIT_DECOY = call("submit_answer", name="Café lamp", price="$12")

PROBLEM = {
    "type": "code_gen",
    "prompt": 'def double(n):\n    """Return twice n."""\n',
    "tests": "def test_three():\n    assert double(3) == 6\n",
}
RIGHT = "def double(n):\n    return n * 2"
WRONG = "def double(n):\n    return n + 2"


def fenced(code):
    return f"Here it is:\n```python\n{code}\n```\nDone."


def select(selector):
    return call("css_select", selector=selector)
