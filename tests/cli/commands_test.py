"""run, judge, golden and list, and what they say of bad input."""

import copy
import filecmp
import json
import os
import re
import resource
import shutil
import signal
import subprocess

from program import PROGRAM, ROOT, ProgramTest

CASE = {
    "format": "seqparity/1",
    "layer": "gru",
    "dtype": "float32",
    "attributes": {},
    "tensors": {
        "offsets": [0, 2, 3],
        "input": [[0.1, 0.2, 0.3], [0.4, -0.5, 0.6], [0.7, 0.8, -0.9]],
        "gate_weight": [[0.5, -0.25]],
        "state_weight": [[0.75]],
        "h0": [[0.3], [-0.6]],
        "grad_hidden": [[1], [-2], [3]],
    },
}
GOLDEN = ROOT / "golden/cases"


def changed(**tensors):
    case = copy.deepcopy(CASE)
    case["tensors"].update(tensors)
    return case


class RunAndJudge(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("case.json", CASE)

    def result(self, case="case.json"):
        self.run_program(0, "run", case, "--backend", "reference", "--output", "result.json")
        return self.read("result.json")

    def test_what_a_backend_computes_passes(self):
        for backend in ("reference", "openblas", "cpu", "oracle"):
            self.run_program(0, "run", "case.json", "--backend", backend, "--output", "r.safetensors")
            self.run_program(0, "judge", "case.json", "r.safetensors", "--report", "report.json")
            self.assertEqual(self.report("report.json")["status"], "conforms")

    def test_a_failure_is_placed_and_explained(self):
        self.write("other.json", {**CASE, "attributes": {"origin_mode": True}})
        self.result("other.json")
        said = self.run_program(1, "judge", "case.json", "result.json").stdout
        self.assertIn("hidden at sequence 0, step 0, column 0", said)
        self.assertIn("matches with origin_mode=true", said)

    def test_a_looser_contract_admits_more(self):
        result = self.result()
        result["tensors"] = {"hidden": [[row[0] + 2e-5] for row in result["tensors"]["hidden"]]}
        judge = ("judge", "case.json", self.write("result.json", result), "--forward-only")
        self.run_program(1, *judge)
        self.run_program(0, *judge, "--contract", "float32:act=1e-4")

    def test_missing_gradients_are_undecided_unless_forward_only(self):
        self.write("result.json", {"tensors": {"hidden": self.result()["tensors"]["hidden"]}})
        self.assertIn("grad_input", self.run_program(3, "judge", "case.json", "result.json").stdout)
        self.run_program(0, "judge", "case.json", "result.json", "--forward-only")

    def test_every_wanted_tensor_is_needed_unless_less_is_named(self):
        self.write("case.json", {**CASE, "wanted": ["hidden", "final_hidden", "grad_input", "grad_h0"]})
        tensors = self.result()["tensors"]
        del tensors["grad_h0"]
        judge = ("judge", "case.json", self.write("result.json", {"tensors": tensors}))
        self.assertIn("the case wants grad_h0", self.run_program(3, *judge).stdout)
        self.run_program(0, *judge, "--wanted", "hidden,grad_input")
        self.refused('did you mean "hidden"', *judge, "--wanted", "hiden")

    def test_the_manual_gives_each_contracts_coarsest_resolution(self):
        listed = re.findall(
            r"^  (\S+) .*coarsest resolution (\S+)$", self.run_program(0, "list").stdout, re.M
        )
        row = r"^\| (`(?:b?float|tf32).*`) \|.* \| ([-.e\d]+) \|$"
        manual = re.findall(row, (ROOT / "docs/verdicts.md").read_text(), re.M)
        documented = {name: float(value) for names, value in manual for name in re.findall("`(.*?)`", names)}
        self.assertEqual({name: float(value) for name, value in listed}, documented)

    def test_deciding_nothing_is_never_a_pass(self):
        self.write("result.json", {"tensors": {}})
        self.run_program(3, "judge", "case.json", "result.json", "--forward-only")
        self.run_program(3, "check", "--backend", "faulty/h0-not-sorted", "--layer", "lstm")

    def test_a_crash_in_run_writes_nothing(self):
        self.write("empty.json", changed(offsets=[0, 0, 3]))
        run = ("run", "empty.json", "--backend", "faulty/empty-reads-last-row", "--output", "r.json")
        self.assertIn("before hidden", self.run_program(1, *run).stdout)
        self.assertFalse((self.folder / "r.json").exists())

    def test_bad_cases_name_their_cause(self):
        for case, cause in [
            (changed(input=[[1, 2]] * 3), "input has 2 columns, but state_weight is 1 x 1, so it needs 3"),
            (changed(offsets=[0, 2, 1]), "offsets must not decrease"),
            (changed(offsets=[0, 2, 4]), "offsets ends at 4, but input has 3 rows"),
            (changed(bais=[1, 2, 3]), 'did you mean "bias"'),
            ({**CASE, "layer": "gur"}, 'did you mean "gru"'),
            ({**CASE, "attributes": {"revers": True}}, 'did you mean "reverse"'),
        ]:
            self.write("bad.json", case)
            self.refused(cause, "run", "bad.json", "--backend", "reference", "--output", "r.json")

    def test_bad_results_name_their_cause(self):
        self.refused(
            "hidden has 1 rows", "judge", "case.json", self.write("r.json", {"tensors": {"hidden": [[1]]}})
        )
        self.run_program(0, "run", "case.json", "--backend", "reference", "--output", "r.safetensors")
        whole = (self.folder / "r.safetensors").read_bytes()
        for size in (0, 5, 40, len(whole) - 1):
            (self.folder / "cut.safetensors").write_bytes(whole[:size])
            self.refused("cut.safetensors", "judge", "case.json", "cut.safetensors")

    def test_bad_usage_names_its_cause(self):
        self.refused("a command is needed")
        self.refused('a command is needed before "--quick"', "--quick", "check")
        self.refused('did you mean "check"', "chek")
        self.refused('did you mean "--quick"', "check", "--quik")
        self.refused('did you mean "openblas"', "check", "--backend", "openblass")
        self.refused('did you mean "lstm"', "check", "--layer", "lsmt")
        self.refused("--seed needs a whole number", "check", "--seed", "-1")
        self.refused("from 1 to 4", "fuzz", "--shard", "5/4")
        self.refused('did you mean "tf32"', "judge", "case.json", "case.json", "--contract", "tf23")
        self.refused("nowhere.json", "judge", "nowhere.json", "case.json")

    def test_an_unset_shell_variable_is_never_passed_over(self):
        self.result()
        judge = ("judge", "case.json", "result.json")
        self.refused('--report: expected a value, but got "--strict"', *judge, "--report", "--strict")
        self.refused('--contract: expected a value, but got ""', *judge, "--contract", "")
        self.refused("RESULT: expected a value", "judge", "case.json", "")
        self.refused("DIR: expected a value", "golden", "verify", "")

    def test_an_output_never_replaces_an_input(self):
        result = self.result()
        self.run_program(0, "judge", "case.json", "result.json", "--report", "r.json")
        self.refused("also an input", "run", "case.json", "--backend", "cpu", "--output", "./case.json")
        self.refused("also an input", "judge", "case.json", "result.json", "--report", "result.json")
        self.refused("also an input", "report", "html", "r.json", "--output", "r.json")
        self.assertEqual((self.read("case.json"), self.read("result.json")), (CASE, result))
        self.run_program(0, "report", "merge", "r.json", "--output", "r.json")

    def test_a_bad_output_is_refused_before_the_work(self):
        for name, cause in [
            ("case.json/r.json", "Not a directory"),
            ("new/", "Is a directory"),
            ("r.html", "this report is JSON"),
        ]:
            self.refused(cause, "fuzz", "--seconds", 600, "--report", name, timeout=60)
        self.refused("safetensors or JSON", "run", "case.json", "--backend", "cpu", "--output", "r.npy")

    def test_a_report_on_standard_output_stands_alone(self):
        self.result()
        done = self.run_program(0, "judge", "case.json", "result.json", "--report", "/dev/stdout")
        self.assertEqual(json.loads(done.stdout)["status"], "conforms")
        self.assertIn("Conforms", done.stderr)

    def test_a_closed_pipe_costs_neither_the_report_nor_the_status(self):
        self.result()
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        words = [PROGRAM, "judge", "case.json", "result.json", "--report", "r.json"]
        subprocess.run(words, cwd=self.folder, stdout=writer, check=True)
        self.assertEqual(self.report("r.json")["status"], "conforms")

    def test_reports_and_waivers_have_the_limits_of_any_json(self):
        bad = self.folder / "bad.json"
        for words in [("report", "html", bad, "--output", "page"), ("check", "--waivers", bad)]:
            for depth, cause in [(32, "must be an object"), (33, "nested 32 deep")]:
                bad.write_text("[" * depth + "]" * depth)
                self.refused(cause, *words)
            os.truncate(bad, 256_000_001)
            self.refused("has 256000001 bytes, but the limit is 256 MB", *words)

    def test_work_past_the_memory_limit_is_refused_with_the_estimate(self):
        wide = {"left": [[1] * 3000], "right": [[1] * 3000]}
        self.write("wide.json", {**CASE, "layer": "outer_product", "tensors": wide})
        self.write("none.json", {"tensors": {}})
        for words in [
            ("run", "wide.json", "--backend", "cpu", "--output", "r.json"),
            ("run", "wide.json", "--backend", "oracle", "--output", "r.json"),
            ("replay", "wide.json", "--backend", "cpu"),
            ("judge", "wide.json", "none.json"),
        ]:
            self.refused("wide.json: the work needs about", *words, "--max-memory", "10M")
        self.write("long.json", [0] * 100000)
        self.refused(
            "long.json: the work needs about",
            "report",
            "html",
            "long.json",
            "--output",
            "page",
            "--max-memory",
            "1M",
        )
        self.refused("the limit is 1 kB", "golden", "verify", "--max-memory", "1k")
        self.refused("GB", "check", "--large", "--max-memory", "1G")

    def test_list_names_layers_tensors_backends_and_contracts(self):
        said = self.run_program(0, "list").stdout
        for name in ("gated_recurrent", "batch_reset_hidden_prev", "openblas", "bfloat16-eager"):
            self.assertIn(name, said)


class Golden(ProgramTest):
    def setUp(self):
        super().setUp()
        self.copy = self.folder / "golden"
        shutil.copytree(GOLDEN, self.copy)

    def assert_same_as_committed(self, folder):
        def files_in(root):
            return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())

        names = files_in(GOLDEN)
        self.assertEqual(files_in(folder), names)
        self.assertEqual(filecmp.cmpfiles(GOLDEN, folder, names, shallow=False)[0], names)

    def test_generate_gives_the_committed_bytes_on_another_blas_and_libm(self):
        other = {"OPENBLAS_CORETYPE": "Nehalem", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2"}
        self.run_program(0, "golden", "generate", "new", env={**os.environ, **other})
        self.assert_same_as_committed(self.folder / "new")

    def test_a_failed_write_leaves_the_old_files_whole(self):
        def allow_only_small_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

        self.refused("File too large", "golden", "generate", "golden", preexec_fn=allow_only_small_files)
        self.assert_same_as_committed(self.copy)

    def test_the_installed_files_pass_every_backend(self):
        self.run_program(0, "golden", "verify", "--report", "report.json")
        self.assertGreaterEqual(len(self.report("report.json")["backends"]), 3)

    def test_a_faulty_kernel_fails_them(self):
        self.run_program(1, "golden", "verify", "--backend", "faulty/h0-not-sorted")

    def test_changed_missing_and_extra_files_are_found(self):
        first, second = sorted(self.copy.glob("*.safetensors"))[:2]
        first.write_bytes(first.read_bytes()[:-1] + b"\x55")
        second.rename(self.copy / "stray.safetensors")
        said = self.run_program(1, "golden", "verify", "golden", "--backend", "reference").stdout
        for line in (f"{first.name}: changed", f"{second.name}: missing", "stray.safetensors: extra"):
            self.assertIn(line, said)
