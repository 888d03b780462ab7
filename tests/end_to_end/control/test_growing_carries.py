"""Room that is reserved for a growing carry changes neither a loop's answers nor its errors."""

import numpy as np
import pytest
from cuda_harness import compile_for_cuda
from test_device_loops import pretend

from harness import assert_outputs, normal, onnx_runtime, parse


def appending(part, bound):
    """A loop that appends `part` until trip `stop`. Its bound is a number, or a tensor's name."""
    text = f"""g (float[N] x, float[P] w, int64 stop, bool start) => (float[] y, int64[] numbers) {{
        size = Size(x)
        y, numbers = Loop({bound if isinstance(bound, str) else "most"}, start, x) <body = step (
            int64 i, bool go, float[K] all) => (bool again, float[L] more, int64 number) {{
            again = Less(i, stop)
            number = Identity(i)
            width = Shape(w)
            {part}
            more = Concat<axis=0>(all, part)
        }}>
    }}"""
    weights = {} if isinstance(bound, str) else {"most": np.array(bound)}
    return parse(text, three=np.array([3]), **weights)


def inputs(width, stop, start=True, length=3):
    return {
        "x": normal(length),
        "w": normal(width),
        "stop": np.array(stop),
        "start": np.array(start),
    }


WAVES = "mean = ReduceMean(all) shifted = Add(w, mean) part = Sin(shifted)"


@pytest.mark.parametrize("bound", ['""', 24, 200, 2**63 - 1])
def test_a_loop_may_end_on_either_side_of_a_round(rlx, bound):
    stops = [0, 6, 7, 8, 22, 23, 24, 199, 200]
    plan = rlx.check(appending(WAVES, bound), *(inputs(2, stop) for stop in stops), inputs(0, 9))
    assert plan.bench(inputs(2, 60))["allocations_per_run"] == 0


@pytest.mark.parametrize(
    ("bound", "flags"), [(10**7, []), (4000, []), ("size", ["--dim", "N=1..100000"])]
)
def test_a_loop_that_ends_early_takes_little_of_the_room_that_its_bound_allows(rlx, bound, flags):
    given = inputs(100_000, 2, length=100_000)
    plan = rlx.check(appending(WAVES, bound), given, flags=flags)
    assert plan.bench(given)["arena_bytes"] < 40 * given["w"].nbytes


@pytest.mark.parametrize("bound", ['""', 100])
@pytest.mark.parametrize(
    ("size", "width", "message"),
    [("Sub(width, three)", 1, "the size -2 is negative"), ("Div(three, width)", 0, "by zero")],
)
def test_a_part_of_no_valid_size_fails_only_a_loop_that_runs(rlx, bound, size, width, message):
    model = appending(f"extent = {size} part = ConstantOfShape(extent)", bound)
    idle = inputs(width, 5, start=False)
    plan = rlx.check(model, idle, expected={"y": idle["x"], "numbers": np.zeros(0, np.int64)})
    assert message in plan.run_error(inputs(width, 5))
    assert_outputs(plan.run(inputs(3, 5)), onnx_runtime(model, inputs(3, 5)))


@pytest.mark.parametrize("parts", ["all, row", "row, all"])
def test_a_carry_of_empty_rows_of_bytes_is_more_than_its_length(rlx, parts):
    text = f"""g (uint8[N, 0] x, int64 trips) => (uint8[M, 0] y, float total)
        <bool yes = {{1}}, float zero = {{0}}, int64[4] pads = {{0, 0, 0, 1}}> {{
        y, total = Loop(trips, yes, x, zero) <body = step (int64 i, bool go, uint8[K, 0] all,
            float sum) => (bool again, uint8[L, 0] more, float next) {{
            again = Identity(go)
            more = Concat<axis=0>({parts})
            numbers = Cast<to=1>(more)
            zeros = Pad(numbers, pads)
            ones = Cos(zeros)
            count = ReduceSum<keepdims=0>(ones)
            next = Add(sum, count)
        }}>
    }}"""
    model = parse(text, row=np.zeros((1, 0), np.uint8))
    given = {"x": np.zeros((2, 0), np.uint8), "trips": np.array(3)}
    (run,) = pretend(compile_for_cuda(rlx, model, "--verify-ir"), given)
    assert_outputs(run.outputs, {"y": np.zeros((5, 0), np.uint8), "total": np.float32(3 + 4 + 5)})


