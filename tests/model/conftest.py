"""Starts Ollama with the downloaded model. scripts/test-model.sh sets the variables read here."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "harnesses"))

# The tests have a network namespace to themselves, so the port is free.
HOST, PORT = "127.0.0.1", 11434


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests too")


@pytest.fixture
def full(request):
    return request.config.getoption("--full")


@pytest.fixture
def only_full(full):
    if not full:
        pytest.skip("runs only with --full")


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The base URL of a server with the models `smol` and `smol-tools`."""
    program, store = os.environ["OLLAMA"], Path(os.environ["MODEL_STORE"])
    folder = tmp_path_factory.mktemp("ollama")
    env = {
        **os.environ,
        "OLLAMA_HOST": f"{HOST}:{PORT}",
        "OLLAMA_MODELS": str(store / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }

    def create(name, modelfile, *options):
        command = [program, "create", name, "--file", str(modelfile), *options]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr[-2000:]

    log = folder / "serve.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [program, "serve"], env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 120
        while not is_listening():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        if not (store / "converted").exists():
            # On shared cores, a second thread makes it slower.
            (store / "Modelfile").write_text("FROM ./weights\nPARAMETER num_thread 1\n")
            create("smol", store / "Modelfile", "--quantize", "q8_0")
            (store / "converted").touch()
        create("smol-tools", Path(__file__).with_name("tools.Modelfile"))
        yield f"http://{HOST}:{PORT}/v1"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(60)


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0
