"""Plug-ins and conventions through the `seqparity` command."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from program import PROGRAM, ROOT, ProgramTest

BUILT = Path(os.environ["PLUGINS"])
SPECIMEN = BUILT / "libspecimen.so"
MOCK_DRIVER = {"DEVICE": "cuda", "LD_LIBRARY_PATH": str(BUILT / "mock")}

TORCH_CASE = {
    "format": "seqparity/1",
    "layer": "gru",
    "dtype": "float32",
    "convention": "pytorch",
    "layout": "batch_major",
    "tensors": {
        "input": [[[0.5], [-1]], [[0.25], [99]]],
        "lengths": [2, 1],
        "weight_ih_l0": [[0.1], [0.2], [0.3]],
        "weight_hh_l0": [[0.4], [-0.5], [0.6]],
        "bias_ih_l0": [0.1, 0.2, 0.3],
        "bias_hh_l0": [-0.3, 0.1, 0.2],
    },
}

# Only a run that would never end takes this long, or one that left behind a process holding its pipes.
PATIENCE = 100


def descendants(process):
    """The youngest first."""
    listed = subprocess.run(["cat", *Path("/proc").glob("[0-9]*/stat")], capture_output=True, check=False)
    rows = [
        (int(line.split()[0]), int(line.rsplit(b")", 1)[1].split()[1])) for line in listed.stdout.splitlines()
    ]
    found = [process]
    for parent in found:
        found += [child for child, its_parent in rows if its_parent == parent]
    return found[:0:-1]


class PluginTest(ProgramTest):
    def with_specimen(self, status, *words, **variables):
        return self.run_program(
            status, *words, "--backend", SPECIMEN, env=os.environ | variables, timeout=PATIENCE
        )

    def failure(self, fault, wanted, *options, **variables):
        """The finding about `wanted`, whose case must be small and replay."""
        variables["FAULT"] = fault
        self.with_specimen(1, "fuzz", "--cases", 6, "--report", "r.json", *options, **variables)
        (row,) = self.report("r.json")["backends"][0]["rows"]
        examples = [group["example"] for group in row["findings"]]
        finding = next(f for f in examples if f["property"] == wanted and f["replay"])
        summary = finding["case_summary"]
        lengths = summary[summary.index("[") + 1 : summary.index("]")]
        self.assertEqual(sum(map(int, lengths.split())), 3, summary)
        self.assertIn("D=1,", summary)
        words = shlex.split(finding["replay"])[1:]
        self.run_program(1, *words, *options, env=os.environ | variables)
        # Without the fault, a case of zeros may be too bare for a pass, but nothing fails.
        mended = subprocess.run([PROGRAM, *words], cwd=self.folder, capture_output=True, check=False)
        self.assertIn(mended.returncode, (0, 3))
        return finding


class Conforming(PluginTest):
    def test_a_plugin_built_with_the_first_header_conforms(self):
        self.run_program(0, "check", "--quick", "--backend", BUILT / "libformat1.so", "--report", "r.json")
        (row,) = self.report("r.json")["backends"][0]["rows"]
        self.assertGreater(row["cases"], 100)
        self.assertIn("takes only widths up to 256", row["skipped"])

    def test_the_example_needs_at_most_40_lines_of_glue(self):
        self.assertLessEqual(len((ROOT / "examples/c_plugin/glue.c").read_text().splitlines()), 40)

    def test_every_command_takes_a_plugin(self):
        self.with_specimen(0, "fuzz", "--cases", 50)
        self.with_specimen(0, "golden", "verify")
        case = self.write("case.json", TORCH_CASE)
        self.with_specimen(0, "replay", case)
        self.with_specimen(0, "check", "--quick", "--weights", case)

    def test_a_bare_file_name_is_in_the_current_folder(self):
        (self.folder / "libmine.so").symlink_to(SPECIMEN)
        self.run_program(0, "fuzz", "--cases", 5, "--backend", "libmine.so")

    def test_results_are_written_and_judged_in_the_convention_of_the_case(self):
        case = self.write("case.json", TORCH_CASE)
        for backend in (SPECIMEN, "reference", "oracle"):
            self.run_program(0, "run", case, "--backend", backend, "--output", "out.json")
            self.run_program(0, "judge", case, "out.json")
        result = self.read("out.json")
        self.assertEqual(set(result["tensors"]), {"output", "h_n"})
        result["tensors"]["output"][1][1] = [123]
        self.run_program(0, "judge", case, self.write("padding.json", result))
        result["tensors"]["output"][0][1] = [0.5]
        said = self.run_program(1, "judge", case, self.write("wrong.json", result)).stdout
        self.assertIn("output at sequence 0, step 1", said)


class Faults(PluginTest):
    def test_a_crash(self):
        self.assertIn("signal 6", self.failure("crash", "no_crash")["message"])

    def test_an_overrun(self):
        finding = self.failure("overrun", "no_crash")
        self.assertEqual(finding["explanation"], "out_of_bounds:output")
        (group,) = self.report("r.json")["backends"][0]["rows"][0]["findings"]
        self.assertEqual([each["example"]["property"] for each in group["symptoms"]], ["stays_in_bounds"])

    def test_a_hang(self):
        self.failure("hang", "no_hang", "--timeout", 1)

    def test_a_rounding_mode_left_behind(self):
        self.assertIn("another rounding mode", self.failure("rounds_up", "float_modes_restored")["message"])

    def test_an_error(self):
        self.assertIn("too many rows", self.failure("refuses", "no_refusal")["message"])

    def test_an_error_that_lasts_is_not_blamed_on_later_cases(self):
        self.with_specimen(1, "fuzz", "--cases", 60, "--jobs", 1, "--report", "r.json", FAULT="refuses")
        (row,) = self.report("r.json")["backends"][0]["rows"]
        self.assertGreater(row["forward"]["verdicts"]["pass"], 0)

    def test_a_crash_in_release(self):
        finding = self.failure("crash", "no_crash", WHERE="release")
        self.assertIn("release ended with signal 6", finding["message"])


class Processes(PluginTest):
    def replayed(self, status, fault, where, *options):
        case = self.write("case.json", TORCH_CASE)
        return self.with_specimen(status, "replay", case, *options, FAULT=fault, WHERE=where).stdout

    def test_every_way_to_end_is_a_crash(self):
        for fault, where, message in (
            ("exit", "forward", "forward ended with exit status 0"),
            ("_exit", "release", "release ended with exit status 0"),
            ("exit", "thread", "ended with exit status 0"),
            ("pthread_exit", "forward", "forward ended the thread that called it"),
            ("pthread_exit", "release", "release ended the thread that called it"),
            ("thread_vanishes", "forward", "forward ended the thread that called it"),
            ("daemon_and_crash", "forward", "forward ended with signal 6"),
            ("closes_3", "forward", "forward closed descriptor 3"),
            ("writes_3", "forward", "forward wrote to descriptor 3"),
            ("raises_sigterm", "forward", "forward ended with signal 15"),
            ("signals_group", "forward", "forward ended with signal 2"),
        ):
            with self.subTest(fault=fault, where=where):
                said = self.replayed(1, fault, where)
                self.assertIn("no_crash", said)
                self.assertIn(message, said)

    def test_every_way_to_stand_still_is_a_hang(self):
        for fault, where, message in (
            ("hang", "release", "release did not return within 1 s"),
            ("half_message", "forward", "forward did not return within 1 s"),
            ("stops", "thread", " 1 s"),
        ):
            with self.subTest(fault=fault, where=where):
                said = self.replayed(1, fault, where, "--timeout", 1)
                self.assertIn("no_hang", said)
                self.assertIn(message, said)

    def test_a_signal_handler_that_spins_is_a_hang(self):
        words = ("fuzz", "--cases", 1000, "--jobs", 1, "--timeout", 0.5)
        self.assertIn("no_hang", self.with_specimen(1, *words, FAULT="handler_spins").stdout)

    def test_an_exit_handler_that_hangs_is_never_reached(self):
        self.replayed(0, "exit", "nowhere")

    def test_run_and_golden_verify_see_it_too(self):
        case = self.write("case.json", TORCH_CASE)
        for words in (("run", case, "--output", "out.json"), ("golden", "verify")):
            said = self.with_specimen(1, *words, FAULT="exit", WHERE="release").stdout
            self.assertIn("release ended with exit status 0", said)

    def test_a_fork_is_no_fault(self):
        for fault in ("daemon", "fork_returns"):
            for where in ("load", "forward", "release"):
                with self.subTest(fault=fault, where=where):
                    self.replayed(0, fault, where)

    def signalled(self, send, fault, where, words=("check", "--quick", "--jobs", "1")):
        """The exit status of a run that gets signals from `send` while the plug-in waits."""
        for mark in ("waiting", "loaded", "r.json"):
            (self.folder / mark).unlink(missing_ok=True)
        gate = subprocess.Popen(
            [PROGRAM, *words, "--backend", SPECIMEN, "--report", "r.json"],
            cwd=self.folder,
            env=os.environ | {"FAULT": fault, "WHERE": where},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.addCleanup(gate.kill)
        while not (self.folder / "waiting").exists() and gate.poll() is None:
            time.sleep(0.01)
        send(gate.pid)
        gate.communicate(timeout=PATIENCE)
        return gate.returncode

    def test_a_signal_to_every_process_is_an_interruption(self):
        def send(gate):
            for process in (*descendants(gate), gate):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGTERM)

        for where in ("load", "second_load", "forward"):
            with self.subTest(where):
                self.assertEqual(self.signalled(send, "waits", where), 3)
                self.assertIn("interrupted", self.report("r.json")["reasons"])

    def test_replay_and_golden_verify_are_interrupted_too(self):
        for words in (("replay", self.write("case.json", TORCH_CASE)), ("golden", "verify")):
            status = self.signalled(lambda gate: os.killpg(gate, signal.SIGTERM), "waits", "forward", words)
            self.assertEqual(status, 3)
            self.assertIn("interrupted", self.report("r.json")["reasons"])

    def test_nothing_outlives_a_gate_that_is_killed(self):
        status = self.signalled(lambda gate: os.killpg(gate, signal.SIGKILL), "daemon_and_wait", "forward")
        self.assertEqual(status, -signal.SIGKILL)


class Loading(PluginTest):
    def test_what_is_no_plugin(self):
        self.write("libtext.so", "not a library, though long enough to be taken for one at first sight")
        self.refused("./libnone.so: expected a shared library", "check", "--backend", "./libnone.so")
        self.refused("libtext.so: cannot load it", "check", "--backend", "libtext.so")
        self.refused("does not export seqparity_plugin", "check", "--backend", BUILT / "mock/libcuda.so.1")

    def test_wrong_plugins(self):
        for fault, cause in {
            "null": "returned NULL",
            "version": "built for version 2",
            "no_abi": "must be SEQPARITY_ABI",
            "newer_field": "a newer seqparity may load it",
            "bad_limit": 'did you mean "max_width"',
            # PyTorch's usual layout is padded, and has lengths.
            "no_layout": 'unknown tensor "offsets"',
            "needless_backward": "name no gradient",
        }.items():
            with self.subTest(fault):
                self.refused(cause, "check", "--backend", SPECIMEN, env=os.environ | {"FAULT": fault})

    def test_trouble_while_loading_is_bad_input_in_any_process(self):
        for fault, cause in {
            "daemon_and_crash": "loading it ended with signal 6",
            "pthread_exit": "loading it ended the thread that called it",
            "raises_sigterm": "loading it ended with signal 15",
        }.items():
            for where in ("load", "second_load"):
                with self.subTest(fault=fault, where=where):
                    (self.folder / "loaded").unlink(missing_ok=True)
                    variables = os.environ | {"FAULT": fault, "WHERE": where}
                    self.refused(cause, "check", "--backend", SPECIMEN, env=variables, timeout=PATIENCE)

    def test_a_hang_while_loading_is_bad_input(self):
        words = ("check", "--backend", SPECIMEN, "--timeout", 1)
        variables = os.environ | {"FAULT": "hang", "WHERE": "load"}
        self.refused("did not finish loading", *words, env=variables, timeout=PATIENCE)

    def test_an_unavailable_plugin_is_undecided(self):
        self.assertIn("AVX-1024", self.with_specimen(3, "check", FAULT="unavailable").stdout)


class MockDevice(PluginTest):
    def test_a_correct_kernel_conforms(self):
        self.with_specimen(0, "check", "--quick", **MOCK_DRIVER)

    def test_device_memory_is_guarded(self):
        self.failure("overrun", "stays_in_bounds", **MOCK_DRIVER)
        self.failure("modifies", "inputs_unchanged", **MOCK_DRIVER)

    def test_no_device_is_undecided(self):
        said = self.with_specimen(3, "check", MOCK_CUDA="no_device", **MOCK_DRIVER).stdout
        self.assertIn("CUDA_ERROR_NO_DEVICE", said)

    def test_a_fault_on_the_device_is_a_crash(self):
        case = self.write("case.json", TORCH_CASE)
        done = self.with_specimen(1, "replay", case, MOCK_CUDA="fault", **MOCK_DRIVER)
        self.assertIn("no_crash", done.stdout)
        self.assertIn("CUDA_ERROR_ILLEGAL_ADDRESS", done.stderr)


class Package(PluginTest):
    def test_a_separate_project_gets_the_gate_in_its_ctest(self):
        def run(*words, status=0):
            done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, status, done.stdout + done.stderr)

        cmake, ctest = os.environ["CMAKE"], os.environ["CTEST"]
        project = self.folder / "project"
        run(cmake, "-E", "copy_directory", ROOT / "examples/c_plugin", project)
        run(cmake, "--install", Path(PROGRAM).parents[1], "--prefix", "prefix")
        run(
            cmake,
            "-S",
            project,
            "-B",
            "build",
            f"-DCMAKE_PREFIX_PATH={self.folder}/prefix",
            "-DCMAKE_BUILD_TYPE=Release",
        )
        run(cmake, "--build", "build")
        run(ctest, "--test-dir", "build", "--no-tests=error")
        self.assertEqual(self.report("build/my_gru_conforms/report.json")["status"], "conforms")

        kernel = project / "my_gru.c"
        kernel.write_text(
            kernel.read_text().replace("(1 - z) * n + z * state[j]", "z * n + (1 - z) * state[j]")
        )
        run(cmake, "--build", "build", "--clean-first")
        run(ctest, "--test-dir", "build", status=8)
        self.assertIn("it blends as", (self.folder / "build/my_gru_conforms/report.json").read_text())
