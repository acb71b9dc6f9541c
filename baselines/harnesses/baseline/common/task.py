"""The two kinds of task: how each is read, put to the model and answered.

An answer is text: a JSON object of fields, or Python source.
"""

from __future__ import annotations

import ast
import doctest
import json
from dataclasses import dataclass, field

from common.errors import UsageError
from common.replies import code_in, json_values, syntax_error

HTML = "html_extract"
CODE = "code_gen"
ROLES = {
    HTML: "You extract data from web pages. Copy each value exactly as the page gives it.",
    CODE: "You write correct Python functions.",
}


@dataclass(frozen=True)
class Task:
    kind: str
    prompt: str
    """What to find, or the function's signature and docstring."""
    html: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    function: str = ""
    tests: str = ""
    """The visible tests. The hidden ones stay with the grader."""

    @staticmethod
    def parse(data: bytes) -> Task:
        """Reads a JSON task, or a bare function stub such as a HumanEval prompt."""
        try:
            text = data.decode("utf-8-sig")
            given = json.loads(text) if text.lstrip().startswith("{") else {"prompt": text}
        except ValueError as error:
            raise UsageError(f"the task on stdin is not valid UTF-8 JSON: {error}") from error

        def need(key: str, default: str | None = None) -> str:
            value = given.get(key, default)
            if not isinstance(value, str):
                raise UsageError(f"the task on stdin needs text under `{key}`")
            return value

        kind = need("type", CODE)
        if kind == CODE:
            function = last_function(need("prompt"))
            tests = need("tests", "") or example_tests(function)
            return Task(CODE, need("prompt"), function=function.name, tests=tests)
        if kind != HTML:
            raise UsageError(f"the task's `type` is `{kind}`; make it {HTML} or {CODE}")
        fields = given.get("fields")
        if not isinstance(fields, dict) or not fields:
            raise UsageError('the task on stdin needs `fields`, as in {"price": "what it costs"}')
        return Task(HTML, need("prompt"), html=need("html"), fields=fields)

    @property
    def role(self) -> str:
        return ROLES[self.kind]

    @property
    def brief(self) -> str:
        """The task without its page or tests."""
        if self.kind == CODE:
            return f"Complete this Python function.\n\n{self.prompt.strip()}"
        fields = "\n".join(f"- {name}: {meaning}" for name, meaning in self.fields.items())
        return f"{self.prompt}\nFields:\n{fields}"

    @property
    def in_full(self) -> str:
        if self.kind == CODE:
            return f"{self.brief}\n\nIt must pass tests like these:\n{self.tests}"
        return f"Page:\n{self.html}\n\n{self.brief}"

    @property
    def answer_format(self) -> str:
        if self.kind == CODE:
            return "Give the whole function in a ```python block."
        return f"Reply with one JSON object with the keys {', '.join(self.fields)}."

    def answer_in(self, text: str) -> str | None:
        """The answer in a reply's text, if there is one."""
        if self.kind == CODE:
            return code_in(text, self.function)
        answers = [self.submitted(value) for value in json_values(text)]
        return next((answer for answer in reversed(answers) if answer), None)

    def submitted(self, arguments: object) -> str | None:
        """The answer in the arguments of submit_answer, if there is one."""
        if not isinstance(arguments, dict):
            return None
        if self.kind == CODE:
            code = arguments.get("code")
            return code if isinstance(code, str) and code.strip() else None
        known = [name for name in self.fields if arguments.get(name) is not None]
        values = {name: str(arguments[name]) for name in known}
        return json.dumps(values, ensure_ascii=False) if values else None

    def is_complete(self, answer: str | None) -> bool:
        """Whether an html_extract answer has every field."""
        return answer is not None and json.loads(answer).keys() == self.fields.keys()

    def output(self, answer: str | None) -> str:
        """What the grader gets. Code follows the stub, whose imports and helpers it may use."""
        if answer is None:
            return ""
        if self.kind == HTML or "from __future__" in answer:
            return answer
        return f"{self.prompt.rstrip()}\n\n{answer}"


def last_function(stub: str) -> ast.FunctionDef:
    problem = syntax_error(stub)
    body = [] if problem else ast.parse(stub).body
    functions = [node for node in body if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise UsageError(
            "the task on stdin must be a JSON object, or a Python function with a docstring: "
            + (problem or "it defines no function")
        )
    return functions[-1]


def example_tests(function: ast.FunctionDef) -> str:
    """Visible tests from the docstring's `>>>` examples, for a task that brings none."""
    try:
        examples = doctest.DocTestParser().get_examples(ast.get_docstring(function) or "")
    except ValueError:
        examples = []
    checks = [f"assert {each.source.strip()} == {each.want.strip()}" for each in examples]
    checks = [check for check in checks if "\n" not in check and not syntax_error(check)]
    body = "\n    ".join(checks or [f"assert callable({function.name})"])
    return f"def test_examples():\n    {body}\n"
