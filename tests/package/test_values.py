"""How results are checked and cases are divided and described. No program runs here."""

import dataclasses
import datetime
import json
import unittest
from decimal import Decimal

import numpy
import pandas

from metaharness._cases import describe, divide
from metaharness._results import BadResult, check_evaluation


class Results(unittest.TestCase):
    def test_any_finite_number_or_bool_is_a_score(self):
        for value in [1, 1.0, True, numpy.float32(1), numpy.bool_(True), Decimal(1), {"score": 1}]:
            self.assertEqual(json.dumps(check_evaluation(value)["score"]), "1.0")

    def test_anything_else_is_named(self):
        for value, words in [
            (None, "the score is None"),
            (float("nan"), "the score is nan"),
            (float("-inf"), "the score is -inf"),
            (10**400, "finite number"),
            ("0.5", "the score is '0.5'"),
            (numpy.str_("0.5"), "finite number"),
            (numpy.ones(2), "finite number"),
            (pandas.NA, "finite number"),
            ((1, "good"), r"the score is \(1, 'good'\)"),
            ({"feedback": "a"}, "'score' is missing"),
            ({"score": None}, "the score is None"),
            ({"score": 1, "feedbak": "a"}, "'feedbak' is unknown"),
            ({"score": 1, "feedback": 0}, "must be a string"),
            ({"score": 1, "metrics": []}, "must map names to numbers"),
            ({"score": 1, "metrics": {"f1": float("nan")}}, "the metric 'f1' is nan"),
        ]:
            with self.subTest(words), self.assertRaisesRegex(BadResult, words):
                check_evaluation(value)


def values(cases, test_cases=None, split=None, seed=0):
    parts = divide(cases, test_cases, split, seed)
    return {name: [case.value for case in part] for name, part in parts.items()}


class Cases(unittest.TestCase):
    def test_half_are_held_out_from_twelve_on_and_the_seed_picks_them(self):
        self.assertEqual(values(range(11)), {"search": list(range(11))})
        parts = values(range(12))
        self.assertEqual(len(parts["test"]), 6)
        self.assertCountEqual(parts["search"] + parts["test"], range(12))
        self.assertNotIn(parts["test"], [list(range(6)), list(range(6, 12))])
        self.assertNotEqual(parts, values(range(12), seed=1))

    def test_a_split_or_test_cases_replace_that(self):
        parts = values(range(10), split={"search": 0.7, "selection": 0.1, "test": 0.2})
        self.assertEqual([len(part) for part in parts.values()], [7, 1, 2])
        self.assertEqual(values(range(12), [12]), {"search": list(range(12)), "test": [12]})

    def test_copies_stay_together_and_a_shared_case_is_a_warning(self):
        parts = values([*range(10), *range(10)])
        self.assertEqual(set(parts["search"]) & set(parts["test"]), set())
        with self.assertWarnsRegex(UserWarning, "1 of the test cases are also search cases"):
            values([1, 2], [2, 3])

    def test_a_data_frame_gives_its_rows(self):
        frame = pandas.DataFrame({"text": ["a", "b"], "label": [1, 2]})
        rows = [{"text": "a", "label": 1}, {"text": "b", "label": 2}]
        self.assertEqual(values(frame), {"search": rows})
        self.assertEqual(describe([row for _, row in frame.iterrows()]), rows)

    def test_any_object_is_described_in_strict_json_without_its_address(self):
        @dataclasses.dataclass
        class Question:
            text: str
            private: str = dataclasses.field(repr=False)

        class Plain:
            def __init__(self):
                self.me, self._hidden = self, 1

        case = {
            (1, 2): float("nan"),
            "array": numpy.arange(2),
            "set": {"b", "a"},
            "day": datetime.date(2020, 1, 2),
            "question": Question("why \ud800", "x"),
            "plain": Plain(),
            "function": values,
        }
        expected = {
            "[1, 2]": "nan",
            "array": [0, 1],
            "set": ["a", "b"],
            "day": "datetime.date(2020, 1, 2)",
            "question": {"text": "why \\ud800"},
            "plain": {"me": "..."},
            "function": "<function values>",
        }
        self.assertEqual(describe(case), expected)
