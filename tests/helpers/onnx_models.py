"""Files of policies with random weights, in the layouts that exporters write."""

import itertools
import zipfile

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """`b.Relu(x)` adds a node and returns its output's name. Arrays become initialisers."""

    def __init__(self, opset=17, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.arrays = [], [], []

    def input(self, name, shape, dtype=np.float32):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def store(self, array, name=None):
        array, name = np.asarray(array), name or f"stored_{len(self.arrays)}"
        array = array.astype(np.float32) if array.dtype == float else array
        self.arrays.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape, name=None):
        values = self.random.random(shape, np.float32) - np.float32(0.5)
        return self.store(values * np.float32(4 / np.sqrt(shape[-1])), name)

    def __getattr__(self, operator):
        def add(*inputs, outputs=None, **attributes):
            names = [value if isinstance(value, str) else self.store(value) for value in inputs]
            made = outputs or [f"value_{len(self.nodes)}"]
            self.nodes.append(helper.make_node(operator, names, made, **attributes))
            return made if len(made) > 1 else made[0]

        return add

    def mlp(self, x, widths, names=None, matmul=False):
        """Linear layers with SiLU between them."""
        for i, (before, after) in enumerate(itertools.pairwise(widths)):
            x = self.Mul(x, self.Sigmoid(x)) if i else x
            bias = self.weight(after, name=names and f"{names[i]}.bias")
            if matmul:
                x = self.Add(bias, self.MatMul(x, self.weight(before, after)))
            else:
                weight = self.weight(after, before, name=names and f"{names[i]}.weight")
                x = self.Gemm(x, weight, bias, transB=1)
        return x

    def save(self, path, *outputs, metadata=None, **options):
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "policy", self.inputs, ends, self.arrays)
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9
        )
        helper.set_model_props(model, metadata or {})
        onnx.save(model, path, **options)
        return path


def mlp_policy(path, *widths, seed=0, **options):
    b = Builder(seed=seed)
    return b.save(path, b.mlp(b.input("obs", [1, widths[0]]), widths), **options)


def hgpt_file(path, hidden=(2048, 1024, 512)):
    b, names = Builder(13), ["mlp.0", "mlp.2", "mlp.4", "mean_head"]
    return b.save(path, b.mlp(b.input("obs", ["batch", 136]), [136, *hidden, 29], names))


def transformer_policy(path, frames, width=136):
    """One block of causal attention with rotary positions, and the last frame's action."""
    b = Builder(13)
    x = b.mlp(b.input("obs", ["batch", frames, width]), [width, 16], matmul=True)
    size = b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, 2.0), axes=[-1]), 1e-6))
    query, key, value = b.Split(
        b.MatMul(b.Div(x, size), b.weight(16, 48)), axis=-1, outputs=["q", "k", "v"]
    )
    first, second = b.Split(query, axis=-1, outputs=["q1", "q2"])
    turned = b.Mul(b.Concat(b.Neg(second), first, axis=-1), b.weight(frames, 16))
    scores = b.Einsum(b.Add(query, turned), key, equation="bid,bjd->bij")
    attention = b.Softmax(b.Where(np.tri(frames, dtype=bool), scores, -np.inf), axis=-1)
    x = b.Gather(b.Add(x, b.MatMul(attention, value)), -1, axis=1)
    return b.save(path, b.mlp(x, [16, 29]))


SONIC_DECODERS = {
    "1.0": (2048, 2048, 1024, 1024, 512, 512),
    "1.1": (4096, 4096, 2048, 2048, 1024, 1024, 512, 512),
}


def sonic_folder(folder, version):
    """At the released size, with only the encoder's G1 branch."""
    width, start = {"1.0": (1762, 601), "1.1": (1751, 584)}[version]
    b = Builder(13)
    x = b.input("obs_dict", [1, width])
    joints = b.Reshape(b.Slice(x, [4], [584], [1]), [1, 10, 58])
    turns = b.Reshape(b.Slice(x, [start], [start + 60], [1]), [1, 10, 6])
    names = [f"module.encoders.g1.module.{i}" for i in range(0, 10, 2)]
    z = b.mlp(b.Flatten(b.Concat(joints, turns, axis=2)), [640, 2048, 1024, 512, 512, 64], names)
    levels = b.Round(b.Sub(b.Mul(b.Tanh(b.Add(z, 0.032237)), 15.5155), 0.5))
    b.save(folder / "model_encoder.onnx", b.Div(levels, 16.0))
    b = Builder(13)
    action = b.mlp(b.input("obs_dict", [1, 994]), [994, *SONIC_DECODERS[version], 29], matmul=True)
    b.save(folder / "model_decoder.onnx", action)
    return folder


def gmt_storages():
    """The arrays of a GMT file at the released size."""
    history = [(30, 74), (20, 30, 6), (10, 20, 4), (64, 30)]
    mimic = [(60, 30), (40, 60, 6), (20, 40, 4), (128, 60)]
    backbone = [(1024, 296), (1024, 1024), (512, 1024), (256, 512), (256,), (23, 256)]
    random = np.random.default_rng(0)
    shapes = [part for shape in history + mimic + backbone for part in (shape, shape[:1])]
    layers = [random.normal(0, 0.03, shape).astype("<f4") for shape in shapes]
    return [*layers, np.ones(1, "<i8"), np.zeros(2154, "<f4"), np.ones(2154, "<f4")]


def gmt_file(path, storages):
    with zipfile.ZipFile(path, "w") as archive:
        for number, array in enumerate(storages):
            archive.writestr(f"pretrained/data/{number}", array.tobytes())
    return path
