"""The gate on an emulated device that a kernel's fault leaves unusable."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path


class Fault(unittest.TestCase):
    def test_only_the_cases_that_run_the_faulty_kernel_fail(self):
        check = "check --quick --backend cuda-emulated --layer lstm_step --jobs 1 --timeout 300"
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [os.environ["SEQPARITY"], *check.split(), "--report", "gate.json"],
                cwd=folder,
                env=os.environ | {"SEQPARITY_EMULATED_FAULT": "StepBackward<float>"},
                capture_output=True,
                text=True,
                check=False,
            )
            self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
            (backend,) = json.loads(Path(folder, "gate.json").read_text())["backends"]

        rows = {row["dtype"]: row for row in backend["rows"]}
        self.assertEqual(rows["float64"]["status"], "conforms", done.stdout)
        self.assertGreater(rows["float32"]["forward"]["verdicts"]["pass"], 0)
        (group,) = rows["float32"]["findings"]
        self.assertEqual(group["example"]["direction"], "backward")
        self.assertIn("a kernel faulted on the device: an illegal memory access", group["example"]["message"])
