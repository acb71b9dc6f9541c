"""Lost workers, Ctrl-C and a killed driver lose nothing and count nothing twice."""

import json
import signal

from ray_cluster import processes, wait_for
from support import RAY, OnCluster


class Faults(OnCluster):
    def stall_once(self):
        """Shell code that notes its node and hangs, in the first trial to reach it once armed."""
        return (
            f"if rmdir {self.signals}/armed 2>/dev/null; then "
            f'echo "$METAHARNESS_WORK_DIR" > {self.signals}/stalled; sleep 600; fi'
        )

    def start_and_stall(self, *flags):
        (self.signals / "asked").unlink(missing_ok=True)
        (self.signals / "armed").mkdir()
        child = self.start("optimize", "--run-name", "ray", *RAY, *flags)
        wait_for("a trial to stall", lambda: self.noted("stalled") or child.poll() is not None)
        if child.poll() is not None:
            self.fail(child.communicate())
        return child

    def kill_stalled_worker(self):
        self.cluster.kill(int(self.noted("stalled")[0][-1]))

    def make_stalling_cases(self):
        harness = (
            f"n=$(cat); level=$(cat level); echo $level $n >> {self.signals}/asked\n"
            f'if [ "$level $n" = "1 5" ]; then {self.stall_once()}; fi\n'
            "test $n -lt $((level * 4)) && echo yes"
        )
        self.make_cases(8, harness, default_budget=2, repeats=1, accept="greedy", ray={})
        self.optimize("local")
        return sorted(self.noted("asked"))

    def test_a_killed_workers_trial_is_run_again_and_counted_once(self):
        asked = self.make_stalling_cases()
        child = self.start_and_stall("-j", "1")
        self.kill_stalled_worker()
        self.assertIn("lost the worker on 127.0.0.", self.finish(child).stderr)
        self.assert_same("ray", "local")
        self.assertEqual(sorted(self.noted("asked")), sorted([*asked, "1 5"]))
        self.assertEqual(self.board("ray")["unpriced_steps"], self.board("local")["unpriced_steps"])
        self.assert_nothing_is_left()

    def test_a_killed_jsonl_harness_is_asked_only_what_it_had_not_answered(self):
        harness = f"""while read -r line; do
          id=$(echo "$line" | cut -d'"' -f4); echo $id >> {self.signals}/asked
          if [ $id = 4 ]; then {self.stall_once()}; fi
          echo '{{"id": "'$id'", "output": "yes"}}'
        done"""
        self.make_cases(6, harness, "jsonl", default_budget=0, repeats=1)
        self.optimize("local")
        again = self.noted("asked")[6:]
        child = self.start_and_stall("-j", "1")
        wait_for("the first answers to be saved", lambda: len(self.trials("ray")) == 3)
        self.kill_stalled_worker()
        self.finish(child)
        self.assertEqual(self.noted("asked"), [*"1234456", *again])
        self.assert_same("ray", "local")

    def test_a_shared_checkout_is_built_again_and_the_lost_try_counts_against_the_cap(self):
        cost = """echo '{"metrics": {"cost_usd": 1}}'"""
        commands = {
            "build": f"touch built; {cost}",
            "look": f"echo look >> {self.signals}/asked",
            "use": f"{self.stall_once()}; test -e built",
        }
        tasks = [{"id": id, "type": "command", "command": it} for id, it in commands.items()]
        self.make(tasks, default_budget=0, repeats=1)
        self.optimize("local")
        looks = self.noted("asked")
        child = self.start_and_stall("--max-usd", "100")
        self.kill_stalled_worker()
        self.finish(child)
        self.assertEqual(self.results("ray")[1], self.results("local")[1])
        self.assertEqual(self.noted("asked"), looks)
        ours, theirs = self.board("ray"), self.board("local")
        self.assertEqual((ours["spent_usd"], ours["unpriced_steps"]), (theirs["spent_usd"] + 1, 1))

    def test_ctrl_c_ends_remote_work_and_the_run_resumes(self):
        self.make_stalling_cases()
        child = self.start_and_stall("-j", "8")
        child.send_signal(signal.SIGINT)
        self.finish(child, 130)
        self.assertEqual(self.board("ray")["status"], "interrupted")
        self.assert_nothing_is_left()
        self.assertIn("Trials run on Ray", self.optimize("ray", "--resume").stderr)
        self.assert_same("ray", "local")

    def test_a_killed_driver_leaves_nothing_and_resumes_without_paying_twice(self):
        asked = self.make_stalling_cases()
        child = self.start_and_stall("-j", "1")
        child.kill()
        self.finish(child, -signal.SIGKILL)
        self.assert_nothing_is_left()
        self.optimize("ray", "--resume")
        self.assert_same("ray", "local")
        self.assertEqual(sorted(self.noted("asked")), sorted([*asked, "1 5"]))

    def test_with_no_node_left_the_run_stops_and_can_be_finished_here(self):
        self.make_stalling_cases()
        config = json.loads((self.project / "metaharness.json").read_text())
        self.write({"metaharness.json": config | {"ray": {"gpus": 1, "wait_seconds": 1}}})
        child = self.start_and_stall()
        self.kill_stalled_worker()
        said = self.finish(child, 1).stderr
        self.assertIn("waiting up to 1 s", said)
        self.assertIn("has what one trial takes (1 CPU, 1 GPU)", said)
        self.assertNotIn("Ray at", self.optimize("ray", "--resume", "--executor", "local").stderr)
        self.assert_same("ray", "local")

    def test_a_node_on_which_nothing_passes_is_named(self):
        # A node's tenth trial waits for the other's, so the faster node cannot take them all.
        script = f"""
          cd {self.signals}; touch work2 work3
          node=$(basename "$METAHARNESS_WORK_DIR"); echo >> $node
          has_ten() {{ [ $(wc -l < $1) -ge 10 ]; }}
          if has_ten $node; then
            until has_ten work2 && has_ten work3; do sleep 0.1; done
          fi
          case $node in work2) echo yes;; *) no-such-tool;; esac"""
        self.make_cases(40, script, default_budget=0, repeats=1)
        said = self.optimize("ray", *RAY).stderr
        self.assertEqual(said.count("batches on the worker"), 1)
        self.assertIn("batches on the worker 127.0.0.3 failed", said)

    def test_ctrl_c_cancels_hundreds_of_queued_jobs_before_they_cost_anything(self):
        self.make_cases(300, f"echo >> {self.signals}/begun; sleep 600", repeats=1)
        child = self.start("optimize", "--run-name", "ray", *RAY, "-j", "300")
        wait_for("the cluster to fill", lambda: len(self.noted("begun")) == 4)
        child.send_signal(signal.SIGINT)
        self.finish(child, 130)
        self.assertEqual([line for *_, line in processes() if "sleep 600" in line], [])
        self.assert_nothing_is_left()
        self.assertEqual((len(self.noted("begun")), self.trials("ray")), (4, []))

    def test_a_run_that_is_queued_behind_another_says_so_and_waits(self):
        script = f"echo >> {self.signals}/begun; until [ -e {self.signals}/go ]; do sleep 0.2; done"
        self.make_cases(2, f"{script}; echo yes", default_budget=0, ray={"cpus": 2})
        first = self.start("optimize", "--run-name", "first", *RAY)
        wait_for("the cluster to fill", lambda: len(self.noted("begun")) >= 2)
        second = self.start("optimize", "--run-name", "second", *RAY)
        events = self.project / "runs/second/events.jsonl"
        wait_for("a warning", lambda: events.exists() and "queued behind" in events.read_text())
        (self.signals / "go").touch()
        self.finish(first)
        self.assertEqual(self.finish(second).stderr.count("queued behind"), 1)
        self.assertEqual(self.board("second")["best_objective"], 1)
