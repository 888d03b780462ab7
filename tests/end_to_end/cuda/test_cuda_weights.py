"""--weights, MatMulNBits and tied tables on CUDA. Without a GPU the plans are only inspected."""

from collections import Counter

import numpy as np
import pytest
from cuda_harness import compile_for_cuda, host_reasons, relative_error, require_gpu
from in_process import run_in_process
from test_weights import FORMATS, TIED, nbits_model
from tiny_decoders import decoder

from harness import normal, parse

# What rounding the activations adds to the relative error of a product.
PRECISIONS = {"fp32": 1e-4, "tf32": 3e-3, "fp16": 3e-3, "bf16": 3e-2}
HALVES = ("fp16", "bf16")
# One row, bands of rows, and enough for the weights to be expanded.
ROW_COUNTS = (1, 3, 8, 19, 33, 200)


def compiled(rlx, model, *flags):
    plan = compile_for_cuda(rlx, model, "--verify-ir", *flags)
    report = plan.inspect()
    assert report["host_thunk_count"] == 0
    return plan, Counter(thunk["kind"] for thunk in report["schedule"]), report["weight_bytes"]


def on_cpu(rlx, model, *flags):
    return rlx.compile(model, "--target", "cpu", *flags)


def rounding_error(format_name, precision):
    """Under a half type, codes are chosen for weights that were rounded to it, so some differ."""
    return PRECISIONS[precision] + (FORMATS[format_name][0] if precision in HALVES else 0)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("format_name", FORMATS)
def test_a_product_keeps_its_epilogue(rlx, format_name, precision):
    depth, columns = 250, 315
    text = f"""g (float[N, {depth}] x, float[N, {columns}] r) => (float[N, {columns}] y) {{
        p = MatMul(x, w) s = Add(p, bias) t = Add(s, r) y = Relu(t) }}"""
    model = parse(text, w=normal(depth, columns), bias=normal(columns))
    plan, kinds, size = compiled(rlx, model, "--weights", format_name, "--precision", precision)
    stays_plain = format_name == "f16" and precision in HALVES
    assert kinds["MatMul" if stays_plain else "BlockedMatMul"] == 1
    assert kinds.total() == (4 if precision in HALVES else 1)  # With a cast of x, r and y.
    assert size < 1.1 * depth * columns * FORMATS[format_name][1] / 8
    require_gpu()
    reference = on_cpu(rlx, model, "--weights", format_name)
    for rows in ROW_COUNTS:
        inputs = {"x": normal(rows, depth) / 16, "r": normal(rows, columns)}
        error = relative_error(plan.run(inputs)["y"], reference.run(inputs)["y"])
        assert error < rounding_error(format_name, precision)


def test_a_wide_matrix_is_expanded_in_strips(rlx):
    depth, columns = 1000, 8421  # Just over the 32 MB of one strip.
    text = f"""g (float[N, {depth}] x, float[N, {columns}] r) => (float[N, {columns}] y) {{
        p = MatMul(x, w) s = Add(p, bias) y = Add(s, r) }}"""
    model = parse(text, w=normal(depth, columns), bias=normal(columns))
    plan, kinds, _ = compiled(rlx, model, "--weights", "int8")
    assert kinds == {"BlockedMatMul": 1}
    require_gpu()
    inputs = {"x": normal(33, depth) / 32, "r": normal(33, columns)}
    expected = on_cpu(rlx, model, "--weights", "int8").run(inputs)["y"]
    assert relative_error(plan.run(inputs)["y"], expected) < PRECISIONS["fp32"]


def test_replayed_products_follow_their_inputs(rlx):
    model = parse(TIED, table=normal(300, 64), head=normal(300, 64).T.copy())
    plan, _, _ = compiled(rlx, model, "--weights", "int4")
    require_gpu()
    counts = [1, 1, 1, 50, 50, 50, 1, 0, 50]
    input_sets = [{"ids": np.arange(count) * 3 + run} for run, count in enumerate(counts)]
    expected = run_in_process(on_cpu(rlx, model, "--weights", "int4"), input_sets)
    for got, want in zip(run_in_process(plan, input_sets), expected, strict=True):
        np.testing.assert_array_equal(got["rows"], want["rows"])
        np.testing.assert_allclose(got["y"], want["y"], atol=5e-3)


@pytest.mark.parametrize("precision", ["fp32", *HALVES])
@pytest.mark.parametrize("format_name", ["f32", *FORMATS])
def test_a_tied_table_is_stored_once(rlx, format_name, precision):
    table = normal(2000, 64)
    text = """g (int32[B, N] ids) => (float[B, N, D] rows, float[B, N, V] y) {
        rows = Gather(table, ids) y = MatMul(rows, head) }"""
    model = parse(text, table=table, head=table.T.copy())
    plan, _, size = compiled(rlx, model, "--weights", format_name, "--precision", precision)
    error, bits = FORMATS.get(format_name, (0, 32))
    assert size < 1.05 * table.size * min(bits, 16 if precision in HALVES else 32) / 8
    require_gpu()
    ids = np.int32([[0, 1999, -1, 17, -2000]])
    outputs = plan.run({"ids": ids})
    bound = 2 * error + PRECISIONS[precision]
    assert relative_error(outputs["rows"], table[ids]) < bound
    assert relative_error(outputs["y"], table[ids] @ table.T) < bound
    assert "index 2000 is out of range" in plan.run_error({"ids": np.int32([[2000]])})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("stored", ["table", "head"])
