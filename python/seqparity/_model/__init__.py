"""Checking a deployed model: each recurrent node on a runtime, and against what the model was made from."""

from collections.abc import Callable
from typing import Any

from .._case import Path
from .._errors import needed
from .._gate import Examination, positive
from .._report import Report
from .._weights import Weights
from .._worker import TIMEOUT


def check_model(
    path: Any,
    source: Weights = None,
    runtime: str | Callable[..., Any] = "onnxruntime",
    *,
    inputs: Any = None,
    prefix: str = "",
    contract: str = "",
    seconds: float = 60,
    seed: int = 1,
    strict: bool = False,
    waivers: Path | None = None,
    output: Path | None = None,
    timeout: float = TIMEOUT,
) -> Report:
    """Runs each recurrent node of an ONNX file or ModelProto, with its own weights, and judges the results.

    `source` is what the model was made from: a module, a state_dict, a Keras model or a file of weights. Only
    its layers whose names start with `prefix` count. `runtime` is a name, or a function as onnx.kernel()
    takes. `inputs` is a sample for the whole model: arrays by name or in order, or a file of them. `contract`
    replaces that of each node's type. A failing node is saved in the folder `output`.
    """
    options = {"strict": strict, "waivers": waivers, "output": output, "timeout": timeout}
    examination = Examination("model", seed, options)
    check = needed("._model.check", "model", "checking a model").ModelCheck(
        examination, path, runtime, contract, positive("seconds", seconds)
    )
    report: Report = check.run(source, prefix, inputs)
    return report
