"""Times the gated delta rule of the `cpu` backend beside ONNX Runtime and transformers."""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from compare import Contender, print_header, print_row, race

PEERS = {"ONNX Runtime": "onnxruntime", "transformers": "transformers"}
# Of the largest value. It only shows that all compute the same thing; the gate is what judges them.
AGREEMENT = 1e-4


class Job(NamedTuple):
    steps: int
    heads: int
    keys: int
    values: int

    def words(self) -> str:
        return " ".join(map(str, self))


TUNED_ON = [Job(2048, 16, 128, 128), Job(1, 16, 128, 128)]
HELD_OUT = [Job(500, 6, 96, 192), Job(1, 6, 96, 192), Job(500, 32, 64, 64), Job(1, 32, 64, 64)]


def start(name: str, threads: int, library: Path) -> Contender:
    form = ["cpu", library.resolve()] if name == "cpu" else [PEERS[name]]
    worker = Path(__file__).with_name("attention_worker.py")
    return Contender(name, [sys.executable, worker, threads, *form], threads)


def first_result(contender: Contender) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        contender.ask(f"save {folder}/result.npz")
        with np.load(f"{folder}/result.npz") as arrays:
            return list(arrays.values())


def compare(job: Job, contenders: list[Contender], rounds: int) -> None:
    for contender in contenders:
        contender.prepare(job.words())
    ours = first_result(contenders[0])
    for peer in contenders[1:]:
        for got, wanted in zip(first_result(peer), ours, strict=True):
            difference = np.abs(got - wanted).max() / np.abs(wanted).max()
            if not difference <= AGREEMENT:
                sys.exit(f"{peer.name} differs from cpu by {difference:.2g} of the largest value, on {job}")
    best: dict[str, float] = {}
    for _ in range(rounds):
        race(contenders, best)
    print_row(
        f"{job.heads} of {job.keys} by {job.values}{', held out' if job in HELD_OUT else ''}",
        job.steps,
        *(f"{seconds * 1e3:.3g}" for seconds in best.values()),
        f"{min(best[name] for name in PEERS) / best['cpu']:.2f}",
    )


def show_memory(threads: int, library: Path) -> None:
    print_header(
        "The first call of a process, beyond its inputs and outputs", "Steps", "Growth of the peak, MB"
    )
    for steps in 128, 2048, 8192:
        with closing(start("cpu", threads, library)) as cpu:
            cpu.prepare(TUNED_ON[0]._replace(steps=steps).words())
            print_row(steps, f"{float(cpu.ask('memory')):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=Path("build/bench/libattention_call.so"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(
            f"{options.library} is missing: build the target attention_call with -DSEQPARITY_BENCH=ON"
        )
    if min(options.rounds, *options.threads) < 1:
        parser.error("--threads and --rounds must be at least 1")

    for threads in options.threads:
        with ExitStack() as stack:
            contenders = [
                stack.enter_context(closing(start(name, threads, options.library)))
                for name in ("cpu", *PEERS)
            ]
            print(f"\n## Threads: {threads}\n")
            print("; ".join(f"{each.name}: {each.version}" for each in contenders))
            print_header("Milliseconds a call", "Heads", "Steps", "cpu", *PEERS, "Speed-up")
            for job in TUNED_ON + HELD_OUT:
                compare(job, contenders, options.rounds)
    show_memory(max(options.threads), options.library)


if __name__ == "__main__":
    main()
