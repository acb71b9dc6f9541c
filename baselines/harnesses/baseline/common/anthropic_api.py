"""The Messages API, through Anthropic's SDK."""

from __future__ import annotations

import json
from collections.abc import Generator
from typing import Any

import anthropic
import httpx2
from anthropic.types import RawMessageStreamEvent

from common.errors import OutageError, model_error
from common.model import MODEL_NAME, Message, Request, ToolCall, require_gateway

# This API requires a limit. The config's `max_tokens` lowers it.
MAX_TOKENS = 2048
THINKING = ("thinking", "redacted_thinking")


class AnthropicApi:
    def __init__(self) -> None:
        require_gateway("ANTHROPIC")
        self.client = anthropic.Anthropic(max_retries=0, timeout=None)

    def complete(self, request: Request) -> Message:
        try:
            response: anthropic.types.Message = self.client.messages.create(**body(request))
        except anthropic.APIError as error:
            raise model_error(error) from error
        if getattr(response, "type", None) != "message":
            raise OutageError(f"the server's reply is no message: {response!s:.200}")
        reply = Message("assistant", truncated=response.stop_reason == "max_tokens")
        for block in response.content or []:
            if block.type == "text":
                reply.text += block.text
            elif block.type == "tool_use":
                reply.calls.append(ToolCall(block.id, block.name, json.dumps(block.input)))
            elif block.type in THINKING:
                reply.thinking.append(block.to_dict())
        return reply

    def stream(self, request: Request) -> Generator[Message, None, None]:
        reply, finished = Message("assistant"), False
        try:
            events: anthropic.Stream[RawMessageStreamEvent]
            events = self.client.messages.create(**body(request), stream=True)
            with events:
                for event in events:
                    if event.type == "content_block_start":
                        block = event.content_block
                        if block.type == "tool_use":
                            reply.calls.append(ToolCall(block.id, block.name, ""))
                        elif block.type in THINKING:
                            reply.thinking.append(block.to_dict())
                    elif event.type == "content_block_delta":
                        if event.delta.type == "text_delta":
                            reply.text += event.delta.text
                        elif event.delta.type == "input_json_delta":
                            reply.calls[-1].raw_arguments += event.delta.partial_json
                        elif event.delta.type == "thinking_delta":
                            reply.thinking[-1]["thinking"] += event.delta.thinking
                        elif event.delta.type == "signature_delta":
                            reply.thinking[-1]["signature"] = event.delta.signature
                    elif event.type == "message_delta":
                        reply.truncated, finished = event.delta.stop_reason == "max_tokens", True
                    yield reply
        except (anthropic.APIError, httpx2.TransportError) as error:
            raise model_error(error) from error
        if not finished:
            raise OutageError("the model's stream broke off")


def body(request: Request) -> dict[str, Any]:
    # Roles must alternate, so tool results and the user's next words share one message.
    messages: list[dict[str, Any]] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += blocks(message)
    encoded: dict[str, Any] = {
        "model": MODEL_NAME,
        "max_tokens": MAX_TOKENS,
        "system": request.system,
        "messages": messages,
    }
    if request.tools:
        encoded["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
    if request.temperature is not None:
        # The SDK has no argument for it.
        encoded["extra_body"] = {"temperature": request.temperature}
    return encoded


def blocks(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}]
    found: list[dict[str, Any]] = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments or {}}
        for call in message.calls
    ]
    if message.text.strip():
        found.insert(0, {"type": "text", "text": message.text})
    # An empty message is refused.
    return message.thinking + (found or [{"type": "text", "text": "(no reply)"}])
