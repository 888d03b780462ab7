"""If, Case, Loop and Scan, with sequences and optionals."""

import numpy as np
import onnx
import pytest

from harness import normal, parse, with_header

SQUEEZE_IF_ONE = """
    extent = Shape<start = 1, end = 2>(x)
    is_one = Equal(extent, one)
    v = If(is_one) <then_branch = t () => (p) { p = Squeeze(x, one) },
                    else_branch = e () => (q) { q = Identity(x) }>
"""


@pytest.mark.parametrize("as_list", [True, False])
def test_case_clamps_its_index(rlx, as_list):
    model = parse("""g (int32 index, float[3] x) => (float[3] y) {
        y = ai.rlx.Case(index) <branch_0 = a () => (float[3] p) { p = Neg(x) },
                                branch_1 = b () => (float[3] q) { q = Abs(x) },
                                branch_2 = c () => (float[3] r) { r = Add(x, x) }>
    }""")
    if as_list:
        attributes = model.graph.node[0].attribute
        branches = onnx.helper.make_attribute("branches", [branch.g for branch in attributes])
        del attributes[:]
        attributes.append(branches)
    x = normal(3)
    rlx.check(
        model,
        *({"index": np.int32(index), "x": x} for index in (-4, 0, 1, 2, 9)),
        expected=lambda inputs: {"y": [-x, abs(x), 2 * x][np.clip(inputs["index"], 0, 2)]},
    )


def test_branch_that_cannot_be_typed_fails_only_when_entered(rlx):
    model = """g (bool c, float[2] x, float[3] z) => (float[2] y) {
        y = If(c) <then_branch = t () => (p) { p = Add(x, z) },
                   else_branch = e () => (q) { q = Neg(x) }>
    }"""
    inputs = {"x": normal(2), "z": normal(3)}
    plan = rlx.check(model, {**inputs, "c": False}, expected={"y": -inputs["x"]})
    assert "broadcast" in plan.run_error({**inputs, "c": True})


def test_ranks_that_agree_only_after_an_outer_branch(rlx):
    model = f"""g (bool c, float[2, C, 3] x) => (float[?] y)
    <int64[1] one = {{1}}, int64[1] flat = {{-1}}> {{
        w = If(c) <then_branch = outer () => (v) {{ {SQUEEZE_IF_ONE} }},
                   else_branch = other () => (n) {{ n = Neg(x) }}>
        turned = Transpose(w)
        y = Reshape(turned, flat)
    }}"""

    def expected(inputs):
        return {"y": (inputs["x"] if inputs["c"] else -inputs["x"]).T.ravel()}

    sets = [{"c": c, "x": normal(2, size, 3)} for c in (True, False) for size in (1, 4)]
    rlx.check(model, *sets, expected=expected)


def test_output_of_either_rank_is_refused(rlx):
    model = f"g (float[2, C, 3] x) => (v) <int64[1] one = {{1}}> {{ {SQUEEZE_IF_ONE} }}"
    message = rlx.compile_error(model)
    assert "rank" in message
    assert "--dim" in message
    assert rlx.compile(model, "--dim", "C=1").inspect()["outputs"][0]["shape"] == [2, 3]


def test_carry_that_gets_its_rank_from_the_first_trip(rlx):
    model = """g (int64 n, float[N, 3] x) => (float[3] total, float[?, 3] sums) <float zero = {0}> {
        total, sums = Loop(n, "", zero) <body = b (int64 i, bool c, sum) => (bool c2, next, out) {
            c2 = Identity(c)
            row = Gather(x, i)
            next = Add(sum, row)
            out = Identity(next)
        }>
    }"""

    def expected(inputs):
        sums = inputs["x"][: inputs["n"]].cumsum(0)
        return {"total": sums[-1], "sums": sums}

    rlx.check(model, *({"n": np.int64(n), "x": normal(4, 3)} for n in (1, 4)), expected=expected)


