"""Reads a Markdown page into its code blocks, links, anchors and inline code."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

COMMENT = re.compile(r"<!--\s*test:\s*(.*?)\s*-->", re.S)
DIRECTIVE = re.compile(
    r"in (?P<scene>[a-z-]+)|as (?P<kind>[a-z]+)|(?P<flag>output|fails)"
    r"|skip(?: `(?P<start>[^`]+)`)?: (?P<reason>\S.*)",
    re.S,
)


class Drift(Exception):
    """A page says something that is not so."""


@dataclass
class Block:
    line: int
    language: str
    text: str
    scene: str = ""
    kind: str = ""
    flags: set = field(default_factory=set)
    skips: dict = field(default_factory=dict)
    """Reasons, by the start of the lines that they are for. The whole block starts with ""."""

    def direct(self, comment):
        if not (found := DIRECTIVE.fullmatch(comment)):
            raise Drift(f"line {self.line}: unknown comment `test: {comment}`")
        self.scene, self.kind = found["scene"] or self.scene, found["kind"] or self.kind
        if found["flag"]:
            self.flags.add(found["flag"])
        if found["reason"]:
            self.skips[found["start"] or ""] = found["reason"]


class Page:
    def __init__(self, path):
        self.path, self.blocks, self.anchors = path, [], set()
        self.links, self.code = [], []  # Pairs of a line and a text.
        comments, headings = [], Counter()
        tokens = MarkdownIt().enable("table").parse(path.read_text())
        for at, token in enumerate(tokens):
            line = token.map[0] + 1 if token.map else 0
            if token.type == "html_block":
                comments += COMMENT.findall(token.content)
            elif token.type in ("fence", "code_block"):
                self.blocks.append(Block(line, token.info.strip(), token.content))
                while comments:
                    self.blocks[-1].direct(comments.pop(0))
            elif comments:
                raise Drift(f"line {line}: `test: {comments[0]}` is not just above a block")
            elif token.type == "heading_open":
                name = slug(tokens[at + 1])
                self.anchors.add(f"{name}-{headings[name]}" if headings[name] else name)
                headings[name] += 1
            for child in token.children or []:
                if target := child.attrs.get("href") or child.attrs.get("src"):
                    self.links.append((line, target))
                elif child.type == "code_inline":
                    self.code.append((line, child.content))


def slug(heading):
    """The anchor that GitHub gives a heading."""
    text = "".join(child.content for child in heading.children)
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def logical_lines(text):
    return re.sub(r"\\\n\s*", "", text).splitlines()


def commands(text):
    """The arguments of each `metaharness` command in shell text, or in YAML that holds some."""
    start = r"(?:^\s*(?:- )?(?:run: )?|[;&|(]\s*|\b(?:if|then|do|exec) )(?:\w+=\S*\s+)*"
    for line in logical_lines(text):
        for found in re.finditer(start + r"(?:\S*/)?metaharness (?=[a-z-])", line):
            # A variable's value is unknown, and 1 suits a count, a price and a name alike.
            rest = re.sub(r"\$\{\{.*?\}\}|\$\{.*?\}|\$\w+", "1", line[found.end() :])
            lexer = shlex.shlex(rest, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = []
            for word in lexer:
                if word and not word.strip("();<>|&"):
                    break
                words.append(word)
            yield words
