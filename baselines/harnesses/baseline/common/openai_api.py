"""The Chat Completions API, through OpenAI's SDK."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import httpx2
import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from common.errors import OutageError, model_error
from common.model import MODEL_NAME, Message, Request, ToolCall, require_gateway


class OpenAiApi:
    def __init__(self) -> None:
        require_gateway("OPENAI")
        self.client = openai.OpenAI(max_retries=0, timeout=None)

    def complete(self, request: Request) -> Message:
        try:
            response: ChatCompletion = self.client.chat.completions.create(**body(request))
        except openai.APIError as error:
            raise model_error(error) from error
        if not getattr(response, "choices", None):
            raise OutageError(f"the server's reply is no chat completion: {response!s:.200}")
        choice = response.choices[0]
        calls = [
            ToolCall(call.id, call.function.name, call.function.arguments)
            for call in choice.message.tool_calls or []
            if call.type == "function"
        ]
        text = choice.message.content or ""
        return Message("assistant", text, calls, truncated=choice.finish_reason == "length")

    def stream(self, request: Request) -> Generator[Message, None, None]:
        reply, finished = Message("assistant"), False
        calls: dict[int, ToolCall] = {}
        try:
            chunks: openai.Stream[ChatCompletionChunk]
            chunks = self.client.chat.completions.create(**body(request), stream=True)
            with chunks:
                for choice in (choice for chunk in chunks for choice in chunk.choices):
                    reply.text += choice.delta.content or ""
                    for piece in choice.delta.tool_calls or []:
                        call = calls.setdefault(piece.index, ToolCall(piece.id or "", "", ""))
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
        # Servers refuse a history with arguments that are not JSON, even the model's own.
        encoded["tool_calls"] = [
            {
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
