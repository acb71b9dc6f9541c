"""Prints each project's total, longest first."""

import argparse
import sys

from timesheet.durations import format_minutes
from timesheet.totals import minutes_by_project


def main() -> None:
    parser = argparse.ArgumentParser(prog="timesheet", description=__doc__)
    parser.add_argument("file", help="a CSV with the columns project and time")
    path = parser.parse_args().file
    try:
        with open(path, newline="", encoding="utf-8") as lines:
            totals = minutes_by_project(lines)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    for project, minutes in totals.most_common():
        print(f"{format_minutes(minutes):>7}  {project}")


if __name__ == "__main__":
    main()
