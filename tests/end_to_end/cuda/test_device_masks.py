"""A causal mask, with any padding, takes memory linear in the length on a device too."""

import numpy as np
import pytest
from cuda_harness import compile_for_cuda
from test_device_loops import pretend

from harness import assert_outputs, normal, onnx_runtime, parse

LOWEST = np.finfo(np.float32).min
NUMBERS = {"zero": 0, "one": 1, "two": 2, "last": [-1], "middle": [1, 2]}


def attending(nodes):
    """`nodes` make `masked` of `scores`, and of `at` [Q, 1], `keys` [K] and `real` [B, 1, 1, K]."""
    text = f"""g (float[B, 2, Q, 8] q, float[B, 2, K, 8] k, bool[B, K] given)
        => (float[B, 2, Q, 8] y) {{
        q_shape = Shape(q) k_shape = Shape(k)
        rows = Gather(q_shape, two) columns = Gather(k_shape, two) past = Sub(columns, rows)
        places = Range(past, columns, one) at = Unsqueeze(places, last)
        keys = Range(zero, columns, one) real = Unsqueeze(given, middle)
        turned = Transpose<perm = [0, 1, 3, 2]>(k) scores = MatMul(q, turned)
        {nodes}
        weights = Softmax(masked) y = MatMul(weights, k)
    }}"""
    numbers = {name: np.array(number) for name, number in NUMBERS.items()}
    return parse(text, **numbers, lowest=LOWEST, nothing=np.float32(0), true=np.True_)


LINEAR = {
    "causal": "seen = LessOrEqual(keys, at) masked = Where(seen, scores, lowest)",
    "padded": """before = GreaterOrEqual(at, keys) seen = And(before, real)
        bias = Where(seen, nothing, lowest) masked = Add(scores, bias)""",
    "later_keys": """after = GreaterOrEqual(keys, at) seen = And(after, real)
        masked = Where(seen, scores, lowest)""",
    "earlier_keys_and_a_slope": """before = Less(keys, at) slope = Cast<to = 1>(keys)
        bias = Where(before, slope, nothing) masked = Add(scores, bias)""",
    "triangle": """size = Shape<start = 2>(scores) all = Expand(true, size)
        lower = Trilu<upper = 0>(all, past) seen = And(lower, real)
        masked = Where(seen, scores, lowest)""",
}
STORED = {
    "window": """before = LessOrEqual(keys, at) from = Sub(at, two) near = Greater(keys, from)
        seen = And(before, near) masked = Where(seen, scores, lowest)""",
    "distance": "apart = Sub(keys, at) bias = Cast<to = 1>(apart) masked = Add(scores, bias)",
}


def inputs_of(batch, queries, keys):
    given = np.arange(keys) >= np.arange(batch)[:, None] * 3
    return {"q": normal(batch, 2, queries, 8), "k": normal(batch, 2, keys, 8), "given": given}


@pytest.mark.parametrize("name", LINEAR | STORED)
def test_mask(rlx, name):
    model = attending((LINEAR | STORED)[name])
    length = 4096
    bounds = [f"--dim={dim}" for dim in ("B=1..2", f"Q=1..{length}", f"K=1..{length}")]
    plan = compile_for_cuda(rlx, model, "--verify-ir", *bounds)
    report = plan.inspect()
    assert report["host_thunk_count"] == 0
    assert (report["arena_bytes"] < length * length) == (name in LINEAR)
    inputs = [inputs_of(*sizes) for sizes in [(2, 19, 37)] * 3 + [(1, 1, 5), (2, 6, 6)]]
    for given, run in zip(inputs, pretend(plan, *inputs), strict=True):
        assert_outputs(run.outputs, onnx_runtime(model, given))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_operator_with_grouped_heads_and_padding(rlx, precision):
    text = """g (float[2, 4, N, 16] q, float[2, 2, N, 16] k, bool[2, 1, 1, N] real)
        => (float[2, 4, N, 16] y) { y = Attention<is_causal = 1>(q, k, k, real) }"""
    plan = compile_for_cuda(rlx, parse(text, opset=23), "--precision", precision, "--dim=N=1..4096")
    assert plan.inspect()["arena_bytes"] < 4096 * 4096
    real = np.arange(35) >= np.array([0, 4]).reshape(2, 1, 1, 1)
    inputs = {"q": normal(2, 4, 35, 16), "k": normal(2, 2, 35, 16), "real": real}
    expected = rlx.compile(parse(text, opset=23), "--target", "cpu").run(inputs)
    tolerance = 1e-5 if precision == "fp32" else 5e-3
    assert_outputs(pretend(plan, inputs)[0].outputs, expected, tolerance, tolerance)
