"""The operators with a body, against their definitions written as plain loops."""

import functools
import itertools

import numpy as np
import pytest

from graphs import attributes_text, check_nodes, graph_text
from harness import normal

# Composing the maps x -> a x + b is associative, but shows any change of order.
COMPOSE = """compose (uint32 a, uint32 b, uint32 c, uint32 d) => (uint32 e, uint32 f) {
  e = Mul(a, c)
  scaled = Mul(b, c)
  f = Add(scaled, d)
}"""
PLAIN = {"Add": np.add, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum}


def compose(left, right):
    return left[0] * right[0] % 2**32, (left[1] * right[0] + right[1]) % 2**32


def plain_body(operator):
    return f"plain (a, b) => (c) {{ c = {operator}(a, b) }}"


def odd_words(random, shape):
    return np.asarray(random.integers(0, 2**32, shape, np.uint32) | np.uint32(1))


def composed(pairs, initial):
    return functools.reduce(compose, [tuple(map(int, pair)) for pair in pairs], initial)


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3)])
def test_map(rlx, shape):
    inputs = {"x": normal(*shape), "n": np.int64(3), "table": normal(2)}
    nodes = """y, positive = ai.rlx.Map<body = f (a, k) => (c, p) {
      zero = Constant<value_float = 0.0>()
      top = ReduceMax(table)
      power = Pow(a, k)
      c = Add(power, top)
      p = Greater(a, zero)
    }>(x, n)
    z = ai.rlx.Map<body = h (q) => (d) {
      d = If<then_branch = t () => (u) { u = Gather(table, n_zero) },
             else_branch = e () => (v) { v = Constant<value_float = 7.0>() }>(q)
    }>(positive)"""
    x, table = inputs["x"], inputs["table"]
    expected = {"y": x**3 + table.max(), "z": np.where(x > 0, table[0], np.float32(7))}
    check_nodes(rlx, "n_zero = Sub(n, n)\n" + nodes, inputs, expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((), []),
        ((1,), [0]),
        ((1025,), [0]),
        ((3, 0), [1]),
        ((0, 3), [1]),
        ((4, 3), []),
        ((3, 13, 2), [1]),
        ((5, 2, 3, 2), [2, 0]),
    ],
)
def test_reduce_keeps_the_order(rlx, shape, axes):
    random = np.random.default_rng(1)
    inputs = {"x": odd_words(random, shape), "y": odd_words(random, shape)}
    pairs = np.stack([inputs["x"], inputs["y"]], -1)
    pairs = np.moveaxis(pairs, sorted(axes), range(-1 - len(axes), -1))
    kept = pairs.shape[: len(shape) - len(axes)]
    results = [composed(pairs[at].reshape(-1, 2), (3, 5)) for at in np.ndindex(kept)]
    results = np.array(results, np.uint32).reshape(*kept, 2)
    nodes = f"p, q = ai.rlx.Reduce<{attributes_text(axes=axes)}, body = {COMPOSE}>(x, y, i, j)"
    inputs |= {"i": np.uint32(3), "j": np.uint32(5)}
    check_nodes(rlx, nodes, inputs, {"p": results[..., 0], "q": results[..., 1]})


@pytest.mark.parametrize(
    ("operator", "function"), [*PLAIN.items(), ("And", np.logical_and), ("Or", np.logical_or)]
)
def test_plain_reduce_takes_the_kernel(rlx, operator, function):
    nodes = f"y = ai.rlx.Reduce<axes = [-1], body = {plain_body(operator)}>(x, i)"
    for x in (normal(9, 3), normal(2, 0)):
        inputs = {"x": x, "i": np.float32(0.5)}
        if operator in ("And", "Or"):
            inputs = {"x": x > 0, "i": np.bool_(operator == "And")}
        expected = {"y": function.reduce(inputs["x"], -1, initial=inputs["i"])}
        check_nodes(rlx, nodes, inputs, expected)
        assert "reduce" in rlx.print_ir(graph_text(inputs, "y", nodes, dynamic=True))


