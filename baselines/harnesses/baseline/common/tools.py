"""The tools of both kinds of task. Every use goes into the trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from bs4 import BeautifulSoup, Tag
from soupsieve import SelectorSyntaxError

from common.model import ToolSpec
from common.python import run_pytest, run_script
from common.replies import syntax_error
from common.task import CODE, HTML, Task
from common.trace import Trace

SUBMIT = "submit_answer"
NAMES = {
    HTML: ("read_html", "css_select", "extract_text", SUBMIT),
    CODE: ("check_syntax", "run_tests", "run_python", SUBMIT),
}
MOST_CHARACTERS = 20_000
MOST_MATCHES = 10
MOST_PER_MATCH = 600


@dataclass(frozen=True)
class Outcome:
    ok: bool
    text: str


def spec(name: str, description: str, parameters: Mapping[str, str]) -> ToolSpec:
    """A tool whose parameters are all required strings."""
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema: dict[str, object] = {
        "type": "object",
        "properties": properties,
        "required": list(parameters),
        "additionalProperties": False,
    }
    return ToolSpec(name, description, schema)


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} [{len(text) - most} more characters]"


def text_of(element: Tag) -> str:
    return " ".join(element.get_text(" ").split())


class Toolbox:
    """The tools that one harness offers: all for its kind of task, or those in `names`."""

    def __init__(self, task: Task, trace: Trace, names: Sequence[str] = ()) -> None:
        self.task, self.trace = task, trace
        source = {"code": "Python source"}
        specs = [
            spec("read_html", "Returns the page's source.", {}),
            spec("css_select", "Returns the matching elements.", {"selector": "A CSS selector"}),
            spec("extract_text", "Returns the page's text, without markup.", {}),
            spec("check_syntax", "Parses code without running it.", source),
            spec("run_tests", "Runs the visible tests on the function.", source),
            spec("run_python", "Runs a script and returns what it prints.", source),
            spec(SUBMIT, "Gives the final answer.", task.fields or source),
        ]
        self.specs = {each.name: each for each in specs if each.name in (names or NAMES[task.kind])}

    def use(self, name: str, arguments: Mapping[str, object] | None) -> Outcome:
        return self.record(name, arguments, self.execute(name, arguments))

    def record(self, name: str, arguments: object, outcome: Outcome) -> Outcome:
        self.trace.count("tool_calls")
        result = clip(outcome.text, MOST_PER_MATCH)
        self.trace.event("tool_call", tool=name, arguments=arguments, ok=outcome.ok, result=result)
        return outcome

    def execute(self, name: str, arguments: Mapping[str, object] | None) -> Outcome:
        """Runs a tool. A model's mistake is an outcome that it can read, never an exception."""
        if name not in self.specs:
            return Outcome(False, f"There is no tool {name}. Use {', '.join(self.specs)}.")
        if name == SUBMIT:
            usable = self.task.submitted(arguments) is not None
            return Outcome(usable, "Submitted." if usable else "The arguments hold no answer.")
        if name == "read_html":
            return Outcome(True, clip(self.task.html, MOST_CHARACTERS))
        if name == "extract_text":
            return Outcome(True, clip(text_of(self.page), MOST_CHARACTERS))
        tools: dict[str, tuple[str, Callable[[str], Outcome]]] = {
            "css_select": ("selector", self.css_select),
            "check_syntax": ("code", self.check_syntax),
            "run_tests": ("code", self.run_tests),
            "run_python": ("code", self.run_python),
        }
        key, tool = tools[name]
        value = (arguments or {}).get(key)
        return tool(value) if isinstance(value, str) else Outcome(False, f"Give `{key}` as text.")

    @cached_property
    def page(self) -> BeautifulSoup:
        # html5lib repairs broken markup as a browser does.
        return BeautifulSoup(self.task.html, "html5lib")

    def select(self, selector: str) -> list[Tag] | None:
        """The matching elements, or None if this is no selector."""
        try:
            return list(self.page.select(selector))
        except (SelectorSyntaxError, NotImplementedError):
            return None

    def css_select(self, selector: str) -> Outcome:
        found = self.select(selector)
        if not found:
            return Outcome(False, "Not a valid CSS selector." if found is None else "No match.")
        lines = [clip(" ".join(str(each).split()), MOST_PER_MATCH) for each in found[:MOST_MATCHES]]
        if len(found) > MOST_MATCHES:
            lines.append(f"[{len(found) - MOST_MATCHES} more matches]")
        return Outcome(True, "\n".join(lines))

    def check_syntax(self, code: str) -> Outcome:
        problem = syntax_error(code)
        return Outcome(problem is None, problem or "The syntax is valid.")

    def run_tests(self, code: str) -> Outcome:
        passed, output = run_pytest(self.task.output(code), self.task.tests)
        return Outcome(passed, "All visible tests passed." if passed else output or "Failed.")

    def run_python(self, code: str) -> Outcome:
        succeeded, output = run_script(code)
        return Outcome(succeeded, output or "It printed nothing.")
