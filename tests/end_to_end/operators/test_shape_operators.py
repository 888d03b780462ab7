"""Shape operators on dimensions and bounds that are known only at run time."""

import itertools

import numpy as np
import pytest

from harness import normal, parse, with_header

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
BOUNDS = [LOWEST, -7, -2, -1, 0, 1, 3, 7, 2**31 - 1, HIGHEST]


def onnx_slice(x, start, end, step):
    """Unlike Python, ONNX clamps a start before the front to the first element going backward.
    The ends that mean "no end" do so in that direction too.
    """
    if step < 0 and end in (2**31 - 1, HIGHEST):
        end = None
    return x[max(start, -len(x)) if len(x) else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, HIGHEST, LOWEST])
@pytest.mark.parametrize("frozen", [True, False])
def test_slice_bounds(rlx, step, frozen):
    pairs = list(itertools.product(BOUNDS, BOUNDS))
    bounds = {f"b{index}": np.int64([bound]) for index, bound in enumerate(BOUNDS)}
    bounds["step"] = np.int64([step])
    nodes = [
        f'y{index} = Slice(x, b{BOUNDS.index(start)}, b{BOUNDS.index(end)}, "", step)'
        for index, (start, end) in enumerate(pairs)
    ]
    given = "" if frozen else "".join(f", int64[1] {name}" for name in bounds)
    outputs = ", ".join(f"float[?] y{index}" for index in range(len(pairs)))
    text = f"g (float[N] x{given}) => ({outputs}) {{ {' '.join(nodes)} }}"
    rlx.check(
        parse(text, **bounds) if frozen else text,
        *({"x": normal(size), **({} if frozen else bounds)} for size in (0, 1, 5)),
        expected=lambda inputs: {
            f"y{index}": onnx_slice(inputs["x"], *pair, step) for index, pair in enumerate(pairs)
        },
    )


def test_axes_given_at_run_time(rlx):
    model = """g (float[2, 3] x, int64[2] axes) => (float[?, ?, ?, ?] wide, float[?, ?] back,
                                                    float[?, ?, ?, ?] padded)
    <int64[4] pads = {1, 0, 0, 2}> {
        wide = Unsqueeze(x, axes)
        back = Squeeze(wide, axes)
        padded = Pad(wide, pads, "", axes)
    }"""
    sets = [{"x": normal(2, 3), "axes": np.int64(axes)} for axes in ([0, 1], [-1, 1], [2, 0])]
    plan = rlx.check(model, *sets)
    assert "twice" in plan.run_error({"x": normal(2, 3), "axes": np.int64([3, -1])})


def test_a_rank_that_an_input_decides_needs_that_input_frozen(rlx):
    model = "g (float[1, 3] x, int64[K] axes) => (float[3] y) { y = Squeeze(x, axes) }"
    assert "--const axes=axes.npy" in rlx.compile_error(model)
    np.save(rlx.folder / "axes.npy", np.int32([0]))
    x = normal(1, 3)
    rlx.check(model, {"x": x}, expected={"y": x[0]}, flags=["--const", "axes=axes.npy"])


def test_squeeze_without_axes_follows_the_sizes_of_the_run(rlx):
    model = """g (float[N, 1, M] x) => (float[?] y, int64[?] dims) <int64[1] flat = {-1}> {
        squeezed = Squeeze(x)
        dims = Shape(squeezed)
        y = Reshape(squeezed, flat)
    }"""
    rlx.check(model, *({"x": normal(n, 1, m)} for n in (1, 2) for m in (1, 3)))


def test_squeeze_without_axes_cannot_change_the_rank_of_an_output(rlx):
    plan = rlx.check("g (float[N, 1] x) => (float[N] y) { y = Squeeze(x) }", {"x": normal(3, 1)})
    assert "--dim" in plan.run_error({"x": normal(1, 1)})


