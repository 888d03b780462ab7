"""Each device kernel against the CPU's, at shapes that reach each of its paths."""

import numpy as np
import pytest
from cuda_harness import check_on_device, compile_for_cuda, relative_error, require_gpu

from harness import normal, parse

# [outer, axis, inner]: short, held in registers, cut into parts, and side by side.
LINES = [(70, 3, 1), (5, 1000, 1), (3, 16384, 1), (2, 70001, 1), (3, 21, 50), (1, 9000, 37)]


def test_reductions(rlx):
    model = """g (float[A,B,C] x) => (float[] sum, float[] mean, float[] least, float[] squares,
            int64[] first, int64[] last, float[] soft, float[] log_soft, float[] running,
            float[] backward, float[] peak, int64[] counted)
            <int64[1] axes = {1}, int64 axis = {1}> {
        sum = ReduceSum(x, axes)
        mean = ReduceMean(x, axes)
        least = ReduceMin(x, axes)
        squares = ReduceSumSquare(x, axes)
        rounded = Round(x)
        first = ArgMax <axis = 1> (rounded)
        last = ArgMin <axis = 1, select_last_index = 1> (rounded)
        soft = Softmax <axis = 1> (x)
        log_soft = LogSoftmax <axis = 1> (x)
        running = CumSum(rounded, axis)
        backward = CumSum <exclusive = 1, reverse = 1> (rounded, axis)
        peak = ai.rlx.CumMax(x, axis)
        whole = Cast <to = 7> (rounded)
        counted = CumSum <reverse = 1> (whole, axis)
    }"""
    check_on_device(rlx, model, *({"x": normal(*shape)} for shape in LINES), atol=2e-4)


def test_softmax_of_infinities(rlx):
    model = "g (float[A,B] x) => (float[] y) { y = Softmax(x) }"
    input_sets = [{"x": normal(4, length)} for length in (9, 40000)]
    for inputs in input_sets:
        inputs["x"][:3, 5] = [np.nan, np.inf, -np.inf]
        inputs["x"][3] = -np.inf
    check_on_device(rlx, model, *input_sets, atol=1e-9)


def test_norms(rlx):
    model = """g (float[A,B] x, float[B] scale, float[B] bias) => (float[] y) {
        y = LayerNormalization(x, scale, bias)
    }"""
    sets = [
        {"x": normal(5, n) + 3, "scale": normal(n), "bias": normal(n, seed=1)}
        for n in (7, 768, 9000)
    ]
    check_on_device(rlx, model, *sets)


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int64", np.int64)])
def test_top_k(rlx, name, dtype):
    model = f"""g ({name}[A,B,C] x, int64[1] k)
            => ({name}[] values, int64[] at, {name}[] low, int64[] low_at) {{
        values, at = TopK <axis = 1> (x, k)
        low, low_at = TopK <axis = 1, largest = 0> (x, k)
    }}"""
    cases = [
        ((70, 5, 1), 3),
        ((2, 151936, 1), 50),
        ((1, 90000, 1), 256),
        ((2, 300, 3), 7),
        ((2, 9000, 1), 9000),
    ]
    sets = [
        {"x": (normal(*shape) * 50).round().astype(dtype), "k": np.array([k])} for shape, k in cases
    ]
    check_on_device(rlx, model, *sets)


@pytest.mark.parametrize(
    "options", ["top_k = 50, top_p = 0.9", "top_p = 0.5", "temperature = 0.0", "top_k = 3"]
)
def test_sample_draws_what_the_cpu_draws(rlx, options):
    model = f"g (float[A,B] x) => (int64[A] y) {{ y = ai.rlx.Sample <{options}> (x) }}"
    check_on_device(rlx, model, {"x": normal(300, 37).round()}, {"x": normal(8, 151936) * 4})


def test_random_fills(rlx):
    model = """g () => (float[] a, float[] b, double[] c) {
        a = RandomUniform <shape = [1001]> ()
        b = RandomNormal <shape = [1001]> ()
        c = RandomNormal <shape = [33], dtype = 11> ()
    }"""
    check_on_device(rlx, model, {})