def test_scan_axes_and_directions(rlx):
    model = """g (float[2] start, float[2, T] x) => (float[2] last, float[2, T] sums) {
        last, sums = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [-1],
            scan_output_axes = [1], scan_input_directions = [1],
            body = b (float[2] sum, float[2] row) => (float[2] next, float[2] out) {
                next = Add(sum, row)
                out = Identity(next)
            }>
    }"""
    rlx.check(model, {"start": normal(2), "x": normal(2, 5)})


def test_scan_of_opset_8_has_a_batch_and_lengths(rlx):
    model = """g (int64[2] lengths, float[2, 3] start, float[2, 4, 3] x)
            => (float[2, 3] last, float[2, 4, 3] sums) {
        last, sums = Scan(lengths, start, x) <num_scan_inputs = 1,
            body = b (float[3] sum, float[3] row) => (float[3] next, float[3] out) {
                next = Add(sum, row)
                out = Identity(next)
            }>
    }"""
    inputs = {"lengths": np.int64([4, 2]), "start": normal(2, 3), "x": normal(2, 4, 3)}
    rlx.check(with_header(model, 8), inputs)


def collecting_loop(trips, step, join="axis = 0"):
    """A loop whose `step` makes `longer` from the sequence `list`, the trip `i` and `x`."""
    shape = "?, ?" if "new_axis" in join else "?"
    return f"""g (int64 n, float[2] x) => (float[{shape}] y, int64 length)
    <bool go = {{1}}, int64 three = {{3}}, int64 zero = {{0}}, int64[1] axis = {{0}}> {{
        empty = SequenceEmpty()
        all = Loop({trips}, go, empty) <body = b (int64 i, bool c, seq(float) list)
                                                => (bool c2, seq(float) longer) {{
            c2 = Identity(c)
            factor = Cast<to = 1>(i)
            scaled = Mul(x, factor)
            {step}
        }}>
        y = ConcatFromSequence<{join}>(all)
        length = SequenceLength(all)
    }}"""


@pytest.mark.parametrize("trips", ["n", "three"])
@pytest.mark.parametrize(
    "step",
    [
        "longer = SequenceInsert(list, scaled)",
        "half = SequenceInsert(list, scaled) longer = SequenceInsert(half, x)",
        "longer = SequenceInsert(list, scaled, zero)",
        "times = Unsqueeze(i, axis) tiled = Tile(scaled, times) "
        "longer = SequenceInsert(list, tiled)",
        "half = SequenceInsert(list, x) old = SequenceAt(half, i) sum = Add(old, scaled) "
        "longer = SequenceInsert(half, sum)",
    ],
    ids=["append", "append_twice", "prepend", "growing_tensors", "read_back"],
)
def test_loop_builds_a_sequence(rlx, trips, step):
    rlx.check(collecting_loop(trips, step), *({"n": np.int64(n), "x": normal(2)} for n in (2, 5)))


def test_appended_tensors_are_a_stacked_output(rlx):
    model = collecting_loop("n", "longer = SequenceInsert(list, scaled)", "axis = 1, new_axis = 1")
    rlx.check(model, {"n": np.int64(4), "x": normal(2)})
    assert "concat" not in rlx.print_ir(model)


def test_positions_given_at_run_time(rlx):
    model = """g (float[2] a, float[3] b, float[1] c, int64 at) => (float[?] picked, float[?] y) {
        list = SequenceConstruct(a, b)
        picked = SequenceAt(list, at)
        longer = SequenceInsert(list, c, at)
        shorter = SequenceErase(longer)
        y = ConcatFromSequence<axis = 0>(shorter)
    }"""
    inputs = {"a": normal(2), "b": normal(3), "c": normal(1)}
    plan = rlx.check(model, *({**inputs, "at": np.int64(at)} for at in (0, 1, -1, -2)))
    assert "outside" in plan.run_error({**inputs, "at": np.int64(2)})


