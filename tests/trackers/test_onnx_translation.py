"""ONNX graphs translated to JAX, and the evaluator that checks them, against onnxruntime."""

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_models import Builder, mlp_policy

from mjx_eval import InputError
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.onnx.graph import OPERATORS, Graph
from mjx_eval.trackers.onnx.network import OnnxNetwork
from mjx_eval.trackers.onnx.reference import evaluate

SHAPE = [2, 4, 6]
END = np.iinfo(np.int64).max


def axes(b, operator, x, values, since, **attributes):
    """`axes` moved from an attribute to an input at opset `since`."""
    add = getattr(b, operator)
    return add(x, values, **attributes) if b.opset >= since else add(x, axes=values, **attributes)


def elementwise(b, x):
    small, positive = b.Tanh(b.Mul(x, 0.5)), b.Add(b.Abs(x), 1.1)
    plain = "Neg Exp Floor Ceil Round Sign Sin Cos Atan Sinh Cosh Asinh Erf Sigmoid Relu Elu Selu"
    plain += " LeakyRelu Softplus Softsign HardSigmoid Identity Dropout"
    plain += " Celu" * (b.opset >= 12) + " HardSwish" * (b.opset >= 14) + " Mish" * (b.opset >= 18)
    outputs = [getattr(b, name)(x) for name in plain.split()]
    outputs += [getattr(b, name)(small) for name in ("Tan", "Asin", "Acos", "Atanh")]
    outputs += [getattr(b, name)(positive) for name in ("Log", "Sqrt", "Reciprocal", "Acosh")]
    outputs += [b.Gelu(x), b.Gelu(x, approximate="tanh")] if b.opset >= 20 else []
    outputs += [b.Elu(x, alpha=0.3), b.LeakyRelu(x, alpha=0.2), b.PRelu(x, b.weight(6))]
    return [*outputs, b.Clip(x, -0.5, 0.2), b.Clip(x, "", 0.1), b.Clip(x, 0.0), b.Clip(x)]


def binary(b, x):
    y, whole = b.weight(6), b.Cast(b.Mul(x, 9.0), to=onnx.TensorProto.INT64)
    outputs = [getattr(b, name)(x, y) for name in ("Add", "Sub", "Mul", "Div")]
    outputs += [getattr(b, name)(x, y, b.Neg(x)) for name in ("Min", "Max", "Sum", "Mean")]
    outputs += [b.Pow(x, 3.0), b.Pow(b.Abs(x), 0.3), b.Pow(2.0, x), b.Mod(x, 0.7, fmod=1)]
    less, greater, infinite = b.Less(x, y), b.Greater(x, 0.0), b.Div(x, 0.0)
    outputs += [getattr(b, name)(less, greater) for name in ("And", "Or", "Xor")]
    outputs += [b.Not(b.Equal(whole, 0)), b.Where(less, x, y), b.Div(whole, 2), b.Mod(whole, 4)]
    outputs += [b.IsNaN(b.Sqrt(x)), b.IsInf(infinite, detect_negative=0)]
    outputs += [b.LessOrEqual(whole, 1), b.GreaterOrEqual(whole, 1)] if b.opset >= 12 else []
    return outputs + ([b.CastLike(whole, x)] if b.opset >= 15 else [])


