"""The frozen model, behind one interface for both providers' APIs.

The gateway sets the model's name, temperature and token limit, retries, and meters every call.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from common.errors import UsageError
from common.settings import Settings
from common.trace import Trace

# The SDKs insist on a name. The gateway replaces it.
MODEL_NAME = "frozen"


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, object]


@dataclass
class ToolCall:
    id: str
    name: str
    raw_arguments: str
    extra: dict[str, Any] = field(default_factory=dict)
    """The provider's own fields, which it wants back: Gemini's thought signature."""

    @property
    def arguments(self) -> dict[str, object] | None:
        """None unless the model wrote a whole JSON object."""
        try:
            value = json.loads(self.raw_arguments or "{}")
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


@dataclass
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    call_id: str = ""
    """The call that a tool message answers."""
    truncated: bool = False
    """Whether a reply ran into the token limit."""
    thinking: list[dict[str, Any]] = field(default_factory=list)
    """The reasoning as the provider gave it. A tool loop must send it back unchanged."""


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    temperature: float | None = None
    seed: int | None = None


class Api(Protocol):
    def complete(self, request: Request) -> Message: ...

    def stream(self, request: Request) -> Generator[Message, None, None]:
        """Yields the reply so far after each piece. Closing the generator hangs up."""


def load_api(settings: Settings) -> Callable[[], Api]:
    """Imports only the SDK in use: each takes a second or more, in every trial."""
    if settings.api == "anthropic":
        from common.anthropic_api import AnthropicApi

        return AnthropicApi
    from common.openai_api import OpenAiApi

    return lambda: OpenAiApi(settings.reasoning_effort)


def require_gateway(prefix: str) -> None:
    """Without an address the SDKs would call the provider, unmetered, with the user's own key."""
    for variable in (f"{prefix}_BASE_URL", f"{prefix}_API_KEY"):
        if not os.environ.get(variable):
            raise UsageError(f"{variable} is not set; add a `model` block to metaharness.json")


class Model:
    def __init__(self, api: Api, role: str, trace: Trace) -> None:
        self.api, self.role, self.trace = api, role, trace

    def ask(self, prompt: str) -> str:
        """One call with no history and no tools."""
        return self.reply([Message("user", prompt)]).text

    def sample(self, prompt: str, temperature: float, number: int) -> str:
        """Like ask, but drawn at random. Each number has its own seed, where the API takes one."""
        seed = (int(os.environ.get("METAHARNESS_SEED") or 0) + number) % 2**31
        request = Request(self.role, [Message("user", prompt)], (), temperature, seed)
        return self._noted(self.api.complete(request)).text

    def reply(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> Message:
        return self._noted(self.api.complete(Request(self.role, messages, tools)))

    def reply_until(
        self,
        enough: Callable[[Message], bool],
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
    ) -> Message:
        """Streams a reply, and hangs up as soon as there is enough of it."""
        reply = Message("assistant")
        with closing(self.api.stream(Request(self.role, messages, tools))) as stream:
            for reply in stream:
                if enough(reply):
                    self.trace.count("early_stops")
                    break
        return self._noted(reply)

    def _noted(self, reply: Message) -> Message:
        if reply.truncated:
            self.trace.count("truncated_replies")
        return reply
