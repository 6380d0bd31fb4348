"""The implementations of docs/conformance.md, each kept off the cases that meet its known faults."""

import dataclasses
import importlib

import numpy as np

import seqparity

ATTENTION = "linear_attention"
IN_CHUNKS = {dtype: f"{dtype}:chunk=64" for dtype in ("float32", "bfloat16")}


def avoiding(kernel, **faults):
    """Each keyword is a fault's name, with a test of whether a case meets it."""

    def compute(case):
        for name, is_met_by in faults.items():
            if is_met_by(case):
                raise seqparity.Unsupported(f"known fault: {name}")
        return kernel(case)

    return dataclasses.replace(kernel, function=compute)


def wants_backward(case):
    return any(name.startswith("grad_") for name in case.wanted)


def has_nan(case):
    """An infinity soon makes one."""
    return not all(np.isfinite(array).all() for array in case.tensors.values())


def pytorch(layer, form):
    import torch

    import seqparity.pytorch

    if form == "projected":
        return seqparity.pytorch.kernel(torch.nn.LSTM(2, 2, proj_size=1))
    if form == "int8-dynamic":
        model = torch.nn.Sequential(getattr(torch.nn, layer.upper())(2, 2))
        return seqparity.pytorch.kernel(torch.ao.quantization.quantize_dynamic(model)[0])
    module = getattr(torch.nn, layer.upper() + ("Cell" if form == "cell" else ""))
    return seqparity.pytorch.kernel(module, packed=form != "plain")


def with_extras(kernel):
    """With all that ONNX's operator has: clip, input_forget, and each activation with its parameters."""
    further = [
        "affine",
        "leaky_relu",
        "thresholded_relu",
        "scaled_tanh",
        "hard_sigmoid",
        "elu",
        "softsign",
        "softplus",
    ]
    limits = {**kernel.limits, "clip": "any"} | ({"input_forget": "any"} if kernel.layer == "lstm" else {})
    for place in (name for name in kernel.limits if name.endswith("activation")):
        limits |= {place: ["any", *further], f"{place}_alpha": "any", f"{place}_beta": "any"}
    return dataclasses.replace(kernel, limits=limits)


def cell_reaches_clip(case):
    """Going by our own reference, in the onnx convention, which has only the last cell of a sequence."""
    clip, lengths = case.attributes.get("clip"), case.tensors["sequence_lens"]
    if case.layer != "lstm" or clip is None:
        return False
    tensors = dict(case.tensors)
    for step in range(max(lengths, default=0)):
        rows = np.maximum(lengths - 1 - step, 0) if case.attributes["reverse"] else step
        tensors["X"] = case.tensors["X"][rows, np.arange(len(lengths))][None]
        tensors["sequence_lens"] = np.int64(step < lengths)
        final = seqparity.run(
            seqparity.Case("lstm", tensors, convention="onnx", **case.attributes), "reference"
        )
        tensors["initial_h"], tensors["initial_c"] = final["Y_h"], final["Y_c"]
        if not (abs(final["Y_c"]) < clip).all():
            return True
    return False


def onnxruntime(layer, form=""):
    import seqparity.onnxruntime

    def empty_sequence(case):
        return 0 in case.tensors["sequence_lens"] and case.tensors.keys() & {"initial_h", "initial_c"}

    def nan(case):
        keeps_it = layer == "rnn" and case.attributes["activation"] in ("identity", "sigmoid", "tanh")
        return has_nan(case) and not keeps_it

    kernel = seqparity.onnxruntime.kernel(layer)
    if form == "extras":
        kernel = avoiding(with_extras(kernel), unclipped_cell=cell_reaches_clip)
    return avoiding(kernel, empty_sequence=empty_sequence, nan=nan)


def openvino(layer):
    def nan(case):
        return has_nan(case) and "relu" in case.attributes.values()

    kernel = seqparity.openvino.kernel(layer)
    limits, without = {**kernel.limits, "empty_sequences": False}, ["P"] * (layer == "lstm")
    return avoiding(dataclasses.replace(kernel, limits=limits, without=without), nan=nan)


def ncnn(layer):
    kernel = seqparity.ncnn.kernel(layer)
    return dataclasses.replace(kernel, limits={**kernel.limits, "finite_inputs": layer == "lstm"})