def test_a_table_is_tied_through_a_transpose(rlx, stored, dtype, precision):
    table = normal(2000, 64, dtype=dtype)
    element = "float" if dtype is np.float32 else "float16"
    other = "head = Transpose(table)" if stored == "table" else "table = Transpose(head)"
    text = f"""g ({element}[N, 64] x, int64[N] ids) => ({element}[] y, {element}[] rows) {{
        {other} y = MatMul(x, head) rows = Gather(table, ids) }}"""
    model = parse(text, **{stored: table if stored == "table" else table.T.copy()})
    plan, _, size = compiled(rlx, model, "--precision", precision)
    assert size < 1.05 * table.size * (2 if precision in HALVES else 4)
    require_gpu()
    inputs = {"x": normal(2, 64, dtype=dtype), "ids": np.array([5, -3])}
    outputs = plan.run(inputs)
    assert relative_error(outputs["rows"], np.float64(table[[5, -3]])) < 1e-3
    assert relative_error(outputs["y"], np.float64(inputs["x"]) @ table.T) < 3e-3


@pytest.mark.parametrize(("in_table", "in_head"), [(1, 2), (1e6, 1e6)])
def test_a_table_that_differs_or_would_overflow_keeps_its_bits(rlx, in_table, in_head):
    table = normal(200, 32)
    head = table.T.copy()
    table[77, 5], head[5, 77] = in_table, in_head
    plan, _, size = compiled(rlx, parse(TIED, table=table, head=head), "--precision", "fp16")
    assert size >= table.size * (4 + 2)
    require_gpu()
    np.testing.assert_array_equal(plan.run({"ids": np.array([77, 3])})["rows"], table[[77, 3]])


@pytest.mark.parametrize("precision", ["fp32", *HALVES])
def test_a_balanced_table_is_still_tied(rlx, precision):
    table = normal(2048, 64)
    table[:, 7] = 2 + table[:, 7] / 1000
    model = parse(TIED, table=table, head=table.T.copy())
    plan, kinds, size = compiled(rlx, model, "--weights", "int8", "--precision", precision)
    assert kinds["GatherColumns"] == kinds["BlockedMatMul"] == kinds["MatMul"] == 1
    assert size < 1.05 * table.size * 8.5 / 8
    require_gpu()
    y = plan.run({"ids": np.arange(4)})["y"]
    assert relative_error(y, table[:4] @ table.T) < 2 * FORMATS["int8"][0] + PRECISIONS[precision]


@pytest.mark.parametrize(
    ("bits", "block", "precision"),
    [(2, 16, "fp32"), (4, 32, "tf32"), (4, 256, "fp16"), (8, 64, "bf16"), (8, 128, "fp32")],
)
def test_matmul_nbits_stays_in_blocks(rlx, bits, block, precision):
    model, weights = nbits_model(bits, block)
    plan, kinds, size = compiled(rlx, model, "--precision", precision)
    assert kinds["BlockedMatMul"] == 1
    assert size == on_cpu(rlx, model).inspect()["weight_bytes"]
    require_gpu()
    for rows in ROW_COUNTS:
        x = normal(rows, len(weights))
        assert relative_error(plan.run({"x": x})["y"], x @ weights) < PRECISIONS[precision]


@pytest.mark.parametrize("placement", ["auto", "host"])
def test_a_loop_multiplies_blocks_where_it_runs(rlx, placement):
    """The host has no kernel for half types, and NonZero must not drag them there."""
    text = """g (float[1, 64] x) => (float[] y) <int64 trips = {100}, bool go = {1}> {
        y = Loop <body = step (int64 trip, bool going, float[] value)
                => (bool again, float[] next) {
            again = Identity(going)
            mixed = MatMul(value, w)
            places = NonZero(value)
            count = Size(places)
            offset = Cast <to = 1> (count)
            reciprocal = Reciprocal(offset)
            next = Add(mixed, reciprocal)
        }> (trips, go, x)
    }"""
    model = parse(text, w=normal(64, 64) / 32)
    flags = ["--weights", "int8", "--precision", "fp16", "--scan-on", placement]
    plan = compile_for_cuda(rlx, model, "--verify-ir", *flags)
    assert ("BlockedMatMul" in host_reasons(plan)) == (placement == "host")
    require_gpu()
    inputs = {"x": normal(1, 64)}
    expected = on_cpu(rlx, model, "--weights", "int8").run(inputs)["y"]
    assert relative_error(plan.run(inputs)["y"], expected) < rounding_error("int8", "fp16")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_generation_shares_its_blocks_between_prompt_and_loop(rlx, precision):
    flags = ["--generate", "--weights", "int8"]
    plan = compile_for_cuda(rlx, decoder(), *flags, "--precision", precision, "--verify-ir")
    assert all("Hook" in reason for reason in host_reasons(plan))
    reference = on_cpu(rlx, decoder(), *flags)
    assert plan.inspect()["weight_bytes"] < 1.1 * reference.inspect()["weight_bytes"]
    require_gpu()
    inputs = {"input_ids": np.array([[5, 17, 3, 60]]), "max_new_tokens": np.array(6)}
    tokens = plan.run(inputs)["tokens"]
    assert tokens.shape == (1, 6)
    if precision == "fp32":
        np.testing.assert_array_equal(tokens, reference.run(inputs)["tokens"])