def test_computed_sizes_stay_symbols(rlx):
    model = """g (float[B, S, 12] x) => (float[B, S, 3, 4] y, float[S] positions)
    <int64[2] heads = {-1, 4}, int64 one = {1}, float zero = {0}, float step = {1}> {
        front = Shape<end = 2>(x)
        shape = Concat<axis = 0>(front, heads)
        y = Reshape(x, shape)
        length = Gather(front, one)
        limit = Cast<to = 1>(length)
        positions = Range(zero, limit, step)
    }"""
    outputs = rlx.check(model, {"x": normal(2, 5, 12)}).inspect()["outputs"]
    assert [output["shape"] for output in outputs] == [["B", "S", 3, 4], ["S"]]


def test_bad_reshape_fails_the_run(rlx):
    plan = rlx.compile("g (float[6] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }")
    for shape in ([-1, -1], [4, -1], [-2, -3], [6, 0], [2, 2], [2**62, 4]):
        assert "Reshape" in plan.run_error({"x": normal(6), "to": np.int64(shape)})


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_modes(rlx, mode):
    model = f"""g (float[H, W] x, int64[4] pads) => (float[?, ?] y) {{
        y = Pad<mode = "{mode}">(x, pads)
    }}"""

    def expected(inputs):
        pads = inputs["pads"].reshape(2, 2).T
        kept = tuple(slice(max(-front, 0), back if back < 0 else None) for front, back in pads)
        return {"y": np.pad(inputs["x"][kept], np.maximum(pads, 0), mode)}

    pad_sets = ([1, 2, 0, 3], [7, 0, 0, 11], [-1, 2, 1, -2], [0, 0, 0, 0])
    sets = [{"x": normal(3, 5), "pads": np.int64(pads)} for pads in pad_sets]
    rlx.check(model, *sets, {"x": normal(1, 2), "pads": np.int64([2, 1, 2, 1])}, expected=expected)


def test_old_opsets_take_attributes(rlx):
    model = """g (float[N, 6] x) => (float[?, ?] a, float[?, ?] b, float[1, ?, ?] c) {
        sliced = Slice<starts = [1], ends = [-1], axes = [0]>(x)
        padded = Pad<pads = [1, 0, 0, 1], value = 2.5>(sliced)
        a, b = Split<axis = 1, split = [3, 4]>(padded)
        c = Unsqueeze<axes = [0]>(b)
    }"""
    rlx.check(with_header(model, 9), {"x": normal(5, 6)})


def test_uneven_split(rlx):
    model = """g (float[N] x) => (float[?] a, float[?] b, float[?] c) {
        a, b, c = Split<num_outputs = 3>(x)
    }"""
    rlx.check(model, {"x": normal(7)}, {"x": normal(9)})


def test_tile_expand_and_fill(rlx):
    model = """g (float[N, 1] x, int64[2] sizes) => (float[?, ?] tiled, float[?, ?] expanded,
                                                     int32[?, ?] filled) {
        tiled = Tile(x, sizes)
        expanded = Expand(x, sizes)
        filled = ConstantOfShape<value = int32[1] {7}>(sizes)
    }"""
    sets = [(3, [3, 2]), (3, [1, 4]), (1, [2, 0])]
    plan = rlx.check(model, *({"x": normal(n, 1), "sizes": np.int64(sizes)} for n, sizes in sets))
    assert "negative" in plan.run_error({"x": normal(1, 1), "sizes": np.int64([2, -1])})


@pytest.mark.parametrize("element", ["float", "int32"])
def test_range(rlx, element):
    model = (
        f"g ({element} a, {element} b, {element} c) => ({element}[?] y) {{ y = Range(a, b, c) }}"
    )
    convert = np.float32 if element == "float" else np.int32
    triples = [(1, 8, 3), (10, 3.5, -2.5), (4, 4, 1), (5, 0, 1)]
    rlx.check(model, *(dict(zip("abc", map(convert, triple), strict=True)) for triple in triples))


