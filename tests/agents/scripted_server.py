"""A scripted model server on loopback, for testing with real coding-agent CLIs.

It speaks OpenAI Responses (Codex), Gemini, Chat Completions (Pi) and Anthropic Messages (Claude).
A script is a function from a `Request` to an action. Requests that overlap call it side by side.

    with ScriptedServer(steps(Write("a.txt", "hi\\n"), Run("ls"), Answer("Done."))) as server:
        ...  # point a CLI at server.url, then look at server.requests

Every good reply reports the same usage: `INPUT_TOKENS`, `CACHED_TOKENS` and `OUTPUT_TOKENS`.
"""

from __future__ import annotations

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Union

INPUT_TOKENS = 1000
CACHED_TOKENS = 400
OUTPUT_TOKENS = 50

Json = dict[str, Any]


@dataclass(frozen=True)
class Write:
    """Create a file with the CLI's own file tool. The path is relative to its working folder."""

    path: str
    content: str


@dataclass(frozen=True)
class Run:
    """Run a shell command."""

    command: str


@dataclass(frozen=True)
class Use:
    """Call any tool of Claude Code or Gemini CLI."""

    tool: str
    arguments: Json


@dataclass(frozen=True)
class Answer:
    """End the turn with this text."""

    text: str = "Done."


@dataclass(frozen=True)
class Fail:
    """Reply with an HTTP error."""

    status: int
    message: str = ""
    headers: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Hang:
    """Send nothing until the server closes."""


Action = Union[Write, Run, Use, Answer, Fail, Hang]


@dataclass(frozen=True)
class Request:
    """One call of the model. `protocol` is `responses`, `gemini`, `chat` or `messages`."""

    protocol: str
    path: str
    text: str
    body: Json

    @property
    def tool_results(self) -> list[str]:
        """What the tools called so far in this conversation gave back, each as JSON text."""
        if self.protocol == "responses":
            found = [
                item for item in self.body["input"] if item.get("type") == "function_call_output"
            ]
        elif self.protocol == "gemini":
            parts = [part for content in self.body["contents"] for part in content["parts"]]
            found = [part for part in parts if "functionResponse" in part]
        elif self.protocol == "chat":
            found = [message for message in self.body["messages"] if message["role"] == "tool"]
        else:
            contents = [message["content"] for message in self.body["messages"]]
            blocks = [
                block for content in contents if isinstance(content, list) for block in content
            ]
            found = [block for block in blocks if block["type"] == "tool_result"]
        return [json.dumps(result) for result in found]

    @property
    def step(self) -> int:
        """0 for the first call of a conversation, then one more for each tool call."""
        return len(self.tool_results)


Script = Callable[[Request], Action]


def steps(*actions: Action) -> Script:
    """Plays the actions in order in every conversation, and answers once they are used up."""
    return lambda request: actions[request.step] if request.step < len(actions) else Answer()


def fail_first(count: int, failure: Action, then: Script) -> Script:
    """Meets the first `count` requests with `failure`."""
    failures = iter([failure] * count)
    return lambda request: next(failures, None) or then(request)


def _new_id() -> str:
    return uuid.uuid4().hex[:12]


def _sse(events: list[Json], *, named: bool) -> str:
    return "".join(
        (f"event: {e['type']}\n" if named else "") + f"data: {json.dumps(e)}\n\n" for e in events
    )


def _responses(action: Write | Run | Answer) -> str:
    item: Json
    if isinstance(action, Answer):
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": action.text}],
        }
    else:
        if isinstance(action, Write):
            lines = "".join(f"+{line}\n" for line in action.content.splitlines())
            patch = f"*** Begin Patch\n*** Add File: {action.path}\n{lines}*** End Patch"
            command = f"apply_patch <<'EOF'\n{patch}\nEOF"
        else:
            command = action.command
        arguments = json.dumps({"cmd": command})
        item = {
            "type": "function_call",
            "call_id": _new_id(),
            "name": "exec_command",
            "arguments": arguments,
        }
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response = {"id": _new_id()}
    events: list[Json] = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]
    return _sse(events, named=True)


