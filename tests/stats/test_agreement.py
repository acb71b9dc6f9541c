"""`metaharness stats` against SciPy and statsmodels, on seeded random tables."""

import csv
import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import unittest
from collections import defaultdict

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import NormalIndPower
from statsmodels.stats.proportion import proportion_confint, samplesize_proportions_2indep_onetail


def table(seed, tasks, repeats, configs=3, groups=2):
    """Tasks differ in difficulty, and each has a number of repeats drawn from `repeats`."""
    draw = random.Random(seed)
    rows = []
    for group in range(groups):
        ease = [draw.uniform(0.1, 0.8) for _ in range(tasks)]
        for config in range(configs):
            gain = draw.uniform(0, 1) / math.sqrt(tasks)
            for task in range(tasks):
                for repeat in range(draw.choice(repeats)):
                    passed = draw.random() < ease[task] + gain
                    row = {"group": f"g{group}", "config": f"c{config}", "task": task}
                    row.update(repeat=repeat, passed=passed, seconds=draw.expovariate(0.01))
                    row.update(first_attempt_passed=passed and draw.random() < 0.5)
                    rows.append({**row, "tags": f"tier{task % 2};all"})
    draw.shuffle(rows)
    return rows


def analyze(rows):
    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        command = [os.environ["METAHARNESS"], "stats", file.name, "--json"]
        return json.loads(subprocess.check_output(command))


def rows_of(rows, group, config):
    return [row for row in rows if (row["group"], row["config"]) == (group, config)]


def passes_by(rows, column):
    passes = defaultdict(list)
    for row in rows:
        passes[row[column]].append(row["passed"])
    return passes


def differences(rows, pair):
    a, b = (passes_by(rows_of(rows, pair["group"], pair[side]), "task") for side in "ab")
    return np.array([np.mean(b[task]) - np.mean(a[task]) for task in a if task in b])


def permutation_p(values, draws):
    # Shifting the sum away from zero lets SciPy's relative tolerance see ties at zero too.
    return stats.permutation_test(
        (values,),
        lambda sample, axis: np.round(np.sum(sample, axis=axis), 9) + 1000,
        permutation_type="samples",
        n_resamples=draws,
        batch=2000,
        rng=0,
    ).pvalue


