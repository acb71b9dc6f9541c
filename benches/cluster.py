"""Measures what the Ray executor adds to a trial and to a model call, beside a local run.

Run it with `scripts/test-cluster.sh --bench`, on a release binary. A head and two one-CPU workers
share this machine with the driver. Rates are taken in mid-run, so start-up is reported apart.
It exits with 1 if a trial's overhead is above 50 ms.
"""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ray_cluster import ADDRESS, Cluster, processes

TRIALS = 600
WARM_UP = 50
FILES = 100
ROUNDS = 3
REQUIRED_MS = 50
CALLS = 20
EVENTS = 100
EVENT_SECONDS = 0.02
CALLER = """import http.client, json, os, sys
calls = int(sys.argv[1])
body = json.dumps({"messages": [], "stream": "stream" in sys.argv})
gateway = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
for _ in range(calls):
    gateway.request("POST", "/v1/chat/completions", body.encode(), key)
    assert b"choices" in gateway.getresponse().read()
print("yes")
"""


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        if request["stream"]:
            event = json.dumps({"choices": [{"index": 0, "delta": {"content": "yes"}}]})
            parts = [f"data: {data}\n\n" for data in [event] * EVENTS + ["[DONE]"]]
            self.send_header("content-type", "text/event-stream")
        else:
            parts = [json.dumps({"choices": [{"message": {"content": "yes"}}]})]
        self.send_header("content-length", str(sum(map(len, parts))))
        self.end_headers()
        for number, part in enumerate(parts):
            if number:
                time.sleep(EVENT_SECONDS)
            self.wfile.write(part.encode())

    def handle(self) -> None:
        # A run is ended as soon as it has been measured.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass
class Rate:
    """Milliseconds per trial, but for the seconds until the first one."""

    wall: float
    driver_cpu: float
    bridge_cpu: float
    mailbox_cpu: float
    start_seconds: float


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def make(folder: Path, trials: int, command: str, config: Mapping[str, object]) -> Path:
    (folder / "baseline").mkdir(parents=True)
    for number in range(FILES):
        (folder / f"baseline/{number}.txt").write_text(f"{number:<1000}")
    (folder / "baseline/caller.py").write_text(CALLER)
    rows = "".join(f"{number},yes\n" for number in range(trials))
    (folder / "cases.csv").write_text("input,expected\n" + rows)
    task = {"id": "t", "type": "dataset", "path": "cases.csv", "command": command}
    (folder / "tasks.json").write_text(json.dumps([task]))
    config = {"objective": "Pass.", "default_budget": 0, "repeats": 1, **config}
    (folder / "metaharness.json").write_text(json.dumps({**config, "sandbox": "require"}))
    return folder


def measure(cluster: Cluster, project: Path, trials: int, *flags: str) -> Rate:
    name = str(time.monotonic_ns())
    started = time.perf_counter()
    file = project / "runs" / name / "candidates/c0000/evaluation/trials.jsonl"
    command = [os.environ["METAHARNESS"], "optimize", str(project), "--run-name", name, *flags]
    quiet = subprocess.DEVNULL
    driver = subprocess.Popen(command, env=cluster.env, stdout=quiet, stderr=subprocess.PIPE)

    def reach(count: int) -> int:
        while (done := file.read_bytes().count(b"\n") if file.exists() else 0) < count:
            if driver.poll() is not None:
                sys.exit(f"{command} ended early:\n{driver.communicate()[1].decode()}")
            time.sleep(0.05)
        return done

    def sample(count: int) -> list[float]:
        return [reach(count), time.perf_counter(), *(sum(map(cpu_seconds, it)) for it in parts)]

    reach(1)
    start_seconds = time.perf_counter() - started
    running = processes()
    bridge = [pid for pid, _, line in running if "sys.stdin.buffer" in line]
    parts = [[driver.pid], bridge, [pid for pid, _, line in running if "ray::Mailboxes" in line]]
    first = sample(trials * WARM_UP // TRIALS)
    last = sample(trials - trials * WARM_UP // TRIALS)
    driver.terminate()
    driver.communicate()
    if b'"status":"passed"' not in file.read_bytes():
        sys.exit(f"no trial passed in {file}")
    count, *spent = (after - before for before, after in zip(first, last))
    wall, own, bridge_cpu, mailbox = (1000 * seconds / count for seconds in spent)
    return Rate(wall, own, bridge_cpu, mailbox, start_seconds)


def compare(cluster: Cluster, title: str, project: Path, trials: int, jobs: str, per: int) -> float:
    pairs = [
        (
            measure(cluster, project, trials, "-j", jobs),
            measure(cluster, project, trials, "-j", jobs, "--ray-address", ADDRESS),
        )
        for _ in range(ROUNDS)
    ]
    local, ray = (
        {key: statistics.median(vars(rate)[key] for rate in rates) for key in vars(rates[0])}
        for rates in zip(*pairs)
    )
    added = statistics.median(there.wall - here.wall for here, there in pairs) / per
    cpu = ", ".join(
        f"{part} {ray[f'{part}_cpu'] / per:.1f}" for part in ("driver", "bridge", "mailbox")
    )
    print(
        f"{title}: local {local['wall'] / per:.1f} ms, Ray {ray['wall'] / per:.1f} ms, "
        f"added {added:.1f} ms; CPU on the driver's node: {cpu} ms; "
        f"first trial after {ray['start_seconds']:.1f} s",
        flush=True,
    )
    return added


def main() -> int:
    cluster = Cluster()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        cluster.start_head()
        for number in 2, 3:
            cluster.start_worker(number, "--num-cpus", "1")
        cluster.wait_for_nodes()
        plain = make(cluster.driver / "plain", TRIALS, "echo yes", {})
        model = {"base_url": f"http://127.0.0.1:{server.server_port}", "name": "m"}
        caller = "python3 -S caller.py"
        config = {"model": model}
        calling = make(cluster.driver / "calling", 48, f"{caller} {CALLS}", config)
        streaming = make(cluster.driver / "streaming", 12, f"{caller} 2 stream", config)
        added = [
            compare(cluster, f"a trial, -j {jobs}", plain, TRIALS, jobs, 1) for jobs in ("1", "2")
        ]
        compare(cluster, f"a model call, {CALLS} to a trial", calling, 48, "1", CALLS)
        compare(cluster, f"a stream of {EVENTS} events, 2 to a trial", streaming, 12, "1", 2)
    finally:
        cluster.stop()
    return int(max(added) > REQUIRED_MS)


if __name__ == "__main__":
    sys.exit(main())
