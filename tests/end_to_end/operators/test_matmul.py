"""MatMul and Gemm, and what is folded or fused into them."""

import numpy as np
import pytest

from harness import normal, parse


def tensor(name, shape, element="float"):
    return f"{element}[{','.join(map(str, shape))}] {name}"


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 19)),
        ((7,), (7, 3)),
        ((2, 5, 7), (7,)),
        ((7,), (7,)),
        ((2, 3, 5, 7), (7, 33)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((5, 7), (2, 7, 4)),
        ((0, 7), (7, 4)),
    ],
)
def test_matmul_follows_numpy(rlx, left, right, is_constant):
    inputs = {"a": normal(*left), "b": normal(*right, seed=1)}
    expected = {"y": np.asarray(inputs["a"] @ inputs["b"])}
    weights = {"b": inputs.pop("b")} if is_constant else {}
    signature = ", ".join(tensor(name, value.shape) for name, value in inputs.items())
    model = parse(f"g ({signature}) => (float[] y) {{ y = MatMul(a, b) }}", **weights)
    rlx.check(model, inputs, expected=expected)


def test_symbolic_extents_may_be_zero_or_broadcast(rlx):
    model = "g (float[A,M,K] a, float[B,K,N] b) => (float[] y) { y = MatMul(a, b) }"
    shapes = [((3, 4, 5), (3, 5, 6)), ((1, 4, 5), (3, 5, 6)), ((2, 4, 0), (1, 0, 6))]
    sets = [{"a": normal(*left), "b": normal(*right)} for left, right in shapes]
    rlx.check(model, *sets, expected=lambda given: {"y": given["a"] @ given["b"]})


@pytest.mark.parametrize(
    ("element", "dtype"),
    [("double", np.float64), ("float16", np.float16), ("int32", np.int32), ("uint64", np.uint64)],
)
def test_matmul_takes_other_types(rlx, element, dtype):
    a = np.abs(normal(3, 5) * 4).astype(dtype)
    b = np.abs(normal(5, 4) * 4).astype(dtype)
    model = parse(f"g ({element}[3,5] a) => ({element}[] y) {{ y = MatMul(a, b) }}", b=b)
    rlx.check(model, {"a": a}, expected={"y": a @ b}, rtol=2e-3)


def test_heads_are_multiplied_through_transposed_views(rlx):
    model = """g (float[B,S,3,8] q, float[B,S,3,8] k) => (float[] y) {
        heads = Transpose<perm = [0, 2, 1, 3]>(q)
        keys = Transpose<perm = [0, 2, 3, 1]>(k)
        scores = MatMul(heads, keys)
        mixed = MatMul(scores, heads)
        y = Transpose<perm = [0, 2, 1, 3]>(mixed) }"""
    rlx.check(model, {"q": normal(2, 21, 3, 8), "k": normal(2, 21, 3, 8, seed=1)}, atol=1e-4)


@pytest.mark.parametrize("addend", [(), (4,), (3, 1), (3, 4)])
@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm(rlx, addend, transposes):
    a = normal(5, 3) if transposes else normal(3, 5)
    b = normal(4, 5) if transposes else normal(5, 4)
    attributes = f"alpha = 0.5, beta = 2.0, transA = {transposes}, transB = {transposes}"
    text = f"g ({tensor('a', a.shape)}) => (float[] y) {{ y = Gemm<{attributes}>(a, b, c) }}"
    rlx.check(parse(text, b=b, c=normal(*addend)), {"a": a})


def layer(steps, outputs="float[] y"):
    text = f"g (float[B,S,24] x) => ({outputs}) {{ p = MatMul(x, w) {steps} }}"
    return parse(text, w=normal(24, 24), bias=normal(24), scale=normal(24, seed=1))


@pytest.mark.parametrize(
    "steps",
    [
        "y = Add(bias, p)",
        "b = Add(p, bias) s = Mul(b, scale) y = Sub(s, bias)",
        "b = Add(p, bias) r = Add(x, b) y = Relu(r)",
        "r = Add(x, p) y = Add(r, bias)",
        "r = Relu(p) y = Add(r, bias)",
        "r = Add(x, p) y = Mul(r, scale)",
        "b = Add(p, bias) y = Gelu(b)",
        "s = Sigmoid(p) g = Mul(p, s) y = Mul(g, x)",
    ],
)
def test_what_follows_a_product_runs_in_its_epilogue(rlx, steps):
    model = layer(steps)
    rlx.check(model, {"x": normal(2, 50, 24)}, {"x": normal(1, 1, 24)}, atol=1e-4)
    printed = rlx.print_ir(model)
    assert "elementwise" not in printed
    assert "fused" not in printed


def test_a_product_with_two_users_keeps_its_value(rlx):
    model = layer("b = Add(p, bias) y = Relu(b)", "float[] y, float[] b, float[] p")
    rlx.check(model, {"x": normal(2, 5, 24)})


def test_an_addend_that_broadcasts_the_product_is_not_a_residual(rlx):
    text = "g (float[M,8] x, float[R,8] r) => (float[] y) { p = MatMul(x, w) y = Add(p, r) }"
    sets = [{"x": normal(m, 8), "r": normal(r, 8, seed=1)} for m, r in [(1, 5), (5, 1), (5, 5)]]
    rlx.check(parse(text, w=normal(8, 8)), *sets)


def test_an_infinite_scale_is_not_folded_into_the_weights(rlx):
    text = "g (float[1,2] x) => (float[] y) { p = MatMul(x, w) y = Mul(p, scale) }"
    model = parse(text, w=np.float32([[1, 0], [0, 1]]), scale=np.float32([np.inf, 2]))
    rlx.check(model, {"x": np.float32([[1, 2]])})


def test_mismatched_depths_are_refused(rlx):
    model = "g (float[2,3] a, float[4,5] b) => (float[] y) { y = MatMul(a, b) }"
    assert "inner extents" in rlx.compile_error(model)
