"""No container outlives a timeout, Ctrl-C, or a kill and a resume."""

import signal

from support import HarborTest, docker, wait_until


class Survivors(HarborTest):
    def setUp(self):
        super().setUp()
        self.configure(model=None)

    def test_an_overrun_fails_its_own_case_even_if_harbor_cannot_end_it(self):
        self.only_tasks(a="sleep", b="work", c="block")
        for name in "ac":
            self.write(f"tasks/{name}/task.toml", "[agent]\ntimeout_sec = 2\n")
        self.use_agent(
            "out = pathlib.Path(os.environ['OUT'])",
            # The first time, the worker is still at work when the other blocks them both.
            "if 'work' in instruction and not (out / 'blocked').exists(): await asyncio.sleep(999)",
            "if 'block' in instruction: (out / 'blocked').touch(); time.sleep(9999)",
            "await environment.exec('touch /done' if 'work' in instruction else 'sleep 9999')",
        )
        self.optimize()
        expected = {"a": ("timeout", 0), "b": ("passed", 1), "c": ("timeout", 0)}
        self.assertEqual(self.results(), expected)
        self.assertIn("AgentTimeoutError", self.trials()["a"]["feedback"])
        self.assertIn("could not end it", self.trials()["c"]["feedback"])
        self.assert_nothing_left()

    def test_ctrl_c_and_a_killed_run_that_is_resumed_leave_only_the_containers_of_others(self):
        self.only_tasks(one="Wait.")
        self.use_agent(
            "out = pathlib.Path(os.environ['OUT'])",
            "(out / 'at work').touch()",
            "await environment.exec('touch /done' if (out / 'go').exists() else 'sleep 9999')",
        )
        label = "com.docker.compose.project=theirs"
        theirs = docker(
            "create", "--network=none", "--label", label, "debian:bookworm-slim", "true"
        )
        for options, how, left in [([], signal.SIGINT, 0), (["--resume"], signal.SIGKILL, 1)]:
            with self.start("optimize", "--run-name", "r", *options) as process:
                wait_until(lambda: (self.out / "at work").exists() or process.poll() is not None)
                self.assertEqual(len(docker("ps", "--quiet")), 1)
                process.send_signal(how)
                process.communicate()
            self.assertEqual(len(docker("ps", "--all", "--quiet")), 1 + left)
            (self.out / "at work").unlink()
        (self.out / "go").touch()
        self.optimize("--resume")
        self.assertEqual(self.results(), {"one": ("passed", 1)})
        docker("rm", *theirs)
        self.assert_nothing_left()
