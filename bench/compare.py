"""Times the `cpu` backend beside its peers and prints Markdown tables. bench/run sets up and calls this."""

import argparse
import math
import os
import random
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

MODES = ("inference", "training")
GATES = {"gru": 3, "lstm": 4}
PEAK_MULTIPLY_ADDS = 500_000_000
COPY_BYTES = 1 << 28
BURST_SECONDS = 0.02
PROCESSORS = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    width: int
    lengths: list[int]

    def job(self, layer: str, mode: str) -> str:
        return " ".join(map(str, (layer, mode, self.width, *self.lengths)))


def recurrent_workloads() -> list[Workload]:
    draw = random.Random(1)

    def uniform(count: int, least: int, most: int) -> list[int]:
        return [draw.randint(least, most) for _ in range(count)]

    sigma = 0.7
    lognormal = [draw.lognormvariate(math.log(20) - sigma**2 / 2, sigma) for _ in range(64)]
    return [
        Workload("stream", 128, [200]),
        Workload("tiny", 32, uniform(256, 1, 20)),
        Workload("tagging", 128, [min(max(round(length), 1), 100) for length in lognormal]),
        Workload("speech", 256, uniform(32, 50, 200)),
        Workload("wide", 512, uniform(64, 10, 50)),
        Workload("dense", 256, [50] * 64),
    ]


class Contender:
    """A worker process. It is stopped between its turns, so that its spinning threads slow no other."""

    def __init__(self, name: str, command: Iterable[object], threads: int) -> None:
        self.name = name
        self.threads = threads
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"},
        )
        self.version = self._answer()

    def _answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} ended without an answer")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def ask(self, command: str) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        return self._answer()

    def _pin(self, first_thread: list[int], other_threads: list[int]) -> None:
        for thread in map(int, os.listdir(f"/proc/{self.process.pid}/task")):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, first_thread if thread == self.process.pid else other_threads)

    def prepare(self, job: str) -> bool:
        self._pin(PROCESSORS, PROCESSORS)
        able = self.ask(f"prepare {job}") == "ready"
        # Left to itself, a busy system often wakes a helper on its caller's processor and keeps it there.
        if self.threads > 1:
            self._pin(PROCESSORS[:1], PROCESSORS[1:] or PROCESSORS)
        return able

    def time(self) -> float:
        return float(self.ask(f"time {BURST_SECONDS}"))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def peer_commands(build: Path, threads: int) -> dict[str, list[object]]:
    python = [sys.executable, Path(__file__).with_name("python_worker.py")]
    return {
        "openblas": [build / "backend_worker", "openblas", threads],
        "oneDNN": [build / "onednn_worker", "vanilla"],
        "oneDNN/lbr": [build / "onednn_worker", "lbr"],
        "ONNX Runtime": [*python, "onnxruntime", "vanilla", threads],
        "ONNX Runtime/lbr": [*python, "onnxruntime", "lbr", threads],
        "PyTorch packed": [*python, "pytorch", "packed", threads],
        "PyTorch padded": [*python, "pytorch", "padded", threads],
    }


def race(contenders: list[Contender], best: dict[str, float]) -> None:
    """Lets all take turns, and keeps the shortest time of each library over its forms."""
    for contender in contenders * 2:
        library = contender.name.split("/")[0]
        best[library] = min(best.get(library, math.inf), contender.time())


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def compare_recurrent(
    limits: Contender, contenders: list[Contender], workloads: list[Workload], mode: str, rounds: int
) -> None:
    limits.prepare(f"fma inference {PEAK_MULTIPLY_ADDS}")
    # Rounds are the outer loop, so that a few seconds of disturbance spoil no workload's every turn.
    best: dict[tuple[Workload, str], dict[str, float]] = {
        (each, layer): {} for each in workloads for layer in GATES
    }
    for _ in range(rounds):
        for (workload, layer), times in best.items():
            race([limits, *(each for each in contenders if each.prepare(workload.job(layer, mode)))], times)

    peak = PEAK_MULTIPLY_ADDS / min(times.pop(limits.name) for times in best.values())
    names = list(best[workloads[0], "gru"])
    print_header(
        f"{mode}, in % of the FMA peak of {2 * peak / 1e9:.0f} GFLOP/s", "", "ms", *names, "Speed-up"
    )
    ratios = []
    for (workload, layer), times in best.items():
        # Real rows only. Backward has two products for each of forward's.
        work = sum(workload.lengths) * GATES[layer] * workload.width**2 * (3 if mode == "training" else 1)
        ratios.append(min(times[name] for name in names if name != "cpu") / times["cpu"])
        shares = (f"{100 * work / times[name] / peak:.0f}" for name in names)
        print_row(f"{workload.name} {layer}", f"{times['cpu'] * 1e3:.2f}", *shares, f"{ratios[-1]:.2f}")
    mean = statistics.geometric_mean(ratios)
    print(f"\nOver the fastest peer: geometric mean {mean:.2f}, least {min(ratios):.2f}")


def compare_with_memory(limits: Contender, cpu: Contender, rounds: int) -> None:
    # The floats that a row reads and writes in forward, and in backward, each counted once.
    layers = [
        (Workload("seq_concat", 256, [64] * 2048), 4 * 256, 4 * 256),
        (Workload("outer_product", 128, [8192]), 128 * 130, 128 * 132),
        (Workload("lstm_step", 256, [65536]), 7 * 256, 13 * 256),
    ]
    limits.prepare(f"copy inference {COPY_BYTES}")
    print_header("Memory-bound layers", "", "MB", "GB/s", "memcpy GB/s", "% of memcpy")
    for workload, forward, backward in layers:
        for mode in MODES:
            cpu.prepare(workload.job(workload.name, mode))
            times: dict[str, float] = {}
            for _ in range(rounds):
                race([limits, cpu], times)
            size = 4 * sum(workload.lengths) * (forward + backward if mode == "training" else forward)
            rate, limit = size / times[cpu.name] / 1e9, 2 * COPY_BYTES / times[limits.name] / 1e9
            cells = f"{size / 1e6:.0f}", f"{rate:.1f}", f"{limit:.1f}", f"{100 * rate / limit:.0f}"
            print_row(f"{workload.name} {mode}", *cells)


def main() -> None:
    workloads = recurrent_workloads()
    names = [workload.name for workload in workloads] + ["memory"]
    peers = list(peer_commands(Path(), 1))
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder of the worker programs")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--workloads", nargs="+", choices=names, default=names)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    workloads = [workload for workload in workloads if workload.name in options.workloads]

    for threads in options.threads:
        commands = {
            "limits": [options.build / "limits_worker", threads],
            "cpu": [options.build / "backend_worker", "cpu", threads],
        } | {name: peer_commands(options.build, threads)[name] for name in options.peers}
        with ExitStack() as stack:
            limits, *contenders = (
                stack.enter_context(closing(Contender(name, command, threads)))
                for name, command in commands.items()
            )
            print(f"\n## Threads: {threads}\n")
            print("; ".join(f"{each.name}: {each.version}" for each in contenders if "/" not in each.name))
            for mode in options.modes if workloads else ():
                compare_recurrent(limits, contenders, workloads, mode, options.rounds)
            if "memory" in options.workloads:
                compare_with_memory(limits, contenders[0], options.rounds)


if __name__ == "__main__":
    main()
