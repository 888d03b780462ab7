"""Spelled-out attention: what is recognized, what must not be, and the kernel's answers."""

import numpy as np
import pytest
from instruction_sets import INSTRUCTION_SETS

from harness import assert_outputs, normal, onnx_runtime, parse

LOWEST = np.finfo(np.float32).min
NUMBERS = {
    "zero": 0,
    "half": 0.5,
    "three": 3,
    "lowest": LOWEST,
    "never": -np.inf,
    "large": -1e9,
    "moderate": -3,
}
POSITIONS = """
    queries = Shape<start = 2, end = 3>(q)   keys = Shape<start = 2, end = 3>(k)
    count = Squeeze(queries)   total = Squeeze(keys)   past = Sub(total, count)
    rows = Range(past, total, one)   column = Unsqueeze(rows, ones)
    row = Range(origin, total, one)   causal = LessOrEqual(row, column)
    seen = And(causal, kept)
"""
MIX = "p = Softmax<axis = -1>(t)  y = MatMul(p, v)"
GUARDED_MIX = "p = Softmax<axis = -1>(t)  n = IsNaN(p)  g = Where(n, zero, p)  y = MatMul(g, v)"


def attention(body, outputs="", depth=16, element="float"):
    """`body` turns the scores `s` into `y`."""
    dtype = np.float16 if element == "float16" else np.float32
    return parse(
        f"""g ({element}[B, 3, S, {depth}] q, {element}[B, 3, T, {depth}] k,
               {element}[B, 3, T, W] v, bool[B, 1, 1, T] kept, {element}[1, 3, S, T] bias)
            => ({element}[B, 3, S, W] y {outputs}) {{
              {POSITIONS}  turned = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(q, turned)  {body}
            }}""",
        origin=np.int64(0),
        one=np.int64(1),
        ones=np.array([1]),
        **{name: dtype(number) for name, number in NUMBERS.items() if name in body},
    )


