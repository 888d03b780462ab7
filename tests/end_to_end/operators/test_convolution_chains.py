"""Convolutions that run band by band, with no buffer between them."""

import numpy as np
import pytest

from harness import normal, parse

WEIGHTS = {
    "wide": normal(48, 8, 1, 1) / 3,
    "single": normal(48, 1, 3, 3) / 3,
    "narrow": normal(8, 48, 1, 1) / 7,
    "own": normal(8, 1, 5, 5) / 5,
    "slopes": normal(48, 1, 1),
    "bias": normal(48),
}
EXPANDED = "e = Conv(x, wide, bias) a = HardSwish(e)"
FILTERED = "d = Conv<group = 48, pads = [1, 1, 1, 1]>(a, single) r = PRelu(d, slopes)"
PROJECTED = "p = Conv(r, narrow)"
MIXED = "d = Conv<group = 8, pads = [2, 2, 2, 2]>(x, own) e = Conv(d, wide) r = Gelu(e)"


def block(nodes, outputs="y"):
    return parse(f"g (float[N, 8, H, W] x) => ({outputs}) {{ {nodes} }}", **WEIGHTS)


def convolutions(plan):
    kinds = [thunk["kind"] for thunk in plan.inspect()["schedule"]]
    return [kind.removeprefix("Convolution") or "One" for kind in kinds if "Convolution" in kind]


@pytest.mark.parametrize(
    ("nodes", "outputs", "expected"),
    [
        (f"{EXPANDED} {FILTERED} {PROJECTED} y = Add(p, x)", "y", ["Chain"]),
        (f"{MIXED} {PROJECTED} y = Add(p, d)", "y", ["Chain"]),
        (f"{EXPANDED} {FILTERED} {PROJECTED}", "p, a", ["One", "Chain"]),
        # The residual comes from before a window.
        (
            f"{EXPANDED} d = Conv<group = 48, pads = [1, 1, 1, 1]>(a, single) y = Add(d, a)",
            "y",
            ["One", "One"],
        ),
    ],
)
def test_a_chain_gives_what_its_convolutions_do(rlx, nodes, outputs, expected):
    model = block(nodes, outputs)
    inputs = [{"x": normal(n, 8, h, w)} for n, h, w in [(2, 37, 61), (1, 1, 1), (1, 3, 700)]]
    plan = rlx.check(model, *inputs, atol=1e-4)
    assert convolutions(plan) == expected
    apart = rlx.compile(model, "--skip-pass", "chain convolutions").run(inputs[0])
    for name, value in plan.run(inputs[0], "--threads", 3).items():
        np.testing.assert_array_equal(value, apart[name])


def test_deep_sums_over_some_channels_keep_their_bits_at_any_thread_count(rlx):
    text = """g (float[1, H, W, 120] x) => (y)
        <int64[1] a = {0}, int64[1] b = {100}, int64[1] c = {1}> {
        planes = Transpose<perm = [0, 3, 1, 2]>(x)  part = Slice(planes, a, b, c)
        y = Conv<strides = [2, 2], pads = [1, 0, 1, 0]>(part, w) }"""
    model = parse(text, w=normal(16, 100, 3, 3))
    plan = rlx.compile(model)
    inputs = {"x": normal(1, 61, 21, 120)}
    assert convolutions(plan) == ["Chain"]
    apart = rlx.compile(model, "--skip-pass", "chain convolutions").run(inputs)["y"]
    for threads in (1, 3):
        np.testing.assert_array_equal(plan.run(inputs, "--threads", threads)["y"], apart)


def test_a_chain_needs_no_room_for_its_widest_image(rlx):
    plan = rlx.compile(block(f"{EXPANDED} {FILTERED} {PROJECTED}", "p"))
    report = plan.bench({"x": normal(1, 8, 200, 200)}, "--threads", 1)
    assert report["arena_bytes"] + report["scratch_bytes"] < 200 * 200 * 48 * 4
    assert report["allocations_per_run"] == 0


def test_a_window_that_outgrows_an_inner_image_is_refused(rlx):
    plan = rlx.compile(block(f"{EXPANDED} y = Conv<group = 48>(a, single)"))
    assert "doesn't fit" in plan.run_error({"x": normal(1, 8, 2, 9)})