class Agreement(unittest.TestCase):
    def near(self, found, expected, tolerance=1e-9):
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)

    def check_config(self, config, rows):
        passed, n = sum(row["passed"] for row in rows), len(rows)
        self.assertEqual((config["passed"], config["n"]), (passed, n))
        self.near(config["wilson95"], proportion_confint(passed, n, method="wilson"))
        self.near(config["wilson95"], stats.binomtest(passed, n).proportion_ci(method="wilson"))
        tasks = passes_by(rows, "task").values()
        for k in (1, 3):
            if min(map(len, tasks)) < k:
                self.assertIsNone(config["pass_at"][str(k)])
            else:
                chances = [stats.hypergeom.sf(0, len(task), sum(task), k) for task in tasks]
                self.near(config["pass_at"][str(k)], np.mean(chances))
        self.near(config["median_seconds"], np.median([row["seconds"] for row in rows]))
        if passed:
            times = [row["seconds"] for row in rows if row["passed"]]
            self.near(config["median_over_successes"]["seconds"], np.median(times))
        seeds = [np.mean(seed) for seed in passes_by(rows, "repeat").values()]
        if len(seeds) > 1:
            self.near(config["seed_sd"], statistics.stdev(seeds))
        retried = [row["passed"] for row in rows if not row["first_attempt_passed"]]
        if retried:
            self.near(config["recovery_rate"], np.mean(retried))

    def test_estimates_of_whole_tables_and_of_slices(self):
        for seed in range(20):
            rows = table(seed, 2 + 2 * seed, [[1], [3], [3, 4, 10], [1, 5]][seed % 4])
            found = analyze(rows)
            self.assertEqual([part["tag"] for part in found["slices"]], ["all", "tier0", "tier1"])
            for part in [found, *found["slices"]]:
                tagged = [row for row in rows if part.get("tag", "all") in row["tags"]]
                self.assertEqual(len(part["configs"]), 6)
                for config in part["configs"]:
                    self.check_config(config, rows_of(tagged, config["group"], config["config"]))

    def test_exact_p_values_and_holms_correction(self):
        for seed in range(30):
            repeats = [[1], [3], [2, 3, 5], [7, 11, 13, 17, 19]][seed % 4]
            rows = table(seed, 3 + seed % 10, repeats, configs=4)
            pairs = analyze(rows)["comparisons"]
            self.assertEqual(len(pairs), 12)
            for pair in pairs:
                values = differences(rows, pair)
                self.assertEqual(pair["method"], "exact")
                self.near(pair["delta"], values.mean())
                self.near(pair["p_value"], permutation_p(values, np.inf))
            for family in (pairs[:6], pairs[6:]):
                adjusted = multipletests([pair["p_value"] for pair in family], method="holm")[1]
                self.near([pair["p_holm"] for pair in family], adjusted)

    def test_large_tables_of_single_trials_get_the_binomial_test(self):
        for tasks, method, tolerance in [(500, "exact", 1e-9), (14000, "normal", 1e-3)]:
            rows = table(tasks, tasks, [1], groups=1)
            pairs = analyze(rows)["comparisons"]
            self.assertEqual(len(pairs), 3)
            for pair in pairs:
                values = differences(rows, pair)
                expected = stats.binomtest(int(sum(values > 0)), int(sum(values != 0))).pvalue
                self.assertEqual(pair["method"], method)
                self.near(pair["p_value"], expected, tolerance)

    def test_sampled_p_values(self):
        for seed in range(3):
            rows = table(seed, 40, [7, 11, 13, 17], groups=1)
            pairs = analyze(rows)["comparisons"]
            self.assertEqual(len(pairs), 3)
            for pair in pairs:
                self.assertEqual(pair["method"], "sampled")
                self.near(pair["p_value"], permutation_p(differences(rows, pair), 50000), 0.02)

    def test_intervals_and_power_of_comparisons(self):
        flags = set()
        for seed, tasks in enumerate([10, 30, 100, 300, 900]):
            rows = table(seed, tasks, [3], groups=1)
            found = analyze(rows)
            rates = {config["config"]: config["pass_rate"] for config in found["configs"]}
            for pair in found["comparisons"]:
                values = differences(rows, pair)
                typical = np.abs(values[values != 0]).mean()
                imagined = 2 * (typical**2 + values.mean() ** 2) / (tasks - 1)
                sd = math.sqrt(values.var(ddof=1) + imagined)
                interval = stats.t.interval(0.95, tasks - 1, values.mean(), sd / math.sqrt(tasks))
                self.near(pair["ci95"], np.clip(interval, -1, 1), 1e-6)

                def power(effect, count, sd=sd):
                    return NormalIndPower().power(effect / sd, count, 0.05, ratio=0)

                self.near(pair["power"], power(0.05, tasks))
                self.near(power(pair["detectable_effect"], tasks), 0.8, 1e-5)
                self.assertEqual(pair["underpowered"], power(0.05, tasks) < 0.8)
                if needed := pair["tasks_needed"]:
                    self.assertTrue(power(0.05, needed - 1) < 0.8 <= power(0.05, needed))
                unpaired = samplesize_proportions_2indep_onetail(0.05, rates[pair["a"]], 0.8)
                self.assertEqual(pair["unpaired_trials_needed"], math.ceil(unpaired))
                flags.add(pair["underpowered"])
        self.assertEqual(flags, {True, False})

    def test_scores_over_tasks_and_over_repeats(self):
        for seed, tasks in enumerate([1, 2, 5, 6, 20, 200]):
            draw, rows = random.Random(seed), table(seed, tasks, [4], groups=1)
            for row in rows:
                row["score"] = draw.gauss(10 * row["task"] - 30 + int(row["config"][1]), 1)
            found = analyze(rows)
            over = "task" if tasks >= 6 else "repeat"
            means = {}
            for config in found["scores"]:
                own = rows_of(rows, "g0", config["config"])
                self.near(config["mean"], np.mean([row["score"] for row in own]))
                units = range(tasks if over == "task" else 4)
                scores = [[row["score"] for row in own if row[over] == unit] for unit in units]
                means[config["config"]] = np.mean(scores, axis=1)
            pairs = found["score_comparisons"]
            self.assertEqual([pair["over"] for pair in pairs], [over + "s"] * 3)
            for pair in pairs:
                a, b = means[pair["a"]], means[pair["b"]]
                count, mean, se = len(a), np.mean(b - a), stats.sem(b - a)
                p_value = stats.ttest_rel(b, a).pvalue
                if over == "task":
                    imagined = 2 * (np.abs(b - a).mean() ** 2 + mean**2) / (count - 1)
                    se = math.sqrt(se**2 + imagined / count)
                    p_value = 2 * stats.t.sf(abs(mean) / se, count - 1)
                self.near([pair["delta"], pair["p_value"]], [mean, p_value])
                self.near(pair["ci95"], stats.t.interval(0.95, count - 1, mean, se), 1e-6)
            adjusted = multipletests([pair["p_value"] for pair in pairs], method="holm")[1]
            self.near([pair["p_holm"] for pair in pairs], adjusted)
