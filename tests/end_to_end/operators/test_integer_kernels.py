"""Quantized models run on the integer kernels, exactly, and stay 8 bits wide between layers."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from test_quantization import BYTES, integers, middle, scales

from harness import normal, onnx_runtime, parse


def kinds(plan):
    return [thunk["kind"] for thunk in plan.inspect()["schedule"]]


def by_reference(model):
    return lambda inputs: {"y": ReferenceEvaluator(model).run(None, inputs)[0]}


@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
def test_matmul_integer_never_saturates(rlx, left, right):
    model = parse(
        f"g ({left.__name__}[B, N, 70] x) => (int32[B, N, 19] y) "
        "{ y = MatMulInteger(x, w, xz, wz) }",
        w=integers(right, 70, 19),
        xz=middle(left, -5),
        wz=integers(right, 19),
    )
    inputs = [{"x": integers(left, *shape, 70)} for shape in [(2, 7), (1, 1), (3, 0)]]
    assert kinds(rlx.check(model, *inputs, expected=by_reference(model))) == ["IntegerMatMul"]


def test_matmul_integer_of_two_inputs(rlx):
    model = parse(
        "g (uint8[2, 3, 900] a, int8[900] b, uint8 z) => (int32[2, 3] y) "
        "{ y = MatMulInteger(a, b, z) }"
    )
    inputs = {"a": integers(np.uint8, 2, 3, 900), "b": integers(np.int8, 900), "z": np.uint8(3)}
    expected = (inputs["a"].astype(np.int32) - 3) @ inputs["b"]
    rlx.check(model, inputs, expected={"y": expected})


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("pads = [1, 0, 2, 1], strides = [2, 1]", (10, 6, 3, 3)),
        ('group = 2, dilations = [2, 2], auto_pad = "VALID"', (10, 3, 2, 2)),
        ('group = 6, auto_pad = "SAME_UPPER"', (6, 1, 3, 3)),
        ("strides = [1, 1]", (20, 6, 1, 1)),
    ],
)
def test_quantized_convolutions(rlx, attributes, shape):
    model = parse(
        f"""g (uint8[N, 6, H, 8] x) => (int32[N, C, A, B] sums, uint8[N, C, A, B] y) {{
            sums = ConvInteger<{attributes}>(x, other, xz, yz)
            y = QLinearConv<{attributes}>(x, xs, xz, w, ws, wz, ys, yz, bias)
        }}""",
        w=integers(np.uint8, *shape),
        other=255 - integers(np.uint8, *shape),
        ws=scales(shape[0], 0.01),
        wz=np.full(shape[0], 125, np.uint8),
        xs=np.float32(0.1),
        xz=np.uint8(120),
        ys=np.float32(0.7),
        yz=np.uint8(130),
        bias=integers(np.int32, shape[0], bits=14),
    )
    plan = rlx.check(model, {"x": integers(np.uint8, 2, 6, 7, 8)})
    assert kinds(plan).count("IntegerConvolution") == 2


@pytest.mark.parametrize(("channels", "is_transformed"), [(112, True), (120, False)])
def test_winograd_keeps_the_largest_integer_sums(rlx, channels, is_transformed):
    """Its sums have 26 bits, which those of 120 channels outgrow."""
    weights = np.full((2, channels, 3, 3), 127, np.int8)
    weights[1] = -128
    model = parse(
        f"g (uint8[1, {channels}, H, W] x) => (int32[] y) {{ y = ConvInteger(x, w) }}", w=weights
    )

    def expected(inputs):
        windows = np.lib.stride_tricks.sliding_window_view(inputs["x"], (3, 3), (2, 3))
        return {"y": np.einsum("nchwij,ocij->nohw", windows, weights, dtype=np.int32)}

    images = [np.full((1, channels, 18, 15), 255, np.uint8), integers(np.uint8, 1, channels, 4, 5)]
    plan = rlx.check(model, *({"x": image} for image in images), expected=expected)
    plain = rlx.compile(model, "--no-winograd")
    assert (plan.inspect()["weight_bytes"] > plain.inspect()["weight_bytes"]) == is_transformed


@pytest.mark.parametrize("width", [5, 16, 37, 1500])
def test_planes_of_bytes_become_pixels(rlx, width):
    x = integers(np.uint8, 2, 3, width)
    model = "g (uint8[N, 3, W] x) => (y) { y = Transpose<perm = [0, 2, 1]>(x) }"
    rlx.check(model, {"x": x}, expected={"y": x.transpose(0, 2, 1)})


@pytest.mark.parametrize("shape", [(), (3000,), (16,)])
def test_a_table_stays_8_bit(rlx, shape):
    model = parse(
        f"""g (int64[B, N] ids) => (float[B, N, 16] y) {{
            table = DequantizeLinear<axis = {int(shape == (16,))}>(stored, scale, zero)
            y = Gather(table, ids)
        }}""",
        stored=integers(np.int8, 3000, 16),
        scale=scales(int(np.prod(shape)), 0.01).reshape(shape),
        zero=integers(np.int8, *shape),
    )
    plan = rlx.check(model, {"ids": np.array([[0, 2999, -7], [5, 5, 1]])})
    assert plan.inspect()["weight_bytes"] < 2 * 3000 * 16


def test_moves_between_equal_steps_work_on_the_integers(rlx):
    model = parse(
        """g (int8[N, 5, 6, 7] x) => (int8[N, 10, 4, 4] y) {
            real = DequantizeLinear(x, scale, zero)
            padded = Pad(real, pads)
            pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(padded)
            turned = Transpose<perm = [0, 1, 3, 2]>(pooled)
            both = Concat<axis = 1>(pooled, turned)
            y = QuantizeLinear(both, scale, zero)
        }""",
        scale=np.float32(0.3),
        zero=np.int8(-7),
        pads=np.array([0, 0, 1, 1, 0, 0, 1, 0]),
    )
    assert "Elementwise" not in kinds(rlx.check(model, {"x": integers(np.int8, 2, 5, 6, 7)}))


def network():
    return parse(
        """g (float[N, 3, 12, 12] x) => (float[N, 10] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, first, bias)
            b = Relu(a)
            c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
            d = Conv<group = 24, pads = [1, 1, 1, 1]>(c, depthwise)
            e = Conv(d, pointwise, bias)
            f = Add(e, c)
            h = Relu(f)
            flat = Flatten(h)
            y = MatMul(flat, last)
        }""",
        first=normal(24, 3, 3, 3),
        bias=normal(24),
        depthwise=normal(24, 1, 3, 3) / 3,
        pointwise=normal(24, 24, 1, 1) / 5,
        last=normal(24 * 6 * 6, 10),
    )


class Calibration:
    def __init__(self, inputs):
        self.remaining = iter([inputs])

    def get_next(self):
        return next(self.remaining, None)


def check_quantized(rlx, path, inputs):
    """One rounding that falls the other way moves all that follows it a little."""
    expected = onnx_runtime(path, inputs)["y"]
    plan = rlx.check(path, inputs, expected={"y": expected}, atol=0.01 * np.abs(expected).max())
    found = kinds(plan)
    assert not {"MatMul", "Convolution"} & set(found)
    return found


@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
@pytest.mark.parametrize("per_channel", [False, True])
def test_statically_quantized_network(rlx, form, activations, per_channel):
    inputs = {"x": normal(2, 3, 12, 12)}
    path = rlx.new_path(".onnx")
    quantize_static(
        rlx.save(network()),
        path,
        Calibration(inputs),
        form,
        per_channel=per_channel,
        reduce_range=True,
        activation_type=activations,
    )
    found = check_quantized(rlx, path, inputs)
    first = found.index("IntegerConvolution")
    assert found[first + 1 : first + 4] == ["Pool", "IntegerConvolution", "IntegerConvolution"]
    assert found.count("Elementwise") == 2


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_network(rlx, per_channel):
    path = rlx.new_path(".onnx")
    quantize_dynamic(
        rlx.save(network()), path, per_channel=per_channel, weight_type=QuantType.QUInt8
    )
    found = check_quantized(rlx, path, {"x": normal(2, 3, 12, 12)})
    assert not {"Reduce", "Elementwise"} & set(found)


def test_a_dynamic_product_runs_its_activation_and_shows_bad_input(rlx):
    model = parse(
        """g (float[N, 40] x) => (float[N, 70] y) {
            a = com.microsoft.DynamicQuantizeMatMul(x, w, ws, wz, bias)
            y = Gelu(a)
        }""",
        w=integers(np.uint8, 40, 70),
        ws=scales(70, 0.001),
        wz=integers(np.uint8, 70),
        bias=normal(70),
    )
    x = normal(5, 40)
    plan = rlx.check(model, {"x": x}, {"x": 0 * x})
    assert kinds(plan) == ["IntegerMatMul"]
    x[2, 3] = np.nan
    assert np.isnan(plan.run({"x": x})["y"]).all()
