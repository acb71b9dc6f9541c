"""Checks one page: runs its blocks, parses the commands that do not run, and follows its links."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import scenes
import snippets
from pages import Drift, Page, commands, logical_lines
from place import BINARY, ROOT, Place

SHELLS = ("sh", "bash", "shell")
# A name such as scripts/test.sh or tests/test_a.py belongs to a reader's project.
OWN_PATH = re.compile(r"(?<![\w/.])(?:scripts/\w+-[\w-]+\.sh|(?:benches|tests/\w+)/[\w/.-]*)")


@dataclass
class Result:
    status: str
    """`ran`, `loaded`, `matched`, `SKIPPED` or `FAILED`."""
    line: int
    detail: str


class Reader:
    """Goes through a page as its reader would."""

    def __init__(self, path, scratch, server):
        self.path, self.scratch, self.server = path, scratch, server
        self.place, self.printed, self.results = None, None, []

    def read(self):
        try:
            page = Page(self.path)
        except Drift as drift:
            return [Result("FAILED", 0, str(drift))]
        for block in page.blocks:
            self.attempt(block.line, self.follow, block)
            self.attempt(block.line, require_paths, " ".join([block.text, *block.skips.values()]))
        for line, code in page.code:
            self.attempt(line, require_paths, code)
            self.attempt(line, require_parsing, code, is_whole=False)
        for line, target in page.links:
            self.attempt(line, require_target, self.path, target)
        return self.results

    def attempt(self, line, check, *arguments, **options):
        try:
            check(*arguments, **options)
        except Drift as drift:
            self.results.append(Result("FAILED", line, str(drift)))

    def note(self, status, block, detail):
        self.results.append(Result(status, block.line, detail))

    def new_place(self):
        return Place(self.scratch, self.server.url)

    def enter(self, name):
        if name not in scenes.SCENES:
            raise Drift(f"no scene `{name}`; use one of {', '.join(scenes.SCENES)}")
        self.place = self.new_place()
        scenes.SCENES[name](self.place)

    def current_place(self):
        is_example = self.path.name == "README.md" and self.path.parent != ROOT
        if not self.place and is_example:
            self.place = self.new_place()
            scenes.example(self.place, self.path.parent.name)
        elif not self.place:
            self.enter("checkout")
        return self.place

    def follow(self, block):
        is_json = block.language in ("json", "jsonc")
        if block.scene:
            self.enter(block.scene)
        if "" in block.skips:
            self.printed = None
            if is_json:
                snippets.parse(block.text)
            require_parsing(block.text)
            self.note("SKIPPED", block, block.skips[""])
        elif "output" in block.flags:
            require_printed(block.text, self.printed)
            self.note("matched", block, "the output")
        elif block.kind == "matrix":
            self.current_place().write("matrix.json", block.text)
            self.place.shell("metaharness experiment --config matrix.json --estimate")
            self.note("loaded", block, "as matrix")
        elif block.kind or is_json:
            kind = block.kind or snippets.kind_of(block)
            if kind not in snippets.KINDS:
                raise Drift(f"no kind `{kind}`; use matrix or one of {', '.join(snippets.KINDS)}")
            snippets.KINDS[kind](self.new_place(), block)
            self.note("loaded", block, f"as {kind}")
        elif block.language in SHELLS:
            self.run(block)
        elif block.language != "text" or any(commands(block.text)):
            raise Drift("nothing checks this block; see docs/testing-the-docs.md")

    def run(self, block):
        script, self.printed = block.text, None
        for start, reason in block.skips.items():
            lines = logical_lines(script)
            left_out = [line for line in lines if line.startswith(start)]
            if not left_out:
                raise Drift(f"no line begins with `{start}`")
            require_parsing("\n".join(left_out))
            script = "\n".join(line for line in lines if line not in left_out)
            self.note("SKIPPED", block, f"`{start}`: {reason}")
        place = self.current_place()
        self.printed = place.shell(script, (1, 2) if "fails" in block.flags else (0,))
        place.require_no_crash()
        notes = set(place.notes)
        if self.server.requests:
            self.server.requests.clear()
            notes.add("a real agent CLI with a scripted model")
        if "cargo " in script:
            notes.add("the binary under test for `cargo run`")
        self.note("ran", block, "; ".join(sorted(notes)))


def require_printed(shown, printed):
    if printed is None:
        raise Drift("no block has just run, so there is no output")
    lines = iter(printed.splitlines())
    for wanted in shown.splitlines():
        pattern = re.compile(".*".join(map(re.escape, wanted.rstrip().split("…"))))
        if wanted.strip("… ") and not any(pattern.fullmatch(line.rstrip()) for line in lines):
            raise Drift(f"this line was not printed, or not here:\n{wanted}\nin:\n{printed}")


def require_parsing(text, is_whole=True):
    """Starts each command where it finds no project and no program, and looks for a usage error."""
    for arguments in commands(text):
        with tempfile.TemporaryDirectory() as folder:
            said = subprocess.run(
                [BINARY, *arguments],
                cwd=folder,
                env={"PATH": folder, "HOME": folder, "TMPDIR": folder},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
                check=False,
            ).stderr
        # Prose may name a command or a flag without all that it needs.
        is_short = "arguments were not provided" in said or "a value is required" in said
        if "For more information, try" in said and (is_whole or not is_short):
            raise Drift(f"metaharness {' '.join(arguments)}\n{said}")


def require_paths(text):
    for path in OWN_PATH.findall(text):
        if not (ROOT / path.rstrip(".")).exists():
            raise Drift(f"{path} does not exist")


def require_target(page, target):
    address = urlsplit(target)
    if address.scheme:
        return
    file = page.parent / unquote(address.path) if address.path else page
    if not file.exists():
        raise Drift(f"the link {target} leads to no file")
    if address.fragment and unquote(address.fragment) not in Page(file).anchors:
        raise Drift(f"the link {target} leads to no heading")