@pytest.mark.parametrize(("trips", "start"), [("zero", '""'), ("five", "no"), ("below", "yes")])
def test_a_loop_that_never_runs_may_append_to_an_empty_carry(rlx, trips, start):
    text = f"""g (float[2] x) => (float[] y) {{
        y = Loop({trips}, {start}, empty) <body = step (int64 i, bool go, float[K] all)
            => (bool again, float[L] more) {{ again = Identity(go) more = Concat<axis=0>(all, x) }}>
    }}"""
    model = parse(text, zero=0, five=5, below=-1, yes=True, no=False, empty=normal(0))
    rlx.check(model, {"x": normal(2)}, expected={"y": normal(0)})


PART = "width = Mod(i, three) end = Unsqueeze(width, first) part = Slice(x, first, end, second)"
INSERTIONS = {
    "plain": "more = SequenceInsert(all, part)",
    "twice": "some = SequenceInsert(all, part) more = SequenceInsert(some, x)",
    "branch": """wanted = Cast<to=9>(width) more = If(wanted) <
        then_branch = t () => (u) { u = SequenceInsert(all, part) },
        else_branch = e () => (v) { v = Identity(all) }>""",
    "nested": """more = Loop(width, "", all) <body = inner (int64 j, bool on, some) => (still, u) {
        still = Identity(on) u = SequenceInsert(some, part) }>""",
}


@pytest.mark.parametrize("insertion", INSERTIONS)
def test_a_sequence_of_varying_shapes_is_not_copied_on_each_trip(rlx, insertion):
    text = f"""g (float[64, 2] x, int64 trips) => (float[] y) {{
        none = SequenceEmpty()
        parts = Loop(trips, "", none) <body = step (int64 i, bool go, all) => (again, more) {{
            again = Identity(go) {PART} {INSERTIONS[insertion]}
        }}>
        y = ConcatFromSequence<axis=1>(parts)
    }}"""
    model = parse(text, three=3, first=[0], second=[1])
    plan = rlx.check(model, *({"x": normal(64, 2), "trips": np.array(n)} for n in (2, 50)))
    # Copying would move terabytes, where appending takes under a second.
    many = plan.run({"x": normal(64, 2), "trips": np.array(150_000)}, "--timeout", 30)
    assert many["y"].shape[1] >= 150_000


def test_a_carry_is_appended_to_in_place_only_where_nothing_else_is_lost(rlx):
    text = """g (float[3, 2] x, int64 trips) => (float[] y, float[] z, float[] sums) {
        y, z, sums = Loop(trips, "", x, x) <body = step (int64 i, bool go, a, b)
            => (again, next_a, next_b, sum) {
            again = Identity(go) width = Mod(i, three) wanted = Cast<to=9>(width)
            end = Unsqueeze(width, first) part = Slice(a, first, end) other = Neg(x)
            longer = Concat<axis=0>(a, part)
            next_a = If(wanted) <then_branch = t () => (u) { u = Concat<axis=0>(a, other) },
                                 else_branch = e () => (v) { v = Identity(longer) }>
            own = Slice(b, first, end) aside = Concat<axis=0>(b, other)
            next_b = Concat<axis=0>(b, own)
            all = Concat<axis=0>(longer, aside) sum = ReduceSum(all)
        }>
    }"""
    rlx.check(parse(text, three=3, first=[0]), {"x": normal(3, 2), "trips": np.array(11)})
