"""A Ray head and workers on loopback, for the tests and the benchmark. See test-cluster.sh."""

from __future__ import annotations

import contextlib
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from closed_network import require_closed_network

ADDRESS = "127.0.0.1:6379"
CLIENT_ADDRESS = "ray://127.0.0.1:10001"


def wait_for(what: str, is_done: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)


def processes() -> list[tuple[int, int, str]]:
    """The id, session and command line of each live process in this network namespace."""
    found, network = [], os.readlink("/proc/self/ns/net")
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.readlink(folder / "ns/net") == network:
                line = (folder / "cmdline").read_text(errors="replace").replace("\0", " ")
                found.append((int(folder.name), os.getsid(int(folder.name)), line))
    return found


class Cluster:
    """The head has no CPUs. Workers see neither `driver` nor the binary's folder."""

    def __init__(self) -> None:
        require_closed_network("test-cluster.sh")
        self.root = Path(tempfile.mkdtemp(prefix="ray")).resolve()
        self.driver, self.token = self.root / "driver", self.root / "token"
        self.nodes: dict[int, subprocess.Popen[bytes]] = {}
        self.driver.mkdir()
        self.token.write_text(secrets.token_hex(32))
        # Without this file the head asks cloud providers' metadata services where it runs.
        (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.node_env = {
            **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(self.token),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_TMPDIR": str(self.root),
        }
        self.env = {**self.node_env, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

    def launch(self, number: int, command: list[str], env: dict[str, str]) -> None:
        log = self.root / f"node{number}.log"
        command += ["--node-ip-address", f"127.0.0.{number}", "--block"]
        command += ["--object-store-memory", "400000000"]
        with open(log, "wb") as output:
            self.nodes[number] = subprocess.Popen(
                command,
                env={**env, "PYTHONUNBUFFERED": "1"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_for_nodes(self) -> None:
        for number, node in self.nodes.items():
            log = self.root / f"node{number}.log"

            def is_up(node: subprocess.Popen[bytes] = node, log: Path = log) -> bool:
                if node.poll() is not None:
                    raise RuntimeError(f"a node did not start:\n{log.read_text()}")
                return "Ray runtime started" in log.read_text()

            wait_for(f"node {number}", is_up, 300)

    def start_head(self) -> None:
        command = "ray start --head --port 6379 --num-cpus 0 --include-dashboard false"
        self.launch(1, [*command.split(), "--disable-usage-stats"], self.env)
        self.wait_for_nodes()

    def start_worker(self, number: int, *options: str) -> None:
        """Starts 127.0.0.`number`, whose checkouts go to `work_dir(number)`."""
        self.work_dir(number).mkdir(exist_ok=True)
        covered = [self.driver, self.root / "ray", Path(os.environ["METAHARNESS"]).parent]
        cover = " && ".join(f"mount -t tmpfs tmpfs {shlex.quote(str(path))}" for path in covered)
        enter = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
        ports = 10_000 + 1000 * number
        command = (
            f"ray start --address {ADDRESS} --min-worker-port {ports} "
            f"--max-worker-port {ports + 900} --dashboard-agent-listen-port {ports + 950}"
        )
        self.launch(
            number,
            [*enter, "sh", "-c", f'{cover} && exec "$@"', "sh", *command.split(), *options],
            {**self.node_env, "METAHARNESS_WORK_DIR": str(self.work_dir(number))},
        )

    def work_dir(self, number: int) -> Path:
        return self.root / f"work{number}"

    def kill(self, number: int) -> None:
        """Kills Ray's processes on a node. Ours are in sessions of their own, and must notice."""
        node = self.nodes.pop(number)
        for _ in range(2):
            for pid, session, _line in processes():
                if session == node.pid:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
        node.wait()

    def stop(self) -> None:
        for number in sorted(self.nodes, reverse=True):
            self.kill(number)
        shutil.rmtree(self.root, ignore_errors=True)