def keras(layer):
    return seqparity.keras.kernel(layer)


def onnx_reference(layer):
    import seqparity.onnx

    kernel = seqparity.onnx.reference_kernel(layer)
    limits = {name: "any" for name in kernel.limits if not name.endswith("activation")}
    if layer == "rnn":
        limits["activation"] = ["tanh", "identity"]
    return dataclasses.replace(kernel, without=["sequence_lens"], limits=limits | {"empty_sequences": False})


def reaches_clamp(case):
    """Whether the argument of some sigmoid is above 13, going by our own reference loops."""
    tensors = {name: array for name, array in case.tensors.items() if not name.startswith("grad_")}
    sigmoid = {name: value == "sigmoid" for name, value in case.attributes.items()}
    wanted = ["batch_gate"] if case.layer == "gru" else ["hidden", "cell"]
    ours = seqparity.Case(case.layer, tensors, dtype="float64", wanted=wanted, **case.attributes)
    result = seqparity.run(ours, "reference")
    if case.layer == "gru":
        blocks = np.repeat(
            [sigmoid["gate_activation"]] * 2 + [sigmoid["activation"]], len(tensors["state_weight"])
        )
        return (result["batch_gate"][:, blocks] > 1 / (1 + np.exp(-13))).any()

    offsets, width, reverse = tensors["offsets"], len(tensors["weight"]), case.attributes["reverse"]
    live = np.diff(offsets) > 0

    def previous(name, initial):
        rows = np.roll(result[name], -1 if reverse else 1, axis=0)
        first = (offsets[1:] - 1 if reverse else offsets[:-1])[live]
        rows[first] = tensors[initial][live] if initial in tensors else 0
        return rows

    sums = tensors["input"] + previous("hidden", "h0") @ tensors["weight"] + tensors.get("bias", 0)
    cells = np.hstack([previous("cell", "c0")] * 2 + [result["cell"]])
    arguments = {
        "activation": sums[:, :width],
        "gate_activation": sums[:, width:] + cells * tensors.get("peephole", 0),
        "state_activation": result["cell"],
    }
    return any(sigmoid[name] and (values > 13).any() for name, values in arguments.items())


def paddle(layer):
    import seqparity.paddle

    def nan(case):
        return has_nan(case) and (case.dtype == "float32" or "relu" in case.attributes.values())

    def reset_gradient(case):
        return wants_backward(case) and "h0" in case.tensors and "grad_h0" not in case.wanted

    def empty_state_gradient(case):
        empty = 0 in np.diff(case.tensors["offsets"])
        return wants_backward(case) and empty and case.tensors.keys() & {"h0", "c0"}

    def avx_backward(case):
        return wants_backward(case) and case.dtype == "float32" and len(case.tensors["weight"]) % 8 == 0

    kernel = seqparity.paddle.kernel(layer)
    if layer == "gru":
        return avoiding(kernel, clamp=reaches_clamp, nan=nan, reset_gradient=reset_gradient)
    if layer == "lstm":
        kernel = dataclasses.replace(kernel, without=[*kernel.without, "grad_cell"])
        kernel = avoiding(kernel, avx_backward=avx_backward, empty_state_gradient=empty_state_gradient)
        return avoiding(kernel, clamp=reaches_clamp, nan=nan)
    return kernel


def onnxruntime_attention(dtypes, operator):
    kernel = seqparity.onnxruntime.kernel(ATTENTION, operator=operator)
    limits = {**kernel.limits, "empty_sequences": operator != "LinearAttention"}
    return dataclasses.replace(kernel, dtype=dtypes, limits=limits)


def onnx_reference_attention(dtypes):
    return dataclasses.replace(seqparity.onnx.reference_kernel(ATTENTION), dtype=dtypes)


def torch_function(function, version, dtypes, contracts, **limits):
    kernel = seqparity.fla.kernel(function, device="cpu")
    limits = {**kernel.limits, **limits}
    return dataclasses.replace(kernel, version=version, dtype=dtypes, limits=limits, _contracts=contracts)