def inputs(queries, keys, depth=16, width=8, dtype=np.float32):
    """The second batch is padded on the left, so that a causal mask empties its first rows."""
    kept = np.ones((2, 1, 1, keys), bool)
    kept[1, ..., : max(keys // 2, keys - queries + 1)] = False
    return {
        "q": normal(2, 3, queries, depth, dtype=dtype),
        "k": normal(2, 3, keys, depth, seed=1, dtype=dtype),
        "v": normal(2, 3, keys, width, seed=2, dtype=dtype),
        "kept": kept,
        "bias": normal(1, 3, queries, keys, dtype=dtype),
    }


SIZES = [inputs(1, 600, width=70), inputs(3, 9, width=5), inputs(101, 170, width=19)]

RECOGNIZED = {
    "scale": f"t = Div(s, three) {MIX}",
    "bias then scale": f"u = Add(bias, s)  t = Mul(u, half) {MIX}",
    "subtracted bias": f"t = Sub(s, bias) {MIX}",
    "lowest mask": f"m = Where(seen, zero, lowest)  t = Add(s, m) {MIX}",
    "infinite mask": f"m = Where(seen, zero, never)  t = Add(s, m) {MIX}",
    "guarded mask": f"m = Where(seen, zero, never)  t = Add(s, m) {GUARDED_MIX}",
    "large fill": f"t = Where(seen, s, large) {MIX}",
    "moderate fill": f"h = Not(seen)  u = Where(h, moderate, s)  t = Mul(u, half) {MIX}",
    "fill and bias": f"u = Add(s, bias)  t = Where(seen, u, lowest) {MIX}",
    "two masks and a floor": f"""u = Where(causal, s, lowest)  m = Where(kept, zero, lowest)
        w = Add(u, m)  t = Max(w, lowest) {MIX}""",
    "cap": f"u = Div(s, three)  h = Tanh(u)  c = Mul(h, three)  t = Add(c, bias) {MIX}",
}


@pytest.mark.parametrize("body", RECOGNIZED.values(), ids=RECOGNIZED)
def test_recognized_forms(rlx, body):
    assert "= softmax" not in rlx.print_ir(attention(body))
    plan = rlx.compile(attention(body))
    spelled = rlx.compile(attention(body), "-O0")
    for arrays in SIZES:
        assert_outputs(plan.run(arrays), spelled.run(arrays))


NEAR_MISSES = {
    "other axis": ("p = Softmax<axis = 2>(s)  y = MatMul(p, v)", ""),
    "logarithm": ("p = LogSoftmax(s)  y = MatMul(p, v)", ""),
    "weights are an output": (f"t = Div(s, three) {MIX}", ", float[B, 3, S, T] p"),
    "scores are an output": (f"t = Div(s, three) {MIX}", ", float[B, 3, S, T] t"),
    "guard gives a half": ("t = Identity(s) " + GUARDED_MIX.replace("zero", "half"), ""),
    "scale by a tensor": (f"t = Mul(s, bias) {MIX}", ""),
    "cap after a mask": (f"u = Add(s, bias)  t = Tanh(u) {MIX}", ""),
    "moderate fill and bias": (f"u = Where(seen, s, moderate)  t = Add(u, bias) {MIX}", ""),
    "moderate floor": (f"t = Max(s, moderate) {MIX}", ""),
}


@pytest.mark.parametrize(("body", "outputs"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_misses(rlx, body, outputs):
    model = attention(body, outputs)
    assert "= attention" not in rlx.print_ir(model)
    rlx.check(model, inputs(9, 9), atol=1e-4)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("depth", [1, 7, 64])
def test_kernel_at_every_edge(rlx, monkeypatch, isa, depth):
    monkeypatch.setenv("RLX_ISA", isa)
    model = attention(RECOGNIZED["lowest mask"], depth=depth)
    plan = rlx.compile(model)
    for queries, keys, width in [(1, 1, 1), (4, 257, 64), (5, 5, 3), (17, 73, 64), (290, 300, 6)]:
        arrays = inputs(queries, keys, depth, width)
        alone = plan.run(arrays, "--threads", "1")
        assert_outputs(alone, onnx_runtime(model, arrays), atol=5e-5)
        assert_outputs(plan.run(arrays, "--threads", "3"), alone, rtol=0, atol=0)


def test_long_bands_keep_their_bits_where_some_sums_overflow(rlx):
    """More threads take narrower bands. Only the first queries weigh the huge values alike."""
    arrays = inputs(1100, 90)
    arrays["q"][:, :, :30] = 0
    arrays["q"][:, :, 30:, 0] = 40
    arrays["k"][:, :, :, 0] = 0
    arrays["k"][:, :, :40, 0] = -40
    arrays["v"][:, :, :40, 0] = 1e38
    arrays["v"][..., 1] *= 1e-37
    plan = rlx.check(attention(f"t = Identity(s) {MIX}"), arrays, atol=1e-4)
    alone = plan.run(arrays, "--threads", "1")
    assert np.isfinite(alone["y"]).all()
    assert_outputs(plan.run(arrays, "--threads", "8"), alone, rtol=0, atol=0)


def test_empty_axes(rlx):
    plan = rlx.compile(attention(RECOGNIZED["scale"]))
    assert_outputs(plan.run(inputs(6, 0)), {"y": np.zeros((2, 3, 6, 8), np.float32)})
    assert plan.run(inputs(0, 6))["y"].shape == (2, 3, 0, 8)


def test_float16(rlx):
    model = attention(f"u = Div(s, three)  t = Add(u, bias) {MIX}", element="float16")
    assert "= softmax" not in rlx.print_ir(model)
    rlx.check(model, inputs(1, 70, dtype=np.float16), inputs(30, 90, dtype=np.float16), atol=5e-3)


def test_memory_is_linear_in_the_length(rlx):
    plan = rlx.compile(attention(RECOGNIZED["guarded mask"]))

    def arena_bytes(length):
        arrays = inputs(length, length)
        return plan.bench(arrays, "--threads", "1")["arena_bytes"]

    assert arena_bytes(1024) < 2.2 * arena_bytes(512)


def test_sliced_and_transposed_mask(rlx):
    body = f"""grid = Shape<start = 2>(bias)  wider = Add(grid, ones)  full = Expand(lowest, wider)
        lower = Trilu<upper = 0>(full, back)  upper = Transpose(lower)
        m = Slice(upper, corner, wider)  t = Add(s, m) {MIX}"""
    model = attention("back = Neg(one)  corner = Concat<axis = 0>(ones, ones) " + body)
    assert "mask=" in rlx.print_ir(model)
    rlx.check(model, inputs(40, 40))


def test_projections_with_shared_heads_run_without_copies(rlx):
    model = parse(
        """g (float[B, S, 24] x) => (float[B, S, 32] y) {
          qx = MatMul(x, wq)  qb = Add(qx, bq)  qs = Reshape(qb, split)
          kx = MatMul(x, wk)  ks = Reshape(kx, split)  vx = MatMul(x, wv)  vs = Reshape(vx, split)
          q = Transpose<perm = [0, 2, 1, 3]>(qs)
          k = Transpose<perm = [0, 2, 1, 3]>(ks)  v = Transpose<perm = [0, 2, 1, 3]>(vs)
          shape = Shape(q)
          ku = Unsqueeze(k, two)  ke = Expand(ku, twice)  kr = Reshape(ke, shape)
          vu = Unsqueeze(v, two)  ve = Expand(vu, twice)  vr = Reshape(ve, shape)
          kt = Transpose<perm = [0, 1, 3, 2]>(kr)  qh = Mul(q, half)  kh = Mul(kt, half)
          s = MatMul(qh, kh)  p = Softmax(s)  o = MatMul(p, vr)
          back = Transpose<perm = [0, 2, 1, 3]>(o)  y = Reshape(back, merge)
        }""",
        wq=normal(24, 32) / 4,
        wk=normal(24, 16) / 4,
        wv=normal(24, 16, seed=1),
        bq=normal(32),
        split=np.array([0, 0, -1, 8]),
        merge=np.array([0, 0, 32]),
        two=np.array([2]),
        twice=np.array([2, 1, 1]),
        half=np.float32(0.5),
    )
    plan = rlx.check(model, {"x": normal(2, 37, 24)}, {"x": normal(1, 2, 24)})
    assert [thunk["kind"] for thunk in plan.inspect()["schedule"]] == ["MatMul", "Attention"]


def test_heads_folded_into_the_batch(rlx):
    model = parse(
        """g (float[6, 9, 8] q, float[6, 8, 11] k, float[6, 11, 8] v, float[2, 1, 9, 11] m)
            => (float[6, 9, 8] y) {
          s = MatMul(q, k)  r = Reshape(s, four)  a = Add(r, m)  t = Reshape(a, three)
          p = Softmax(t)  y = MatMul(p, v)
        }""",
        four=np.array([2, 3, 9, 11]),
        three=np.array([6, 9, 11]),
    )
    assert "= softmax" not in rlx.print_ir(model)
    shapes = {"q": (6, 9, 8), "k": (6, 8, 11), "v": (6, 11, 8), "m": (2, 1, 9, 11)}
    rlx.check(model, {name: normal(*shape) for name, shape in shapes.items()})


@pytest.mark.parametrize(
    "leading",
    [
        ((), (), (), ()),
        ((4,), (1,), (4,), (4,)),
        ((2, 4), (2, 1), (2, 1), (1, 4)),
        ((1, 4), (1, 4), (2, 4), (2, 1)),
        ((2, 3, 4), (2, 3, 1), (2, 3, 1), (1, 3, 1)),
    ],
)
def test_broadcast_leading_axes(rlx, leading):
    matrices = {"q": (9, 8), "k": (8, 11), "v": (11, 5), "m": (9, 11)}
    shapes = {name: [*axes, *matrices[name]] for name, axes in zip(matrices, leading, strict=True)}
    declared = ", ".join(f"float{shape} {name}" for name, shape in shapes.items())
    model = f"g ({declared}) => (float[] y) {{ s = MatMul(q, k)  t = Add(s, m) {MIX} }}"
    assert "= softmax" not in rlx.print_ir(model)
    rlx.check(model, {name: normal(*shape) for name, shape in shapes.items()})
