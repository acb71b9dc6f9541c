"""The harness, grader and proposer of a run from Python. They pass calls on to the caller.

The program runs this file as a script, twice for each trial, so it imports little.
"""

from __future__ import annotations

import json
import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SEED_FILE = "seed.sha256"
TRY_AGAIN = 75
# A grader's status 1 would score 0. Any other failure gives no score.
NO_SCORE = 3


def read_files(folder: str) -> dict[str, str]:
    """The files below a folder. Links are left out, since they could lead to anything."""
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".metaharness")]
        for path in (os.path.join(parent, name) for name in names):
            if os.path.isfile(path) and not os.path.islink(path):
                with open(path, "rb") as file:
                    text = file.read().decode(errors="surrogateescape")
                files[os.path.relpath(path, folder)] = text
    return dict(sorted(files.items()))


def write_files(folder: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(text.encode(errors="surrogateescape"))


def read_token(project: str) -> int:
    """What tells a trial from a proposer: the random time of a file that the sandbox hides.

    It cannot be the file's content, since that is hashed and a resume needs it to be the same.
    """
    return os.stat(os.path.join(project, SEED_FILE)).st_mtime_ns


def ask(request: dict[str, object]) -> dict[str, Any]:
    """Sends a request to the caller's process, and waits for the reply."""
    import socket

    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ["METAHARNESS_SOCKET"])
            connection.sendall(json.dumps(request).encode() + b"\n")
            reply: dict[str, Any] = json.loads(connection.makefile("rb").readline())
    except (OSError, ValueError) as error:
        reply = {"try_again": f"the Python process that started the run does not answer: {error}"}
    if "try_again" in reply:
        print(reply["try_again"], file=sys.stderr)
        sys.exit(TRY_AGAIN)
    return reply


def evaluate() -> None:
    token = read_token(os.environ["METAHARNESS_PROJECT_DIR"])
    case = os.environ["METAHARNESS_CASE_ID"]
    reply = ask({"call": "evaluate", "token": token, "case": case, "files": read_files(".")})
    if "metrics" in reply:
        with open(os.environ["METAHARNESS_TRACE_FILE"], "a") as trace:
            print(json.dumps({"metrics": reply.pop("metrics")}), file=trace)
    print(json.dumps(reply))


def grade() -> None:
    """Repeats the score that `evaluate` has printed."""
    output = json.load(sys.stdin.buffer)["output"]
    # The shell's start-up file may print around the reply.
    found = re.search(r'\{"(score|error)"', output)
    # The program also tries a grader on made-up answers, which hold no reply.
    reply = json.JSONDecoder().raw_decode(output, found.start())[0] if found else {"score": 0}
    if "error" in reply:
        print(reply["error"], file=sys.stderr)
        sys.exit(NO_SCORE)
    # A line that equals the answer could be taken for a log of it.
    print(json.dumps({**reply, "metrics": {}}))


def propose() -> None:
    with open(".metaharness/experience/parent/trials.jsonl", "rb") as file:
        trials = [json.loads(line) for line in file]
    reply = ask({"call": "propose", "files": read_files("."), "trials": trials})
    if "error" in reply:
        sys.exit(reply["error"])
    write_files(".", reply["files"])
    print(json.dumps({"summary": reply["summary"]}))


if __name__ == "__main__":
    try:
        {"evaluate": evaluate, "grade": grade, "propose": propose}[sys.argv[1]]()
    except Exception as error:
        print(f"{__file__}: {error!r}", file=sys.stderr)
        sys.exit(NO_SCORE)
