"""No rewrite or kernel spreads a NaN, or overflows, where the graph as written does not."""

import numpy as np
import pytest

from harness import normal, onnx_runtime, parse

LARGEST = np.finfo(np.float32).max


def floats(*numbers):
    return np.array(numbers, np.float32)


# The steps after p = x w, and (x, w, a, b) for a product of one element.
EPILOGUES = {
    "weight overflows": ("y = Mul(p, a)", 1e-30, 1e37, 1e3, 0),
    "weight underflows": ("y = Mul(p, a)", 1e30, 1e-30, 1e-20, 0),
    "bias overflows": ("s = Add(p, b)  y = Mul(s, a)", -3e38, 1, 100, 3e38),
    "biases overflow": ("s = Add(p, a)  y = Add(s, b)", -3e38, 1, 3e38, 3e38),
    "bias before a residual": ("n = Neg(x)  s = Add(p, n)  y = Add(s, b)", 3e38, 1, 0, 3e38),
}


@pytest.mark.parametrize("case", EPILOGUES.values(), ids=EPILOGUES)
def test_epilogues(rlx, case):
    steps, x, w, a, b = case
    text = f"g (float[2,2] x) => (float[2,2] y) {{ p = MatMul(x, w)  {steps} }}"
    model = parse(text, w=np.diag(floats(w, w)), a=floats(a, a), b=floats(b, b))
    rlx.check(model, {"x": np.full((2, 2), x, np.float32)}, atol=0)


def test_terms_that_cancel_are_not_scaled_first(rlx):
    text = "g (float[1,2] x) => (float[1,2] y) <float c = {2}> { p = MatMul(x, w)  y = Mul(p, c) }"
    rlx.check(parse(text, w=floats([1, 1], [1, 0.5])), {"x": floats([3e38, -3e38])})


@pytest.mark.parametrize("weight", [np.inf, 3e38])
def test_huge_filter_weights(rlx, weight):
    w = np.zeros((32, 32, 3, 3), np.float32)
    w[0, 0] = weight
    text = "g (float[1,32,18,18] x) => (float[1,32,16,16] y) { y = Conv(x, w) }"
    rlx.check(parse(text, w=w), {"x": np.full((1, 32, 18, 18), 1e-3, np.float32)})


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((3, 3), "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]"),
        ((1, 5), "strides = [2, 3], group = 2"),
        ((3, 4), "strides = [2, 4], dilations = [3, 2], pads = [4, 0, 0, 2]"),
        ((2, 3), "strides = [1, 2], dilations = [2, 2]"),
    ],
)
def test_transposed_convolution(rlx, kernel, attributes):
    text = f"g (float[1,4,H,W] x) => (float[1,C,h,w] y) {{ y = ConvTranspose<{attributes}>(x, f) }}"
    x = normal(1, 4, 6, 7)
    x[0, 0, 2, 2], x[0, 3, 4, 5] = np.nan, np.inf
    rlx.check(parse(text, f=normal(4, 3, *kernel)), {"x": x})


def attend(rlx, scoring, **given):
    text = f"""g (float[S,16] q, float[16,T] k, float[T,8] v) => (float[S,8] y) {{
      {scoring}  p = Softmax(t)  y = MatMul(p, v)
    }}"""
    arrays = {"q": normal(40, 16), "k": normal(16, 300), "v": normal(300, 8)} | given
    q, k, v = (arrays.pop(name) for name in "qkv")
    model = parse(text, **arrays)
    assert "attention" in rlx.print_ir(model)
    assert np.isfinite(onnx_runtime(model, {"q": q, "k": k, "v": v})["y"]).all()
    rlx.check(model, *({"q": q[:count], "k": k, "v": v} for count in (1, 40)), rtol=1e-3)


def test_attention_with_a_scale_before_the_product(rlx):
    q, k = normal(40, 16) * 1e20, normal(16, 300) * 1e19
    attend(rlx, "r = Mul(q, a)  t = MatMul(r, k)", q=q, k=k, a=floats(1e-30))


def test_attention_with_a_scale_after_the_product(rlx):
    q, k = normal(40, 16) * 1e30, normal(16, 300) * 1e-30
    attend(rlx, "s = MatMul(q, k)  t = Mul(s, a)", q=q, k=k, a=floats(1e20))


def test_attention_over_huge_values(rlx):
    v = np.full((300, 8), 1e38, np.float32)
    attend(rlx, "s = MatMul(q, k)  t = Mul(s, a)", v=v, a=floats(0.01))


def test_attention_with_a_fill_and_a_bias_hides_a_nan_key(rlx):
    k = normal(16, 300)
    k[:, 100], k[0, 200] = np.nan, np.inf
    seen = np.isfinite(k).all(axis=0)
    scoring = "s = MatMul(q, k)  u = Add(s, bias)  t = Where(seen, u, a)"
    attend(rlx, scoring, k=k, seen=seen, bias=normal(300), a=floats(-LARGEST))


@pytest.mark.parametrize("reverse", [0, 1])
def test_running_sum_of_huge_numbers(rlx, reverse):
    text = f"""g (float[N] x) => (float[N] y) <int64 axis = {{0}}> {{
      y = CumSum<reverse = {reverse}>(x, axis)
    }}"""
    rlx.check(text, {"x": np.tile(floats(-1, 1, 1, -1) * 2.0**127, 16)})


def test_half_power_is_not_quite_a_root(rlx):
    text = "g (float[N] x) => (float[N] y) <float h = {0.5}> { p = Pow(x, h)  y = Reciprocal(p) }"
    expected = {"y": floats(0, np.inf, np.nan, 0.5)}
    rlx.check(text, {"x": floats(-np.inf, -0.0, -1, 4)}, expected=expected)


def test_only_a_bin_of_a_spectrum_has_a_phase_at_zero(rlx):
    text = """g (float[1,8,1] x, float[2] a) => (float[1,8,1] phase, float[2] plain) {
      z = DFT(x)  re, im = Split<axis = 2, num_outputs = 2>(z)
      slope = Div(im, re)  phase = Atan(slope)
      ratio = Div(a, a)  plain = Atan(ratio)
    }"""
    expected = {"phase": np.zeros((1, 8, 1), np.float32), "plain": floats(np.nan, np.pi / 4)}
    rlx.check(text, {"x": np.ones((1, 8, 1), np.float32), "a": floats(0, 2)}, expected=expected)
