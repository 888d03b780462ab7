"""Reductions, running reductions, softmax, norms and losses."""

import numpy as np
import onnx
import pytest

from harness import normal

REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"]


def integers(*values):
    return np.array(values, np.int64)


def every_reduction(inputs, result, attributes="keepdims = 1", initializers=""):
    outputs = ", ".join(f"{result} y{name}" for name in REDUCTIONS)
    nodes = "\n".join(f"y{name} = Reduce{name}<{attributes}>(x, axes)" for name in REDUCTIONS)
    return f"g ({inputs}) => ({outputs}) {initializers} {{ {nodes} }}"


def near_one(*shape):
    return 1 + normal(*shape) / 20


@pytest.mark.parametrize("axes", ["3", "0", "1, 2", "-1, 0, 2", "0, 1, 2, 3"])
def test_every_reduction_over_fixed_axes(rlx, axes):
    listed = f"<int64[{axes.count(',') + 1}] axes = {{{axes}}}>"
    model = every_reduction("float[N, 3, H, 5] x", "float[?, ?, ?, ?]", initializers=listed)
    rlx.check(model, {"x": near_one(2, 3, 7, 5)}, {"x": near_one(1, 3, 1, 5)})


@pytest.mark.parametrize("noop", [0, 1])
def test_run_time_axes_of_any_number(rlx, noop):
    attributes = f"noop_with_empty_axes = {noop}"
    model = every_reduction("float[2, N, 4] x, int64[K] axes", "float[?, ?, ?]", attributes)
    x = near_one(2, 3, 4)
    plan = rlx.check(model, *({"x": x, "axes": integers(*a)} for a in [[1], [-1, 0], []]))
    assert "axes must be distinct" in plan.run_error({"x": x, "axes": integers(3)})


def test_run_time_axes_are_dropped_when_their_number_is_fixed(rlx):
    model = every_reduction("float[2, 3, 4] x, int64[2] axes", "float[?]", "keepdims = 0")
    x = near_one(2, 3, 4)
    rlx.check(model, *({"x": x, "axes": integers(*a)} for a in [[0, 1], [-1, 0], [1, 2]]))


def test_run_time_axes_that_decide_the_rank_must_be_frozen(rlx):
    model = "g (float[2, 3] x, int64[K] a) => (float[?] y) { y = ReduceSum<keepdims = 0>(x, a) }"
    assert "--const" in rlx.compile_error(model)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.float16, np.float64])
def test_a_split_mean_is_rounded_only_once(rlx, dtype):
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    model = f"""g ({name.lower()}[N, 3, 40] x) => ({name.lower()}[3] y) <int64[2] axes = {{0, 2}}>
        {{ y = ReduceMean<keepdims = 0>(x, axes) }}"""
    x = np.abs(normal(9, 3, 40) * 3000).astype(dtype)
    rlx.check(model, {"x": x}, expected={"y": x.mean((0, 2), np.float64).astype(dtype)})


def test_log_sum_exp_of_large_and_infinite_values(rlx):
    model = """g (float[3, 2] x) => (float[3] y) <int64[1] axes = {1}>
        { y = ReduceLogSumExp<keepdims = 0>(x, axes) }"""
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    rlx.check(model, {"x": x}, expected={"y": np.logaddexp(x[:, 0], x[:, 1])})


def test_the_product_of_a_shape_leaves_no_reduction(rlx):
    model = """g (float[A, B] x) => (float[?] y)
        { s = Shape(x)  n = ReduceProd(s)  y = Reshape(x, n) }"""
    rlx.check(model, {"x": normal(3, 4)})
    assert "= reduce" not in rlx.print_ir(model)


def test_running_reductions_along_a_run_time_axis(rlx):
    model = """g (float[3, N, 5] x, int32 axis) => (float[3, N, 5] s, float[3, N, 5] m) {
        s = CumSum<exclusive = 1>(x, axis)
        m = ai.rlx.CumMax<reverse = 1>(x, axis) }"""

    def expected(inputs):
        x, axis = inputs["x"], int(inputs["axis"])
        greatest = np.flip(np.maximum.accumulate(np.flip(x, axis), axis), axis)
        return {"s": x.cumsum(axis) - x, "m": greatest}

    x = normal(3, 20, 5)
    rlx.check(model, *({"x": x, "axis": np.int32(a)} for a in [0, 1, -1]), expected=expected)


