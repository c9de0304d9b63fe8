"""ONNX's reference evaluator, corrected where it departs from the operators' specification."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_batch_normalization import BatchNormalization_14

MOST_VALUES = 2**28  # of one tensor, which is 1 GiB of float32


class BatchNormalization(BatchNormalization_14):
    """The evaluator runs older ones in training mode."""


class LogSoftmax(OpRun):
    """Before opset 13 it spans every axis from `axis` on, which is 1 unless given."""

    def _run(self, x: np.ndarray, axis: int) -> tuple[np.ndarray]:
        axes = tuple(range(x.ndim))[axis if self.onnx_node.attribute else 1 :]
        shifted = x - x.max(axes, keepdims=True)
        return (shifted - np.log(np.exp(shifted).sum(axes, keepdims=True)),)


class Softmax(LogSoftmax):
    def _run(self, x: np.ndarray, axis: int) -> tuple[np.ndarray]:
        return (np.exp(super()._run(x, axis)[0]),)


# The evaluator finds each by its class's name. The number is the first opset that needs none.
_CORRECTIONS: dict[type[OpRun], int] = {BatchNormalization: 14, LogSoftmax: 13, Softmax: 13}


def evaluate(
    nodes: Sequence[onnx.NodeProto],
    opsets: dict[str, int],
    values: Mapping[str, np.ndarray],
    outputs: Sequence[str],
) -> list[np.ndarray]:
    """Run nodes with NumPy, one at a time, so that none is run before its size is known."""
    values = dict(values)
    corrections = [op for op, until in _CORRECTIONS.items() if opsets.get("", 0) < until]
    try:
        for node in nodes:
            given = {name: values[name] for name in names_read(node) if name in values}
            _refuse_a_huge_result(node, opsets, given)
            made = [name for name in node.output if name]
            ins, outs = ([*map(helper.make_empty_tensor_value_info, end)] for end in (given, made))
            evaluator = ReferenceEvaluator(
                helper.make_graph([node], "part", ins, outs), opsets=opsets, new_ops=corrections
            )
            with np.errstate(all="ignore"):
                values.update(zip(made, map(np.asarray, evaluator.run(None, given)), strict=True))
        return [values[name] for name in outputs]
    except (RuntimeError, TypeError, LookupError, MemoryError) as error:
        raise ValueError(f"ONNX's reference evaluator cannot run it: {error}") from error


def names_read(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and those of its branches."""
    names = [name for name in node.input if name]
    for branch in (attribute.g for attribute in node.attribute):
        names += [name for inner in branch.node for name in names_read(inner)]
        names += [output.name for output in branch.output]
    return names


def check_tensor_size(shape: Sequence[int], what: str) -> None:
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"{what} has shape {list(shape)}, past the limit of {MOST_VALUES:,} values"
        )


def _refuse_a_huge_result(
    node: onnx.NodeProto, opsets: dict[str, int], given: Mapping[str, np.ndarray]
) -> None:
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in given.items()
    }
    small = {name: numpy_helper.from_array(a) for name, a in given.items() if a.size <= 64}
    try:
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        results = shape_inference.infer_node_outputs(schema, node, types, small)
    except (onnx.defs.SchemaError, shape_inference.InferenceError, onnx.checker.ValidationError):
        return  # the evaluator has the last word on what is valid
    for result in results.values():
        shape = [dim.dim_value for dim in result.tensor_type.shape.dim]
        check_tensor_size(shape, f"the result of its {node.op_type} node")
