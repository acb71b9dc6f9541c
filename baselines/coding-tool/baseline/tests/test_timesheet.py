"""Tests of durations and totals."""

import unittest

from timesheet.durations import format_minutes, parse_minutes
from timesheet.totals import minutes_by_project


class TimesheetTest(unittest.TestCase):
    def test_durations_are_read(self):
        self.assertEqual([parse_minutes(t) for t in ("2h", "45m", "1h30m")], [120, 45, 90])

    def test_minutes_are_padded(self):
        self.assertEqual(format_minutes(65), "1h05m")

    def test_rows_of_one_project_add_up(self):
        lines = ["project,time", "a,1h", "b,5m", "a,30m"]
        self.assertEqual(minutes_by_project(lines), {"a": 90, "b": 5})

    def test_a_bad_duration_names_its_line(self):
        with self.assertRaisesRegex(ValueError, "line 3"):
            minutes_by_project(["project,time", "a,1h", "a,soon"])
