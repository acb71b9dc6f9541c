"""Stands in for an agent: it uses whatever its prompt offers, and logs what that showed it.

Both members rewrite the same lines, so their work conflicts unless one has merged the other's.
Usage: stand_in.py LOG_FOLDER, with the prompt on stdin.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

LOG, NAME, PROMPT = Path(sys.argv[1]), os.environ["CREW_NAME"], sys.stdin.read()
SOURCE = next(Path.cwd().glob("*.py"))
SOLUTION = (Path(__file__).parent / "solutions" / SOURCE.name).read_text()


def shell(command):
    return subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout


def offered(pattern):
    found = re.search(pattern, PROMPT)
    return found and found[1]


def meet(mark, other):
    """Leaves a mark, and waits for the other's. It never comes if the members run in turn."""
    (Path.cwd().parent / mark).touch()
    deadline = time.monotonic() + 60
    while not (Path.cwd().parent / other).exists():
        assert time.monotonic() < deadline, f"{other} never came"
        time.sleep(0.01)


def main():
    tasks = offered(r"task list\. Run `(.*?)`")
    messages = offered(r"messages with `(.*?)`")
    notes = offered(r"scratchpad is `(.*?)`")
    seen = {"name": NAME, "prompt": PROMPT, "remotes": shell("git remote").split()}
    if NAME == "second":
        meet("second began", "first is done")
    seen["source"] = SOURCE.read_text()
    if tasks:
        seen["tasks"] = shell(f"{tasks} tasks")
        number = len(shell(f"{tasks} add step of {NAME}").splitlines())
        shell(f"{tasks} claim {number} && {tasks} done {number}")
    if messages:
        seen["inbox"] = shell(f"{messages} inbox")
        shell(f"{messages} send {'first' if NAME == 'lead' else 'lead'} hello")
    if notes:
        seen["notes"] = Path(notes).read_text()
        Path(notes).write_text(f"{seen['notes']}note of {NAME}\n")
    if NAME == "second" and seen["remotes"]:
        shell("git fetch origin && git merge origin/first")
    if "change no code" not in PROMPT:
        SOURCE.write_text(f"# By {NAME}.\n{SOLUTION}")
    if NAME == "first" and seen["remotes"] and not os.environ.get("NEVER_PUSH"):
        shell("git commit -am feature && git push origin HEAD")
    elif NAME == "first" and seen["remotes"]:
        shell("git push origin HEAD")
    with open(LOG / "calls.jsonl", "a") as log:
        log.write(json.dumps(seen) + "\n")
    if NAME == "first":
        meet("first is done", "second began")


main()
