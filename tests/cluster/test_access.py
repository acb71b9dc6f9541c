"""Reaching the cluster, and what a trial takes of it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support import RAY, OnCluster


class Access(OnCluster):
    def refused(self, *flags):
        said = self.optimize("ray", *flags, status=2).stderr
        self.assertFalse((self.project / "runs").exists())
        return said

    def test_a_wrong_or_missing_token_is_refused_with_the_remedy(self):
        self.make_cases(1, "echo yes")
        self.write({"token": "0" * 64})
        self.env["RAY_AUTH_TOKEN_PATH"] = str(self.project / "token")
        self.assertIn("did not let us in", self.refused(*RAY))
        del self.env["RAY_AUTH_TOKEN_PATH"], self.env["RAY_AUTH_MODE"]
        self.assertIn("Set RAY_AUTH_MODE=token", self.refused(*RAY))

    def test_the_manuals_commands_find_this_machines_cluster(self):
        page = (Path(__file__).parents[2] / "docs/cluster.md").read_text()
        [block] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        path = f"{Path(os.environ['METAHARNESS']).parent}:{self.env['PATH']}"
        shell, env = ["bash", "-ec", f"exec 2>&1\n{block}"], self.env | {"PATH": path}
        done = subprocess.run(shell, cwd=self.project, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertEqual(done.stdout.count("Ray at auto: 2 nodes with room for"), 3)
        self.assertIn("Verdict: improved", done.stdout)

    def test_without_ray_it_says_what_to_install(self):
        self.make_cases(1, "echo yes", ray={"python": os.path.realpath(sys.executable)})
        self.assertIn("-m pip install 'ray[default]", self.refused(*RAY))

    def test_trials_take_the_cpus_that_they_ask_for(self):
        lock = f'{self.signals}/$(basename "$METAHARNESS_WORK_DIR")'
        self.make_cases(8, f"mkdir {lock} && sleep 0.3 && rmdir {lock} && echo yes", repeats=1)
        said = self.optimize("ray", *RAY, "--ray-cpus", "2", "-j", "8", "--budget", "0").stderr
        self.assertIn("room for 2 trials", said)
        self.assertEqual({trial["status"] for trial in self.trials("ray")}, {"passed"})

    def test_each_trial_has_a_gpu_of_its_own(self):
        lock = f"{self.signals}/gpu$CUDA_VISIBLE_DEVICES"
        # The first trial keeps its GPU until a trial has the other one.
        seen = f"{self.signals}/seen"
        meet = f"until [ -e {seen}0 -a -e {seen}1 ]; do sleep 0.1; done"
        hold = f"touch {seen}$CUDA_VISIBLE_DEVICES && {meet} && sleep 0.5"
        script = f"mkdir {lock} && {hold} && rmdir {lock} && echo $CUDA_VISIBLE_DEVICES"
        self.make_cases(8, script, repeats=1, setup_command=f"echo >> {self.signals}/setups")
        self.assertIn("(1 CPU, 4 GPU)", self.refused(*RAY, "--ray-gpus", "4"))
        self.optimize("ray", *RAY, "--ray-gpus", "1", "-j", "4", "--budget", "0")
        seen = {(trial["worker"], trial["output"]) for trial in self.trials("ray")}
        self.assertEqual(seen, {("127.0.0.3", "0"), ("127.0.0.3", "1")})
        self.assertIn(len(self.noted("setups")), range(1, 8), "checkouts are kept between trials")

    def test_workers_may_have_their_own_binary(self):
        binary = self.signals / "metaharness"
        self.make_cases(1, "echo yes", default_budget=0, ray={"binary": str(binary)})
        said = self.optimize("ray", *RAY, status=1).stderr
        self.assertRegex(said, r"does not start on the worker 127\.0\.0\.\d: .*not found")
        shutil.copy(os.environ["METAHARNESS"], binary)
        self.optimize("ray", "--resume")
        self.assertEqual(self.board("ray")["best_objective"], 1)

    def test_a_worker_without_a_sandbox_is_reported_or_refused(self):
        shutil.copy(os.environ["METAHARNESS"], self.signals / "metaharness")
        forbid = (
            f'echo 0 > /proc/sys/user/max_user_namespaces; exec {self.signals}/metaharness "$@"'
        )
        binary = self.signals / "without-namespaces"
        binary.write_text(f"#!/bin/sh\nexec unshare -Ur sh -c '{forbid}' sh \"$@\"\n")
        binary.chmod(0o755)
        config = {"default_budget": 0, "ray": {"binary": str(binary)}}
        self.make_cases(1, "echo yes", **config)
        self.assertIn("`sandbox` is `require`", self.optimize("ray", *RAY, status=1).stderr)
        self.assertEqual(self.trials("ray"), [])
        self.make_cases(1, "echo no", sandbox="auto", **config)
        self.assertRegex(self.call("check", *RAY).stdout, r"warn +sandbox .*on the worker 127")
        self.assertIn("no sandbox (on the worker 127", self.optimize("auto", *RAY).stderr)
        self.assertIn("on the worker 127", self.read("auto", "run_config.json")["sandbox"])
