"""The example router and its tickets."""

import json
import select
import subprocess
import sys
from collections import Counter

from support import EXAMPLE, PROPOSER, WorkspaceTest, tickets


class RouterTest(WorkspaceTest):
    def test_the_baseline_knows_nothing(self):
        self.assertEqual(set(self.route(*(text for text, _ in tickets("search.csv")))), {""})

    def test_words_stems_and_pairs_vote(self):
        rules = {"oak": {"tree": 1}, "tuli*": {"flower": 2}, "oak table": {"wood": 1, "tree": -1}}
        self.rules.write_text(json.dumps(rules))
        answers = self.route("An OAK!", "tulips by the oak", "oak table", "table oak", "moss", "")
        self.assertEqual(answers, ["tree", "flower", "wood", "tree", "", ""])

    def test_a_repeated_word_votes_once_and_a_tie_goes_to_the_first_name(self):
        self.rules.write_text('{"x": {"b": 1}, "y": {"a": 1}}')
        self.assertEqual(self.route("x x x y"), ["a"])

    def test_each_answer_arrives_before_the_input_ends(self):
        with subprocess.Popen(
            [sys.executable, "-E", "router.py"],  # -E ignores PYTHONUNBUFFERED.
            cwd=self.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as router:
            router.stdin.write(b'{"id": 7, "input": "hello"}\n')
            router.stdin.flush()
            self.assertTrue(select.select([router.stdout], [], [], 30)[0])
            self.assertEqual(json.loads(router.stdout.readline()), {"id": 7, "output": ""})

    def test_bad_rules_are_refused_with_their_place(self):
        for text, place in [("{\n,", "line 2"), ("[]", "object"), ('{"x": {"a": "1"}}', "'x'")]:
            with self.subTest(text):
                self.rules.write_text(text)
                result = self.run_script("router.py")
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, f"rules.json: .*{place}")

    def test_a_bad_request_is_refused_with_its_line(self):
        result = self.run_script("router.py", '{"id": 1, "input": "a"}\n\n{"id": 2}\n')
        self.assertEqual(result.returncode, 1)
        self.assertIn("stdin line 3", result.stderr)

    def test_the_tickets_are_distinct_and_balanced(self):
        search, test = tickets("search.csv"), tickets("test.csv")
        self.assertEqual(len({text.casefold() for text, _ in search + test}), 440)
        queues = {queue for _, queue in search}
        self.assertEqual(Counter(queue for _, queue in search), dict.fromkeys(queues, 40))
        self.assertEqual(Counter(queue for _, queue in test), dict.fromkeys(queues, 15))

    def test_no_queue_is_named_in_the_router_or_the_proposer(self):
        source = (EXAMPLE / "baseline/router.py").read_text() + PROPOSER.read_text()
        for queue in {queue for _, queue in tickets("search.csv")}:
            self.assertNotIn(queue, source)

    def test_the_example_has_the_same_proposer(self):
        self.assertTrue((EXAMPLE / "proposers/learn_words.py").samefile(PROPOSER))