def reductions(b, x):
    kinds = ("Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    outputs = [axes(b, f"Reduce{kind}", x, [-1, 0], 18, keepdims=0) for kind in kinds]
    outputs += [axes(b, "ReduceSum", x, [1], 13), b.ReduceMean(x), b.ArgMin(x, keepdims=0)]
    outputs += [b.ArgMax(x, axis=-1), b.CumSum(x, -1), b.CumSum(x, 1, exclusive=1, reverse=1)]
    outputs += [b.ArgMax(b.Sign(x), axis=2, select_last_index=1)] if b.opset >= 12 else []
    outputs += b.TopK(x, [2], outputs=["top", "where"])
    outputs += b.TopK(x, [1], axis=1, largest=0, outputs=["least", "at"])
    return [*outputs, b.Softmax(x), b.Softmax(x, axis=1), b.LogSoftmax(x, axis=-2)]


def rearranging(b, x):
    batch = axes(b, "Unsqueeze", b.Gather(b.Shape(x), 0), [0], 13)
    wide = axes(b, "Unsqueeze", x, [-1, 1], 13)
    outputs = [b.Reshape(x, b.Concat(batch, [-1], axis=0)), b.Reshape(x, [0, 3, -1]), b.Size(x)]
    outputs += [b.Flatten(x), b.Flatten(x, axis=-1), b.Transpose(x), b.Transpose(x, perm=[0, 2, 1])]
    outputs += [b.Squeeze(wide), axes(b, "Squeeze", wide, [1], 13), b.Expand(wide, [3, 1, 1, 2])]
    outputs += [b.Slice(x, [1], [END], [-1], [2]), b.Slice(x, [-1], [-END], [1], [-1])]
    outputs += [b.Slice(x, [0, -3], [1, -1]), b.Tile(x, [1, 2, 1])]
    outputs += [b.Pad(x, [0, 1, -1, 0, 0, 2], 3.0), b.Pad(x, [0, 0, 2, 0, 0, 1], mode="reflect")]
    outputs += [b.Pad(x, [0, 0, 2, 0, 0, 0], mode="edge")]
    if b.opset >= 13:
        outputs += b.Split(x, [1, 5], axis=2, outputs=["a", "b"])
    else:
        outputs += b.Split(x, split=[1, 5], axis=2, outputs=["a", "b"])
    if b.opset >= 18:
        outputs += b.Split(b.Slice(x, [1], [6], [2]), axis=2, num_outputs=2, outputs=["c", "d"])
        outputs += [b.Pad(x, [1, 2], "", [-1]), b.Shape(x, start=-2)]
    outputs += [b.Trilu(x), b.Trilu(x, -1, upper=0)] if b.opset >= 14 else []
    ramp = b.Cast(b.Range(0, b.Gather(b.Shape(x), 2), 1), to=onnx.TensorProto.FLOAT)
    return [*outputs, b.Add(x, ramp), b.Add(x, b.ConstantOfShape(b.Shape(x)))]


def indexing(b, x):
    found = b.ArgMax(x, axis=2)
    from_end, pairs = b.Sub(found, 6), [[0, 1], [1, -1]]
    outputs = [b.Gather(x, [[-1, 0]], axis=1), b.Gather(b.weight(6, 3), from_end)]
    outputs += [b.GatherElements(x, from_end, axis=2), b.GatherND(x, pairs)]
    outputs += [b.GatherND(x, [[1], [3]], batch_dims=1)] if b.opset >= 12 else []
    outputs += [b.ScatterElements(x, found, b.weight(2, 4, 1), axis=-1)]
    outputs += [b.ScatterND(x, pairs, b.weight(2, 6)), b.OneHot(from_end, 6, [0.5, 2.0], axis=1)]
    if b.opset >= 16:
        outputs += [b.ScatterND(x, pairs, b.weight(2, 6), reduction="add")]
    return outputs


def layers(b, x):
    rows, channel = b.Flatten(x), [b.weight(4) for _ in range(3)]
    outputs = [b.MatMul(x, b.weight(6, 3)), b.Gemm(rows, b.weight(24, 3))]
    outputs += [b.Gemm(rows, b.weight(3, 2), b.weight(3), transA=1, transB=1, alpha=0.5, beta=2.0)]
    outputs += [b.Einsum(x, x, equation="...id,...jd->...ij")] if b.opset >= 12 else []
    outputs += [b.BatchNormalization(x, *channel, [0.5, 1, 2, 3], epsilon=0.01)]
    outputs += [b.InstanceNormalization(x, *channel[:2])]
    if b.opset >= 17:
        outputs += [b.LayerNormalization(x, b.weight(6), b.weight(6), epsilon=0.1)]
        outputs += [b.LayerNormalization(x, b.weight(4, 6), axis=1)]
    return outputs


def windows(b, x):
    image = b.Reshape(x, [1, 2, 4, 6])
    return [
        b.Conv(x, b.weight(3, 4, 2), b.weight(3), strides=[2]),
        b.Conv(x, b.weight(4, 2, 2), group=2, dilations=[2], pads=[2, 0]),
        b.Conv(x, b.weight(3, 4, 2), auto_pad="SAME_LOWER"),
        b.Conv(image, b.weight(3, 2, 2, 3), auto_pad="SAME_UPPER", strides=[1, 2]),
        b.MaxPool(image, kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 1]),
        b.AveragePool(x, kernel_shape=[3], pads=[1, 1]),
        b.AveragePool(x, kernel_shape=[3], pads=[1, 1], count_include_pad=1),
        b.GlobalAveragePool(x),
        b.GlobalMaxPool(image),
    ]


def recurrent(b, x):
    def cell(kind, gates, states, sides=1, **attributes):
        weights = b.weight(sides, 3 * gates, 6), b.weight(sides, 3 * gates, 3)
        starts = [b.weight(sides, 4, 3) for _ in range(states)]
        names = [f"{kind}_{len(b.nodes)}_{i}" for i in range(1 + max(states, 1))]
        optional = [b.weight(sides, 6 * gates), "", *starts] if states else []
        return getattr(b, kind)(x, *weights, *optional, hidden_size=3, outputs=names, **attributes)

    return [
        *cell("RNN", 1, 1),
        *cell("GRU", 3, 1),
        *cell("GRU", 3, 1, linear_before_reset=1),
        *cell("LSTM", 4, 2),
        *cell("LSTM", 4, 0, direction="reverse"),
        *cell("LSTM", 4, 2, sides=2, direction="bidirectional"),
    ]


