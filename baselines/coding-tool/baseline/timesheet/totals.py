"""Sums a CSV with the columns project and time."""

import csv
from collections import Counter
from collections.abc import Iterable

from timesheet.durations import parse_minutes


def minutes_by_project(lines: Iterable[str]) -> Counter[str]:
    rows = csv.DictReader(lines, restval="")
    if not {"project", "time"} <= set(rows.fieldnames or []):
        raise ValueError("line 1: the header must be project,time")
    totals: Counter[str] = Counter()
    for row in rows:
        try:
            totals[row["project"]] += parse_minutes(row["time"])
        except ValueError as error:
            raise ValueError(f"line {rows.line_num}: {error}") from error
    return totals
