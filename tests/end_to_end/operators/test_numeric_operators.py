"""The elementwise, random and complex operators of ai.rlx, and FFT, against NumPy and SciPy."""

from fractions import Fraction

import numpy as np
import pytest
from instruction_sets import INSTRUCTION_SETS
from scipy import special, stats

from graphs import check_nodes, graph_text
from harness import normal

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
REAL_FUNCTIONS = {
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Cbrt": np.cbrt,
    "Erfc": special.erfc,
    "ErfInv": special.erfinv,
}


@pytest.mark.parametrize(
    ("dtype", "rtol"), [(np.float16, 1e-3), (np.float32, 1e-6), (np.float64, 1e-13)]
)
def test_real_functions(rlx, dtype, rtol):
    small = 2.0 ** -np.arange(1, 54)
    edges = [0, np.inf, np.nan, 1, 5, 1e-30, 1e-300, *small, *(1 - small)]
    x = np.concatenate([edges, np.negative(edges), normal(301)]).astype(dtype)
    nodes = "".join(f"{name.lower()} = ai.rlx.{name}(x)\n" for name in REAL_FUNCTIONS)
    nodes += "angle = ai.rlx.Atan2(x, y)"

    def expected(inputs):
        wide = inputs["x"].astype(np.float64)
        with np.errstate(all="ignore"):
            results = {name.lower(): function(wide) for name, function in REAL_FUNCTIONS.items()}
            results["angle"] = np.arctan2(wide, inputs["y"])
            return {name: result.astype(dtype) for name, result in results.items()}

    inputs = {"x": x, "y": np.array([[0.0], [-0.0], [-2], [np.inf]], dtype)}
    model = graph_text(inputs, expected(inputs), nodes, dynamic=True)
    tiny = np.finfo(dtype).smallest_subnormal
    rlx.check(model, inputs, {**inputs, "x": x[:0]}, expected=expected, rtol=rtol, atol=tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fma_rounds_once(rlx, dtype):
    a, b = normal(37, dtype=np.float64).astype(dtype), normal(37, seed=1, dtype=dtype)
    c = -(a * b)
    exact = [
        Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z))
        for x, y, z in zip(a, b, c, strict=True)
    ]
    expected = {"y": np.array([float(value) for value in exact], dtype)}
    assert expected["y"].any()
    inputs = {"a": a, "b": b, "c": c}
    check_nodes(rlx, "y = ai.rlx.Fma(a, b, c)", inputs, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bit_functions(rlx, dtype):
    limits = np.iinfo(dtype)
    random = np.random.default_rng(0)
    x = random.integers(limits.min, limits.max, 67, dtype) >> (np.arange(67) % limits.bits).astype(
        dtype
    )
    x[:3] = 0, limits.min, limits.max
    n = np.array([[0], [1], [limits.bits - 1], [limits.bits], [100], [-1]]).astype(dtype)
    words = [int(value) % 2**limits.bits for value in x]
    expected = {
        "zeros": np.array([limits.bits - word.bit_length() for word in words], dtype),
        "ones": np.array([word.bit_count() for word in words], dtype),
        "shifted": np.right_shift(x, n),
    }
    nodes = """zeros = ai.rlx.CountLeadingZeros(x)
               ones = ai.rlx.PopulationCount(x)
               shifted = ai.rlx.ShiftRightArithmetic(x, n)"""
    inputs = {"x": x, "n": n}
    rlx.check(graph_text(inputs, expected, nodes), inputs, expected=expected)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "endpoint"),
    [
        (np.int32, -3, 5, 0),
        (np.uint8, 0, 255, 1),
        (np.int64, -(2**63), 2**63 - 1, 1),
        (np.uint64, 8, 3 * 2**62 + 8, 0),
    ],
)
def test_random_integers_are_uniform(rlx, dtype, low, high, endpoint):
    inputs = {"shape": np.array([101, 199]), "low": dtype(low), "high": dtype(high)}
    nodes = f"y = ai.rlx.RandomInteger<endpoint = {endpoint}>(shape, low, high)"
    plan = rlx.compile(graph_text(inputs, ["y"], nodes))
    y = plan.run(inputs, "--seed", 1)["y"]
    assert (y.dtype, y.shape) == (dtype, (101, 199))
    offsets = [value - low for value in y.ravel().tolist()]
    span = high - low + endpoint
    assert min(offsets) >= 0 and max(offsets) < span
    for eighths in ([8 * value // span for value in offsets], [value % 8 for value in offsets]):
        assert stats.chisquare(np.bincount(eighths, minlength=8)).pvalue > 1e-4
    assert (plan.run(inputs, "--seed", 1)["y"] == y).all()
    assert (plan.run(inputs, "--seed", 2)["y"] != y).any()
    assert plan.run({**inputs, "shape": np.array([0, 3])})["y"].shape == (0, 3)
    assert "no integer" in plan.run_error({**inputs, "low": dtype(high), "high": dtype(low)})


def as_complex(parts):
    parts = parts.astype(np.float64)
    return parts[..., 0] + 1j * (parts[..., 1] if parts.shape[-1] == 2 else 0)


def as_parts(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_complex_arithmetic(rlx, shape):
    x, y = normal(*shape, 2) * np.float32(1e30), normal(*shape[1:], 2, seed=1)
    expected = {
        "product": as_parts(as_complex(x) * as_complex(y), np.float32),
        "conjugate": as_parts(as_complex(x).conj(), np.float32),
        "size": np.abs(as_complex(x)).astype(np.float32),
    }
    nodes = """product = ai.rlx.ComplexMultiply(x, y)
               conjugate = ai.rlx.ComplexConjugate(x)
               size = ai.rlx.ComplexAbs(x)"""
    check_nodes(rlx, nodes, {"x": x, "y": y}, expected)


def test_complex_numbers_need_two_parts(rlx):
    model = graph_text({"x": normal(3)}, ["y"], "y = ai.rlx.ComplexAbs(x)")
    assert "last axis of 2, not 3" in rlx.compile_error(model)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fft_of_any_length(rlx, dtype, isa, monkeypatch):
    monkeypatch.setenv("RLX_ISA", isa)
    nodes = "y = ai.rlx.FFT(x)\n z = ai.rlx.FFT<inverse = 1>(x)"
    plan = rlx.compile(graph_text({"x": normal(1, 1, 2, dtype=dtype)}, "yz", nodes, dynamic=True))
    lengths = [1, 2, 3, 4, 7, 8, 30, 31, 37, 47, 59, 121, 400, 512, 1009, 2310, 65536, 100003]
    for index, length in enumerate(lengths):
        signals = [1, 5, 16, 37][index % 4] if length < 10000 else 2
        x = normal(signals, length, 1 + index % 3 % 2, dtype=dtype)
        outputs = plan.run({"x": x}, "--threads", 2)
        for name, transform in (("y", np.fft.fft), ("z", np.fft.ifft)):
            exact = transform(as_complex(x))
            error = np.linalg.norm(as_complex(outputs[name]) - exact) / np.linalg.norm(exact)
            assert error < 8 * np.finfo(dtype).eps, (name, x.shape)
    for shape in [(0, 5, 2), (3, 0, 2)]:
        assert plan.run({"x": np.zeros(shape, dtype)})["z"].shape == shape
    assert "1 (real) or 2 (complex), not 3" in plan.run_error({"x": normal(1, 4, 3, dtype=dtype)})


def test_fft_over_several_axes(rlx):
    x = normal(5, 3, 6, 2)
    expected = {"y": as_parts(np.fft.ifftn(as_complex(x), axes=(0, 2)), np.float32)}
    check_nodes(rlx, "y = ai.rlx.FFT<axes = [0, 2], inverse = 1>(x)", {"x": x}, expected)
