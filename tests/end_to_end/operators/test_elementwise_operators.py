"""Arithmetic, activations and casts, in the forms that ONNX's own node tests leave out."""

import ml_dtypes
import numpy as np
import pytest

from harness import normal, parse, with_header


@pytest.mark.parametrize(
    "call",
    [
        "Celu<alpha = 2.0>",
        "Elu<alpha = 0.5>",
        'Gelu<approximate = "tanh">',
        "HardSigmoid<alpha = 0.4, beta = 0.1>",
        "HardSwish",
        "LeakyRelu<alpha = 3.0>",
        "Mish",
        "Reciprocal",
        "Selu",
        "Shrink<bias = 0.25, lambd = 0.75>",
        "Softsign",
        "ThresholdedRelu<alpha = 0.5>",
    ],
)
def test_activation(rlx, call):
    rlx.check(f"g (float[N] x) => (float[N] y) {{ y = {call}(x) }}", {"x": 3 * normal(67)})


def test_clip_takes_attributes_before_opset_11(rlx):
    model = "g (float[9] x) => (float[9] y) { y = Clip<min = -0.5>(x) }"
    rlx.check(with_header(model, 10), {"x": normal(9)})


def test_clip_with_crossed_bounds_gives_the_upper_one(rlx):
    model = "g (int32[3] x, int32 low, int32 high) => (int32[3] y) { y = Clip(x, low, high) }"
    inputs = {"x": np.int32([-9, 1, 9]), "low": np.int32(2), "high": np.int32(0)}
    rlx.check(model, inputs, expected={"y": np.int32([0, 0, 0])})


@pytest.mark.parametrize("exponent", [0.5, 2, 3, -1.5])
def test_constant_exponent_broadcasts(rlx, exponent):
    model = parse("g (float[N] x) => (float[1, N] y) { y = Pow(x, e) }", e=np.float32([[exponent]]))
    rlx.check(model, {"x": np.abs(normal(9))})


def test_integer_exponent_is_not_rounded_to_float32(rlx):
    model = "g (float[2] x, int64[2] e) => (float[2] y) { y = Pow(x, e) }"
    inputs = {"x": np.float32([-1, -1]), "e": np.int64([2**25 + 1, 2**25])}
    rlx.check(model, inputs, expected={"y": np.float32([-1, 1])})


def test_variadic_operators_broadcast(rlx):
    model = """g (float[2, 1] a, float[3] b, float c) => (float[2, 3] low, float[2, 3] mean) {
        low = Min(a, b, c)
        mean = Mean(a, b, c)
    }"""
    rlx.check(model, {"a": normal(2, 1), "b": normal(3), "c": normal()})


@pytest.mark.parametrize(
    ("mode", "powers"),
    [("up", [1, 2, 2, 0.5]), ("down", [1, 1, 1, 0.25]), ("nearest", [1, 1, 2, 0.25])],
)
def test_rounding_to_a_power_of_two(rlx, mode, powers):
    model = f"""g (float[4] x) => (float[4] y) {{
        scale = Cast<to = 24, round_mode = "{mode}">(x)
        y = Cast<to = 1>(scale)
    }}"""
    inputs = {"x": np.float32([1, 1.25, 1.5, 0.3])}
    rlx.check(with_header(model, 24), inputs, expected={"y": np.float32(powers)})


@pytest.mark.parametrize(("saturate", "large"), [(1, 448), (0, np.nan)])
def test_cast_to_float8(rlx, saturate, large):
    model = (
        f"g (float[2] x) => (float8e4m3fn[2] y) {{ y = Cast<to = 17, saturate = {saturate}>(x) }}"
    )
    expected = {"y": np.array([0.5, large], ml_dtypes.float8_e4m3fn)}
    rlx.check(model, {"x": np.float32([0.5, 1e6])}, expected=expected)


def test_dropout_drops_only_in_training(rlx):
    plan = rlx.compile("""g (float[N] x, float ratio, bool training) => (float[N] y, bool[N] mask) {
        y, mask = Dropout(x, ratio, training)
    }""")
    inputs = {"x": normal(4000), "ratio": np.float32(0.25)}
    idle = plan.run({**inputs, "training": False})
    assert idle["mask"].all()
    np.testing.assert_array_equal(idle["y"], inputs["x"])
    training = plan.run({**inputs, "training": True})
    assert training["mask"].mean() == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(training["y"], inputs["x"] * training["mask"] / 0.75, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ('Gelu<approximate = "fast">(x)', '"fast"'),
        ("Cast<to = 14>(x)", "complex"),
        ("Cast(x)", '"to"'),
        ("Relu(x, x)", "at most 1"),
        ("Clip<min = 0.0>(x)", 'no attribute "min"'),
        ('LeakyRelu<alpha = "small">(x)', "must be a float"),
    ],
)
def test_malformed_node_is_named(rlx, call, cause):
    message = rlx.compile_error(f"g (float[2] x) => (float[2] y) {{ y = {call} }}")
    assert 'node "y"' in message
    assert cause in message
