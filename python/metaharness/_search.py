"""Runs `metaharness optimize`, and serves its requests until it ends.

Other threads only put work on a queue. The calling thread does that work, so it alone prints and
replies, and no result that Ctrl-C may have spoiled reaches the run.
"""

from __future__ import annotations

import contextlib
import contextvars
import json
import os
import queue
import signal
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from ._calls import Calls, Reply, headline
from ._errors import Error
from ._program import environment, failure

HERE = Path(__file__).parent
INTERRUPTED = 130
# How long the program gets to save the latest result before it is interrupted.
SECONDS_TO_SAVE = 1.0
HOW_TO_RESUME = "To continue it, call `optimize` again with resume=True.\n"

Send = Callable[[dict[str, object]], None]


class Search:
    """One start of the program. It removes `folder` when it ends."""

    def __init__(self, calls: Calls, folder: Path, jobs: int, progress: bool) -> None:
        self._calls = calls
        self._folder = folder
        self._jobs = jobs
        self._progress = progress
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._has_ended = threading.Event()
        self._is_interrupted = False
        self._last_reply = time.monotonic() - SECONDS_TO_SAVE
        self._stderr: list[str] = []
        self._problems: set[str] = set()

    def run(self, command: list[str]) -> dict[str, Any]:
        """Returns the JSON that the command has printed."""
        socket = str(self._folder / "socket")
        variables = {
            "METAHARNESS_PYTHON": sys.executable,
            "METAHARNESS_RELAY": str(HERE / "_relay.py"),
            "METAHARNESS_SOCKET": socket,
        }
        supervisor = [sys.executable, "-I", "-S", str(HERE / "_supervisor.py"), str(self._folder)]
        with self._listen(socket), self._note_interrupts(), tempfile.TemporaryFile() as stdout:
            # In a session of its own, it gets Ctrl-C once, whoever else does.
            with subprocess.Popen(
                [*supervisor, *command],
                env={**environment(), **variables},
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as process:
                self._serve(process)
            if process.returncode == INTERRUPTED:
                raise KeyboardInterrupt
            if process.returncode != 0:
                raise failure("".join(self._stderr), process.returncode)
            stdout.seek(0)
            summary: dict[str, Any] = json.load(stdout)
            return summary

    def _serve(self, process: subprocess.Popen[bytes]) -> None:
        threading.Thread(target=self._read, args=(process.stderr,), daemon=True).start()
        try:
            for work in iter(self._work.get, None):
                work()
        except BaseException:
            self._stop(process)
            raise

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        """Interrupts the program and waits for it. Another Ctrl-C makes it exit at once."""
        assert process.stdin
        with contextlib.suppress(KeyboardInterrupt):
            self._has_ended.wait(self._last_reply + SECONDS_TO_SAVE - time.monotonic())
        while not self._has_ended.is_set():
            with contextlib.suppress(KeyboardInterrupt):
                with contextlib.suppress(BrokenPipeError):
                    os.write(process.stdin.fileno(), b"!")
                self._has_ended.wait()
        self._print(f"The run has stopped. {HOW_TO_RESUME}")

    def _read(self, stderr: IO[bytes]) -> None:
        """Passes the progress on, without advice that names the temporary project folder."""
        is_advice = is_error = False
        for data in stderr:
            line = data.decode(errors="replace")
            is_advice = line == "Next:\n" or (is_advice and line.startswith(" "))
            is_error = is_error or line.startswith("error: ")
            if is_advice:
                continue
            if "metaharness optimize " in line and " --resume" in line:
                line = HOW_TO_RESUME
            self._stderr.append(line)
            if not is_error:
                self._work.put(partial(self._print, line))
        self._has_ended.set()
        self._work.put(None)

    def _print(self, text: str) -> None:
        if self._progress:
            print(text, end="", file=sys.stderr, flush=True)

    def _start_call(self, request: dict[str, Any], send: Send) -> None:
        if self._jobs == 1:
            self._reply(self._calls.answer(request), send)
            return

        def call() -> None:
            try:
                self._work.put(partial(self._reply, self._calls.answer(request), send))
            except BaseException as error:
                self._work.put(partial(reraise, error))

        threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()

    def _reply(self, reply: Reply, send: Send) -> None:
        # The function may have caught the KeyboardInterrupt, and returned a score all the same.
        if self._is_interrupted:
            raise KeyboardInterrupt
        if reply.problem and reply.problem not in self._problems:
            self._problems.add(reply.problem)
            print(f"{reply.heading}:\n{reply.problem}", file=sys.stderr, flush=True)
        if reply.fatal:
            raise Error(f"{reply.heading}: {headline(reply.fatal)}") from reply.fatal
        self._last_reply = time.monotonic()
        send(reply.message)

    @contextlib.contextmanager
    def _note_interrupts(self) -> Iterator[None]:
        """Makes SIGINT raise at once, which it does not under `asyncio.run`."""

        def interrupt(*_: object) -> None:
            self._is_interrupted = True
            raise KeyboardInterrupt

        previous = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(previous):
            yield
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    @contextlib.contextmanager
    def _listen(self, socket: str) -> Iterator[None]:
        search = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                # The relay may have been killed at any point.
                with contextlib.suppress(OSError, ValueError):
                    request = dict(json.loads(self.rfile.readline()))
                    search._work.put(partial(search._start_call, request, self.send))
                    # The relay hangs up when it has the reply.
                    self.rfile.read()

            def send(self, message: dict[str, object]) -> None:
                with contextlib.suppress(OSError):
                    self.connection.sendall(json.dumps(message).encode() + b"\n")

        with Server(socket, Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128


def reraise(error: BaseException) -> None:
    raise error
