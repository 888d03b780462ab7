"""Gradients of branches and loops against finite differences, and the memory of checkpoints."""

import numpy as np
import pytest

from gradient_checks import check, check_model, doubles, gradient_flags, model_of
from harness import normal

SAVING = [[], ["--checkpoints", "3"]]

RECURRENCE = """last, rows = Scan<num_scan_inputs = 1, {attributes}
    body = step (h, x) => (next, row) {{
        p = MatMul(h, u)
        s = Add(p, x)
        next = Tanh(s)
        row = Mul(h, x)
    }}>(start, xs)
    y = Add(rows, last)"""


def recurrence_inputs(length):
    return {"start": doubles(2, 3), "xs": doubles(length, 2, 3), "u": doubles(3, 3)}


def test_if(rlx):
    body = """y = If(c) <
        then_branch = t () => (p) { m = Mul(a, b) p = Tanh(m) },
        else_branch = e () => (q) { q = Concat<axis = 0>(a, a) }>"""
    sets = [{"c": np.array(c), "a": doubles(2, 3), "b": doubles(3)} for c in (True, False)]
    for symbolic in (False, True):
        check_model(rlx, model_of(body, sets[0], symbolic), *sets)


def test_branch_not_taken_is_not_run_backward(rlx):
    body = """y = If(c) <
        then_branch = t () => (p) { g = Gather(a, i) p = Sqrt(g) },
        else_branch = e () => (q) { q = Identity(a) }>"""
    check(rlx, body, c=False, a=-abs(doubles(2)), i=[7, 8])


@pytest.mark.parametrize("flags", SAVING)
@pytest.mark.parametrize(
    "attributes", ["", "scan_input_directions = [1],", "scan_output_directions = [1],"]
)
def test_scan(rlx, flags, attributes):
    body = RECURRENCE.format(attributes=attributes)
    check(rlx, body, **recurrence_inputs(11), flags=flags, symbolic=[False])
    sets = [recurrence_inputs(length) for length in (11, 0, 1, 9, 70)]
    any_length = model_of(body, sets[0]).replace("[11, 2, 3]", "[T, 2, 3]")
    check_model(rlx, any_length, *sets, flags=flags)
    check_model(rlx, model_of(body, sets[0], symbolic=True), sets[0], sets[2], flags=flags)


@pytest.mark.parametrize("wrt", ["start", "xs", "u"])
def test_scan_by_one_input(rlx, wrt):
    check(rlx, RECURRENCE.format(attributes=""), **recurrence_inputs(10), wrt=[wrt])


@pytest.mark.parametrize("flags", SAVING)
def test_carries_that_trade_places(rlx, flags):
    body = """y, other = Scan<num_scan_inputs = 1, body = step (p, q, x) => (q2, p2) {
        m = Mul(p, x) p2 = Sin(m) q2 = Identity(q) }>(a, b, xs)"""
    check(rlx, body, a=doubles(3), b=doubles(3, seed=1), xs=doubles(13, 3), flags=flags)


@pytest.mark.parametrize("flags", SAVING)
def test_loop_that_indexes_by_its_trip(rlx, flags):
    body = """y = Loop(n, "", start) <body = step (i, go, h) => (go, next) {
        row = Gather(xs, i)
        first = Constant<value_ints = [0]>()
        two = Constant<value_ints = [2]>()
        from = Unsqueeze(i, first)
        to = Add(from, two)
        window = Slice(xs, from, to)
        mean = ReduceMean<keepdims = 0>(window, first)
        s = Mul(h, row)
        t = Add(s, mean)
        next = Tanh(t) }>"""
    check(rlx, body, n=10, start=doubles(3), xs=doubles(10, 3), flags=flags)


def test_while_loop(rlx):
    body = """y = Loop("", go, x) <body = step (i, unused, h) => (more, next) {
        next = Mul(h, rate)
        top = ReduceMax<keepdims = 0>(next)
        limit = Constant<value = double {0.1}>()
        more = Greater(top, limit) }>"""
    sets = [
        {"go": np.array(go), "x": abs(doubles(4)), "rate": np.array(0.7)} for go in (True, False)
    ]
    check_model(rlx, model_of(body, sets[0]), *sets)
    flags = [*gradient_flags(["x"]), "--checkpoints", 4]
    model = rlx.save(model_of(body, sets[0]))
    notices = rlx.call("rlxc", model, "-o", rlx.new_path(".plan"), *flags).stderr
    assert "every trip is saved" in notices