def transformers(dtypes, name):
    import transformers
    from transformers.models.mamba2 import modeling_mamba2
    from transformers.models.qwen3_next import modeling_qwen3_next

    def mamba2(q, k, v, g, initial_state=None):
        """With time steps of 1, its A is the log-decay. Its states are V by K."""
        output, state = modeling_mamba2.mamba2_chunk_scan(
            v,
            g.new_ones(g.shape),
            g,
            k,
            q,
            64,
            initial_states=None if initial_state is None else initial_state.mT,
            return_final_states=True,
        )
        return output, state.mT

    version = f"transformers {transformers.__version__}"
    if name == "mamba2_chunk_scan":
        return torch_function(mamba2, version, dtypes, IN_CHUNKS, scale=1, empty_sequences=False)
    function = getattr(modeling_qwen3_next, name)
    if "chunk" in name:
        return torch_function(function, version, dtypes, IN_CHUNKS, empty_sequences=False)
    return torch_function(function, version, dtypes, {})


def flash_linear_attention(dtypes, name):
    import fla

    family = name.split("_", 2)[2]
    function = getattr(importlib.import_module(f"fla.ops.{family}.naive"), name)
    limits = {"decay_per_key": True} if family == "kda" else {"values_per_key": 1}
    version = f"flash-linear-attention {fla.__version__}"
    return torch_function(function, version, dtypes, IN_CHUNKS if "chunk" in name else {}, **limits)


#: For each row of the table: what makes its kernel, and the faults that it is kept off.
ROWS = {}
for layer in ("gru", "lstm", "rnn"):
    for form in (
        "packed",
        "plain",
        "cell",
        *["projected"] * (layer == "lstm"),
        *["int8-dynamic"] * (layer != "rnn"),
    ):
        ROWS[f"pytorch-{layer}-{form}"] = (pytorch, layer, form), []
    faults = ["empty_sequence", *["no_sequences"] * (layer != "rnn"), "nan"]
    ROWS[f"onnxruntime-{layer}"] = (onnxruntime, layer), faults
    ROWS[f"onnxruntime-{layer}-extras"] = (
        (onnxruntime, layer, "extras"),
        faults + ["unclipped_cell"] * (layer == "lstm"),
    )
    faults = ["ignores_lengths", "refuses_activations" if layer == "rnn" else "ignores_activations"]
    ROWS[f"reference-{layer}"] = (onnx_reference, layer), faults
    faults = [*["ignores_peepholes"] * (layer == "lstm"), "empty_sequence", "no_sequences", "nan"]
    ROWS[f"openvino-{layer}"] = (openvino, layer), faults
    ROWS[f"ncnn-{layer}"] = (ncnn, layer), ["nan"] * (layer == "lstm")
    ROWS[f"keras-{layer}"] = (keras, layer), []
ROWS["paddle-gru"] = (paddle, "gru"), ["clamp", "nan", "no_rows", "reset_gradient"]
ROWS["paddle-lstm"] = (
    (paddle, "lstm"),
    ["clamp", "nan", "no_rows", "avx_backward", "cell_gradient", "empty_state_gradient"],
)
ROWS["paddle-seq_concat"] = (paddle, "seq_concat"), ["concat_one_gradient"]

for operator, dtypes in {
    "com.microsoft.LinearAttention": ["float32"],
    "LinearAttention": ["float32"],
    "com.microsoft.GatedDeltaNet": ["float32", "float16", "bfloat16"],
}.items():
    ROWS[f"onnxruntime-{operator}"] = (
        (onnxruntime_attention, dtypes, operator),
        ["no_steps"] * (operator == "LinearAttention"),
    )
ROWS["reference-attention"] = (onnx_reference_attention, ["float32", "float16", "bfloat16"]), []
for name in ("torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule", "mamba2_chunk_scan"):
    ROWS[f"transformers-{name}"] = (transformers, ["float32", "bfloat16"], name), []
for name in ("chunk_gated_delta_rule", "recurrent_gated_delta_rule", "recurrent_gla", "recurrent_kda"):
    ROWS[f"fla-naive_{name}"] = (flash_linear_attention, ["float32"], f"naive_{name}"), []
#: The same for those that run as C plug-ins.
PLUGINS = {"onednn": ["backward_crash"], "ggml": []}
