"""The bundle's script `run`, with shell scripts in the place of its programs."""

import os
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

DEVICE = "echo '  cuda        a device'; echo '  cublas-tf32 unavailable: not this one'"
FAILING_GATE = """
while [ $# -gt 0 ]; do
  case $1 in
    --report) echo {} >"$2" ;;
    --output) mkdir -p "$2" && for i in 1 2 3 4 5 6 7 8 9; do echo case >"$2/$i.safetensors"; done ;;
  esac
  shift
done
exit 1
"""


class Bundle(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.reports = self.folder / "reports"

    def run_bundle(self, status, probe, gate="exit 0"):
        """Returns each step's line of the summary, by the step's name."""
        programs = self.folder / "bin"
        programs.mkdir(exist_ok=True)
        scripts = dict.fromkeys(["gpu_tests", "gpu_bench", "compute-sanitizer", "nvidia-smi"], "")
        scripts["seqparity"] = f'if [ "$1" = list ]; then {probe}; else {gate}\nfi'
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        with tarfile.open(self.folder / "programs.tar.gz", "w:gz") as archive:
            archive.add(programs, "bin")
        (self.folder / "workloads.txt").touch()
        shutil.copy(Path(__file__).with_name("run-bundle"), self.folder / "run")

        done = subprocess.run(
            ["./run", "reports"],
            cwd=self.folder,
            env=os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return dict(
            line.split(maxsplit=1) for line in (self.reports / "summary.txt").read_text().splitlines()
        )

    def test_the_gate_comes_last_with_four_workers(self):
        steps = self.run_bundle(0, DEVICE, gate='echo "$@"')
        self.assertEqual(list(steps)[-2:], ["gate", "result"])
        self.assertIn("--jobs 4", (self.reports / "gate.log").read_text())

    def test_a_missing_device_is_neither_a_pass_nor_a_failure(self):
        steps = self.run_bundle(3, "echo '  cuda        unavailable: no NVIDIA driver'")
        self.assertIn("no NVIDIA driver", steps["all"])
        self.assertNotIn("gate", steps)

    def test_a_probe_that_crashes_or_times_out_is_a_failure_and_the_rest_still_runs(self):
        # 124 is the status that `timeout` gives.
        for probe, said in [
            ("kill -KILL $$", "with exit 137"),
            ("exit 124", "to finish"),
            ("exit 3", "exit 3"),
        ]:
            with self.subTest(probe):
                steps = self.run_bundle(1, probe)
                self.assertIn(said, steps["probe"])
                self.assertIn("passed", steps["gate"])

    def test_a_failing_run_leaves_seven_files_and_the_next_run_none_of_its_cases(self):
        self.run_bundle(1, DEVICE, gate=FAILING_GATE)
        self.assertEqual(len(list(self.reports.rglob("*"))), 7)
        with tarfile.open(self.reports / "failures.tar.gz") as archive:
            self.assertIn("failures/9.safetensors", archive.getnames())
        self.run_bundle(0, DEVICE)
        self.assertFalse((self.reports / "failures.tar.gz").exists())
