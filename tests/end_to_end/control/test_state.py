"""What state starts as, and whose saved state a plan takes."""

import numpy as np
import pytest

from harness import assert_outputs, normal, onnx_runtime, parse

WEIGHTS = {"w": normal(1, 3, 2), "r": normal(1, 3, 3)}
STEP = "all, next = RNN <hidden_size = 3> (steps, w, r, , , h)  y = Neg(next)"
# The signature, the nodes, the shape of x, and that which the state must start with.
UNNAMED = {
    "sum": ("float[?, 2] x, float[?, 2] h", "next = Add(h, x)  y = Neg(next)", (3, 2), (3, 2)),
    "sum of one row": (
        "float[?, 2] x, float[?, 2] h",
        "next = Add(x, h)  y = Neg(next)",
        (1, 2),
        (1, 2),
    ),
    "fixed row": (
        "float[1, 2] x, float[?, 2] h",
        "next = Add(h, x)  y = Neg(next)",
        (1, 2),
        (1, 2),
    ),
    "fixed rows": (
        "float[3, 2] x, float[?, 2] h",
        "next = Add(h, x)  y = Neg(next)",
        (3, 2),
        (3, 2),
    ),
    "other name": ("float[B, 2] x, float[C, 2] h", "y = Sub(x, h)  next = Neg(x)", (3, 2), (3, 2)),
    "cache": (
        "float[?, ?] x, float[?, ?] h",
        "next = Concat <axis = 1> (h, x)  y = Neg(next)",
        (3, 2),
        (3, 0),
    ),
    "last chunk": (
        "float[?] x, float[?] h",
        "y = Concat <axis = 0> (h, x)  next = Neg(x)",
        (3,),
        (0,),
    ),
    "recurrent": (
        "float[?, ?, 2] x, float[1, ?, 3] h",
        f"steps = Neg(x)  {STEP}",
        (5, 4, 2),
        (1, 4, 3),
    ),
    "recurrent, behind a size from data": (
        "float[?, 2] x, float[1, ?, 3] h",
        f"""first = Constant <value_ints = [0]> ()  second = Constant <value_ints = [1]> ()
        top = ReduceMax <keepdims = 0> (x, second)  keep = Equal(top, top)
        rows = Compress <axis = 0> (x, keep)  steps = Unsqueeze(rows, first)  {STEP}""",
        (4, 2),
        (1, 4, 3),
    ),
}


def two_runs(rlx, plan, x):
    state = rlx.new_path(".state")
    return [plan.run({"x": x}, flag, state) for flag in ("--save-state", "--load-state")]


@pytest.mark.parametrize("name", UNNAMED)
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_an_axis_that_no_input_names_starts_as_the_model_needs(rlx, name, flags):
    signature, nodes, shape, start = UNNAMED[name]
    model = parse(f"g ({signature}) => (y, next) {{ {nodes} }}", **WEIGHTS)
    x, h = normal(*shape), np.zeros(start, np.float32)
    for outputs in two_runs(rlx, rlx.compile(model, "--state", "next=h", *flags), x):
        expected = onnx_runtime(model, {"x": x, "h": h})
        h = expected.pop("next")
        assert_outputs(outputs, expected)


def test_a_state_may_be_tied_to_the_batch_through_another(rlx):
    model = """g (float[?, 2] x, float[?, 2] c, float[?, 2] h) => (y, c2, h2) {
      h2 = Add(h, x)  c2 = Add(c, h)  y = Neg(c2) }"""
    plan = rlx.compile(model, "--state", "c2=c", "--state", "h2=h")
    x = normal(3, 2)
    assert [outputs["y"].tolist() for outputs in two_runs(rlx, plan, x)] == [
        [[0, 0]] * 3,
        (-x).tolist(),
    ]


def test_a_state_that_would_always_be_empty_is_refused(rlx):
    model = "g (float x, float[?] h) => (y, next) { next = Add(h, x)  y = Neg(next) }"
    assert "--dim h_dim0=N" in rlx.compile_error(model, "--state", "next=h")
    plan = rlx.compile(model, "--state", "next=h", "--dim", "h_dim0=2")
    assert plan.run({"x": np.float32(1)})["y"].tolist() == [-1, -1]


@pytest.mark.parametrize("rows", ["3", "B", "?"])
@pytest.mark.parametrize("stored_rows", [1, 3])
def test_state_starts_as_its_initializer(rlx, rows, stored_rows):
    rows = stored_rows if rows == "3" else rows
    h, x = normal(stored_rows, 2), normal(stored_rows if rows == stored_rows else 3, 2, seed=1)
    text = f"""g (float[{rows}, 2] x, float[{rows}, 2] h) => (y, next) {{
      next = Add(h, x)  y = Neg(next) }}"""
    first, second = two_runs(rlx, rlx.compile(parse(text, h=h), "--state", "next=h"), x)
    assert_outputs(first, {"y": -(h + x)})
    assert_outputs(second, {"y": -(h + x + x)})


def test_saved_state_is_refused_by_a_plan_that_differs_only_in_weights(rlx):
    model = "g (float[3] w, float[3] h) => (y, next) { next = Add(h, w)  y = Neg(next) }"
    plans, state, weights = [], rlx.new_path(".state"), rlx.new_path(".npy")
    for seed in 0, 1:
        np.save(weights, normal(3, seed=seed))
        plans.append(rlx.compile(model, "--state", "next=h", "--const", f"w={weights}"))
    plans[0].run(None, "--save-state", state)
    assert "another plan" in plans[1].run_error(None, "--load-state", state)
