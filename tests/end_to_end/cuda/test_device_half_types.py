"""A model of half types multiplies in them, and no other does unasked."""

import re

import ml_dtypes
import numpy as np
import pytest
from cuda_harness import CUDA, compile_for_cuda, obstacles, relative_error
from test_device_loops import pretend

from harness import normal, parse

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
SHAPES = {"filters": (8, 3, 3, 3), "w": (8, 40), "u": (40, 8), "bias": (40,)}
NETWORK = """g (float[N, 3, 6, 6] given) => (float[N, 8] y) {
    x = CastLike(given, w)
    c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filters) r = Relu(c)
    pooled = GlobalAveragePool(r) flat = Flatten(pooled)
    first = Gemm(flat, w, bias) second = Gemm<transB = 1>(flat, u) both = Mul(first, second)
    last = MatMul(both, u) y = Cast<to = 1>(last)
}"""


def product_types(rlx, model):
    if obstacles()[0]:
        pytest.skip(obstacles()[0])
    ir = rlx.print_ir(model, *CUDA)
    return re.findall(r"= (?:matmul|conv)\b.* : (\w+)\[", ir)


@pytest.mark.parametrize("name", HALVES)
def test_products_and_weights_keep_the_models_type(rlx, name):
    weights = {key: normal(*shape, dtype=HALVES[name]) for key, shape in SHAPES.items()}
    model = parse(NETWORK, opset=22, **weights)
    plan = compile_for_cuda(rlx, model, "--verify-ir")
    assert set(product_types(rlx, model)) == {name}
    inputs = {"given": normal(3, 3, 6, 6)}
    wide = {key: array.astype(np.float32) for key, array in weights.items()}
    reference = rlx.compile(parse(NETWORK, **wide), "--target", "cpu")
    (run,) = pretend(plan, inputs)
    error = relative_error(run.outputs["y"], reference.run(inputs)["y"])
    assert error < 4 * float(ml_dtypes.finfo(HALVES[name]).eps)


@pytest.mark.parametrize(
    "nodes",
    [
        "p = MatMul(wide, exact) q = Mul(p, tiny) y = Cast<to = 10>(q)",
        "p = MatMul(wide, inexact) y = Cast<to = 10>(p)",
        "s = Sin(wide) p = MatMul(s, exact) y = Cast<to = 10>(p)",
        "p = MatMul(wide, exact) h = CastLike(p, x) s = Sin(p) t = CastLike(s, x) y = Add(h, t)",
    ],
)
def test_a_product_that_the_model_keeps_wide_stays_so(rlx, nodes):
    exact = normal(8, 8, dtype=np.float16).astype(np.float32)
    text = f"g (float16[3, 8] x) => (float16[3, 8] y) {{ wide = Cast<to = 1>(x) {nodes} }}"
    model = parse(text, exact=exact, inexact=normal(8, 8), tiny=normal(3, 8) / 1e4)
    assert product_types(rlx, model) == ["float32"]
