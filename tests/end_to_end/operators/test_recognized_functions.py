"""Norms, activations and rotations as exporters spell them, and look-alikes that must stay."""

import numpy as np
import pytest

from harness import normal, parse

NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root": 2**0.5,
    "inverse": 0.5**0.5,
    "rough": 1.41,
    "slope": 0.7978845608,
    "bend": 0.044715,
    "tiny": 1e-5,
    "power": -0.5,
}
SPREAD = "s = Pow(d, two)  v = ReduceMean(s, last)  e = Add(v, tiny)"
LAYER_NORM = f"m = ReduceMean(x, last)  d = Sub(x, m) {SPREAD} r = Sqrt(e)  n = Div(d, r)"
ERF = "a = Div(x, root)  e = Erf(a)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)"
TANH = "t = Tanh(a)  g = Add(one, t)  h = Mul(x, half)  y = Mul(h, g)"
CUBIC = f"c = Pow(x, three)  b = Mul(c, bend)  s = Add(x, b)  a = Mul(s, slope) {TANH}"


def model_of(body):
    return parse(
        f"g (float[N, 8, 8] x) => (float[N, 8, 8] y) {{ {body} }}",
        last=np.array([-1]),
        middle=np.array([1]),
        row=normal(8),
        column=normal(8, 1),
        **{name: np.float32(number) for name, number in NUMBERS.items()},
    )


def operations(rlx, model):
    """The IR's lines that compute, without the names of their nodes."""
    lines = [line.split("#")[0] for line in rlx.print_ir(model).splitlines()]
    return [line for line in lines if " = " in line and "= constant" not in line]


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (f"{LAYER_NORM} w = Mul(row, n)  y = Add(w, row)", "subtracts_mean=1"),
        (f"d = Identity(x) {SPREAD} r = Pow(e, power)  y = Mul(r, x)", "subtracts_mean=0"),
        (
            f"""d = Identity(x) {SPREAD} r = Sqrt(e)  i = Reciprocal(r)
                n = Mul(x, i)  y = Mul(n, row)""",
            "subtracts_mean=0",
        ),
        (ERF, "gelu"),
        ("a = Mul(inverse, x) e = Erf(a) g = Add(one, e) h = Mul(half, g) y = Mul(x, h)", "gelu"),
        (CUBIC, "gelu_tanh"),
        (
            f"""b = Mul(x, bend)  c = Mul(b, x)  s = Add(c, one)  l = Mul(x, slope)
                a = Mul(l, s) {TANH}""",
            "gelu_tanh",
        ),
        ("s = Sigmoid(x)  y = Mul(s, x)", "silu"),
    ],
)
def test_recognized(rlx, body, name):
    [only] = operations(rlx, model_of(body))
    assert name in only
    rlx.check(model_of(body), {"x": normal(3, 8, 8) * 2})


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (LAYER_NORM.replace("x, last", "x, middle") + " y = Identity(n)", "subtracts_mean=1"),
        (LAYER_NORM.replace("s, last", "s, middle") + " y = Identity(n)", "norm"),
        (LAYER_NORM.replace("Div(d", "Div(x") + " y = Identity(n)", "norm"),
        (ERF.replace("root", "rough"), "gelu"),
        (ERF.replace("e, one", "e, two"), "gelu"),
        (ERF.replace("p, half", "p, two"), "gelu"),
        (ERF.replace("Div(x, root)", "Div(root, x)"), "gelu"),
        (CUBIC.replace("three", "two"), "gelu"),
        (CUBIC.replace("bend", "half"), "gelu"),
        ("d = Mul(x, two)  s = Sigmoid(d)  y = Mul(s, x)", "silu"),
    ],
)
def test_near_misses(rlx, body, name):
    assert not any(name in line for line in operations(rlx, model_of(body)))
    rlx.check(model_of(body), {"x": normal(3, 8, 8) * 2})


@pytest.mark.parametrize(
    "rest",
    ["y = Mul(n, column)", "w = Add(n, row)  y = Mul(w, row)", "w = Mul(n, row)  y = Add(w, n)"],
)
def test_what_a_norm_cannot_take_in(rlx, rest):
    assert len(operations(rlx, model_of(f"{LAYER_NORM} {rest}"))) == 2
    rlx.check(model_of(f"{LAYER_NORM} {rest}"), {"x": normal(3, 8, 8)})


def test_rotation_copies_nothing(rlx):
    model = """g (float[2, 3, S, 8] x, float[S, 8] cos, float[S, 8] sin) => (float[2, 3, S, 8] y) {
      first, second = Split<axis = -1, num_outputs = 2>(x)
      negated = Neg(second)  turned = Concat<axis = -1>(negated, first)
      a = Mul(x, cos)  b = Mul(turned, sin)  y = Add(a, b)
    }"""
    arrays = {"x": normal(2, 3, 5, 8), "cos": normal(5, 8), "sin": normal(5, 8, seed=1)}
    schedule = rlx.check(model, arrays).inspect()["schedule"]
    assert [thunk["kind"] for thunk in schedule] == ["Elementwise"] * 2


@pytest.mark.parametrize(("order", "scatters"), [("down, across", False), ("across, down", True)])
def test_scatter_over_every_position(rlx, order, scatters):
    model = parse(
        f"""g (float[N, N] x, float[N, N] u) => (float[N, N] y) {{
          shape = Shape(x)  n = Gather(shape, zero)  row = Range(zero, n, one)
          column = Unsqueeze(row, last)
          rows = Expand(column, shape)  down = Unsqueeze(rows, last)
          columns = Expand(row, shape)  across = Unsqueeze(columns, last)
          indices = Concat<axis = -1>({order})  y = ScatterND(x, indices, u)
        }}""",
        zero=np.int64(0),
        one=np.int64(1),
        last=np.array([-1]),
    )
    assert ("scatter_tuples" in rlx.print_ir(model)) == scatters
    rlx.check(model, {"x": normal(5, 5), "u": normal(5, 5, seed=1)})
