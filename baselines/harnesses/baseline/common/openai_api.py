"""The Chat Completions API, through OpenAI's SDK."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import httpx2
import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from common.errors import HarnessError, OutageError, model_error
from common.model import MODEL_NAME, Message, Request, ToolCall, require_gateway

# The fields of a reply in which servers put reasoning that they want back with its tool calls.
THINKING = ("reasoning_content", "reasoning_details", "extra_content")
Sent = TypeVar("Sent")


class OpenAiApi:
    def __init__(self, effort: str) -> None:
        require_gateway("OPENAI")
        self.client = openai.OpenAI(max_retries=0, timeout=None)
        self.effort = effort

    def with_effort(self, request: Request, send: Callable[[dict[str, Any]], Sent]) -> Sent:
        """Current OpenAI models take tools on this API only with an effort of `none`.

        Other models cannot stop reasoning, or know no effort. They are asked again without one.
        """
        effort = {} if self.effort == "default" else {"reasoning_effort": self.effort}
        try:
            return send(body(request) | effort)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if self.effort != "none" or not re.search("reasoning|thinking", str(error), re.I):
                raise
        self.effort = "default"
        return send(body(request))

    def complete(self, request: Request) -> Message:
        create = self.client.chat.completions.create
        try:
            response: ChatCompletion = self.with_effort(request, lambda keys: create(**keys))
        except openai.APIError as error:
            raise model_error(error) from error
        if refusal := getattr(response, "error", None):
            raise HarnessError(f"the model call failed: {refusal}")
        if not getattr(response, "choices", None):
            raise OutageError(f"the server's reply is no chat completion: {response!s:.200}")
        choice = response.choices[0]
        calls = [
            ToolCall(call.id, call.function.name, call.function.arguments, extra_of(call))
            for call in choice.message.tool_calls or []
            if call.type == "function"
        ]
        text = choice.message.content or ""
        reply = Message("assistant", text, calls, truncated=choice.finish_reason == "length")
        keep_thinking(reply, choice.message)
        return reply

    def stream(self, request: Request) -> Generator[Message, None, None]:
        reply, finished = Message("assistant"), False
        calls: dict[int, ToolCall] = {}
        create = self.client.chat.completions.create
        try:
            chunks: openai.Stream[ChatCompletionChunk]
            chunks = self.with_effort(request, lambda keys: create(**keys, stream=True))
            with chunks:
                for choice in (choice for chunk in chunks for choice in chunk.choices):
                    reply.text += choice.delta.content or ""
                    keep_thinking(reply, choice.delta)
                    for piece in choice.delta.tool_calls or []:
                        call = calls.setdefault(piece.index, ToolCall(piece.id or "", "", ""))
                        call.extra |= extra_of(piece)
                        if piece.function:
                            call.name += piece.function.name or ""
                            call.raw_arguments += piece.function.arguments or ""
                    reply.calls = list(calls.values())
                    reply.truncated |= choice.finish_reason == "length"
                    finished |= choice.finish_reason is not None
                    yield reply
        except (openai.APIError, httpx2.TransportError) as error:
            raise model_error(error) from error
        if not finished:
            raise OutageError("the model's stream broke off")


def extra_of(part: openai.BaseModel) -> dict[str, Any]:
    """The fields that OpenAI's own API does not have, less a call's place in its reply."""
    fields = part.model_extra or {}
    return {key: value for key, value in fields.items() if value and key != "index"}


def keep_thinking(reply: Message, part: openai.BaseModel) -> None:
    if found := {key: value for key, value in extra_of(part).items() if key in THINKING}:
        reply.thinking.append(found)


def body(request: Request) -> dict[str, Any]:
    messages = [{"role": "system", "content": request.system}, *map(encode, request.messages)]
    tools = [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.schema},
        }
        for t in request.tools
    ]
    optional = {"tools": tools or None, "temperature": request.temperature, "seed": request.seed}
    given = {key: value for key, value in optional.items() if value is not None}
    return {"model": MODEL_NAME, "messages": messages, **given}


def encode(message: Message) -> dict[str, Any]:
    encoded: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.role == "tool":
        encoded["tool_call_id"] = message.call_id
    if message.calls:
        for key, value in (item for piece in message.thinking for item in piece.items()):
            # A stream gives texts and lists in pieces.
            is_piece = key in encoded and isinstance(value, str | list)
            encoded[key] = encoded[key] + value if is_piece else value
        # Servers refuse a history with arguments that are not JSON, even the model's own.
        encoded["tool_calls"] = [
            {
                **call.extra,
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": call.raw_arguments if call.arguments else "{}",
                },
            }
            for call in message.calls
        ]
    return encoded
