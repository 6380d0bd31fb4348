"""Recurrences that a model has in another form than the nodes that can be checked."""

import re
from collections.abc import Iterator
from typing import Any

from .._onnx_attention import is_attention
from .._onnx_graph import PLUMBING, Scope, data_inputs
from .._onnx_nodes import layer_of

_RECURRENT_NAME = re.compile("LSTM|GRU|RNN|Lstm|Gru(?![a-z])|Rnn|DeltaNet|LinearAttention$")
_GATES = ("Sigmoid", "HardSigmoid")
_PRODUCTS = {"MatMul", "Gemm", "FusedMatMul", "DynamicQuantizeMatMul"}


def _starts(scope: Scope, name: str, through: set[str]) -> list[Any]:
    return [node for start in scope.trace(name, PLUMBING | through)[1] if (node := scope.producer(start))]


def _gated(scope: Scope, node: Any) -> list[str]:
    """If it multiplies by a gate, or by one minus a gate: the other factor. A swish does not count."""
    if node.op_type != "Mul" or len(node.input) != 2:
        return []
    return [
        other
        for factor, other in (node.input, node.input[::-1])
        if any(gate.op_type in _GATES and other not in gate.input for gate in _starts(scope, factor, {"Sub"}))
    ]


def _cells(scope: Scope) -> set[str]:
    """A GRU's candidate and an LSTM's cell each go through a Tanh with a gate before it and one after it."""
    cells = set()
    for node in scope.graph.node:
        for tanh in (
            t for other in _gated(scope, node) for t in _starts(scope, other, {"Sub"}) if t.op_type == "Tanh"
        ):
            terms = _starts(scope, tanh.input[0], {"Add"})
            terms += [
                t for term in terms if term.op_type in _PRODUCTS for t in _starts(scope, term.input[0], set())
            ]
            if any(_gated(scope, term) for term in terms):
                cells.add(tanh.name or tanh.output[0])
    return cells


def _plain_cells(scope: Scope, in_loop: bool) -> set[str]:
    """A plain RNN's step is an activation of two products, one of which takes the last step's result."""
    cells = set()
    for node in (node for node in scope.graph.node if node.op_type in ("Tanh", "Relu")):
        products = [term for term in _starts(scope, node.input[0], {"Add"}) if term.op_type in _PRODUCTS]
        for product in products:
            start = scope.trace(data_inputs(product)[0], PLUMBING)[1][0]
            earlier = scope.producer(start)
            if earlier is None:
                repeats = (
                    in_loop and len(products) > 1 and any(start == value.name for value in scope.graph.input)
                )
            else:
                terms = _starts(scope, earlier.input[0], {"Add"}) if earlier.op_type == node.op_type else []
                repeats = any(
                    term.input[1:2] == product.input[1:2] for term in terms if term.op_type in _PRODUCTS
                )
            if repeats:
                cells.add(node.name or node.output[0])
    return cells


def other_recurrences(top: Scope) -> Iterator[str]:
    """Each in words. This goes by the usual shapes of cells, and may miss an unusual one."""
    nodes = list(top.walk())
    scopes = {id(scope): scope for _, scope in nodes}.values()
    loops = [
        a.g
        for node, _ in nodes
        if node.op_type in ("Loop", "Scan")
        for a in node.attribute
        if a.HasField("g")
    ]
    cells = sorted(
        cell
        for scope in scopes
        for cell in _cells(scope) | _plain_cells(scope, any(scope.graph is body for body in loops))
    )
    if cells:
        yield f"an unrolled recurrent cell, at {cells[0]}" + (
            f" and {len(cells) - 1} more" if cells[1:] else ""
        )
    unknown = (
        n.op_type
        for n, _ in nodes
        if layer_of(n) is None and not is_attention(n) and _RECURRENT_NAME.search(str(n.op_type))
    )
    for operator in dict.fromkeys(unknown):
        yield f"the operator {operator}, which is not ONNX's own"
