"""Each elementwise function as machine code, on ordinary and on extreme numbers."""

import jax
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from native_code import NEVER, in_order, native_kinds, run_guarded
from stablehlo_programs import lowered

from harness import parse

EXTREMES = [
    0,
    0.5,
    1,
    1.5,
    2,
    3,
    1e-45,
    1e-38,
    1e-310,
    1e-20,
    88.5,
    104,
    709.5,
    745,
    1e6,
    3e38,
    1e300,
]
EXTREMES += [np.inf, np.nan, 2.0**31, 2.0**63, 65504, 65520, 0.99999, 1 - 1e-12]
SAME_BITS = ["Exp", "Log", "Sin", "Cos", "Tanh", "Erf", "Sigmoid", "Softplus", "Gelu", "Sqrt"]
SAME_BITS += ["Floor", "Ceil", "Round", "Sign", "Abs", "Neg"]
BINARY = ["Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "Equal", "Mod<fmod=1>"]
RARE = ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
EVERYWHERE = "--native-everywhere"


def floats(dtype):
    numbers = np.random.default_rng(0)
    spread = numbers.standard_normal(2000) * 10 ** numbers.uniform(-3, 2.5, 2000)
    with np.errstate(over="ignore"):
        return np.concatenate([EXTREMES, np.negative(EXTREMES), spread, [1]]).astype(dtype)


def integers(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, limits.max - 1, 1, 2, 7, 8, 31, 32, 63, 64], dtype)
    drawn = np.random.default_rng(0).integers(limits.min, limits.max, 30, dtype)
    return np.concatenate([edges, np.array([-1, -7, 0]).astype(dtype), drawn])


def model_of(inputs, nodes):
    names = [f"y{index}" for index in range(len(nodes))]
    body = "\n".join(f"{name} = {node}" for name, node in zip(names, nodes, strict=True))
    return parse(f"g ({inputs}) => ({', '.join(names)}) {{ {body} }}")


def both_ways(plan, inputs):
    assert native_kinds(plan)
    run_guarded(plan, inputs)
    return zip(plan.run(inputs).items(), run_guarded(plan, inputs, NEVER).values(), strict=True)


def assert_same_bits(plan, inputs):
    for (name, ours), theirs in both_ways(plan, inputs):
        if ours.dtype.kind == "V":
            ours, theirs = (
                array.view(ml_dtypes.bfloat16).astype(np.float32) for array in (ours, theirs)
            )
        np.testing.assert_array_equal(ours, theirs, err_msg=name)
        if ours.dtype.kind == "f":
            assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(ours)].all(), name


def assert_within_ulps(plan, inputs, ulps):
    for (name, ours), theirs in both_ways(plan, inputs):
        limits = np.finfo(ours.dtype)
        np.testing.assert_allclose(
            ours, theirs, ulps * limits.eps, ulps * limits.smallest_subnormal, err_msg=name
        )


def test_float32_has_the_bits_of_the_interpreter(rlx):
    nodes = [f"{name}(x)" for name in SAME_BITS + RARE] + ['Gelu<approximate = "tanh">(x)']
    nodes += [f"{name}(x, z)" for name in BINARY]
    x = floats(np.float32)
    plan = rlx.compile(model_of("float[N] x, float[N] z", nodes), EVERYWHERE)
    assert_same_bits(plan, {"x": x, "z": np.roll(x, 5)})


def test_float64_is_within_a_few_ulps_of_the_c_library(rlx):
    plan = rlx.compile(model_of("double[N] x", [f"{name}(x)" for name in SAME_BITS]), EVERYWHERE)
    assert_within_ulps(plan, {"x": floats(np.float64)}, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_the_functions_that_onnx_lacks(rlx, dtype):
    def functions(x, y):
        powers = [lax.pow(x, dtype(n)) for n in (0.5, -0.5, 1.5, -1.5, 2, 3, 5, -1, -2, 0.3)]
        return [*powers, lax.pow(x, y), lax.expm1(x), lax.log1p(x), lax.erf_inv(x), lax.atan2(x, y)]

    arguments = floats(dtype), np.roll(floats(dtype), 3)
    with jax.enable_x64():
        plan = rlx.compile(lowered(rlx, functions, *arguments), EVERYWHERE)
    assert_within_ulps(plan, in_order(plan, arguments), 10)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integers(rlx, dtype):
    def functions(a, b):
        binary = [lax.add, lax.mul, lax.div, lax.rem, lax.min, lax.max, lax.lt, lax.bitwise_xor]
        binary += [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
        unary = [lax.clz, lax.population_count, lax.sign, lax.neg, lax.bitwise_not]
        return [function(a, b) for function in binary] + [function(a) for function in unary]

    arguments = [array.ravel() for array in np.meshgrid(integers(dtype), integers(dtype))]
    with jax.enable_x64():
        plan = rlx.compile(lowered(rlx, functions, *arguments), EVERYWHERE)
    assert_same_bits(plan, in_order(plan, arguments))


def test_modulo_and_power_of_integers(rlx):
    values = integers(np.int32)
    a, b = (array.ravel() for array in np.meshgrid(values, values[values != 0]))
    plan = rlx.compile(model_of("int32[N] a, int32[N] b", ["Mod(a, b)", "Pow(a, b)"]), EVERYWHERE)
    assert_same_bits(plan, {"a": a, "b": b})


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("float", floats(np.float32)),
        ("double", floats(np.float64)),
        ("float16", floats(np.float16)),
        ("int64", integers(np.int64)),
        ("uint64", integers(np.uint64)),
        ("int32", integers(np.int32)),
        ("uint8", integers(np.uint8)),
        ("bool", np.arange(40) % 3 == 0),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_casts(rlx, name, x):
    nodes = [f"Cast<to = {type}>(x)" for type in (1, 2, 3, 5, 6, 7, 9, 10, 11, 12, 13, 16)]
    assert_same_bits(rlx.compile(model_of(f"{name}[N] x", nodes), EVERYWHERE), {"x": x})
