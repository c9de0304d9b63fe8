"""Read an ONNX file, and prove that a function computes what the file does."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper

from mjx_eval.support.array_files import reading_as
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import sha256_of
from mjx_eval.trackers.networks import Layer, from_torch
from mjx_eval.trackers.onnx.reference import check_tensor_size, evaluate, names_read

type Probe = Callable[[np.random.Generator], Any]

_TOLERANCE = 1e-4  # of the largest output, or of 1
_STEPPED = {"Round", "Floor", "Ceil", "ArgMax", "ArgMin", "TopK"}


class Input(NamedTuple):
    name: str
    shape: tuple[int | None, ...]  # None where the file leaves it open
    dtype: np.dtype

    @property
    def least_shape(self) -> tuple[int, ...]:
        return tuple(length or 1 for length in self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.least_shape)


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.model = onnx.load(path, format="protobuf", load_external_data=False)
            if not (self.model.graph.input and self.model.graph.output):
                raise DecodeError("it has no graph")
        except (DecodeError, IsADirectoryError) as error:
            raise InputError(
                f"{path} is not an ONNX file, or not the whole of one; give the policy's .onnx"
            ) from error
        beside = self._load_external_data()
        self.digests = {name: sha256_of(path.parent / name) for name in [path.name, *beside]}
        with reading_as(path, "an ONNX file", "export it again"):
            if self.model.functions:
                self.model = inliner.inline_local_functions(self.model)
            graph = self.model.graph
            self.arrays = {tensor.name: _array(tensor) for tensor in graph.initializer}
            for tensor in _tensors_in_nodes(graph):
                _array(tensor)
            self.inputs = {i.name: _input(i) for i in graph.input if i.name not in self.arrays}
            if not self.inputs:
                raise ValueError("it has no input")
        self.outputs = [output.name for output in graph.output]
        self.metadata = {entry.key: entry.value for entry in self.model.metadata_props}
        self.opsets = {entry.domain: entry.version for entry in self.model.opset_import}

    def _load_external_data(self) -> list[str]:
        """Returns the names of the files that held it."""
        graph = self.model.graph
        tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute)]
        names = sorted({e.value for t in tensors for e in t.external_data if e.key == "location"})
        try:
            external_data_helper.load_external_data_for_model(self.model, str(self.path.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise InputError(
                f"{self.path} keeps its weights in {', '.join(names)}, which cannot be read"
                f" ({error}); copy that file beside it"
            ) from error
        return names

    @property
    def first_input(self) -> Input:
        return next(iter(self.inputs.values()))

    def layer(self, name: str) -> Layer:
        return from_torch(self.arrays[f"{name}.weight"], self.arrays[f"{name}.bias"])

    def matmul_layers(self) -> list[Layer]:
        """Each MatMul by a weight with the Add of a bias after it, whatever their names."""
        kernels, layers = {}, []
        for node in self.model.graph.node:
            stored = [self.arrays[name] for name in node.input if name in self.arrays]
            if node.op_type == "MatMul" and stored:
                kernels[node.output[0]] = stored[0]
            elif node.op_type == "Add" and stored:
                products = (kernels[name] for name in node.input if name in kernels)
                layers += [{"kernel": kernel, "bias": stored[0]} for kernel in products]
        return layers

    def needed_for(self, outputs: Sequence[str]) -> tuple[list[onnx.NodeProto], set[str]]:
        """The nodes that these outputs depend on, in order, and the values that those read."""
        nodes, read = [], set(outputs)
        for node in reversed(self.model.graph.node):
            if read.intersection(node.output):
                nodes.append(node)
                read.update(names_read(node))
        return nodes[::-1], read

    def prove(
        self,
        function: Callable[[Any, Mapping[str, Any]], Sequence[Any]],
        weights: Any,
        outputs: Sequence[str],
        probe: Probe,
    ) -> list[np.ndarray]:
        """Raise ValueError unless `function(weights, feeds)` gives what ONNX's evaluator does.

        Returns the outputs for one probe.
        """
        nodes, _ = self.needed_for(outputs)
        # Rounding may tip one probe over a step, which says nothing about the function.
        spare = any(node.op_type in _STEPPED for node in nodes)
        random = np.random.default_rng(0)
        probes = [
            {name: np.asarray(a, self.inputs[name].dtype) for name, a in probe(random).items()}
            for _ in range(4 if spare else 2)
        ]
        expected = [evaluate(nodes, self.opsets, self.arrays | feeds, outputs) for feeds in probes]
        with jax.default_matmul_precision("highest"), jax.enable_x64(False):
            compiled = jax.jit(function)
            found = [compiled(weights, feeds) for feeds in probes]
        errors = np.sort(
            [
                np.max([*map(_error, ours, theirs)])
                for ours, theirs in zip(found, expected, strict=True)
            ]
        )
        if np.isnan(errors[-1]):
            raise ValueError("its outputs are not finite")
        if errors[-1 - spare] > _TOLERANCE:
            raise ValueError(f"its outputs differ by up to {errors[-1]:.2g}")
        return expected[0]

    def prove_port(self, port: Callable[[Any, Any], Any], weights: Any, probe: Probe) -> Array:
        """`prove` for a function from the first input, flat, to the first output."""
        name, shape = self.first_input.name, self.first_input.least_shape
        return self.prove(
            lambda weights, feeds: [port(weights, feeds[name].ravel())],
            weights,
            self.outputs[:1],
            lambda random: {name: probe(random).reshape(shape)},
        )[0]


def _error(found: Any, expected: np.ndarray) -> float:
    expected = expected.astype(float)
    difference = np.asarray(found, float).reshape(expected.shape) - expected
    return abs(difference).max(initial=0) / abs(expected).max(initial=1)


def _tensors_in_nodes(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t
        yield from attribute.g.initializer
        yield from _tensors_in_nodes(attribute.g)


def _dtype(name: str, code: int) -> np.dtype:
    if code not in helper.get_all_tensor_dtypes():
        raise ValueError(f"{name!r} has the unknown data type {code}")
    return helper.tensor_dtype_to_np_dtype(code)


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    _dtype(tensor.name, tensor.data_type)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("one is negative")
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise ValueError(f"the dims of {tensor.name!r} do not fit its data: {error}") from error


def _input(info: onnx.ValueInfoProto) -> Input:
    tensor = info.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    check_tensor_size([length or 1 for length in shape], f"its input {info.name!r}")
    return Input(info.name, shape, _dtype(info.name, tensor.elem_type or 1))
