"""An ONNX graph as a JAX function of its weights and inputs.

Whatever depends only on shapes and integer constants is worked out with NumPy while tracing. So
an export for a batch of one runs as it stands, and `vmap` makes the batch.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.onnx.layers import LAYERS
from mjx_eval.trackers.onnx.ops import ARITHMETIC, REARRANGING, Static
from mjx_eval.trackers.onnx.reference import evaluate, names_read

OLDEST_OPSET = 11
OPERATORS: dict[str, Callable[..., Any]] = ARITHMETIC | REARRANGING | LAYERS
# These decide a shape or a branch, so all their inputs must be known while tracing.
_WHILE_TRACING = {"Constant", "ConstantOfShape", "Range", "NonZero", "If"}
_MEASURING = {"Shape", "Size"}


class Graph:
    """Call it with (`weights`, inputs by name) for the list of `outputs`."""

    def __init__(self, file: OnnxFile, outputs: Sequence[str]) -> None:
        self._opsets, self._outputs = file.opsets, outputs
        self._opset = file.opsets.get("", 0)
        if self._opset < OLDEST_OPSET:
            raise InputError(
                f"{file.path} has opset {self._opset}; export it with opset {OLDEST_OPSET} to 20"
            )
        nodes, _ = file.needed_for(outputs)
        if unknown := sorted(_unknown_operators(nodes)):
            raise InputError(
                f"{file.path} uses {', '.join(unknown)}, which cannot be translated to JAX; export"
                " it without, or write it in JAX and give package.module:factory as `tracker=`"
            )
        self._nodes = [node for node in nodes if node.op_type != "Constant"]
        stored = dict(file.arrays)
        for node in nodes:
            if node.op_type == "Constant":
                (stored[node.output[0]],) = evaluate([node], self._opsets, {}, node.output)
        used = [name for node in self._nodes for name in names_read(node)] + [*outputs]
        self._used = set(used)
        self._constants = {name: stored[name] for name in used if name in stored}
        static = self._static_names()
        # In order of use: exporters number their names differently from one export to the next.
        self._weight_names = [
            name
            for name, array in self._constants.items()
            if array.dtype.kind == "f" and name not in static
        ]
        self.weights = [self._constants.pop(name) for name in self._weight_names]

    def __call__(self, weights: Sequence[Array], inputs: Mapping[str, Array]) -> list[Array]:
        values = self._constants | dict(zip(self._weight_names, weights, strict=True))
        return self._run(self._nodes, values | dict(inputs), self._outputs)

    def _static_names(self) -> set[str]:
        """The values that a shape depends on."""
        static: set[str] = set()
        for node in reversed(self._nodes):
            decides = node.op_type not in _MEASURING and static.intersection(node.output)
            if decides or node.op_type in _WHILE_TRACING:
                static.update(node.input)
            else:
                static.update(node.input[i] for i in _static_slots(node))
            if node.op_type == "Pow" and node.input[1] in self._constants:
                static.add(node.input[1])  # a square costs far less than a power
        return static

    def _run(
        self, nodes: Sequence[onnx.NodeProto], values: dict[str, Any], outputs: Sequence[str]
    ) -> list[Array]:
        for node in nodes:
            try:
                results = self._apply(node, values)
                if self._used.intersection(node.output[len(results) :]):
                    raise ValueError("only its first output is supported")
                values.update(zip(node.output, results, strict=False))
            except (ValueError, TypeError, LookupError) as error:
                raise ValueError(f"its {node.op_type} node {node.name!r}: {error}") from error
        return [values[name] for name in outputs]

    def _apply(self, node: onnx.NodeProto, values: dict[str, Any]) -> Sequence[Array]:
        given = {name: values[name] for name in node.input if name}
        traced = [name for name, value in given.items() if not isinstance(value, np.ndarray)]
        slots = range(len(node.input)) if node.op_type in _WHILE_TRACING else _static_slots(node)
        if any(node.input[slot] in traced for slot in slots):
            raise ValueError("a shape or a branch depends on the values of the input")
        if node.op_type == "If":
            side = "then_branch" if given[node.input[0]].item() else "else_branch"
            branch = helper.get_node_attr_value(node, side)
            stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in branch.initializer}
            return self._run(branch.node, values | stored, [out.name for out in branch.output])
        if not traced and node.op_type not in LAYERS:
            return evaluate([node], self._opsets, given, node.output)
        arguments = [given.get(name) for name in node.input]
        for slot in slots:
            arguments[slot] = given[node.input[slot]].tolist() if node.input[slot] else None
        operator = OPERATORS[node.op_type]
        context = {"opset": self._opset, "outputs": len(node.output)}
        options = {key: value for key, value in context.items() if key in _parameters(operator)}
        options |= {a.name: _decoded(helper.get_attribute_value(a)) for a in node.attribute}
        result = operator(*arguments, **options)
        return result if isinstance(result, list | tuple) else [result]


def _unknown_operators(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    unknown = set()
    for node in nodes:
        if node.domain or node.op_type not in {*OPERATORS, *_WHILE_TRACING}:
            unknown.add(f"{node.domain}.{node.op_type}".lstrip("."))
        for attribute in node.attribute:
            unknown |= _unknown_operators(attribute.g.node)
    return unknown


@functools.cache
def _parameters(operator: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(operator).parameters


def _static_slots(node: onnx.NodeProto) -> list[int]:
    parameters = [*_parameters(OPERATORS[node.op_type]).values()][: len(node.input)]
    return [slot for slot, parameter in enumerate(parameters) if parameter.annotation is Static]


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
