"""Times seqparity.nn beside torch.nn and ONNX Runtime, from Python, and prints Markdown tables."""

import argparse
import json
import random
import statistics
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from compare import GATES, MODES, Contender, print_header, print_row, race

#: (inputs, width, sequences, steps). In training, the lengths are uniform from a fifth of the steps to all.
SHAPES = {
    ("inference", "tuned"): [
        (128, 128, 1, 1),
        (128, 128, 1, 200),
        (640, 256, 1, 150),
        (40, 256, 16, 160),
        (256, 256, 64, 50),
        (512, 512, 32, 40),
    ],
    ("inference", "held-out"): [(64, 64, 1, 1), (80, 192, 1, 100), (300, 100, 8, 60), (96, 384, 24, 30)],
    ("training", "tuned"): [(64, 64, 32, 40), (128, 128, 64, 50), (80, 256, 16, 120)],
    ("training", "held-out"): [(100, 100, 48, 30), (256, 320, 32, 40)],
}
FORMS = {
    "seqparity": "seqparity",
    "torch.nn/padded": "padded",
    "torch.nn/packed": "packed",
    "ONNX Runtime": "onnxruntime",
}


class Job(NamedTuple):
    layer: str
    training: bool
    inputs: int
    width: int
    lengths: list[int]

    def title(self) -> str:
        return f"{self.layer} {self.inputs}, {self.width}, {len(self.lengths)}, {max(self.lengths)}"


def jobs_for(mode: str, group: str) -> list[Job]:
    draw, training, jobs = random.Random(1), mode == "training", []
    for inputs, width, sequences, steps in SHAPES[mode, group]:
        lengths = [
            steps,
            *(draw.randint(steps // 5 if training else steps, steps) for _ in range(sequences - 1)),
        ]
        jobs += [Job(layer, training, inputs, width, lengths) for layer in GATES]
    return jobs


def contender(name: str, threads: int) -> Contender:
    return Contender(
        name, [sys.executable, Path(__file__).with_name("module_worker.py"), FORMS[name], threads], threads
    )


def compare(title: str, contenders: list[Contender], jobs: list[Job], rounds: int) -> None:
    best: list[dict[str, float]] = [{} for _ in jobs]
    for _ in range(rounds):
        for job, times in zip(jobs, best, strict=True):
            race([each for each in contenders if each.prepare(json.dumps(job))], times)
    peers = [name for name in best[-1] if name != "seqparity"]
    print_header(title, "", "ms", *(f"Speed-up over {name}" for name in peers))
    ratios = {name: [times[name] / times["seqparity"] for times in best if name in times] for name in peers}
    for job, times in zip(jobs, best, strict=True):
        cells = (f"{times[name] / times['seqparity']:.2f}" if name in times else "" for name in peers)
        print_row(job.title(), f"{times['seqparity'] * 1e3:.3f}", *cells)
    print_row(
        "Geometric mean (least)",
        "",
        *(f"{statistics.geometric_mean(each):.2f} ({min(each):.2f})" for each in ratios.values()),
    )


def compare_memory(jobs: list[Job], threads: int) -> None:
    names = list(FORMS)[:3]
    print_header(f"Growth of peak memory in training, in MB; threads: {threads}", "", *names)
    for job in jobs:
        cells = []
        for name in names:
            with closing(contender(name, threads)) as fresh:
                cells.append(f"{float(fresh.ask(f'memory {json.dumps(job)}')):.0f}")
        print_row(job.title(), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--modes", nargs="+", choices=[*MODES, "memory"], default=[*MODES, "memory"])
    parser.add_argument("--shapes", nargs="+", choices=["tuned", "held-out"], default=["tuned", "held-out"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    timed = [(mode, group) for mode, group in SHAPES if mode in options.modes and group in options.shapes]
    for threads in options.threads if timed else ():
        with ExitStack() as stack:
            contenders = [stack.enter_context(closing(contender(name, threads))) for name in FORMS]
            for mode, group in timed:
                compare(
                    f"{mode}, {group} shapes; threads: {threads}",
                    contenders,
                    jobs_for(mode, group),
                    options.rounds,
                )
    if "memory" in options.modes:
        compare_memory(
            [job for group in options.shapes for job in jobs_for("training", group)], max(options.threads)
        )


if __name__ == "__main__":
    main()
