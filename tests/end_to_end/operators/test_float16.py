"""Where a float16 model rounds on the CPU: at its outputs and casts, and not between its nodes."""

import ml_dtypes
import numpy as np
import pytest

from harness import normal, parse

X = np.array([[300, -400, 500, 1200], [1000, 20, -900, 700]], np.float16)
TRIP = "(int64 i, bool going, float16[2,4] c) => (bool again, float16[2,4] d, float16[2,4] row)"
# Each gives x back through its square, which float16 can't hold.
THROUGH_THE_SQUARE = {
    "views": """t = Transpose(s)  f = Flatten<axis = 0>(t)  size = Shape(t)  r = Reshape(f, size)
        u = Transpose(r)  y = Div(u, x)""",
    "concat and gather": "c = Concat<axis = 0>(x, s)  g = Gather(c, lower)  y = Div(g, x)",
    "where": "w = Where(yes, s, x)  y = Div(w, x)",
    "reduction": "e = Unsqueeze(s, first)  m = ReduceMax<keepdims = 0>(e, first)  y = Div(m, x)",
    "product": "p = MatMul(s, eye)  y = Div(p, x)",
    "cast to float32": """w = Cast<to = 1>(s)  v = Cast<to = 1>(x)  q = Div(w, v)
        y = Cast<to = 10>(q)""",
    "branch": """b = If<then_branch = t () => (float16[2,4] r) { r = Mul(x, x) },
                        else_branch = e () => (float16[2,4] r) { r = Identity(x) }>(yes)
        y = Div(b, x)""",
    "carry": f"""c, rows = Loop<body = b {TRIP} {{
            again = Identity(going)  d = Max(c, s)  row = Identity(c) }}>(trips, yes, x)
        y = Div(c, x)""",
    "stack": f"""c, rows = Loop<body = b {TRIP} {{
            again = Identity(going)  d = Identity(c)  row = Mul(c, c) }}>(trips, yes, x)
        m = ReduceMean<keepdims = 0>(rows, first)  y = Div(m, x)""",
    "scan": """r = Scan<num_scan_inputs = 1, body = b (float16[4] a) => (float16[4] n) {
            n = Neg(a) }>(s)
        m = Neg(r)  y = Div(m, x)""",
    "constants": "k = Mul(same, same)  t = Transpose(k)  u = Transpose(t)  y = Div(u, x)",
}


def model(body, result="float16[2,4]"):
    text = f"g (float16[2,4] x, bool yes, int64 trips) => ({result} y) {{ s = Mul(x, x) {body} }}"
    return parse(text, lower=[2, 3], first=[0], eye=np.eye(4, dtype=np.float16), same=X)


INPUTS = {"x": X, "yes": np.array(True), "trips": np.array(3)}


@pytest.mark.parametrize("body", THROUGH_THE_SQUARE.values(), ids=THROUGH_THE_SQUARE)
def test_float32_is_kept_between_nodes(rlx, body):
    rlx.check(model(body), INPUTS, expected={"y": X}, flags=["--verify-ir"], rtol=0, atol=0)


@pytest.mark.parametrize("source", ["x", "same"])
def test_a_cast_rounds(rlx, source):
    body = f"""w = Cast<to = 1>({source})  q = Mul(w, w)  h = Cast<to = 10>(q)  y = Div(h, x)"""
    with np.errstate(over="ignore"):
        rlx.check(model(body), INPUTS, expected={"y": X * X / X}, rtol=0, atol=0)


def test_a_bitcast_sees_the_rounded_value(rlx):
    text = "g (float16[2,4] x) => (uint16[2,4] y) { s = Mul(x, x)  y = BitCast<to = 4>(s) }"
    with np.errstate(over="ignore"):
        rlx.check(parse(text, opset=26), {"x": X}, expected={"y": (X * X).view(np.uint16)})


def test_sizes_computed_in_float16_stay_known(rlx):
    text = """g (float16[10] x) => (float16[3] y) <float16 three = {16896}, int64[1] zero = {0}> {
      size = Shape(x)  real = Cast<to = 10>(size)  third = Div(real, three)  whole = Floor(third)
      end = Cast<to = 7>(whole)  y = Slice(x, zero, end)
    }"""
    assert rlx.compile(text).inspect()["outputs"][0]["shape"] == [3]


def test_bfloat16_rounds_after_each_node(rlx):
    """It has the range of float32, so the specification's letter gives what was meant."""
    text = "g (bfloat16[3] x, bfloat16[3] a) => (bfloat16[3] y) { s = Add(x, a)  y = Sub(s, a) }"
    x, a = np.array([[1.5, 3, 0.25], [256, 256, 256]], ml_dtypes.bfloat16)
    rlx.check(text, {"x": x, "a": a}, expected={"y": x + a - a}, rtol=0, atol=0)


def test_weights_stay_float16_before_a_scale(rlx):
    text = """g (int64[N] ids) => (float16[N,512] y) {
      x = Gather(table, ids)  p = MatMul(x, w)  y = Mul(p, c)
    }"""
    shapes = {"table": (1000, 512), "w": (512, 512), "c": (512,)}
    weights = {name: normal(*shape, dtype=np.float16) for name, shape in shapes.items()}
    stored = rlx.compile(parse(text, **weights)).inspect()["weight_bytes"]
    assert stored < 1.01 * sum(array.nbytes for array in weights.values())


def test_attention_reads_a_float16_cache_where_it_lies(rlx):
    text = """g (float16[1,2,1,16] x, float16[1,2,T,16] pk, float16[1,2,T,16] pv)
           => (float16[1,2,1,16] y, float16[1,2,U,16] k, float16[1,2,U,16] v) {
      q = Tanh(x)  k = Concat<axis = 2>(pk, q)  v = Concat<axis = 2>(pv, q)
      t = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(q, t)
      w = Cast<to = 1>(s)  p = Softmax(w)  h = Cast<to = 10>(p)  m = MatMul(h, v)  y = Neg(m)
    }"""
    inputs = {"x": normal(1, 2, 1, 16, dtype=np.float16)}
    inputs |= {
        n: normal(1, 2, 300, 16, seed=i, dtype=np.float16) for i, n in enumerate(["pk", "pv"])
    }
    rlx.check(text, inputs, rtol=1e-2, atol=2e-3)
    ir = rlx.print_ir(text)
    assert "attention" in ir
    assert not [line for line in ir.splitlines() if "float32[" in line and "T + 1" in line]
