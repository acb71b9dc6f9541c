"""The agents' task list and mailboxes, kept beside this script. CREW_NAME says who is calling.

Usage: board.py tasks | add TEXT | claim NUMBER | done NUMBER | send NAME TEXT | inbox
"""

from __future__ import annotations

import fcntl
import json
import os
import sys
from pathlib import Path
from typing import Any


def act(board: dict[str, Any], name: str, verb: str, words: list[str]) -> list[str]:
    """Changes the board, and returns the lines to print."""
    tasks, mail = board.setdefault("tasks", []), board.setdefault("mail", {})
    if verb == "inbox":
        return list(mail.pop(name, ["No messages."]))
    if verb == "send" and len(words) > 1:
        mail.setdefault(words[0], []).append(f"{name}: {' '.join(words[1:])}")
        return ["Sent."]
    if verb == "add" and words:
        tasks.append({"text": " ".join(words), "owner": None, "state": "open"})
    elif verb in ("claim", "done") and words in [[str(at + 1)] for at in range(len(tasks))]:
        task = tasks[int(words[0]) - 1]
        if task["owner"] not in (None, name):
            sys.exit(f"Task {words[0]} belongs to {task['owner']}.")
        task.update(owner=name, state="claimed" if verb == "claim" else "done")
    elif verb != "tasks":
        sys.exit(__doc__)
    return [
        f"{number}. [{task['state']}, {task['owner'] or 'nobody'}] {task['text']}"
        for number, task in enumerate(tasks, 1)
    ] or ["No tasks."]


def main() -> None:
    verb, *words = sys.argv[1:] or ["help"]
    with Path(__file__).with_name("board.json").open("a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        board = json.loads(file.read() or "{}")
        lines = act(board, os.environ["CREW_NAME"], verb, words)
        file.truncate(0)
        json.dump(board, file)
    print("\n".join(lines))


if __name__ == "__main__":
    main()