@pytest.mark.parametrize("flags", SAVING)
def test_nested_loops_and_branches(rlx, flags):
    body = """y = Scan<num_scan_inputs = 1, body = outer (h, block) => (after) {
        after = Scan<num_scan_inputs = 1, body = inner (c, x) => (next) {
            s = ReduceSum<keepdims = 0>(x)
            rises = Greater(s, level)
            next = If(rises) <
                then_branch = t () => (p) { m = Mul(c, w) a = Add(m, x) p = Sin(a) },
                else_branch = e () => (q) { m2 = Mul(h, x) q = Sub(c, m2) }>
        }>(h, block)
    }>(start, xs)"""
    inputs = {"start": doubles(3), "xs": 0.5 * doubles(5, 7, 3), "w": doubles(3, seed=1)}
    check(rlx, body, **inputs, level=0.0, wrt=list(inputs), flags=flags)


@pytest.mark.parametrize("flags", SAVING)
@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_operators(rlx, operator, gates, flags):
    body = f'y = {operator}<hidden_size = 3, direction = "bidirectional">(x, w, r, b, lengths)'
    weights = {
        "w": doubles(2, 3 * gates, 4),
        "r": doubles(2, 3 * gates, 3),
        "b": doubles(2, 6 * gates),
    }
    lengths = np.array([10, 4], np.int32)
    check(rlx, body, x=doubles(10, 2, 4), **weights, lengths=lengths, flags=flags)


DROPOUT = """ratio = Constant<value = double {0.5}>()
    training = Constant<value = bool {1}>()
"""


@pytest.mark.parametrize(
    "body",
    [
        "y = Dropout(xs, ratio, training)",
        """y = Scan<num_scan_inputs = 1, body = step (h, x) => (next) {
            d = Dropout(h, ratio, training) s = Add(d, x) next = Sin(s) }>(start, xs)""",
        """y = If(c) <then_branch = t () => (p) { p = Dropout(xs, ratio, training) },
                      else_branch = e () => (q) { q = Identity(xs) }>""",
    ],
)
def test_backward_pass_sees_the_same_draws(rlx, body):
    check(rlx, DROPOUT + body, start=doubles(9), xs=doubles(6, 9), c=True, symbolic=[False])


def test_case(rlx):
    body = """y = ai.rlx.Case(i) <
        branch_0 = first () => (p) { p = Mul(a, b) },
        branch_1 = second () => (q) { q = Cos(a) },
        branch_2 = third () => (r) { r = Identity(b) }>"""
    sets = [{"i": np.array(i), "a": doubles(3), "b": doubles(3, seed=1)} for i in (0, 1, 2, 9)]
    check_model(rlx, model_of(body, sets[0]), *sets)


def test_growing_carry_is_refused(rlx):
    body = """[grow] y = Loop(n, "", x) <body = step (i, go, h) => (go, next) {
        next = Concat<axis = 0>(h, x) }>"""
    model = model_of(body, {"n": np.array(3), "x": doubles(2)})
    message = rlx.compile_error(model, *gradient_flags(["x"]))
    assert '"grow" (Loop)' in message
    assert "changes its shape" in message


def test_carry_that_grows_only_in_the_run_fails_it(rlx):
    inputs = {**recurrence_inputs(4), "start": doubles(1, 3)}
    model = model_of(RECURRENCE.format(attributes=""), inputs, symbolic=True)
    plan = rlx.compile(model, *gradient_flags(["u"]))
    assert "changes from 1 to 2" in plan.run_error(inputs)


def test_checkpoints_hold_a_tenth_of_the_trajectory(rlx):
    trips, width = 4096, 64
    model = f"""g (float[1, {width}] start, float[{trips}, 1, {width}] xs,
        float[{width}, {width}] u) => (loss) {{
        loss = Scan<num_scan_inputs = 1, body = step (h, x) => (next) {{
            p = MatMul(h, u) s = Add(p, x) next = Tanh(s) }}>(start, xs) }}"""
    inputs = {
        "start": normal(1, width),
        "xs": normal(trips, 1, width),
        "u": normal(width, width) / 8,
    }
    saved, checkpointed = (
        rlx.compile(model, *gradient_flags(["u"]), *flags) for flags in ([], ["--checkpoints", 64])
    )
    trajectory_bytes = trips * width * 4
    assert saved.inspect()["arena_bytes"] >= trajectory_bytes
    assert checkpointed.inspect()["arena_bytes"] <= trajectory_bytes / 10
    got, want = (plan.run(inputs)["u.grad"] for plan in (checkpointed, saved))
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)
