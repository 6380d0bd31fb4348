"""For ci/conformance: runs `seqparity model` on the published models in FOLDER, and rewrites their table."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parent.parent / "docs" / "conformance.md"
HEADING = "| Model | Nodes | Exit | Seconds | Memory, MB | Remark |\n|---|---|---|---|---|---|\n"
SECONDS, MEGABYTES = 60, 2000


class Model(NamedTuple):
    title: str
    arguments: list[object]
    #: What its report must say, if it cannot be checked.
    obstacle: str = ""


def export_resemblyzer(weights: Path, export: Path) -> None:
    import torch

    from seqparity import _legacy_checkpoint

    state = _legacy_checkpoint.load(str(weights))["model_state"]
    parts = {"lstm": torch.nn.LSTM(40, 256, 3, batch_first=True), "linear": torch.nn.Linear(256, 256)}
    encoder = torch.nn.ModuleDict(parts)
    encoder.load_state_dict({name: torch.tensor(state[name]) for name in encoder.state_dict()})
    encoder.forward = lambda mels: encoder.linear(encoder.lstm(mels)[1][0][-1]).relu()
    torch.onnx.export(encoder.eval(), (torch.rand(2, 160, 40),), export, verbose=False)


def models(folder: Path) -> Iterator[Model]:
    from huggingface_hub import hf_hub_download

    for name in ("model", "model_quantized"):
        path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{name}.onnx", local_dir=folder)
        yield Model(f"Kokoro-82M, `{name}.onnx`", [path])
    for version, package in (("5.1.2", folder / "5.1.2"), ("6.3", folder)):
        for file in sorted(package.glob("silero_vad/data/*.onnx")):
            is_unrolled = version == "6.3" and "sequence" not in file.name
            yield Model(
                f"silero-vad {version}, `{file.name}`", [file], "an unrolled recurrent cell" * is_unrolled
            )
    for file in sorted(folder.glob("ddddocr/*.onnx")):
        yield Model(f"ddddocr 1.6.1, `{file.name}`", [file], "no recurrent node" * ("_det" in file.name))
    weights, export = folder / "resemblyzer" / "pretrained.pt", folder / "resemblyzer.onnx"
    # In a process of its own, whose memory the checks do not inherit.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(export_resemblyzer, weights, export).result()
    yield Model("Resemblyzer 0.1.4's weights, against their export", [export, "--source", weights])


def line_for(model: Model, folder: Path) -> tuple[str, bool]:
    """Its row, and whether it is as it must be."""
    report_path, start = folder / "report.json", time.monotonic()
    report_path.unlink(missing_ok=True)
    arguments = [*map(str, model.arguments), "--report", str(report_path)]
    _, status, usage = os.wait4(
        subprocess.Popen([sys.executable, "-m", "seqparity", "model", *arguments]).pid, 0
    )
    code, seconds, megabytes = (
        os.waitstatus_to_exitcode(status),
        time.monotonic() - start,
        usage.ru_maxrss // 1024,
    )
    report = json.loads(report_path.read_text())
    rows = [
        row for backend in report["backends"] for row in backend["rows"] if " stack " not in backend["name"]
    ]
    failures = [
        g["example"] for row in rows for g in row["findings"] if g["example"]["severity"] == "failure"
    ]
    if model.obstacle:
        is_right = code == 3 and model.obstacle in report["summary"][0]
    else:
        is_right = code == 0 or (code == 1 and all(failure["replay"] for failure in failures))
    remark = ", ".join(f"`{failure['explanation']}`" for failure in failures) or model.obstacle
    line = f"| {model.title} | {len(rows)} | {code} | {seconds:.0f} | {megabytes} | {remark} |\n"
    return line, is_right and seconds <= SECONDS and megabytes <= MEGABYTES


def main(folder: Path) -> int:
    lines, verdicts = zip(*(line_for(model, folder) for model in models(folder)), strict=True)
    PAGE.write_text(re.sub(r"\| Model .*\n(\|.*\n)*", HEADING + "".join(lines), PAGE.read_text(), count=1))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
