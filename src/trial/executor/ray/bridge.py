"""Carries files and lines between metaharness and its workers, through Ray.

Each job is a Ray task that connects a worker process to the driver. Lines are passed on unparsed.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import ctypes
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn

Json = dict[str, Any]
Envelope = tuple[str, Any]
# Ray's handles, and what comes back through them, have no static types.
Remote = Any

MFD_CLOEXEC = 1
# The name of the driver's mailbox. Each try of a job has a mailbox too, which None closes.
DRIVER = "driver"
# Ray sets variables with these endings anew for each task.
DEVICES = ("VISIBLE_DEVICES", "VISIBLE_CORES", "VISIBLE_CHIPS", "VISIBLE_MODULES", "_SELECTOR")
# A node keeps each run's worker between jobs, so that its checkouts are reused. It also keeps
# the driver's binary.
WORKERS: dict[str, Worker] = {}
BINARIES: dict[str, str] = {}


def result(reference: Remote) -> Remote:
    """Unlike `ray.get`, this does not lend the task's CPUs to another task while it waits."""
    return reference.future().result()


class Mailboxes:
    """Named message queues. Ray may reorder calls, so a sender must wait for each `post`."""

    def __init__(self) -> None:
        self.boxes: dict[str, asyncio.Queue[Any]] = collections.defaultdict(asyncio.Queue)

    async def post(self, messages: list[Envelope]) -> None:
        for box, message in messages:
            self.boxes[box].put_nowait(message)

    async def take(self, box: str) -> list[Any]:
        messages = [await self.boxes[box].get()]
        while not self.boxes[box].empty():
            messages.append(self.boxes[box].get_nowait())
        if None in messages:
            del self.boxes[box]
        return messages


class Worker:
    """A metaharness process on a node. It cleans up and exits when its input closes."""

    def __init__(self, run: Json) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        # The worker needs the token file's path, so that its sandbox can hide the file.
        env.update(item for item in os.environ.items() if item[0] == "RAY_AUTH_TOKEN_PATH")
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.files: set[str] = set()
        self.has_output = False
        # Ray kills a task's children and its process group, which would leave the checkouts behind.
        # The shell and the new session keep the worker out of both, so that it can clean up.
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", '"$@"; exit', "sh", program(run), *run["arguments"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env={**env, **run["env"]},
            start_new_session=True,
        )

    def write(self, *parts: bytes) -> None:
        # Errors are ignored, because `read` will show that the process has died.
        with contextlib.suppress(OSError, ValueError):
            if self.process.stdin:
                self.process.stdin.writelines(parts)
                self.process.stdin.flush()

    def read(self) -> bytes:
        return os.read(self.process.stdout.fileno(), 1 << 20) if self.process.stdout else b""

    def close_input(self) -> None:
        with contextlib.suppress(OSError):
            if self.process.stdin:
                self.process.stdin.close()

    def wait_for_exit(self) -> tuple[int, str]:
        status = self.process.wait()
        self.errors.seek(0)
        said = self.errors.read()[-2000:].decode(errors="replace").strip()
        return status, said or f"metaharness exited with status {status}"


def memory_file() -> int:
    """Calls the C library, because conda's Python is built without `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"metaharness", MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def program(run: Json) -> str:
    """The binary to run. The driver's copy is kept in memory, so that no file is left behind."""
    if run["binary"]:
        return str(run["binary"])
    if not BINARIES:
        descriptor = memory_file()
        with open(descriptor, "wb", closefd=False) as file:
            file.write(result(run["own_binary"]))
        readable = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
        os.close(descriptor)
        BINARIES["own"] = f"/proc/{os.getpid()}/fd/{readable}"
    return BINARIES["own"]


def worker_for(run: Json, live: list[str]) -> Worker:
    for name, worker in list(WORKERS.items()):
        if name not in live or worker.process.poll() is not None:
            WORKERS.pop(name).close_input()
    if run["name"] not in WORKERS:
        WORKERS[run["name"]] = Worker(run)
    return WORKERS[run["name"]]


def forward_to_worker(mailboxes: Remote, box: str, worker: Worker, over: threading.Event) -> None:
    with contextlib.suppress(Exception):
        while None not in (lines := result(mailboxes.take.remote(box))):
            worker.write(*(line.encode() + b"\n" for line in lines))
    if not over.is_set():
        worker.close_input()


def metaharness_job(
    mailboxes: Remote, job: int, run: Json, live: list[str], files: Json
) -> Json | None:
    """The Ray task. If no worker can start, it returns why, since raising would cause a retry."""
    import ray

    node = ray.util.get_node_ip_address()
    box = uuid.uuid4().hex
    try:
        worker = worker_for(run, live)
    except (OSError, AttributeError) as error:
        return {"job": job, "node": node, "why": str(error)}
    new = {name: result(file) for name, file in files.items() if name not in worker.files}
    devices = [item for item in os.environ.items() if item[0].endswith(DEVICES)]
    sizes = [(name, len(content)) for name, content in new.items()]
    header = {"Job": {"files": sizes, "devices": devices}}
    worker.write(json.dumps(header).encode() + b"\n", *new.values())
    worker.files.update(new)
    del new
    over = threading.Event()
    feeder = threading.Thread(
        target=forward_to_worker, args=(mailboxes, box, worker, over), daemon=True
    )
    feeder.start()
    pending = bytearray()
    # An empty line ends the job.
    while not over.is_set() and (chunk := worker.read()):
        worker.has_output = True
        pending += chunk
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        said = {"job": job, "box": box, "node": node, "lines": [x.decode() for x in lines if x]}
        messages: list[Envelope] = [(DRIVER, {"Said": said})]
        if not lines[-1]:
            over.set()
            messages.append((box, None))
        result(mailboxes.post.remote(messages))
    if over.is_set():
        feeder.join()
        return None
    status, reason = worker.wait_for_exit()
    result(mailboxes.post.remote([(box, None)]))
    if not worker.has_output and status < 128:
        return {"job": job, "node": node, "why": reason}
    raise ChildProcessError(f"the worker on {node} ended: {reason}")


