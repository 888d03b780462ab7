"""--weights, tied weights, and the kernels that they share with MatMulNBits."""

import numpy as np
import pytest
from instruction_sets import INSTRUCTION_SETS

from harness import assert_outputs, load_arrays, normal, onnx_runtime, parse

LAYER = """g (float[B, N, K] x, float[B, N, C] r) => (float[B, N, C] y) {
    p = MatMul(x, w) s = Add(p, bias) t = Add(s, r) y = Tanh(t) }"""
TIED = """g (int64[N] ids) => (float[N, D] rows, float[N, V] y) {
    rows = Gather(table, ids) y = MatMul(rows, head) }"""
# The error in a weight of variance 1, and the bits that it takes.
FORMATS = {"f16": (3e-4, 16), "int8": (6e-3, 8.5), "int4": (8e-2, 5)}


def stored_matrix(rlx, weights, format_name):
    """The weights as a plan holds them."""
    text = "g (int64[N] ids) => (float[N, D] y) { y = Gather(table, ids) }"
    plan = rlx.compile(parse(text, table=weights.T.copy()), "--weights", format_name)
    return plan.run({"ids": np.arange(weights.shape[1])})["y"].T


def run_on(rlx, plan, inputs, isa, threads):
    given, results = rlx.new_path(".npz"), rlx.new_path(".npz")
    np.savez(given, **inputs)
    flags = ["-i", given, "-o", results, "--threads", threads]
    rlx.call("rlx-run", plan.path, *flags, environment={"RLX_ISA": isa})
    return load_arrays(results)


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize(("depth", "columns"), [(16, 16), (77, 50), (300, 1000)])
@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_products_are_those_of_the_stored_weights(rlx, format_name, depth, columns, isa):
    weights = normal(depth, columns)
    stored = stored_matrix(rlx, weights, format_name)
    assert 0 < np.sqrt(np.mean((stored - weights) ** 2)) < FORMATS[format_name][0]
    text = LAYER.replace("K", str(depth)).replace("C]", f"{columns}]")
    plan = rlx.compile(parse(text, w=weights, bias=normal(columns)), "--weights", format_name)
    for batch, rows in [(1, 1), (2, 1), (1, 7), (3, 130), (1, 0)]:
        inputs = {"x": normal(batch, rows, depth) / 16, "r": normal(batch, rows, columns)}
        expected = {"y": np.tanh(inputs["x"] @ stored + normal(columns) + inputs["r"])}
        outputs = run_on(rlx, plan, inputs, isa, 1)
        assert_outputs(outputs, expected, atol=2e-4)
        assert_outputs(run_on(rlx, plan, inputs, isa, 3), outputs, rtol=0, atol=0)


def test_scales_favour_the_rows_that_stand_out(rlx):
    weights = normal(64, 500)
    weights[3] *= 2.5
    errors = (stored_matrix(rlx, weights, "int8") - weights).std(axis=1)
    assert errors[3] < 0.7 * np.median(errors)


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_row_has_the_same_bits_alone_and_among_many(rlx, format_name):
    text = LAYER.replace("K", "896").replace("C]", "70]")
    model = parse(text, w=normal(896, 70) / 32, bias=normal(70))
    plan = rlx.compile(model, "--weights", format_name)
    inputs = {"x": normal(1, 200, 896), "r": normal(1, 200, 70)}
    together = plan.run(inputs)["y"]
    for rows in (1, 8):
        last = plan.run({name: array[:, -rows:] for name, array in inputs.items()})["y"]
        np.testing.assert_array_equal(last, together[:, -rows:])


@pytest.mark.parametrize("format_name", ["f32", *FORMATS])
def test_tied_weights_are_stored_once(rlx, format_name):
    table = normal(2000, 64)
    model = parse(TIED, table=table, head=table.T.copy())
    plan = rlx.compile(model, "--weights", format_name)
    error, bits = FORMATS.get(format_name, (1e-6, 32))
    assert plan.inspect()["weight_bytes"] < 1.05 * table.size * bits / 8
    inputs = {"ids": np.array([0, 1999, -1, 17, -2000])}
    assert_outputs(plan.run(inputs), onnx_runtime(model, inputs), atol=60 * error)
    assert "index 2000 is out of range" in plan.run_error({"ids": np.array([2000])})