def test_histogram(rlx):
    model = """g (float[N] x) => (int64[] y) {
        y = ai.rlx.Histogram <bins = 30, min = -1.5, max = 1.5> (x)
    }"""
    check_on_device(rlx, model, {"x": normal(100_000).round(1)})


def test_copies_and_indexing(rlx):
    model = """g (float[A,B,C] x, int64[N] at, float[N,B,C] rows)
            => (float[] turned, float[] picked, float[] replaced,
                float[] added) <int64[1] last = {1}> {
        turned = Transpose <perm = [0, 2, 1]> (x)
        picked = Gather(x, at)
        tuples = Unsqueeze(at, last)
        replaced = ScatterND(x, tuples, rows)
        added = ScatterND <reduction = "add"> (x, tuples, rows)
    }"""
    at = np.array([2, -1, 0, 2, 2])
    sets = [
        {"x": normal(4, *tail), "at": at, "rows": normal(5, *tail)} for tail in [(45, 70), (3, 1)]
    ]
    plan = check_on_device(rlx, model, *sets)
    assert "index 9 is out of range" in plan.run_error({**sets[1], "at": np.full(5, 9)})


def attention(heads, depth):
    model = f"""g (float[B,{heads},Q,{depth}] q, float[B,{heads},K,{depth}] k,
                   float[B,{heads},K,{depth}] v, float[B,1,Q,K] mask)
            => (float[] y) <float scale = {{0.125}}> {{
        turned = Transpose <perm = [0, 1, 3, 2]> (k)
        products = MatMul(q, turned)
        scaled = Mul(products, scale)
        scores = Add(scaled, mask)
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }}"""
    inputs = {
        "q": normal(2, heads, 37, depth),
        "k": normal(2, heads, 150, depth),
        "v": normal(2, heads, 150, depth, seed=1),
        "mask": np.where(normal(2, 1, 37, 150) > 1, -np.inf, 0).astype(np.float32),
    }
    return model, inputs


def convolutions():
    text = """g (float[N,3,H,W] x) => (float[] y) {
        stem = Conv <strides = [2, 2], pads = [3, 3, 3, 3]> (x, w1, b)
        active = Relu(stem)
        pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (active)
        wide = Conv <pads = [1, 1, 1, 1]> (pooled, w2, b)
        joined = Add(wide, pooled)
        rectified = Relu(joined)
        each = Conv <group = 32, pads = [0, 1, 2, 1]> (rectified, w3)
        y = Conv(each, w4, b)
    }"""
    shapes = {
        "w1": (32, 3, 7, 7),
        "w2": (32, 32, 3, 3),
        "w3": (32, 1, 3, 3),
        "w4": (32, 32, 1, 1),
        "b": (32,),
    }
    weights = {name: normal(*shape) / 8 for name, shape in shapes.items()}
    return parse(text, **weights), {"x": normal(2, 3, 45, 38)}


def feed_forward():
    text = """g (float[B,S,64] x) => (float[] y) {
        up = MatMul(x, w1)
        shifted = Add(up, b1)
        active = Gelu(shifted)
        down = MatMul(active, w2)
        joined = Add(down, x)
        y = LayerNormalization(joined, scale)
    }"""
    weights = {
        "w1": normal(64, 250) / 8,
        "b1": normal(250),
        "w2": normal(250, 64) / 8,
        "scale": normal(64),
    }
    return parse(text, **weights), {"x": normal(3, 17, 64)}


NETWORKS = {
    "attention_64": attention(3, 64),
    "attention_80": attention(2, 80),
    "attention_20": attention(2, 20),
    "convolutions": convolutions(),
    "feed_forward": feed_forward(),
}


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("tf32", 3e-3), ("fp16", 3e-3), ("bf16", 3e-2)]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_precision(rlx, name, precision, tolerance):
    model, inputs = NETWORKS[name]
    plan = compile_for_cuda(rlx, model, "--precision", precision, "--verify-ir")
    assert plan.inspect()["host_thunk_count"] == 0
    require_gpu()
    expected = rlx.compile(model, "--target", "cpu").run(inputs)["y"]
    assert relative_error(plan.run(inputs)["y"], expected) < tolerance