class Bridge:
    """The driver's side, which runs the commands that `bridge.rs` sends."""

    def __init__(self, ray: Remote, emit: Callable[[Json], None]) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self.ray = ray
        self.emit = emit
        # The mailboxes live on the driver's node, so that they survive the loss of any worker.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.mailboxes = ray.remote(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here)(
            Mailboxes
        ).remote()
        # Without max_calls=0, Ray ends its process after each GPU task, and the checkouts are lost.
        self.task = ray.remote(max_calls=0, retry_exceptions=[ChildProcessError])(metaharness_job)
        self.files: Json = {}
        self.runs: dict[str, tuple[Any, Json]] = {}
        self.jobs: Json = {}
        self.outbox: queue.Queue[Envelope] = queue.Queue()
        result(self.mailboxes.post.remote([]))

    def watch_nodes(self) -> NoReturn:
        known = None
        while True:
            nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
            if nodes != known:
                self.emit({"Nodes": nodes})
            known = nodes
            time.sleep(2)

    def forward_to_driver(self) -> NoReturn:
        while True:
            for message in result(self.mailboxes.take.remote(DRIVER)):
                self.emit(message)

    def forward_to_workers(self) -> NoReturn:
        while True:
            messages = [self.outbox.get()]
            while not self.outbox.empty():
                messages.append(self.outbox.get())
            result(self.mailboxes.post.remote(messages))

    def run_command(self, command: str, order: Json, source: BinaryIO) -> None:
        if command == "Send":
            self.outbox.put((order["box"], order["line"]))
        elif command == "Put":
            self.files[order["name"]] = self.ray.put(source.read(order["length"]))
        elif command == "Open":
            demand = order.pop("demand")
            task = self.task.options(
                num_cpus=demand.pop("CPU"),
                num_gpus=demand.pop("GPU", 0),
                resources=demand,
                max_retries=order.pop("retries"),
            )
            self.runs[order["name"]] = task, {**order, "own_binary": self.files.get("binary")}
        elif command == "Close":
            del self.runs[order["name"]]
        elif command == "Submit":
            self.submit(order["job"], order["run"], order["files"])
        elif command == "Cancel" and (reference := self.jobs.get(str(order["job"]))):
            self.ray.cancel(reference, force=True)

    def submit(self, job: int, name: str, names: list[str]) -> None:
        task, run = self.runs[name]
        # Ray does not fetch references inside a dictionary, so a worker gets only what it lacks.
        files = {name: self.files[name] for name in names}
        self.jobs[str(job)] = reference = task.remote(
            self.mailboxes, job, run, list(self.runs), files
        )

        def ended(future: Remote) -> None:
            del self.jobs[str(job)]
            if error := future.exception():
                self.emit({"Lost": {"job": job, "why": last_line(error)}})
            elif unfit := future.result():
                self.emit({"Unfit": unfit})

        reference.future().add_done_callback(ended)


def last_line(error: BaseException) -> str:
    cause = getattr(error, "cause", None) or error
    return f"{type(cause).__name__}: {cause}".strip()


def main() -> None:
    # Ray prints to standard output too, so keep that for events and send Ray's text to stderr.
    output = os.fdopen(os.dup(1), "w")
    lock = threading.Lock()
    os.dup2(2, 1)
    leaving = threading.Event()

    def emit(event: Json) -> None:
        with lock:
            print(json.dumps(event), file=output, flush=True)

    def guarded(kind: str, step: Callable[[], Remote]) -> Remote:
        try:
            return step()
        except BaseException as error:
            if leaving.is_set():
                return None
            traceback.print_exc()
            emit({"Failed": {"kind": kind, "why": last_line(error)}})
            os._exit(1)

    ray = guarded("Import", lambda: __import__("ray"))
    guarded("Connect", lambda: ray.init(sys.argv[1], log_to_driver=False, logging_level="error"))
    bridge = guarded("Connect", lambda: Bridge(ray, emit))
    for loop in bridge.watch_nodes, bridge.forward_to_driver, bridge.forward_to_workers:
        threading.Thread(target=guarded, args=("Running", loop), daemon=True).start()

    def listen() -> None:
        for line in sys.stdin.buffer:
            [(command, order)] = json.loads(line).items()
            if command == "Leave":
                break
            bridge.run_command(command, order, sys.stdin.buffer)

    guarded("Running", listen)
    leaving.set()
    # Ray ends the tasks and workers of a driver that exits, but Ray Client must disconnect first.
    if sys.argv[1].startswith("ray://"):
        guarded("Running", ray.shutdown)
    os._exit(0)


if __name__ == "__main__":
    main()
