import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import normal, parse

BOXES = np.float32([[0, 0, 15, 11], [3.3, 2.1, 9.7, 4.4], [-6, -3, 5, 30], [4, 4, 4, 4]])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(rlx, mode, padding):
    call = f'GridSample<mode = "{mode}", padding_mode = "{padding}"'
    text = f"""g (float[N, C, H, W] x, float[N, A, B, 2] grid) => (float[] y, float[] aligned) {{
        y = {call}>(x, grid)
        aligned = {call}, align_corners = 1>(x, grid)
    }}"""
    rlx.check(text, {"x": normal(2, 3, 5, 4), "grid": normal(2, 6, 7, 2) * 2})


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
def test_roi_align(rlx, mode, ratio, mapping):
    text = f"""g (float[N, 3, H, W] x, float[R, 4] rois, int64[R] images) => (float[] y) {{
        y = RoiAlign<mode = "{mode}", sampling_ratio = {ratio}, output_height = 2, output_width = 3,
            spatial_scale = 0.5, coordinate_transformation_mode = "{mapping}">(x, rois, images)
    }}"""
    inputs = {"x": normal(2, 3, 6, 8), "rois": BOXES, "images": np.int64([0, 1, 1, 0])}
    plan = rlx.check(text, inputs, {**inputs, "rois": BOXES[:0], "images": np.int64([])})
    assert "RoiAlign" in plan.run_error({**inputs, "images": np.int64([0, 1, -1, 0])})


def test_max_roi_pool(rlx):
    text = """g (float[N, 3, H, W] x, float[R, 5] rois) => (float[] y) {
        y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, rois)
    }"""
    rois = np.hstack([np.float32([[0], [1], [1], [0]]), BOXES])
    rlx.check(text, {"x": normal(2, 3, 6, 8), "rois": rois})


def test_deformable_convolution(rlx):
    text = """g (float[N, 6, H, W] x, float[N, 24, A, B] offset, float[N, 12, A, B] mask)
        => (float[] y) {
        y = DeformConv<group = 3, offset_group = 2, pads = [1, 0, 0, 1], strides = [2, 1],
            dilations = [1, 2]>(x, w, offset, bias, mask)
    }"""
    model = parse(text, w=normal(3, 2, 3, 2), bias=normal(3))
    inputs = {"x": normal(2, 6, 4, 4), "offset": normal(2, 24, 2, 3), "mask": normal(2, 12, 2, 3)}
    rlx.check(model, inputs, expected={"y": ReferenceEvaluator(model).run(None, inputs)[0]})


def test_columns_to_image(rlx):
    text = """g (float[N, 12, L] x, int64[2] image) => (float[] y) <int64[2] block = {2, 3}> {
        y = Col2Im<pads = [1, 0, 0, 2], strides = [2, 1], dilations = [1, 2]>(x, image, block)
    }"""
    plan = rlx.check(text, {"x": normal(2, 12, 12), "image": np.int64([5, 6])})
    assert "Col2Im" in plan.run_error({"x": normal(2, 12, 11), "image": np.int64([5, 6])})


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_takes_little_memory_for_a_box_far_larger_than_the_image(rlx, mode):
    text = f"""g (float[1, 16, 60, 60] x, float[R, 4] rois, int64[R] images) => (float[] y) {{
        y = RoiAlign<mode = "{mode}", output_height = 7, output_width = 7>(x, rois, images)
    }}"""
    corners = np.random.default_rng(0).uniform(-5, 55, (20, 2))
    rois = np.hstack([corners, corners + np.linspace(0.1, 40, 40).reshape(20, 2)])
    rois[:4] = [[0, 0, 60, 60], [-200, -150, 300, 400], [0.5, 0.5, 28.5, 14.5], [9, 9, 9, 30]]
    x = normal(1, 16, 60, 60) - np.arange(16, dtype="f").reshape(16, 1, 1) / 2
    inputs = {"x": x, "rois": np.float32(rois), "images": np.zeros(20, np.int64)}
    plan = rlx.check(text, inputs, atol=1e-4)
    assert plan.bench(inputs)["arena_bytes"] < (200 if mode == "max" else 100) * x.nbytes
