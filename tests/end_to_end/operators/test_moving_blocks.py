"""The ways in which exporters spell a block at a run-time start in ONNX's own operators."""

import re

import numpy as np
import pytest
from cuda_harness import compile_for_cuda
from test_device_loops import pretend

from harness import assert_outputs, normal, parse

LISTS = {
    "first": np.array([0]),
    "second": np.array([1]),
    "one": np.array([1]),
    "three": np.array([3]),
    "both": np.array([0, 1]),
}


def model_of(inputs, nodes, **weights):
    return parse(f"g ({inputs}) => (y) {{ {nodes} }}", **LISTS, **weights)


def check_or_fails(rlx, model, cases, expected):
    """`expected` gives None where the model, as it is written, fails."""
    assert "read_dims" not in rlx.print_ir(model)
    plan = rlx.compile(model)
    for inputs in cases:
        y = expected(inputs)
        if y is None:
            assert "out of range" in plan.run_error(inputs)
        else:
            assert_outputs(plan.run(inputs), {"y": y})


@pytest.mark.parametrize("shape", ["3, 5", "A, B"])
@pytest.mark.parametrize(
    ("length", "after"), [("one", "Squeeze(part, second)"), ("three", "Reshape(part, nine)")]
)
def test_a_slice_that_must_be_whole(rlx, shape, length, after):
    nodes = f"end = Add(i, {length}) part = Slice(x, i, end, second) y = {after}"
    model = model_of(f"float[{shape}] x, int64[1] i", nodes, nine=np.array([9]))
    size = int(LISTS[length][0])
    if shape == "A, B" and size > 1:
        # The number of rows could make up for a shorter slice.
        rlx.check(model, {"x": normal(9, 5), "i": np.array([4])})
        return

    def expected(inputs):
        start = int(inputs["i"][0])
        part = inputs["x"][:, start : start + size]
        return part.ravel() if part.shape[1] == size else None

    starts = [*range(-6, 6), 2**63 - 1, -(2**63)]
    check_or_fails(rlx, model, [{"x": normal(3, 5), "i": np.array([i])} for i in starts], expected)


def test_a_squeezed_slice_with_unrelated_bounds(rlx):
    model = model_of(
        "float[3, 4] x, int64[2] i, int64[2] j", "part = Slice(x, i, j) y = Squeeze(part, both)"
    )

    def expected(inputs):
        part = inputs["x"][tuple(map(slice, inputs["i"], inputs["j"]))]
        return part.reshape(()) if part.size == 1 else None

    bounds = [([1, 2], [2, 3]), ([-1, 3], [99, 4]), ([-9, -2], [1, 3]), ([-1, 0], [0, 1])]
    bounds += [([0, 0], [1, 2]), ([0, 4], [1, 5])]
    cases = [{"x": normal(3, 4), "i": np.array(i), "j": np.array(j)} for i, j in bounds]
    check_or_fails(rlx, model, cases, expected)


def test_a_slice_that_may_be_short_stays_so(rlx):
    model = model_of("float[5] x, int64[1] i", "end = Add(i, three) y = Slice(x, i, end)")
    rlx.check(model, *({"x": normal(5), "i": np.array([i])} for i in (-7, -4, -2, 0, 3, 5)))


def in_loop(body, trips, shape="70, 4"):
    nodes = f"""y = Loop(trips, "", z) <body = b (int64 trip, bool c, float[?, ?] h)
        => (bool go, float[?, ?] next) {{ go = Identity(c) i = Unsqueeze(trip, first) {body} }}>"""
    if isinstance(trips, str):
        nodes = f"extents = Shape(x) trips = Gather(extents, zero) {nodes}"
        return model_of(f"float[{shape}] x, float[1, 4] z", nodes, zero=np.int64(0))
    return model_of(f"float[{shape}] x, float[1, 4] z", nodes, trips=np.int64(trips))


@pytest.mark.parametrize(("trips", "is_proven"), [(68, True), (70, False)])
def test_a_window_that_follows_the_trip(rlx, trips, is_proven):
    body = """end = Add(i, three) window = Slice(x, i, end, first)
        top = ReduceMax(window, first) next = Add(h, top)"""
    model = in_loop(body, trips)
    rlx.check(model, {"x": normal(70, 4), "z": normal(1, 4)})
    assert ("read_dims" not in rlx.print_ir(model)) == is_proven