def branch(b, x):
    """PyTorch exports `squeeze` so when it does not know a shape."""
    sides = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(operator, [x], [side])],
            side,
            [],
            [helper.make_tensor_value_info(side, onnx.TensorProto.FLOAT, None)],
        )
        for side, operator in (("then", "Neg"), ("else", "Abs"))
    }
    return [b.If(b.Equal(b.Gather(b.Shape(x), 0), length), **sides) for length in (1, 2)]


FAMILIES = [
    elementwise,
    binary,
    reductions,
    rearranging,
    indexing,
    layers,
    windows,
    recurrent,
    branch,
]


@pytest.mark.parametrize("opset", [11, 20])
@pytest.mark.parametrize("family", FAMILIES)
def test_operators_give_what_onnxruntime_does(tmp_path, family, opset):
    b = Builder(opset)
    outputs = family(b, b.input("x", SHAPE))
    path = b.save(tmp_path / "graph.onnx", *outputs)
    file, session = OnnxFile(path), onnxruntime.InferenceSession(path)
    graph = Graph(file, outputs)
    lanes = np.random.default_rng(1).normal(size=[2, *SHAPE]).astype(np.float32)
    found = jax.jit(jax.vmap(graph, (None, 0)))(graph.weights, {"x": lanes})
    operators = {name: node.op_type for node in b.nodes for name in node.output}
    for lane, x in enumerate(lanes):
        expected = session.run(None, {"x": x})
        # Where the reference evaluator is wrong, a sound policy is refused on loading.
        reference = evaluate(b.nodes, file.opsets, file.arrays | {"x": x}, outputs)
        for results in ([array[lane] for array in found], reference):
            for name, ours, theirs in zip(outputs, results, expected, strict=True):
                assert ours.shape == theirs.shape, operators[name]
                np.testing.assert_allclose(ours, theirs, 2e-5, 2e-6, err_msg=operators[name])


@pytest.mark.slow
@pytest.mark.parametrize("opset", range(12, 20))
def test_the_opsets_between_do_too(tmp_path, opset):
    for family in FAMILIES:
        test_operators_give_what_onnxruntime_does(tmp_path, family, opset)


def test_every_operator_is_compared():
    b = Builder(20)
    for family in FAMILIES:
        family(b, "x")
    assert set(OPERATORS) <= {node.op_type for node in b.nodes}


def proved(path, width):
    file = OnnxFile(path)
    name, shape, _ = file.first_input
    return OnnxNetwork(
        file, {name: shape}, file.outputs[0], width, {}, lambda r: {name: r.normal(size=shape)}
    )


def one_node(path, add, opset=17):
    b = Builder(opset)
    return b.save(path / "graph.onnx", add(b, b.input("x", [1, 4])))


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda b, x: b.Hardmax(b.RandomNormalLike(x)), "uses Hardmax, RandomNormalLike, which"),
        (lambda b, x: b.Gelu(x, domain="com.microsoft"), r"uses com\.microsoft\.Gelu"),
        (lambda b, x: b.Reshape(x, b.Cast(b.Flatten(x), to=7)), "fails the check"),
        (lambda b, x: b.NonZero(x), "NonZero.*depends on the values"),
        (lambda b, x: b.Log(x), "not finite"),
        (lambda b, x: b.Dropout(x, outputs=["y", "mask"])[1], "Dropout.*only its first output"),
    ],
)
def test_a_graph_that_cannot_be_translated_is_refused_by_name(tmp_path, add, message):
    with pytest.raises(InputError, match=message):
        proved(one_node(tmp_path, add), 4)


def test_an_old_opset_is_refused(tmp_path):
    with pytest.raises(InputError, match="opset 9"):
        proved(one_node(tmp_path, lambda b, x: b.Relu(x), opset=9), 4)


def test_a_wrong_translation_is_caught_on_loading(tmp_path, monkeypatch):
    path = one_node(tmp_path, lambda b, x: b.Gelu(x), opset=20)
    proved(path, 4)
    monkeypatch.setitem(OPERATORS, "Gelu", lambda x: jax.nn.gelu(x, approximate=True) * 1.001)
    with pytest.raises(InputError, match="outputs differ"):
        proved(path, 4)


def test_operators_that_only_other_outputs_use_do_not_matter(tmp_path):
    b = Builder()
    x = b.input("x", [1, 4])
    assert proved(b.save(tmp_path / "a.onnx", b.Relu(x), b.RandomNormalLike(x)), 4).weights == []


def test_external_data_is_loaded_and_hashed(tmp_path):
    beside = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
    inside, path = (
        mlp_policy(tmp_path / "b.onnx", 4, 3),
        mlp_policy(tmp_path / "a.onnx", 4, 3, **beside),
    )
    np.testing.assert_equal(proved(path, 3).weights, proved(inside, 3).weights)
    assert list(OnnxFile(path).digests) == ["a.onnx", "a.data"]
    (tmp_path / "a.data").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"keeps its weights in a\.data"):
        OnnxFile(path)
    (tmp_path / "a.data").unlink()
    with pytest.raises(InputError, match=r"keeps its weights in a\.data"):
        OnnxFile(path)
