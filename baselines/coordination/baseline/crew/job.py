"""One task in progress: a clone for each agent, and the things that they can be given to share."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from crew.agents import Agents

MEMBERS = ("first", "second")
# The user's own git settings, such as hooks or signing, must not decide a result.
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "agent"), ("EMAIL", "agent@localhost"))
}


class MergeConflict(Exception):
    """The two features could not be merged."""


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=os.environ | GIT_ENV, capture_output=True, text=True
    )
    if check and done.returncode != 0:
        raise RuntimeError(f"git {shlex.join(arguments)}: {done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Clone:
    """An agent's own copy of the repository, on a branch of its name."""

    name: str
    folder: Path

    def commit(self) -> None:
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--allow-empty", "--message", f"Work of {self.name}")

    def files(self) -> dict[str, str]:
        """The text of all that is committed."""
        paths = [self.folder / name for name in git(self.folder, "ls-files", "-z").split("\0")]
        return {
            str(path.relative_to(self.folder)): path.read_text(encoding="utf-8", errors="replace")
            for path in paths
            if path.is_file()
        }


class Job:
    """Each `share_` method sets something up, and returns what to tell an agent about it."""

    def __init__(self, repo: Path, features: list[str], agents: Agents, scratch: Path) -> None:
        self.features, self.agents, self.scratch = features, agents, scratch
        self.conflicts = 0
        self.shared, self.start = scratch / "shared", scratch / "start"
        self.shared.mkdir()
        shutil.copytree(repo, self.start)
        (self.start / ".gitignore").write_text("__pycache__/\n.pytest_cache/\n")
        git(self.start, "init", "--initial-branch=main")
        Clone("main", self.start).commit()

    def clone(self, name: str) -> Clone:
        folder = self.scratch / name
        git(self.scratch, "clone", str(self.start), name)
        git(folder, "remote", "remove", "origin")
        git(folder, "switch", "--create", name)
        return Clone(name, folder)

    def members(self) -> list[Clone]:
        """A clone for each feature."""
        return [self.clone(name) for name in MEMBERS]

    def both_features(self) -> str:
        return "\n".join(f"- {name}: {text}" for name, text in zip(MEMBERS, self.features))

    def share_remote(self, clones: list[Clone]) -> str:
        git(self.shared, "clone", "--bare", str(self.start), "remote.git")
        for clone in clones:
            git(clone.folder, "remote", "add", "origin", str(self.shared / "remote.git"))
        return (
            "The git remote `origin` is shared, and the agents' branches are `first` and `second`."
            " Commit early and `git push origin HEAD`. Before you finish, `git fetch origin`, merge"
            " the other's branch if it is there, and push again."
        )

    def board(self) -> str:
        """The command by which an agent uses the task list and the messages."""
        script = shutil.copy(Path(__file__).with_name("board.py"), self.shared)
        return shlex.join([sys.executable, str(script)])

    def share_task_list(self) -> str:
        return (
            f"There is a shared task list. Run `{self.board()}` followed by `tasks`, `add TEXT`,"
            " `claim NUMBER` or `done NUMBER`. Say there which functions you are changing."
        )

    def share_scratchpad(self) -> str:
        notes = self.shared / "scratchpad.md"
        notes.touch()
        return f"The team's scratchpad is `{notes}`. Read it first, and append what others need."

    def share_messages(self) -> str:
        return (
            f"Exchange messages with `{self.board()}` followed by `send NAME TEXT` or `inbox`. The"
            " names are lead, first and second. Announce a change to shared code before you make"
            " it, read your inbox before each edit, and report to the lead when you are done."
        )

    def work(self, clone: Clone, *paragraphs: str) -> None:
        """Runs one agent, and commits what it leaves."""
        # Codex keeps `.git` read-only unless it is named.
        writable = [clone.folder / ".git"] + ([self.shared] if any(self.shared.iterdir()) else [])
        prompt = "\n\n".join([f"You are the agent `{clone.name}`.", *paragraphs]) + "\n"
        self.agents.run(prompt, clone.folder, writable, GIT_ENV | {"CREW_NAME": clone.name})
        clone.commit()

    def work_side_by_side(self, members: list[Clone], *paragraphs: str) -> None:
        """Runs an agent for each feature, at the same time."""

        def build(clone: Clone, feature: str) -> None:
            self.work(
                clone,
                f"Implement this feature in the repository in your folder:\n{feature}",
                "Another agent is adding another feature to its own copy, and the two are merged.",
                *paragraphs,
            )

        with ThreadPoolExecutor() as pool:
            list(pool.map(build, members, self.features))

    def merge(self, members: list[Clone], into: Clone) -> list[str]:
        """Merges the members' work. Returns the files that were left with conflict markers."""
        conflicted: set[str] = set()
        for member in members:
            git(into.folder, "fetch", str(member.folder), "HEAD")
            git(into.folder, "merge", "--no-edit", "FETCH_HEAD", check=False)
            unmerged = git(into.folder, "diff", "--name-only", "--diff-filter=U").splitlines()
            conflicted.update(unmerged)
            into.commit()
        self.conflicts += len(conflicted)
        return sorted(conflicted)

    def merge_unaided(self, members: list[Clone]) -> Clone:
        """Merges with nobody there to resolve a conflict."""
        merged = self.clone("merged")
        if conflicted := self.merge(members, merged):
            raise MergeConflict(f"merge conflict in {', '.join(conflicted)}")
        return merged
