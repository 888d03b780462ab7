import numpy as np
import pytest

from harness import normal, parse

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
IMAGES = [{"x": normal(2, 8, 5, 7)}, {"x": normal(1, 8, 9, 4)}]


def resizes(attributes, scales, element="float", shape="N, 8, H, W"):
    """One Resize for each mapping and each list of scales."""
    lines = [
        f'y{mapping}{index} = Resize<coordinate_transformation_mode = "{mapping}", {attributes}>'
        f"(x, , scales{index})"
        for mapping in MAPPINGS
        for index in range(len(scales))
    ]
    outputs = ", ".join(f"{element}[] {line.split()[0]}" for line in lines)
    text = f"g ({element}[{shape}] x) => ({outputs}) {{ {' '.join(lines)} }}"
    return parse(text, **{f"scales{index}": np.float32(one) for index, one in enumerate(scales)})


@pytest.mark.parametrize(
    "attributes",
    [
        'nearest_mode = "round_prefer_floor"',
        'nearest_mode = "round_prefer_ceil"',
        'nearest_mode = "floor"',
        'nearest_mode = "ceil"',
        'mode = "linear"',
        'mode = "cubic"',
        'mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1',
    ],
)
def test_modes(rlx, attributes):
    rlx.check(resizes(attributes, [[1, 1, 2, 4], [1, 1, 0.75, 1.7]]), *IMAGES)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialias(rlx, mode):
    text = f"""g (float[N, 3, H, W] x, int64[2] sizes) => (float[] y) {{
        y = Resize<mode = "{mode}", antialias = 1, exclude_outside = 1, axes = [2, 3]>(x, , , sizes)
    }}"""
    x = normal(2, 3, 20, 17)
    rlx.check(text, {"x": x, "sizes": np.int64([6, 9])}, {"x": x, "sizes": np.int64([7, 30])})


def test_channels_last_bytes(rlx):
    x = np.random.default_rng(0).integers(0, 256, (1, 5, 6, 3), dtype=np.uint8)
    rlx.check(resizes('mode = "nearest"', [[1, 3, 0.5, 1]], "uint8", "1, 5, 6, 3"), {"x": x})


def test_linear_rounds_integers(rlx):
    text = """g (uint8[2] x) => (uint8[] y) <int64[1] sizes = {4}> {
        y = Resize<mode = "linear">(x, , , sizes)
    }"""
    rlx.check(text, {"x": np.uint8([0, 255])}, expected={"y": np.uint8([0, 64, 191, 255])})


def test_run_time_scales_keep_images_apart(rlx):
    text = (
        'g (float[N, C, H, W] x, float[4] s) => (float[] y) { y = Resize<mode = "linear">(x, , s) }'
    )
    x = normal(2, 2, 3, 4)
    x[1] = np.nan
    plan = rlx.check(text, {"x": x, "s": np.float32([1, 1, 1.5, 0.6])})
    assert "not positive" in plan.run_error({"x": x, "s": np.float32([1, 1, 0, 1])})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "call"),
    [
        (7, "Upsample<{}, scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (9, "Upsample<{}>(x, up)"),
        (10, "Resize<{}>(x, down)"),
    ],
)
def test_old_opsets(rlx, opset, call, mode):
    call = call.format(f'mode = "{mode}"')
    text = f"g (float[N, 8, H, W] x) => (float[] y) {{ y = {call} }}"
    scales = {"up": np.float32([1, 1, 3, 2.5]), "down": np.float32([1, 1, 0.6, 2])}
    rlx.check(parse(text, opset, **scales), *IMAGES)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("declared", "shape", "sizes"),
    [
        ("1, 3, 600, 800", (1, 3, 600, 800), [1, 3, 40, 50]),
        ("N, C, H, W", (2, 2, 500, 700), [2, 2, 31, 47]),
        ("1, H, W, 3", (1, 600, 800, 3), [1, 40, 50, 3]),
    ],
)
def test_antialiasing_takes_less_memory_than_its_input(rlx, mode, declared, shape, sizes):
    axes = [axis for axis in range(4) if shape[axis] != sizes[axis]]
    text = f"""g (float[{declared}] x) => (float[] y) {{
        y = Resize<mode = "{mode}", antialias = 1, axes = {axes}>(x, , , sizes)
    }}"""
    inputs = {"x": normal(*shape)}
    plan = rlx.check(parse(text, sizes=[sizes[axis] for axis in axes]), inputs)
    assert plan.bench(inputs)["arena_bytes"] < inputs["x"].nbytes
