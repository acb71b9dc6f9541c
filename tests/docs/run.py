"""Checks the pages named, or else all pages and the checks too. See scripts/test-docs.sh."""

import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks import Reader
from drifted import DRIFTED
from models import serve_agents, serve_frozen_model
from place import ROOT

PAGES = ("README.md", "docs/**/*.md", "baselines/*/README.md", "src/scaffold/templates/*/README.md")


def read(path):
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch, serve_agents() as server:
        return Reader(path, scratch, server).read(), time.monotonic() - started


def is_refused(text, words):
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.md")
        page.write_text(text)
        results, _ = read(page)
    if any(result.status == "FAILED" and words in result.detail for result in results):
        return True
    print(f"FAILED  the docs test does not say {words!r} of:\n{text}\n{results}")
    return False


def main():
    named = [Path(name).resolve() for name in sys.argv[1:]]
    pages = named or [page for pattern in PAGES for page in sorted(ROOT.glob(pattern))]
    counts = Counter()
    with serve_frozen_model(), ThreadPoolExecutor(3) as pool:
        for page, (results, seconds) in zip(pages, pool.map(read, pages)):
            print(f"{page.relative_to(ROOT)} ({seconds:.0f} s)")
            for result in results:
                print(f"  {result.status:8}line {result.line:<4}{result.detail}", flush=True)
                counts[result.status] += 1
        if not named:
            for refused in pool.map(lambda case: is_refused(*case), DRIFTED):
                counts["drifted pages refused" if refused else "FAILED"] += 1
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
