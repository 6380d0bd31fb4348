"""Those commands that need Python: `model`, and a model's file as --weights."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from typing import NoReturn

from . import _weights
from ._errors import Error
from ._gate import weights_by_name
from ._model import check_model
from ._paths import PROGRAM
from ._report import Interrupted, format_of


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see {self.prog} --help")


def _model_parser() -> _Parser:
    parser = _Parser(
        "seqparity model", description="Check the recurrent layers of an ONNX model.", allow_abbrev=False
    )
    add = parser.add_argument
    add("path", metavar="FILE.onnx")
    add("--source", metavar="FILE", help="what it was made from: .pt, .safetensors, .npz, .keras or .onnx")
    add("--prefix", default="", metavar="NAME", help="only the source's layers whose names start so")
    add(
        "--runtime",
        default="onnxruntime",
        metavar="R",
        help="onnxruntime (default), openvino, ncnn or onnx-reference",
    )
    add("--inputs", metavar="FILE", help="a sample input for the model: .npz, .npy, .safetensors or .pb")
    add(
        "--contract",
        default="",
        metavar="NAME",
        help="the precision to allow, such as float16 (default: each node's own)",
    )
    add("--seconds", type=float, default=60, help="the time budget (default: 60)")
    add("--timeout", type=float, default=30, help="seconds for one call of the runtime (default: 30)")
    add("--seed", type=int, default=1)
    add("--strict", action="store_true", help="count warnings as failures")
    add("--waivers", metavar="FILE", help="known failures to accept")
    add("--report", metavar="FILE", help="also write the report: .json, .html, .md or .xml")
    add(
        "--output",
        metavar="DIR",
        help="save failing nodes here (default: seqparity-failures, beside the report)",
    )
    return parser


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def model(arguments: list[str]) -> int:
    options = vars(_model_parser().parse_args(arguments))
    path = options.pop("report")
    if path:
        format_of(path)
        given = (options[name] for name in ("path", "source", "inputs", "waivers"))
        if any(file and os.path.realpath(file) == os.path.realpath(path) for file in given):
            raise Error(f"{path}: this is also an input, which writing it would destroy")
    options["output"] = options["output"] or os.path.join(os.path.dirname(path or ""), "seqparity-failures")
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        report = check_model(**options)
    except Interrupted as interruption:
        report = interruption.report
    try:
        print(report, flush=True)
    except BrokenPipeError:  # A reader that stops early must not cost the report or the exit status.
        sys.stdout = None
    if path:
        report.save(path)
    return report.exit_code


def with_model_weights(arguments: list[str]) -> int | None:
    """Hands the program a folder with a case for each part of the model. None if it needs no help."""
    parser = _Parser("seqparity check", add_help=False, allow_abbrev=False)
    parser.add_argument("--weights")
    parser.add_argument("--layer", action="append", default=[])
    options, rest = parser.parse_known_args(arguments)
    if (
        not options.weights
        or not os.path.isfile(options.weights)
        or _weights.suffix_of(options.weights) == ".json"
    ):
        return None
    layers = [name.lower() for listed in options.layer for name in listed.split(",")]
    parts = weights_by_name(options.weights, layers, {})
    if list(parts) == [""]:
        return None
    if any(
        os.path.realpath(word.removeprefix("--report=")) == os.path.realpath(options.weights) for word in rest
    ):
        raise Error(f"{options.weights}: this is also an input, which writing it would destroy")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in parts.items():
            stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[-200:] or "part"
            while os.path.exists(path := os.path.join(folder, f"{stem}.safetensors")):
                stem += "_"
            if case is not None:
                case.save(path)
        chosen = [word for layer in options.layer for word in ("--layer", layer)]
        with subprocess.Popen([PROGRAM, *rest, *chosen, "--weights", folder]) as program:
            # Ctrl-C reaches the program by itself.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, lambda *_: program.terminate())
        return program.returncode if program.returncode >= 0 else 128 - program.returncode


def run(arguments: list[str]) -> int | None:
    """The exit status, or None if the command is the program's alone."""
    try:
        if arguments[:1] == ["model"]:
            return model(arguments[1:])
        return with_model_weights(arguments) if arguments[:1] in (["check"], ["fuzz"]) else None
    except Exception as error:
        # Python's own status for an exception is 1, which would blame the model.
        words = str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}"
        print("seqparity:", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in words), file=sys.stderr)
        return 2
