"""Runs the coroutines of `async def` functions, whether or not the caller is in an event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future


class EventLoop:
    """One loop for a whole run, so that a client can keep its connections from call to call."""

    def __init__(self) -> None:
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True).start()
        self._loop, self._closed = self._started.result()

    async def _serve(self) -> None:
        closed = asyncio.Event()
        self._started.set_result((asyncio.get_running_loop(), closed))
        await closed.wait()

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        value, error = asyncio.run_coroutine_threadsafe(outcome(awaitable), self._loop).result()
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        """Cancels what still runs."""
        self._loop.call_soon_threadsafe(self._closed.set)


async def outcome(awaitable: Awaitable[object]) -> tuple[object, BaseException | None]:
    # A SystemExit that left the task would end the loop under the other calls.
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