def test_rows_of_a_tensor_of_any_length(rlx):
    body = "end = Add(i, one) row = Slice(x, i, end, first) sum = Add(h, row) next = Tanh(sum)"
    model = in_loop(body, "length", "N, 4")
    rlx.check(model, *({"x": normal(length, 4), "z": normal(1, 4)} for length in (0, 1, 9)))
    assert not re.search("dims|slice|check", rlx.print_ir(model))


BOX = np.stack(np.meshgrid([1, 2, 3], [2, 3], indexing="ij"), -1).reshape(6, 2)


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
@pytest.mark.parametrize(
    ("table", "is_box"),
    [(BOX, True), (BOX[::-1], False), (BOX - [2, 0], False), (BOX[[0, 1, 0, 1, 4, 5]], False)],
)
def test_a_constant_table_that_is_a_box(rlx, table, is_box, reduction):
    nodes = f'y = ScatterND<reduction = "{reduction}">(x, table, u)'
    model = model_of("float[4, 5, 2] x, float[6, 2] u", nodes, table=table)
    rlx.check(model, {"x": normal(4, 5, 2), "u": normal(6, 2)})
    assert ("scatter" not in rlx.print_ir(model)) == (is_box and reduction != "max")


@pytest.mark.parametrize(("most", "is_inside"), [([1, 3], True), ([2, 3], False)])
def test_a_box_at_clamped_starts(rlx, most, is_inside):
    nodes = """natural = Max(at, first) start = Min(natural, most) table = Add(offsets, start)
        y = ScatterND(x, table, u)"""
    model = model_of(
        "float[4, 5] x, float[6] u, int64[2] at", nodes, offsets=BOX - BOX[0], most=np.array(most)
    )
    inputs = {"x": normal(4, 5), "u": normal(6)}
    plan = rlx.check(model, *({**inputs, "at": np.array(at)} for at in ([1, 1], [-4, 9])))
    assert ("dynamic_update_slice" in rlx.print_ir(model)) == is_inside
    if not is_inside:
        assert "out of range" in plan.run_error({**inputs, "at": np.array([2, 0])})


@pytest.mark.parametrize(
    ("table", "is_view"),
    [(np.arange(300)[::-1], True), (np.arange(2, 299), True), (np.arange(-1, 299), False)],
)
def test_a_long_gather_of_neighbours(rlx, table, is_view):
    model = model_of("float[2, 300] x", "y = Gather<axis = 1>(x, table)", table=table)
    rlx.check(model, {"x": normal(2, 300)})
    assert ("gather" not in rlx.print_ir(model)) == is_view


@pytest.mark.parametrize(("trips", "is_proven"), [(3, True), (4, False)])
def test_flags_that_hold_on_every_trip(rlx, trips, is_proven):
    body = """fits = Less(i, three) kept = NonZero(fits) count = Size(kept)
        real = Cast<to = 1>(count) next = Add(h, real)"""
    model = in_loop(body, trips)
    rlx.check(model, {"x": normal(70, 4), "z": normal(1, 4)})
    assert ("non_zero" not in rlx.print_ir(model)) == is_proven


@pytest.mark.parametrize("sizes", [(2, 5, 6), (4, 5, 1), (2, 5, 3), (1, 2, 0)])
def test_blocks_on_a_device(rlx, sizes):
    nodes = """block = ai.rlx.DynamicSlice(x, at, sizes) negated = Neg(block)
        y = ai.rlx.DynamicUpdateSlice(x, negated, at)"""
    model = model_of("float[4, 5, 6] x, int32[3] at", nodes, sizes=np.array(sizes))
    plan = compile_for_cuda(rlx, model, "--verify-ir")
    assert plan.inspect()["host_thunk_count"] == 0
    x = normal(4, 5, 6)
    for at in ([1, 1, 2], [-3, 9, 2**31 - 1]):
        starts = np.clip(at, 0, np.subtract(x.shape, sizes))
        y = x.copy()
        y[tuple(map(slice, starts, starts + sizes))] *= -1
        (run,) = pretend(plan, {"x": x, "at": np.int32(at)})
        assert_outputs(run.outputs, {"y": y})
