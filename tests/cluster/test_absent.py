"""Ray without a cluster. This file's name sorts first, so none has been started yet."""

import os
import subprocess
import tempfile
import unittest

from closed_network import require_closed_network
from support import cluster


class Absent(unittest.TestCase):
    def test_with_no_cluster_it_says_to_start_one(self):
        require_closed_network("test-cluster.sh")
        self.assertEqual(cluster.cache_info().currsize, 0)
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | {"RAY_TMPDIR": folder, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            for words, status in ("init --example router .", 0), ("optimize --executor ray", 2):
                command = [os.environ["METAHARNESS"], *words.split()]
                done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
                self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn("Start one with `ray start --head`", done.stderr)