@pytest.mark.parametrize("format_name", ["int8", "int4"])
def test_a_constant_row_bears_huge_inputs(rlx, format_name):
    weights = normal(64, 512)
    weights[7] = 2 + weights[7] / 1000
    x = normal(3, 64)
    x[:, 7] = 1000
    model = parse("g (float[N, 64] x) => (float[N, 512] y) { y = MatMul(x, w) }", w=weights)
    y = rlx.compile(model, "--weights", format_name).run({"x": x})["y"]
    bound = 60 * FORMATS[format_name][0]
    np.testing.assert_allclose(y, x @ weights, atol=bound)
    np.testing.assert_allclose(y, x @ stored_matrix(rlx, weights, format_name), atol=0.01)


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        ("Relu(p)", lambda p, _: np.maximum(p, 0)),
        ("Abs(p)", lambda p, _: np.abs(p)),
        ("Add(p, r)", np.add),
    ],
)
def test_a_constant_row_under_an_epilogue_and_tied(rlx, step, reference):
    table = normal(2000, 64)
    table[:, 7] = 2 + table[:, 7] / 1000
    x, r = normal(3, 64), normal(3, 2000)
    x[:, 7] = [1000, -1000, 0]
    text = f"""g (float[N, 64] x, float[N, 2000] r, int64[N] ids) => (y, rows) {{
        rows = Gather(table, ids) p = MatMul(x, head) y = {step} }}"""
    plan = rlx.compile(parse(text, table=table, head=table.T.copy()), "--weights", "int8")
    error, bits = FORMATS["int8"]
    assert plan.inspect()["weight_bytes"] < 1.05 * table.size * bits / 8
    y = plan.run({"x": x, "r": r, "ids": np.arange(3)})["y"]
    np.testing.assert_allclose(y, reference(x @ table.T, r), atol=60 * error)


def test_tables_that_differ_in_one_place_are_not_tied(rlx):
    table = normal(200, 32)
    head = table.T.copy()
    head[5, 77] += 1
    rlx.check(parse(TIED, table=table, head=head), {"ids": np.array([77, 3])})


def test_float16_models_keep_their_size(rlx):
    text = "g (float16[N, 256] x) => (float16[N, 512] y) { y = MatMul(x, w) }"
    model = parse(text, w=normal(256, 512, dtype=np.float16))
    inputs = [{"x": normal(rows, 256, dtype=np.float16)} for rows in (1, 9)]
    plan = rlx.check(model, *inputs, rtol=2e-3, atol=1e-3)
    assert plan.inspect()["weight_bytes"] < 1.05 * 256 * 512 * 2


@pytest.mark.parametrize("format_name", FORMATS)
def test_extreme_values(rlx, format_name):
    text = "g (float[N, 32] x) => (float[N, 16] y) { y = MatMul(x, w) }"
    weights = normal(32, 16)
    weights[:, 3] = 0
    x = normal(5, 32) * np.float32([[1], [0], [1e30], [1e-30], [1]])
    x[4, 9] = np.nan
    y = rlx.compile(parse(text, w=weights), "--weights", format_name).run({"x": x})["y"]
    expected = x @ stored_matrix(rlx, weights, format_name)
    assert np.isnan(y[4]).all() and not y[1].any()
    for row in (0, 2, 3):
        np.testing.assert_allclose(y[row], expected[row], atol=1e-3 * abs(x[row]).max())

    weights[0, 0] = 1e9
    rlx.check(parse(text, w=weights), {"x": x[:1]}, flags=("--weights", format_name))


def nbits_model(bits, block, level=0):
    """A MatMulNBits, and the matrix that it stands for."""
    depth, columns = 500, 100
    blocks = -(-depth // block)
    random = np.random.default_rng(bits)
    codes = random.integers(0, 1 << bits, (columns, blocks, block))
    zeros = random.integers(0, 1 << bits, (columns, blocks, 1)).astype(np.float32)
    scales = normal(columns, blocks, 1) / (1 << bits)
    packed = (codes.reshape(columns, blocks, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1)
    text = f"""g (float[N, {depth}] x) => (float[N, {columns}] y) {{
        y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block},
                                      accuracy_level={level}>(x, codes, scales, zeros) }}"""
    model = parse(text, codes=packed.astype(np.uint8), scales=scales, zeros=zeros)
    return model, ((codes - zeros) * scales).reshape(columns, -1)[:, :depth].T


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("block", "level"), [(16, 0), (32, 4), (256, 0), (256, 4)])
def test_matmul_nbits_stays_in_blocks(rlx, bits, block, level):
    model, weights = nbits_model(bits, block, level)
    depth, columns = weights.shape
    plan = rlx.check(
        model,
        *({"x": normal(rows, depth)} for rows in (1, 2, 9)),
        expected=lambda inputs: {"y": (inputs["x"] @ weights).astype(np.float32)},
        atol=2e-3 if level else 3e-5,
    )
    assert plan.inspect()["weight_bytes"] < depth * columns * (max(bits, 4) + 4) / 8 * 1.25