def padded(x, fill, pads, interior):
    for axis, gap in enumerate(interior):
        before, after = pads[axis], pads[len(interior) + axis]
        extent = x.shape[axis] + max(x.shape[axis] - 1, 0) * gap + before + after
        result = np.full((*x.shape[:axis], max(extent, 0), *x.shape[axis + 1 :]), fill, x.dtype)
        for index in range(x.shape[axis]):
            if 0 <= (place := before + index * (gap + 1)) < extent:
                np.moveaxis(result, axis, 0)[place] = np.moveaxis(x, axis, 0)[index]
        x = result
    return x


def random_windows(random, shape):
    rank = len(shape)
    pads = random.integers(0, 4, 2 * rank)
    pads[0] -= 2 * (shape[0] > 2)
    return {
        "window_shape": random.integers(1, np.maximum(shape, 2) + 1),
        "strides": random.integers(1, 4, rank),
        "window_dilations": random.choice([1, 1, 2], rank),
        "base_dilations": random.choice([1, 1, 2], rank),
        "pads": pads,
    }


def windows_of(x, fill, attributes):
    """[windows..., taps of one window in row-major order]"""
    ones = np.ones(x.ndim, int)
    x = padded(x, fill, attributes["pads"], attributes.get("base_dilations", ones) - 1)
    strides, dilations = attributes["strides"], attributes.get("window_dilations", ones)
    reach = (np.array(attributes["window_shape"]) - 1) * dilations + 1
    counts = np.maximum((x.shape - reach) // strides + 1, 0)
    taps = list(np.ndindex(*attributes["window_shape"]))
    rows = [
        [x[tuple(np.multiply(at, strides) + tap * dilations)] for tap in taps]
        for at in np.ndindex(*counts)
    ]
    return np.array(rows, x.dtype).reshape(*counts, len(taps))


WINDOWED_SHAPES = [(0,), (1,), (23,), (40,), (7, 9), (6, 0), (9, 5), (3, 4, 5)]


@pytest.mark.parametrize("shape", WINDOWED_SHAPES)
def test_reduce_window_keeps_the_order(rlx, shape):
    random = np.random.default_rng([2, *shape])
    windows = random_windows(random, shape)
    x, y = odd_words(random, shape), odd_words(random, shape)
    pairs = np.stack([windows_of(x, 1, windows), windows_of(y, 0, windows)], -1)
    results = [composed(pairs[at], (1, 0)) for at in np.ndindex(pairs.shape[:-2])]
    results = np.array(results, np.uint32).reshape(*pairs.shape[:-2], 2)
    nodes = (
        f"p, q = ai.rlx.ReduceWindow<{attributes_text(**windows)}, body = {COMPOSE}>(x, y, i, j)"
    )
    inputs = {"x": x, "y": y, "i": np.uint32(1), "j": np.uint32(0)}
    check_nodes(rlx, nodes, inputs, {"p": results[..., 0], "q": results[..., 1]})


@pytest.mark.parametrize(("operator", "identity"), [("Add", 0.0), ("Max", -np.inf)])
@pytest.mark.parametrize("shape", [(2, 7, 6, 5), (2, 7, 1, 5), (1, 0, 4, 3)])
def test_plain_reduce_window_takes_the_pooling_kernel(rlx, operator, identity, shape):
    windows = {
        "window_shape": [1, 2, 3, 1],
        "strides": [1, 2, 1, 1],
        "pads": [0, 2, 0, 0, 0, 0, 1, 0],
    }
    nodes = f"""i = Constant<value = float {{{identity}}}>()
      y = ai.rlx.ReduceWindow<{attributes_text(**windows)}, body = {plain_body(operator)}>(x, i)"""
    inputs = {"x": normal(*shape)}
    expected = {"y": PLAIN[operator].reduce(windows_of(inputs["x"], identity, windows), -1)}
    check_nodes(rlx, nodes, inputs, expected)
    assert "pool" in rlx.print_ir(graph_text(inputs, "y", nodes, dynamic=True))


@pytest.mark.parametrize("shape", WINDOWED_SHAPES)
def test_select_and_scatter(rlx, shape):
    random = np.random.default_rng([3, *shape])
    windows = random_windows(random, shape)
    x = random.integers(-9, -4, shape)
    places = windows_of(np.arange(x.size).reshape(shape), -1, windows)
    source = normal(*places.shape[:-1])
    sums, differences = np.ones(x.size, np.float32), np.ones(x.size, np.float32)
    for at in np.ndindex(source.shape):
        if inside := [place for place in places[at] if place >= 0]:
            chosen = max(inside, key=x.ravel().__getitem__)
            sums[chosen] += source[at]
            differences[chosen] = source[at] - differences[chosen]
    common = f"{attributes_text(**windows)}, select = {plain_body('GreaterOrEqual')}"
    nodes = f"""y = ai.rlx.SelectAndScatter<{common}, scatter = {plain_body("Add")}>(x, s, i)
      z = ai.rlx.SelectAndScatter<{common},
        scatter = f (a, b) => (c) {{ c = Sub(b, a) }}>(x, s, i)"""
    expected = {"y": sums.reshape(shape), "z": differences.reshape(shape)}
    check_nodes(rlx, nodes, {"x": x, "s": source, "i": np.float32(1)}, expected)


# The shapes of x, indices and updates; window, inserted and indexed axes; the two batch lists.
SCATTERS = [
    ((5,), (9, 1), (9,), [], [0], [0], [], []),
    ((5, 3), (0, 1), (0, 3), [1], [0], [0], [], []),
    ((0, 3), (2, 1), (2, 3), [1], [0], [0], [], []),
    ((4, 3, 2), (2, 3, 1), (2, 3, 3, 2), [2, 3], [0], [0], [], []),
    ((6, 5), (7, 2), (2, 7, 3), [0, 2], [], [1, 0], [], []),
    ((3, 7), (1,), (2, 4), [0, 1], [], [1], [], []),
    ((4, 3, 5), (6, 3, 1), (6, 3, 2), [2], [0], [0], [1], [1]),
    ((2, 6, 3), (3, 4, 2, 1), (3, 4, 2, 2), [3], [], [1], [0, 2], [2, 0]),
]


def scattered_places(case, indices, clips):
    """Pairs of an update's position and its target, in the order in which they are applied."""
    shape, _, update_shape, window_axes, inserted, indexed, batch, index_batch = case
    free = [axis for axis in range(len(shape)) if axis not in inserted + batch]
    window = np.ones(len(shape), int)
    window[free] = [update_shape[axis] for axis in window_axes]
    for at in np.ndindex(indices.shape[:-1]):
        start = np.zeros(len(shape), int)
        start[indexed] = indices[at]
        start[batch] = [at[axis] for axis in index_batch]
        if clips:
            start = np.clip(start, 0, shape - window)
        if (start < 0).any() or (start + window > shape).any():
            continue
        for offset in np.ndindex(*window):
            source = list(at)
            for axis, target_axis in zip(window_axes, free, strict=True):
                source.insert(axis, offset[target_axis])
            yield tuple(source), tuple(start + offset)


@pytest.mark.parametrize(
    ("case", "mode"),
    [
        item
        for item in itertools.product(SCATTERS, ["drop", "clip"])
        if item[0][0][0] or item[1] == "drop"
    ],
)
def test_scatter(rlx, case, mode):
    random = np.random.default_rng(4)
    x, y, u, v = (odd_words(random, case[index]) for index in (0, 0, 2, 2))
    indices = random.integers(-1, 6, case[1], np.int32)
    p, q, sums, replaced = x.copy(), y.copy(), x.copy(), x.copy()
    for source, target in scattered_places(case, indices, mode == "clip"):
        p[target], q[target] = composed([(p[target], q[target]), (u[source], v[source])], (1, 0))
        sums[target] = (int(sums[target]) + int(u[source])) % 2**32
        replaced[target] = u[source]
    common = f'mode = "{mode}", ' + attributes_text(
        update_window_dims=case[3],
        inserted_window_dims=case[4],
        scatter_dims_to_operand_dims=case[5],
        operand_batching_dims=case[6],
        scatter_indices_batching_dims=case[7],
    )
    nodes = f"""p, q = ai.rlx.Scatter<{common}, body = {COMPOSE}>(x, y, i, u, v)
      sums = ai.rlx.Scatter<{common}, body = {plain_body("Add")}>(x, i, u)
      replaced = ai.rlx.Scatter<{common}>(x, i, u)"""
    expected = {"p": p, "q": q, "sums": sums, "replaced": replaced}
    check_nodes(rlx, nodes, {"x": x, "y": y, "i": indices, "u": u, "v": v}, expected)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((0,), 0), ((1,), 0), ((2, 3), 1), ((3, 0), 0), ((3, 37, 2), 1), ((1500,), -1)],
)
def test_sort_with_a_comparator_is_stable(rlx, shape, axis):
    random = np.random.default_rng(5)
    x, y = random.integers(0, 4, shape, np.int32), random.integers(0, 5, shape).astype(np.float32)
    both = """lexical (a, b, c, d) => (before) {
      less = Less(a, b)
      same = Equal(a, b)
      then = Greater(c, d)
      tie = And(same, then)
      before = Or(less, tie)
    }"""
    nodes = f"""p, q, up = ai.rlx.Sort<axis = {axis}, comparator = {both}>(x, y)
      r, s, down = ai.rlx.Sort<axis = {axis}, descending = 1, comparator = {both}>(x, y)
      t, u, plain = ai.rlx.Sort<axis = {axis}, comparator = f (a, b, c, d) => (e) {{
        e = Greater(c, d)
      }}>(x, y)
      v, w, first = ai.rlx.Sort<axis = {axis}>(x, y)"""
    keys = {"up": (-y, x), "down": (y, -x), "plain": (-y,), "first": (x,)}
    expected = {name: np.lexsort(key, axis) for name, key in keys.items()}
    for name, tensor, order in [
        ("p", x, "up"),
        ("s", y, "down"),
        ("t", x, "plain"),
        ("w", y, "first"),
    ]:
        expected[name] = np.take_along_axis(tensor, expected[order], axis)
    check_nodes(rlx, nodes, {"x": x, "y": y}, expected)


