"""A model server that gives scripted replies, in both providers' formats, streamed or not.

Of OpenAI's Responses API it knows only plain text that is not streamed.
"""

from __future__ import annotations

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 7


@dataclass
class Reply:
    text: str = ""
    calls: tuple = ()
    """Pairs of a tool's name and its arguments."""
    status: int = 200
    truncated: bool = False
    error: str = "scripted error"
    signature: str = ""
    """If it is set, the reply holds reasoning that is signed with it."""
    ending: str = "whole"
    """A stream is `whole`, is `cut` before its last events, or waits there for a `hang-up`."""


def call(name, /, **arguments):
    return Reply(calls=((name, arguments),))


class Seen:
    """A request, in the same terms for both APIs."""

    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body
        self.tools = [tool.get("function", tool)["name"] for tool in body.get("tools", [])]
        self.turns = []
        unanswered = []
        messages = body["input" if path.endswith("/responses") else "messages"]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        for message in messages:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if message["role"] == "tool":
                blocks = [{"tool_use_id": message["tool_call_id"], "content": content}]
            # What the providers insist on: each call is answered, once, before anything else.
            for block in blocks:
                if "tool_use_id" in block:
                    unanswered.remove(block["tool_use_id"])
                    self.turns.append(("tool", block["content"]))
                elif block["type"] == "tool_use":
                    unanswered.append(block["id"])
                elif block["type"] != "thinking":
                    assert not unanswered, "a tool call has no result"
                    assert block["text"] or "chat" in path, "an empty text block"
                    if block["text"] and message["role"] != "system":
                        self.turns.append((message["role"], block["text"]))
            unanswered += [each["id"] for each in message.get("tool_calls", [])]
        assert not unanswered, "a tool call has no result"
        self.text = "\n".join(text for _, text in self.turns)
        self.results = [text for role, text in self.turns if role == "tool"]


class Server(ThreadingHTTPServer):
    """`script` is a list of replies, or a function from a request to its reply."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.script, self.seen, self.faults = [], [], []
        self.hung_up = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        script = self.server.script
        try:
            seen = Seen(self.path, self.headers, body)
            self.server.seen.append(seen)
            reply = script(seen) if callable(script) else script.pop(0)
        except (AssertionError, IndexError, ValueError) as fault:
            self.server.faults.append(repr(fault))
            reply = Reply(status=400)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "api_error", "message": reply.error}}
            return self.send_json(reply.status, error)
        whole, events = FORMATS[self.path.split("?")[0]](reply, f"r{len(self.server.seen)}")
        if not body.get("stream"):
            return self.send_json(200, whole)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        content, closing = events
        self.send_events(content)
        if reply.ending == "hang-up":
            self.connection.settimeout(20)
            if self.connection.recv(1) == b"":
                self.server.hung_up.set()
        elif reply.ending == "whole":
            self.send_events(closing)
        return None

    def send_json(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, events):
        lines = []
        for event in events:
            if event and "type" in event:
                lines.append(f"event: {event['type']}\n")
            lines.append(f"data: {json.dumps(event) if event else '[DONE]'}\n\n")
        self.wfile.write("".join(lines).encode())


def pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat_completion(reply, name):
    calls = [
        {"id": f"{name}-{n}", "type": "function", "function": {"name": t, "arguments": as_json(a)}}
        for n, (t, a) in enumerate(reply.calls)
    ]
    if reply.signature:
        calls[0]["extra_content"] = {"google": {"thought_signature": reply.signature}}
    finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": name, "created": 0, "model": "scripted"}
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    content = [chunk({"content": piece}) for piece in pieces(reply.text)]
    for index, each in enumerate(calls):
        deltas = [{**each, "function": {"name": each["function"]["name"]}}]
        deltas += [{"function": {"arguments": p}} for p in pieces(each["function"]["arguments"])]
        content += [chunk({"tool_calls": [{"index": index, **delta}]}) for delta in deltas]
    return whole, (content, [chunk({}, finish), {**chunk({}), "choices": [], "usage": usage}, None])


def message(reply, name):
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [
        {"type": "tool_use", "id": f"{name}-{number}", "name": tool, "input": arguments}
        for number, (tool, arguments) in enumerate(reply.calls)
    ]
    if reply.signature:
        blocks.insert(
            0, {"type": "thinking", "thinking": "Let me see.", "signature": reply.signature}
        )
    stop = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": name, "type": "message", "role": "assistant", "model": "scripted"}
    opening = {**head, "content": [], "usage": {**usage, "output_tokens": 0}}
    content = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty, parts = {**block, "input": {}}, pieces(as_json(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in parts]
        content.append({"type": "content_block_start", "index": index, "content_block": empty})
        content += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        content.append({"type": "content_block_stop", "index": index})
    closing = [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return {**head, "content": blocks, "stop_reason": stop, "usage": usage}, (content, closing)


def response(reply, name):
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    done = {"id": name, "status": "completed"}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    output = [{**done, "type": "message", "role": "assistant", "content": [text]}]
    head = {**done, "object": "response", "created_at": 0, "model": "scripted"}
    return {**head, "output": output, "usage": usage}, None


FORMATS = {
    "/v1/chat/completions": chat_completion,
    "/v1/messages": message,
    "/v1/responses": response,
}
