"""check, fuzz, replay, selftest and report."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from program import PROGRAM, ROOT, ProgramTest

FAULTY = "faulty/h0-not-sorted"


def findings_of(report):
    rows = [row for backend in report["backends"] for row in backend["rows"]]
    return [group["example"] for row in rows for group in row["findings"]]


def cases_in(report):
    return sum(row["cases"] for backend in report["backends"] for row in backend["rows"])


def catches(process, number):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("SigCgt:")[1].split()[0], 16) >> (number - 1) & 1


class Gate(ProgramTest):
    def test_a_report_does_not_depend_on_the_number_of_workers(self):
        check = ("check", "--quick", "--backend", "reference", "--layer", "lstm_step")
        self.run_program(0, *check, "--jobs", 1, "--report", "one.json")
        self.run_program(0, *check, "--jobs", 3, "--report", "three.json")
        self.assertEqual(self.report("one.json"), self.report("three.json"))

    def test_a_failure_ends_with_the_command_that_replays_it(self):
        said = self.run_program(1, "check", "--quick", "--backend", FAULTY).stdout
        self.assertIn("h0 is in sorted order", said)
        replay = shlex.split(said.splitlines()[-1].split("seqparity ", 1)[1])
        self.assertIn("h0 is in sorted order", self.run_program(1, *replay).stdout)
        self.run_program(0, *replay[:-1], "reference")

    def test_correct_chunked_kernels_pass_where_their_roundings_line_up(self):
        for name, chunk in (("decay-gradient", 32), ("folded-decay", 64)):
            case = ROOT / "tests" / "cli" / "cases" / f"{name}.safetensors"
            self.run_program(0, "replay", case, "--backend", f"correct/attention-chunks-{chunk}")

    def test_the_run_goes_on_after_a_crash(self):
        self.run_program(
            1, "check", "--quick", "--backend", "faulty/empty-reads-last-row", "--report", "r.json"
        )
        report = self.report("r.json")
        self.assertIn("no_crash", [finding["property"] for finding in findings_of(report)])
        self.assertGreater(report["backends"][0]["rows"][0]["forward"]["verdicts"]["pass"], 100)

    def test_a_warning_fails_only_a_strict_run(self):
        check = ("check", "--quick", "--backend", "faulty/sigmoid-out-of-range")
        self.assertIn("warning", self.run_program(0, *check).stdout)
        self.run_program(1, *check, "--strict")

    def test_a_waiver_covers_its_own_failure_and_is_reported_when_stale(self):
        backend = "faulty/grad-h0-left-sorted"
        for waived, status in (("forward_bound", 1), ("backward_bound", 0)):
            waiver = {"backend": backend, "layer": "gru", "property": waived, "reason": "known"}
            self.write("waivers.json", {"format": "seqparity-waivers/1", "waivers": [waiver]})
            fuzz = ("fuzz", "--cases", 60, "--backend", backend)
            self.run_program(status, *fuzz, "--waivers", "waivers.json", "--report", "r.json")
            self.assertEqual(len(self.report("r.json")["stale_waivers"]), status)

    def test_selftest_runs_the_kernels_that_are_named(self):
        kernels = ("--kernel", FAULTY, "--kernel", "faulty/tf32-forward")
        self.run_program(0, "selftest", "--quick", *kernels, "--report", "r.json")
        rows = self.report("r.json")["selftest"]
        self.assertEqual([(row["observed"], row["grade"]) for row in rows], [("fail", "right")] * 2)


class Fuzz(ProgramTest):
    def test_shards_add_up_to_the_campaign(self):
        for shard in (1, 2, 3):
            fuzz = ("fuzz", "--backend", "cpu", "--cases", 900, "--shard", f"{shard}/3")
            self.run_program(0, *fuzz, "--report", f"{shard}.json")
        self.run_program(0, "report", "merge", "1.json", "2.json", "3.json", "--output", "all.json")
        self.assertEqual(cases_in(self.report("all.json")), 900)
        self.run_program(3, "report", "merge", "1.json", "3.json", "--output", "some.json")
        self.refused("1.json", "report", "merge", "1.json", "1.json", "--output", "twice.json")
        for form, start in (("html", "<!"), ("junit", "<?xml"), ("markdown", "#")):
            self.run_program(0, "report", form, "all.json", "--output", "page")
            self.assertTrue((self.folder / "page").read_text().startswith(start))

    def test_shards_of_unlike_campaigns_are_refused(self):
        fuzz = ("fuzz", "--backend", "cpu", "--report")
        self.run_program(0, *fuzz, "1.json", "--shard", "1/2", "--layer", "gru", "--cases", 40)
        for layer, cases, cause in (("lstm", 40, "list of layers"), ("gru", 30, '"30 cases"')):
            self.run_program(0, *fuzz, "2.json", "--shard", "2/2", "--layer", layer, "--cases", cases)
            self.refused(cause, "report", "merge", "1.json", "2.json", "--output", "all.json")

    def test_duplicates_are_grouped_under_one_small_case(self):
        self.run_program(1, "fuzz", "--backend", FAULTY, "--cases", 150, "--output", "found")
        groups = self.report("found/report.json")["backends"][0]["rows"][0]["findings"]
        self.assertEqual(groups[0]["example"]["explanation"], "sorted_order:h0")
        self.assertGreater(groups[0]["count"], 10)
        self.assertLessEqual(len(list((self.folder / "found").glob("*.safetensors"))), 3)

    def test_ctrl_c_keeps_what_was_found(self):
        words = [PROGRAM, "fuzz", "--backend", FAULTY, "--seconds", "600", "--output", "found"]
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL) as process:
            while not list(self.folder.glob("found/*.safetensors")) and process.poll() is None:
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
        self.assertEqual(process.returncode, 1)
        self.assertTrue(findings_of(self.report("found/report.json"))[0]["replay"])


class Signals(ProgramTest):
    def test_a_signal_to_the_process_group_is_an_interruption(self):
        fuzz = ("fuzz", "--backend", "cpu", "--seconds", "600")
        # With no delay, the signal finds the workers starting.
        for words, number, delay in (
            (fuzz, signal.SIGTERM, 0),
            (fuzz, signal.SIGTERM, 0.3),
            (fuzz, signal.SIGHUP, 0.1),
            (("check",), signal.SIGINT, 0),
            (("selftest",), signal.SIGTERM, 0.1),
        ):
            with self.subTest(words=words, number=number, delay=delay):
                (self.folder / "r.json").unlink(missing_ok=True)
                gate = subprocess.Popen(
                    [PROGRAM, *words, "--report", "r.json"],
                    cwd=self.folder,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
                )
                self.addCleanup(gate.kill)
                while gate.poll() is None and not catches(gate, number):
                    time.sleep(0.001)
                time.sleep(delay)
                # As timeout(1) does it.
                gate.send_signal(number)
                os.killpg(gate.pid, number)
                self.assertEqual(gate.wait(100), 3)
                report = self.report("r.json")
                self.assertIn("interrupted", report["reasons"])
                self.assertEqual(findings_of(report), [])
