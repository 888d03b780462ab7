"""Quantized operators. ONNX Runtime is the reference only where it can't saturate."""

import numpy as np
import onnx
import pytest

from harness import normal, onnx_runtime, parse

BYTES = [np.uint8, np.int8]


def integers(dtype, *shape, bits=8):
    """Seeded values that fill `bits` bits of the type."""
    lowest = -(2 ** (bits - 1)) if np.issubdtype(dtype, np.signedinteger) else 0
    return np.random.default_rng(shape).integers(lowest, lowest + 2**bits, shape).astype(dtype)


def middle(dtype, offset=0):
    return dtype((128 if dtype == np.uint8 else 0) + offset)


def scales(count, size):
    return np.linspace(size, 2 * size, count, dtype=np.float32)


def assert_within_a_step(rlx, model, inputs):
    """Float rounding may move the rare value that lies half-way between two integers."""
    expected = onnx_runtime(model, inputs)["y"].astype(int)
    assert len(np.unique(expected)) > 4
    for flags in (["-O0"], []):
        difference = np.abs(rlx.compile(model, *flags).run(inputs)["y"] - expected)
        assert difference.max() <= 1
        assert difference.mean() < 0.01


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("", ()), ("<axis = -2>", (7,)), ("<axis = 1, block_size = 3>", (2, 3, 5))],
)
def test_round_trip(rlx, dtype, attributes, shape):
    model = parse(
        f"""g (float[2, 7, 5] x) => ({dtype.__name__}[2, 7, 5] q, float[2, 7, 5] y) {{
            q = QuantizeLinear{attributes}(x, scale, zero)
            y = DequantizeLinear{attributes}(q, scale, zero)
        }}""",
        scale=scales(int(np.prod(shape)), 0.01).reshape(shape),
        zero=integers(dtype, *shape, bits=6),
    )
    rlx.check(model, {"x": normal(2, 7, 5)})


@pytest.mark.parametrize(("name", "lowest", "highest"), [("int4", -8, 7), ("uint4", 0, 15)])
def test_narrow_integers_saturate(rlx, name, lowest, highest):
    code = getattr(onnx.TensorProto, name.upper())
    model = parse(
        f"""g (float[50] x) => (float[50] y) {{
            q = QuantizeLinear<output_dtype = {code}>(x, scale)
            y = DequantizeLinear(q, scale)
        }}""",
        scale=np.float32(0.125),
    )
    x = 2 * normal(50)
    rlx.check(model, {"x": x}, expected={"y": np.clip(np.rint(8 * x), lowest, highest) / 8})


def test_scales_that_do_not_suit_the_axis_are_refused(rlx):
    model = parse(
        "g (float[2, 7] x) => (uint8[2, 7] q) { q = QuantizeLinear(x, scale) }", scale=scales(3, 1)
    )
    assert "3 scales or zero points don't suit an axis of 7" in rlx.compile_error(model)


def test_dynamic_quantization(rlx):
    model = """g (float[N] x) => (uint8[N] q, float scale, uint8 zero) {
        q, scale, zero = DynamicQuantizeLinear(x)
    }"""
    x = normal(300)
    rlx.check(model, {"x": x}, {"x": np.abs(x)}, {"x": -np.abs(x)}, {"x": 0 * x})


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, z, w, t, u, r, z)",
        "QLinearMul(x, s, z, w, t, u, r, z)",
        "QLinearSigmoid(x, s, z, t, u)",
        "QLinearLeakyRelu<alpha = 0.3>(x, s, z, r, u)",
        "QLinearConcat<axis = -1>(r, u, x, s, z, x, r, u)",
        "QLinearAveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x, s, z, r, u)",
        "QLinearAveragePool<kernel_shape = [3, 3], channels_last = 1>(x, s, z, r, u)",
        "QLinearGlobalAveragePool(x, s, z, t, u)",
        "QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, u)",
        "QLinearSoftmax<axis = 1, opset = 13>(x, s, z, fraction, lowest)",
        "QLinearSoftmax<axis = 2, opset = 11>(x, s, z, fraction, lowest)",
    ],
)
def test_microsoft_operators(rlx, dtype, call):
    name = dtype.__name__
    model = parse(
        f"g ({name}[2, 6, 5, 7] x) => ({name}[A, B, C, D] y) {{ y = com.microsoft.{call} }}",
        w=integers(dtype, 7),
        s=np.float32(0.0213),
        t=np.float32(0.0071),
        r=np.float32(0.0317),
        fraction=np.float32(1 / 256),
        z=middle(dtype, 3),
        u=middle(dtype, -9),
        lowest=middle(dtype, -128),
    )
    assert_within_a_step(rlx, model, {"x": integers(dtype, 2, 6, 5, 7)})


@pytest.mark.parametrize(
    "call",
    [
        "DynamicQuantizeMatMul(x, w, ws, wz, bias)",
        "DynamicQuantizeMatMul(x, w, s)",
        "MatMulIntegerToFloat(q, w, s, ws, z, wz, bias)",
        "QGemm<alpha = 0.5, transB = 1>(q, s, z, wt, ws, wz, offsets)",
    ],
)
def test_microsoft_products(rlx, call):
    weights = integers(np.int8, 40, 21, bits=7)
    model = parse(
        f"g (float[N, 40] x, uint8[N, 40] q) => (float[N, 21] y) {{ y = com.microsoft.{call} }}",
        w=weights,
        wt=weights.T.copy(),
        ws=scales(21, 0.01),
        wz=integers(np.int8, 21, bits=3),
        s=np.float32(0.02),
        z=np.uint8(100),
        bias=normal(21),
        offsets=integers(np.int32, 21, bits=12),
    )
    rlx.check(model, {"x": normal(9, 40), "q": integers(np.uint8, 9, 40)})