def test_dynamic_slices_clamp_their_starts(rlx):
    nodes = "y = ai.rlx.DynamicSlice(x, s, n)\n z = ai.rlx.DynamicUpdateSlice(x, u, s)"
    model = f"g (float[A, B] x, float[C, D] u, int64[2] s, int64[2] n) => (y, z) {{ {nodes} }}"

    def expected(inputs):
        x, sizes = inputs["x"], inputs["n"]
        starts = np.clip(inputs["s"], 0, x.shape - sizes)
        block = tuple(map(slice, starts, starts + sizes))
        updated = x.copy()
        updated[block] = inputs["u"]
        return {"y": x[block], "z": updated}

    cases = [
        {"x": normal(5, 7), "u": normal(*sizes), "s": np.array(starts), "n": np.array(sizes)}
        for sizes in [(2, 3), (0, 7)]
        for starts in [(1, 2), (-1, 6), (2**63 - 1, -(2**63))]
    ]
    plan = rlx.check(model, *cases, expected=expected)
    assert "block of 6 doesn't fit axis 0" in plan.run_error({**cases[0], "n": np.array([6, 1])})


@pytest.mark.parametrize("shape", [(), *WINDOWED_SHAPES])
def test_pad(rlx, shape):
    random = np.random.default_rng([6, *shape])
    interior = random.integers(0, 3, len(shape))
    pads = [random.integers(-(extent // 2), 4) for extent in shape * 2]
    inputs = {"x": normal(*shape), "fill": np.float32(9)}
    nodes = f"y = ai.rlx.Pad<{attributes_text(pads=pads, interior=interior)}>(x, fill)"
    check_nodes(rlx, nodes, inputs, {"y": padded(inputs["x"], 9, pads, interior)})


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (f"Reduce<body = {plain_body('Less')}>(x, f)", "gives (bool), but must give (float32)"),
        (f"Reduce<body = {plain_body('Add')}>(x, f, f)", "an initial value for each"),
        (f"Reduce<body = {plain_body('Add')}>(x, x)", "has 3 elements, not one"),
        (f"Map<body = {plain_body('Add')}>(x)", "takes 2 inputs, but must take 1"),
        ("Map<body = b (a) => (c) { c = Add(a, x) }>(x)", "has 3 elements, not one"),
        (f"ReduceWindow<window_shape = [0], body = {plain_body('Add')}>(x, f)", "holds 0"),
        ("Sort(x, f)", "must have one shape"),
        ("Scatter(x, x, x)", "indices must be integers"),
        ("Pad<pads = [-2, -2]>(x, f)", "an extent of -1"),
    ],
)
def test_misuse_is_named(rlx, node, message):
    assert message in rlx.compile_error(f"g (float[3] x, float f) => (y) {{ y = ai.rlx.{node} }}")