def test_cumulative_product(rlx):
    model = """<ir_version: 10, opset_import: ["" : 26]>
        g (float[2, 9] x) => (float[2, 9] y) <int64 axis = {1}> { y = CumProd(x, axis) }"""
    x = normal(2, 9)
    rlx.check(model, {"x": x}, expected={"y": x.cumprod(1)})


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_and_its_kin(rlx, opset, axis):
    model = f"""<ir_version: 8, opset_import: ["" : {opset}]>
        g (float[N, 5, 9] x) => (float[N, 5, 9] s, float[N, 5, 9] l, float[N, 5, 9] h) {{
            s = Softmax<axis = {axis}>(x)
            l = LogSoftmax<axis = {axis}>(x)
            h = Hardmax<axis = {axis}>(x) }}"""
    rlx.check(model, {"x": normal(3, 5, 9)}, {"x": normal(20, 5, 9)})


@pytest.mark.parametrize(("axis", "shape"), [(-1, [8]), (1, [3, 8]), (1, [8]), (2, [3, 1])])
def test_layer_norm_with_any_scale_that_broadcasts(rlx, axis, shape):
    model = f"""g (float[N, 3, 8] x, float{shape} scale, float{shape} bias)
        => (float[N, 3, 8] y, float[?, ?, ?] mean, float[?, ?, ?] inverse)
        {{ y, mean, inverse = LayerNormalization<axis = {axis}>(x, scale, bias) }}"""
    x, scale, bias = normal(2, 3, 8), normal(*shape), normal(*shape, seed=1)
    axes = tuple(range(axis % 3, 3))
    mean, inverse = x.mean(axes, keepdims=True), (x.var(axes, keepdims=True) + 1e-5) ** -0.5
    expected = {"y": (x - mean) * inverse * scale + bias, "mean": mean, "inverse": inverse}
    rlx.check(model, {"x": x, "scale": scale, "bias": bias}, expected=expected)


@pytest.mark.parametrize(
    "node",
    [
        "RMSNormalization<epsilon = 0.1>(x, scale)",
        "InstanceNormalization(x, scale, bias)",
        "GroupNormalization<num_groups = 2>(x, scale, bias)",
        "LpNormalization<axis = 1, p = 1>(x)",
        "LpNormalization(x)",
        "MeanVarianceNormalization(x)",
    ],
)
def test_other_norms(rlx, node):
    model = f"""<ir_version: 10, opset_import: ["" : 23]>
        g (float[N, 6, H, 6] x, float[6] scale, float[6] bias) => (float[N, 6, H, 6] y)
        {{ y = {node} }}"""
    x = normal(2, 6, 5, 6)
    x[0, 0, 0] = 0
    rlx.check(model, {"x": x, "scale": normal(6), "bias": normal(6, seed=1)})


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses_with_labels(rlx, reduction):
    result = "float[?, ?]" if reduction == "none" else "float"
    model = f"""g (float[N, 5, 3] x, int64[N, 3] labels, float[5] weights)
        => ({result} entropy, float[N, 5, 3] logs, {result} likelihood) {{
        entropy, logs = SoftmaxCrossEntropyLoss<reduction = "{reduction}", ignore_index = -1>
            (x, labels, weights)
        likelihood = NegativeLogLikelihoodLoss<reduction = "{reduction}", ignore_index = -1>
            (x, labels) }}"""
    labels = integers([0, 4, -1], [2, 2, 1])
    inputs = {"x": normal(2, 5, 3), "labels": labels, "weights": near_one(5)}
    plan = rlx.check(model, inputs)
    for label in [5, -2]:
        assert "Loss" in plan.run_error({**inputs, "labels": np.full_like(labels, label)})


def test_cross_entropy_with_dense_targets(rlx):
    model = """g (float[N, 3] x, float[N, 3] targets) => (float loss)
        { loss = SoftmaxCrossEntropyLoss(x, targets) }"""
    x = np.array([[0, 0, -np.inf], [1, 1, 1]], np.float32)
    targets = np.array([[0.25, 0.75, 0], [0.5, 0.25, 0.25]], np.float32)
    rlx.check(model, {"x": x, "targets": targets}, expected={"loss": np.float32(np.log(6) / 2)})
