"""Gathers, scatters, and the operators whose data decides the length of their result."""

import numpy as np
import pytest

from harness import normal, parse

TYPES = {"float": np.float32, "int32": np.int32}


def indices(bound, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(-bound, bound, shape).astype(dtype)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(rlx, axis):
    model = f"""g (float[A, B, C] x, int32[N, 2] i) => (float[?, ?, ?, ?] y) {{
        y = Gather<axis = {axis}>(x, i)
    }}"""
    rlx.check(
        model,
        {"x": normal(4, 5, 6), "i": indices(4, 3, 2, dtype=np.int32)},
        {"x": normal(9, 7, 40), "i": indices(7, 300, 2, dtype=np.int32)},
        {"x": normal(4, 5, 6), "i": indices(4, 0, 2, dtype=np.int32)},
    )


@pytest.mark.parametrize(
    ("picked", "is_slice"),
    [(-1, True), ([1, 3], True), ([[3, 2], [1, 0]], True), ([-1, 0], False), ([0, 1, 3], False)],
)
def test_evenly_spaced_indices_become_a_slice(rlx, picked, is_slice):
    shape = ", ".join("?" * (1 + np.ndim(picked)))
    text = f"g (float[2, N] x) => (float[{shape}] y) {{ y = Gather<axis = 1>(x, i) }}"
    model = parse(text, i=np.int64(picked))
    plan = rlx.check(model, {"x": normal(2, 4)}, {"x": normal(2, 9)})
    assert ("gather" not in rlx.print_ir(model)) == is_slice
    assert "out of range" in plan.run_error({"x": normal(2, 0)})


def test_gather_of_a_shape_stays_symbolic(rlx):
    model = parse(
        """g (float[A, B, C] x) => (float[?, ?, ?] y) {
            s = Shape(x)
            t = Gather(s, order)
            y = Reshape(x, t)
        }""",
        order=np.int64([2, 0, 1]),
    )
    rlx.check(model, {"x": normal(2, 3, 4)})
    assert "read_dims" not in rlx.print_ir(model)


def test_a_bad_index_names_its_node_and_bound(rlx):
    model = parse("g (float[5] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }")
    model.graph.node[0].name = "lookup"
    message = rlx.compile(model).run_error({"x": normal(5), "i": np.int64([0, -6])})
    assert all(word in message for word in ["lookup", "index -6", "extent 5"])


def test_gather_elements_of_views(rlx):
    model = """g (float[B, D, T] x, int64[B, K, 1] i) => (float[B, K, D] y) {
        t = Transpose<perm = [0, 2, 1]>(x)
        d = Shape<start = 2>(t)
        e = Expand(i, d)
        y = GatherElements<axis = 1>(t, e)
    }"""
    rlx.check(model, {"x": normal(2, 7, 5), "i": indices(5, 2, 9, 1)})


@pytest.mark.parametrize("batch_dims", [0, 1])
def test_gather_nd(rlx, batch_dims):
    shape = ", ".join("?" * (4 - batch_dims))
    model = f"""g (float[A, 4, 5, C] x, int64[A, N, 2] i) => (float[{shape}] y) {{
        y = GatherND<batch_dims = {batch_dims}>(x, i)
    }}"""
    rlx.check(model, {"x": normal(3, 4, 5, 2), "i": indices(3, 3, 6, 2)})


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
@pytest.mark.parametrize("element", ["float", "int32"])
def test_scatters_apply_repeats_in_order_and_keep_their_input(rlx, reduction, element):
    model = f"""g ({element}[4, C] x, int64[N, C] i, int64[N, 1] r, {element}[N, C] u)
        => ({element}[4, C] y, {element}[4, C] z) {{
        y = ScatterElements<reduction = "{reduction}">(x, i, u)
        z = ScatterND<reduction = "{reduction}">(x, r, u)
    }}"""
    x, u = (np.asarray(4 * normal(rows, 11), TYPES[element]) for rows in (4, 9))
    rlx.check(model, {"x": x, "i": indices(4, 9, 11), "r": indices(4, 9, 1), "u": u})


def test_tensor_scatter_wraps_around(rlx):
    text = """g (float[2, 3, 4, 5] cache, float[2, 3, 2, 5] u, int64[2] at)
        => (float[2, 3, 4, 5] y) {
        y = TensorScatter<mode = "circular">(cache, u, at)
    }"""
    inputs = {"cache": normal(2, 3, 4, 5), "u": normal(2, 3, 2, 5), "at": np.int64([1, 7])}
    y = inputs["cache"].copy()
    y[0][:, [1, 2]] = inputs["u"][0]
    y[1][:, [3, 0]] = inputs["u"][1]
    rlx.check(parse(text, opset=24), inputs, expected={"y": y})


def test_one_hot_with_a_depth_read_at_run_time(rlx):
    model = """g (int64[N, 2] i, int64 depth, float[2] v) => (float[N, ?, 2] y) {
        y = OneHot<axis = 1>(i, depth, v)
    }"""
    rlx.check(model, {"i": indices(7, 6, 2), "depth": np.int64(5), "v": np.float32([2, 3])})


def test_masks_by_diagonal(rlx):
    model = """g (float[R, C] x, int64 k) => (float[R, C] u, float[R, C] l, int32[R, C] e) {
        u = Trilu(x, k)
        l = Trilu<upper = 0>(x)
        e = EyeLike<k = -1, dtype = 6>(x)
    }"""
    rlx.check(model, {"x": normal(4, 6), "k": np.int64(1)}, {"x": normal(5, 2), "k": np.int64(-2)})


def test_reverse_sequence(rlx):
    model = "g (float[T, B, 2] x, int64[B] n) => (float[T, B, 2] y) { y = ReverseSequence(x, n) }"
    plan = rlx.check(model, {"x": normal(4, 3, 2), "n": np.int64([4, 1, 3])})
    assert "out of range" in plan.run_error({"x": normal(4, 1, 2), "n": np.int64([5])})


def test_non_zero_and_compress(rlx):
    model = """g (float[R, C] x, bool[K] keep) => (int64[2, ?] at, float[R, ?] y, float[?] z) {
        r = Relu(x)
        at = NonZero(r)
        y = Compress<axis = 1>(x, keep)
        z = Compress(x, keep)
    }"""
    rlx.check(
        model,
        {"x": normal(5, 7), "keep": np.array([True, False, True])},
        {"x": -np.ones((2, 3), np.float32), "keep": np.array([False])},
    )


@pytest.mark.parametrize(
    "attributes", ["sorted = 1", "sorted = 0", "axis = 1", "axis = 0, sorted = 0"]
)
def test_unique(rlx, attributes):
    shape = "?, ?" if "axis" in attributes else "?"
    model = f"""g (int8[R, C] x) => (int8[{shape}] y, int64[?] first, int64[?] group, int64[?] n) {{
        y, first, group, n = Unique<{attributes}>(x)
    }}"""
    rlx.check(
        model, {"x": indices(1, 9, 2, dtype=np.int8)}, {"x": indices(2, 2, 30, dtype=np.int8)}
    )


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(rlx, centered):
    model = f"""g (float[B, N, 4] boxes, float[B, 3, N] scores,
        int64[1] most, float[1] iou, float[1] least) => (int64[?, 3] y) {{
        y = NonMaxSuppression<center_point_box = {centered}>(boxes, scores, most, iou, least)
    }}"""
    inputs = {
        "boxes": np.abs(normal(2, 60, 4)),
        "scores": np.round(normal(2, 3, 60), 1),
        "iou": np.float32([0.3]),
        "least": np.float32([-0.5]),
    }
    rlx.check(model, *({**inputs, "most": np.int64([most])} for most in (0, 5, 2**63 - 1)))
