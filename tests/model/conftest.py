"""Starts Ollama with the downloaded models. scripts/test-model.sh sets the variables read here."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "harnesses"), str(HERE.parents[1] / "scripts/lib")]

from local_model import serve  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the slow tests too")


@pytest.fixture
def only_full(request):
    if not request.config.getoption("--full"):
        pytest.skip("runs only with --full")


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The base URL of a server with the 360M model as `smol` and `smol-tools`."""
    log = tmp_path_factory.mktemp("ollama") / "serve.log"
    with serve(Path(os.environ["MODEL_STORE"]), 11434, log, HERE / "tools.Modelfile") as url:
        yield url


@pytest.fixture
def larger_ollama(only_full, tmp_path_factory):
    """The base URL of a server with the 1.7B model as `smol`."""
    log = tmp_path_factory.mktemp("ollama") / "serve.log"
    with serve(Path(os.environ["LARGER_MODEL_STORE"]), 11435, log) as url:
        yield url
