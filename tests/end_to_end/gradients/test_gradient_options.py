"""What --grad and --wrt do to a model's signature, their errors, and points with no derivative."""

import numpy as np
import pytest

from gradient_checks import gradient_flags
from harness import normal, parse

LINEAR = """g (float[N, 3] x, int64[1] n, float[2] spare) => (float[N, 2] y) {
    y = MatMul(x, w)
    loss = ReduceSumSquare<keepdims = 0>(y) }"""


def test_initializer_becomes_an_optional_input(rlx):
    stored = normal(3, 2)
    inputs = {"x": normal(5, 3), "n": np.array([1]), "spare": normal(2)}

    def expected(given):
        x, w = given["x"], given.get("w", stored)
        y = x @ w
        gradients = {"w.grad": 2 * x.T @ y, "x.grad": 2 * y @ w.T, "spare.grad": np.zeros(2, "f")}
        return {"y": y, "loss": (y * y).sum(), **gradients}

    updated = {**inputs, "w": normal(3, 2, seed=1)}
    flags = gradient_flags(["w", "x", "spare", "w"])
    rlx.check(parse(LINEAR, w=stored), inputs, updated, expected=expected, flags=flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--grad", "cost", "--wrt", "x"], "--grad cost: the model's main graph has no tensor"),
        (["--grad", "loss", "--wrt", "y"], "--wrt y: the model has no input or initializer"),
        (["--grad", "loss", "--wrt", "n"], "--wrt n: it is int64[1]"),
        (["--grad", "n", "--wrt", "x"], "--grad n: it is int64[1]"),
    ],
)
def test_bad_names(rlx, flags, message):
    assert message in rlx.compile_error(parse(LINEAR, w=normal(3, 2)), *flags)


def test_frozen_input_has_no_gradient(rlx):
    path = rlx.new_path(".npy")
    np.save(path, normal(5, 3))
    flags = [*gradient_flags(["x"]), "--const", f"x={path}"]
    assert "--const and --wrt" in rlx.compile_error(parse(LINEAR, w=normal(3, 2)), *flags)


def test_only_what_lies_between_input_and_loss_needs_a_rule(rlx):
    model = """<ir_version: 10, opset_import: ["" : 26]>
    g (float16[3] a, float16[3] b) => (loss, other) {
        [bits] c = BitCast<to = 16>(a)
        d = Cast<to = 10>(c)
        loss = Mul(d, b)
        other = BitCast<to = 16>(b) }"""
    assert 'node "bits" (BitCast): it has no gradient' in rlx.compile_error(
        model, *gradient_flags(["a"])
    )
    rlx.compile(model, *gradient_flags(["b"]))


@pytest.mark.parametrize(
    ("body", "x", "gradient"),
    [
        ("loss = Relu(x)", [-1, 0, 2], [0, 0, 1]),
        ("loss = Abs(x)", [-1, 0, 2], [-1, 0, 1]),
        ("loss = Max(x, x)", [-1, 0, 2], [1, 1, 1]),
        ("loss = ReduceMax(x)", [2, 0, 2], [0.5, 0, 0.5]),
        ("loss = ReduceL2(x)", [0, 0, 0], [0, 0, 0]),
        ("loss = Elu(x)", [-200, 1, 200], [0, 1, 1]),
        ('loss = Gelu<approximate = "tanh">(x)', [-1e20, 0, 1e20], [0, 0.5, 1]),
        (
            "z = Sub(x, x) m = Greater(x, z) r = Sqrt(x) loss = Where(m, r, z)",
            [-1, 0, 4],
            [0, 0, 0.25],
        ),
        (
            "s = Constant<value_ints = [1, 3]>() r = Reshape(x, s) l = Constant<value_ints = [0]>()"
            " loss = SoftmaxCrossEntropyLoss(r, l)",
            [-1000, -np.inf, 1000],
            [-1, 0, 1],
        ),
    ],
)
def test_kinks_and_extremes(rlx, body, x, gradient):
    for level in ([], ["-O0"]):
        plan = rlx.compile(f"g (float[3] x) => (loss) {{ {body} }}", *gradient_flags(["x"]), *level)
        np.testing.assert_allclose(plan.run({"x": np.float32(x)})["x.grad"], gradient, atol=1e-6)


def test_half_precision_gradients_add_up_in_float32(rlx):
    model = """g (float16[1] w, float16[5000, 1] xs) => (loss) {
        loss = Scan<num_scan_inputs = 1, body = step (x) => (row) { row = Mul(x, w) }>(xs) }"""
    inputs = {"w": np.ones(1, np.float16), "xs": np.ones((5000, 1), np.float16)}
    expected = {"loss": inputs["xs"], "w.grad": np.float16([5000])}  # In float16 it stops at 2048.
    rlx.check(model, inputs, expected=expected, flags=gradient_flags(["w"]))