@pytest.mark.parametrize("entries", ["three, rest, m", "m, rest", "n, m, rest", "m, n, four"])
def test_a_computed_size_of_zero_copies_an_extent(rlx, entries):
    text = f"""g (float[N, 3, 4, M] x) => (float[] y) {{
        n = Shape<end = 1>(x)
        m = Shape<start = 3>(x)
        shape = Concat<axis = 0>({entries})
        y = Reshape(x, shape)
    }}"""
    model = parse(text, three=[3], four=[12], rest=[-1])
    empty = (0, 0) if "four" in entries else (2, 0)
    rlx.check(model, *({"x": normal(n, 3, 4, m)} for n, m in [(2, 5), empty]))


def test_sizes_stay_plain_before_a_product(rlx):
    text = """g (float[B, T, 4] x) => (float[] y) {
        rows = Flatten<axis = 2>(x)
        front = Shape<end = 2>(x)
        shape = Concat<axis = 0>(front, rest)
        back = Reshape(rows, shape)
        y = MatMul(back, w)
    }"""
    plan = rlx.check(parse(text, rest=[-1], w=normal(4, 5)), {"x": normal(2, 3, 4)})
    assert plan.inspect()["outputs"][0]["shape"] == ["B", "T", 5]
    assert "allowzero" in plan.run_error({"x": normal(2, 0, 4)})


@pytest.mark.parametrize(
    ("dtype", "steps"),
    [
        (np.int64, "a = Mul(s, big)"),
        (np.int64, "p = Mul(s, prime) q = Mul(p, s) r = Mul(q, prime) a = Mul(r, prime)"),
        (np.int64, "p = Mul(s, s) q = Mul(p, p) a = Mul(q, q)"),
        (np.int64, "p = Concat<axis = 0>(s, big) a = ReduceProd(p)"),
        (np.int64, "a = Add(s, top)"),
        (np.int32, "a = Mul(s, big)"),
        (np.int32, "p = Mul(s, prime) a = Mul(p, s)"),
    ],
)
def test_a_hash_of_a_size_wraps_as_that_of_data(rlx, dtype, steps):
    top = np.iinfo(dtype).max
    numbers = {"big": top // 3 * 2 + 1, "prime": 1000003, "m": 1000, "top": top}
    constants = {name: np.array([value], dtype) for name, value in numbers.items()}

    def hashing(given, size):
        text = f"""g ({given}) => (a, rest, part, negative) {{
            {size} s = CastLike(size, m) {steps}
            rest = Mod(a, m) part = Div(a, prime) negative = Less(a, m) }}"""
        return parse(text, **constants)

    of_data = rlx.compile(hashing("int64[1] size", ""))
    rlx.check(
        hashing("float[N] x", "size = Shape(x)"),
        *({"x": normal(size)} for size in (0, 3, 5001)),
        expected=lambda inputs: of_data.run({"size": np.int64(inputs["x"].shape)}),
    )


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod = 1>"])
def test_an_empty_result_divides_nothing(rlx, operator):
    text = f"""g (int32[1] a, int32[1] b, float[N] x) => (int32[N] y, int32[N] z) {{
        size = Shape(x) as = Expand(a, size) bs = Expand(b, size)
        y = {operator}(a, bs)
        z = {operator}(as, zero)
    }}"""
    inputs = {"a": np.int32([6]), "b": np.int32([0]), "x": normal(0)}
    empty = np.int32([])
    plan = rlx.check(parse(text, zero=np.int32(0)), inputs, expected={"y": empty, "z": empty})
    assert "zero" in plan.run_error(inputs | {"x": normal(2)})


def test_squeeze_takes_an_empty_attribute_as_none(rlx):
    text = "g (float[3, 1, 2] x) => (float[] y) { y = Squeeze<axes: ints = []>(x) }"
    rlx.check(parse(text, 11), {"x": normal(3, 1, 2)})