def _gemini(action: Write | Run | Use | Answer) -> str:
    part: Json
    if isinstance(action, Answer):
        part = {"text": action.text}
    elif isinstance(action, Use):
        part = {"functionCall": {"name": action.tool, "args": action.arguments}}
    elif isinstance(action, Write):
        part = {
            "functionCall": {
                "name": "write_file",
                "args": {"file_path": action.path, "content": action.content},
            }
        }
    else:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": action.command}}}
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return _sse([{"candidates": [candidate], "usageMetadata": usage}], named=False)


def _chat(action: Write | Run | Answer) -> str:
    delta: Json
    if isinstance(action, Answer):
        delta, reason = {"content": action.text}, "stop"
    else:
        if isinstance(action, Write):
            name, arguments = "write", {"path": action.path, "content": action.content}
        else:
            name, arguments = "bash", {"command": action.command}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": _new_id(), "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
    }
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
    ]
    return _sse(chunks, named=False) + "data: [DONE]\n\n"


def _messages(action: Write | Run | Use | Answer, model: str) -> str:
    block: Json
    if isinstance(action, Answer):
        block, delta, reason = (
            {"type": "text", "text": ""},
            {"type": "text_delta", "text": action.text},
            "end_turn",
        )
    else:
        if isinstance(action, Use):
            name, arguments = action.tool, action.arguments
        elif isinstance(action, Write):
            name, arguments = "Write", {"file_path": action.path, "content": action.content}
        else:
            name, arguments = "Bash", {"command": action.command}
        block = {"type": "tool_use", "id": f"toolu_{_new_id()}", "name": name, "input": {}}
        delta, reason = (
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            "tool_use",
        )
    usage = {
        "input_tokens": INPUT_TOKENS - CACHED_TOKENS,
        "cache_read_input_tokens": CACHED_TOKENS,
        "output_tokens": 1,
    }
    message = {
        "id": f"msg_{_new_id()}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
    }
    events: list[Json] = [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        },
        {"type": "message_stop"},
    ]
    return _sse(events, named=True)


def _error(protocol: str, failure: Fail) -> str:
    message, kind, status = {
        400: ("Bad request", "invalid_request_error", "INVALID_ARGUMENT"),
        401: ("Invalid API key", "authentication_error", "UNAUTHENTICATED"),
        429: ("Rate limit reached", "rate_limit_error", "RESOURCE_EXHAUSTED"),
    }.get(failure.status, ("Internal server error", "api_error", "INTERNAL"))
    message = failure.message or message
    if protocol == "gemini":
        return json.dumps({"error": {"code": failure.status, "message": message, "status": status}})
    return json.dumps({"type": "error", "error": {"type": kind, "message": message}})


_PROTOCOLS = {
    "/responses": "responses",
    ":streamGenerateContent": "gemini",
    "/chat/completions": "chat",
    "/messages": "messages",
}


class ScriptedServer(ThreadingHTTPServer):
    """Serves `script` on a free loopback port for the length of a `with` block."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()

    def __enter__(self) -> ScriptedServer:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path = self.path.partition("?")[0]
        protocol = next(
            (name for ending, name in _PROTOCOLS.items() if path.endswith(ending)), None
        )
        if protocol is None:
            self.send_error(404)
            return
        request = Request(protocol, path, text, json.loads(text))
        self.server.requests.append(request)
        action = self.server.script(request)
        if isinstance(action, Hang):
            self.server.closing.wait()
        elif isinstance(action, Fail):
            self._reply(action.status, "application/json", _error(protocol, action), action.headers)
        elif protocol == "messages":
            self._reply(200, "text/event-stream", _messages(action, request.body["model"]))
        elif protocol == "gemini":
            self._reply(200, "text/event-stream", _gemini(action))
        elif isinstance(action, Use):
            self.send_error(501)
        else:
            encode = {"responses": _responses, "chat": _chat}[protocol]
            self._reply(200, "text/event-stream", encode(action))

    def _reply(
        self, status: int, content_type: str, body: str, headers: tuple[tuple[str, str], ...] = ()
    ) -> None:
        data = body.encode()
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the test output clean; `requests` is the log."""
