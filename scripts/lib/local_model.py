"""Serves a model that local_model.sh has downloaded. The variable OLLAMA names the program."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"


@contextmanager
def serve(store: Path, port: int, log: Path, *variants: Path) -> Iterator[str]:
    """Yields the base URL of a server with the model `smol`, and `smol-X` for each X.Modelfile.

    Callers have a network namespace to themselves, so the port is free.
    """
    program = os.environ["OLLAMA"]
    env = {
        **os.environ,
        "OLLAMA_HOST": f"{HOST}:{port}",
        "OLLAMA_MODELS": str(store / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }

    def create(name: str, modelfile: Path, *options: str) -> None:
        command = [program, "create", name, "--file", str(modelfile), *options]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
        if done.returncode != 0:
            raise RuntimeError(f"cannot create {name}: {done.stderr[-2000:]}")

    with log.open("wb") as output:
        server = subprocess.Popen(
            [program, "serve"], env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 120
        while not is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Ollama did not start: {log.read_text()}")
            time.sleep(0.2)
        if not (store / "converted").exists():
            # On shared cores, a second thread makes it slower.
            (store / "Modelfile").write_text("FROM ./weights\nPARAMETER num_thread 1\n")
            create("smol", store / "Modelfile", "--quantize", "q8_0")
            (store / "converted").touch()
        for modelfile in variants:
            create(f"smol-{modelfile.stem}", modelfile)
        yield f"http://{HOST}:{port}/v1"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(60)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
