"""The head's loss. This file's name sorts last, since it ends the cluster."""

from ray_cluster import wait_for
from support import RAY, OnCluster


class WithoutHead(OnCluster):
    def test_the_run_stops_with_its_finished_trials_and_can_be_finished_here(self):
        stall = f"rmdir {self.signals}/armed 2>/dev/null && sleep 600"
        script = f"n=$(cat); echo $n >> {self.signals}/asked; test $n = 2 && {stall}; echo yes"
        self.make_cases(4, script, default_budget=0, repeats=1)
        (self.signals / "armed").mkdir()
        child = self.start("optimize", "--run-name", "ray", *RAY, "-j", "1")
        wait_for("a trial to stall", lambda: not (self.signals / "armed").exists())
        self.cluster.kill(1)
        self.assertIn("lost the Ray cluster", self.finish(child, 1).stderr)
        self.assertEqual(len(self.trials("ray")), 2)
        self.optimize("ray", "--resume", "--executor", "local")
        self.assertEqual(self.noted("asked")[:5], [*"01223"])
        self.assertEqual(self.board("ray")["best_objective"], 1)