@pytest.mark.parametrize("split", ["", ", two", ", sizes"])
def test_split_map_and_join(rlx, split):
    model = f"""g (float[3, N] x, int64[K] sizes) => (float[3, N] y) <int64 two = {{2}}> {{
        parts = SplitToSequence<axis = 1>(x{split})
        mapped = SequenceMap(parts) <body = b (float[3, ?] part) => (float[3, ?] out) {{
            out = Softmax(part)
        }}>
        y = ConcatFromSequence<axis = 1>(mapped)
    }}"""
    sets = [{"x": normal(3, sum(sizes)), "sizes": np.int64(sizes)} for sizes in ([1, 4], [2, 1, 1])]
    rlx.check(model, *sets)


def test_branches_give_sequences_of_different_lengths(rlx):
    model = """g (bool c, float[2] x) => (float[?] y) {
        list = If(c) <then_branch = t () => (seq(float) p) { p = SequenceConstruct(x) },
            else_branch = e () => (seq(float) q) { n = Neg(x) q = SequenceConstruct(n, x) }>
        y = ConcatFromSequence<axis = 0>(list)
    }"""
    rlx.check(model, {"c": True, "x": normal(2)}, {"c": False, "x": normal(2)})


def test_optional_that_a_branch_fills(rlx):
    model = """g (bool c, float[2] x) => (float[2] y) {
        maybe = If(c) <then_branch = t () => (p) { n = Neg(x) p = Optional(n) },
                       else_branch = e () => (q) { q = Optional<type: type_proto = float[2]>() }>
        has = OptionalHasElement(maybe)
        y = If(has) <then_branch = full () => (r) { r = OptionalGetElement(maybe) },
                     else_branch = empty () => (s) { s = Identity(x) }>
    }"""
    x = normal(2)
    rlx.check(
        model,
        {"c": True, "x": x},
        {"c": False, "x": x},
        expected=lambda inputs: {"y": -x if inputs["c"] else x},
    )


def test_nested_scans_of_no_trip_keep_their_unnamed_axes(rlx):
    text = """g (float[?, 2] h, float[?, ?, ?, 2] x) => (float[] ys, float[] halves) {
        last, ys, halves = Scan<num_scan_inputs = 1, body = outer (a, rows) => (n, all, half) {
            n, all = Scan<num_scan_inputs = 1, body = inner (c, r) => (m, o) {
                m = Add(c, r) o = Identity(m) }>(a, rows)
            half = Concat<axis = 0>(n, n)
        }>(h, x)
    }"""
    inputs = {"h": normal(3, 2), "x": normal(0, 4, 3, 2)}
    rlx.check(text, inputs, expected={"ys": normal(0, 4, 3, 2), "halves": normal(0, 6, 2)})


def test_an_optional_input_that_is_left_out_passes_through_a_loop(rlx):
    text = """g (float[N] x, optional(float[N, M]) hint, int64 trips) => (float[] y) {
        kept = Loop(trips, "", hint) <body = step (int64 i, bool go, held) => (again, same) {
            again = Identity(go) same = Identity(held) }>
        given = OptionalHasElement(kept)
        y = If(given) <then_branch = t () => (a) { a = OptionalGetElement(kept) },
                       else_branch = e () => (b) { size = Shape(x) wide = Concat<axis=0>(size, size)
                                                   b = ConstantOfShape(wide) }>
    }"""
    bare = {"x": normal(3), "trips": np.array(2)}
    rlx.check(
        text,
        bare,
        bare | {"hint": normal(3, 2)},
        expected=lambda inputs: {"y": inputs.get("hint", np.zeros((3, 3), np.float32))},
        flags=["--verify-ir"],
    )


@pytest.mark.parametrize("node", ["OptionalGetElement", "Identity"])
def test_an_optional_input_that_is_left_out_has_no_element(rlx, node):
    text = f"g (optional(float[2]) hint, float x) => (y) {{ y = {node}(hint) }}"
    plan = rlx.check(text, {"hint": normal(2)}, expected={"y": normal(2)})
    if node == "Identity":
        assert plan.run({"x": normal()}) == {}
    else:
        assert "empty" in plan.run_error({"x": normal()})
