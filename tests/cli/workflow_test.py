"""The example workflow for GitHub Actions."""

import re
import subprocess
import textwrap
import unittest
from pathlib import Path

WORKFLOW = (Path(__file__).resolve().parents[2] / "examples/github/seqparity.yml").read_text()


class Workflow(unittest.TestCase):
    def test_it_needs_nothing_that_a_pull_request_from_a_fork_lacks(self):
        self.assertNotRegex(WORKFLOW, r"\$\{\{[^}]*\b(vars|secrets)\b")

    def test_as_shipped_its_first_step_says_what_to_fill_in(self):
        url = re.search(r"SEQPARITY_URL: '(.*)'", WORKFLOW)[1]
        script = re.search(r"steps:\n +- name: .*\n +run: \|\n((?: {10}.*\n)+)", WORKFLOW)[1]
        # No command can be found, so nothing is installed or fetched even if the step goes on.
        done = subprocess.run(
            ["/bin/sh", "-ec", textwrap.dedent(script)],
            env={"SEQPARITY_URL": url, "PATH": "/nonexistent"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("::error::Fill in SEQPARITY_URL", done.stdout)
