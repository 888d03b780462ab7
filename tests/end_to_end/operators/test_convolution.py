"""Convolution, pooling and the normalizations that go with them."""

import re

import numpy as np
import pytest

from harness import normal, parse


def image(rank, channels, element="float"):
    return f"{element}[N,{channels},{','.join('DHW'[-rank:])}] x"


def batch_statistics(channels):
    return {
        "scale": normal(channels, seed=1),
        "shift": normal(channels, seed=2),
        "mean": normal(channels, seed=3),
        "variance": np.abs(normal(channels, seed=4)) + 0.5,
    }


@pytest.mark.parametrize(
    ("operator", "shape", "filters", "attributes"),
    [
        ("Conv", (2, 3, 17, 14), (20, 3, 7, 7), "strides = [2, 2], pads = [3, 3, 3, 3]"),
        ("Conv", (1, 8, 9, 9), (5, 8, 1, 1), "strides = [2, 1]"),
        ("Conv", (2, 4, 31), (6, 2, 3), "group = 2, dilations = [3], pads = [4, 0]"),
        ("Conv", (1, 2, 5, 6, 7), (3, 2, 2, 3, 2), 'auto_pad = "SAME_UPPER"'),
        (
            "Conv",
            (1, 19, 8, 9),
            (19, 1, 3, 3),
            'group = 19, strides = [2, 2], auto_pad = "SAME_LOWER"',
        ),
        ("Conv", (1, 4, 8, 9), (8, 1, 3, 3), 'group = 4, auto_pad = "VALID"'),
        ("Conv", (2, 32, 14, 13), (40, 32, 3, 3), "pads = [1, 0, 1, 2]"),
        ("ConvTranspose", (2, 3, 4, 5), (3, 4, 2, 2), "strides = [2, 2]"),
        ("ConvTranspose", (1, 4, 9), (4, 3, 16), "strides = [8], pads = [4, 4]"),
        (
            "ConvTranspose",
            (1, 4, 5, 4),
            (4, 3, 3, 3),
            "group = 2, strides = [3, 2], pads = [1, 2, 1, 0], output_padding = [2, 1]",
        ),
        (
            "ConvTranspose",
            (1, 2, 4, 5),
            (2, 2, 3, 2),
            "strides = [1, 3], dilations = [2, 2], pads = [5, 4, 0, 1]",
        ),
        ("ConvTranspose", (1, 2, 3, 3), (2, 2, 3, 3), 'strides = [2, 2], auto_pad = "SAME_UPPER"'),
        ("ConvTranspose", (1, 2, 3, 3), (2, 2, 3, 3), "strides = [3, 2], output_shape = [10, 6]"),
        ("ConvTranspose", (1, 2, 3, 4, 2), (2, 3, 2, 3, 1), "strides = [2, 2, 2]"),
    ],
)
def test_convolutions(rlx, operator, shape, filters, attributes):
    groups = 2 if "group = 2" in attributes else 1
    outputs = filters[0] if operator == "Conv" else filters[1] * groups
    x = image(len(shape) - 2, shape[1])
    body = f"=> (float[] y) {{ y = {operator}<{attributes}>(x, w, bias) }}"
    inputs = {"x": normal(*shape)}
    weights = normal(*filters, seed=1)
    rlx.check(parse(f"g ({x}) {body}", w=weights, bias=normal(outputs)), inputs, atol=2e-4)
    given = f"g ({x}, float{list(filters)} w) {body}"
    rlx.check(parse(given, bias=normal(outputs)), {**inputs, "w": weights}, atol=2e-4)


@pytest.mark.parametrize(("element", "dtype"), [("double", np.float64), ("float16", np.float16)])
def test_convolution_takes_other_types(rlx, element, dtype):
    x = normal(1, 1, 9, dtype=dtype)
    weights = normal(1, 1, 3, dtype=dtype)
    model = parse(f"g ({image(1, 1, element)}) => ({element}[] y) {{ y = Conv(x, w) }}", w=weights)
    exact = np.correlate(x.ravel().astype(np.float64), weights.ravel().astype(np.float64))
    rlx.check(model, {"x": x}, expected={"y": exact.astype(dtype).reshape(1, 1, 7)}, rtol=2e-3)


def residual_block():
    text = """g (float[1,32,12,12] x) => (float[] y) <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
        first = Conv(x, narrow)
        padded = Pad(first, pads)
        second = Conv(padded, wide)
        normalized = BatchNormalization(second, scale, shift, mean, variance)
        sum = Add(normalized, first)
        y = Relu(sum) }"""
    weights = {"narrow": normal(32, 32, 1, 1) / 6, "wide": normal(32, 32, 3, 3) / 17}
    return parse(text, **weights, **batch_statistics(32))


@pytest.mark.parametrize("flags", [(), ("--no-winograd",)])
def test_a_residual_block_is_only_its_convolutions(rlx, flags):
    rlx.check(residual_block(), {"x": normal(1, 32, 12, 12)}, flags=flags, atol=1e-4)
    printed = rlx.print_ir(residual_block(), *flags)
    assert not any(f" {name}" in printed for name in ["elementwise", "fused", "pad"])


def test_winograd_stores_more_weights_unless_it_is_turned_off(rlx):
    plain = rlx.compile(residual_block(), "--no-winograd").path.stat().st_size
    assert rlx.compile(residual_block()).path.stat().st_size > 2 * plain


@pytest.mark.parametrize(
    ("node", "filters", "extents"),
    [
        ("Conv<pads = [15, 15], dilations = [3]>", (64, 64, 11), "L"),
        ("Conv<strides = [2]>", (128, 128, 4), "L"),
        ("Conv", (96, 64, 5, 1), "L, 1"),
        ("Conv<pads = [3, 0, 3, 0]>", (64, 64, 7, 1), "L, 17"),
        ("Conv<pads = [0, 3, 0, 3]>", (64, 64, 1, 7), "17, L"),
        ("ConvTranspose<strides = [4], pads = [2, 2]>", (128, 32, 8), "L"),
    ],
)
def test_tiles_along_one_axis_serve_long_and_short_inputs(rlx, node, filters, extents):
    inputs, outputs = filters[:2] if "Transpose" in node else filters[1::-1]
    text = f"""g (float[N, {inputs}, {extents}] x) => (float[] y) {{
        sums = {node}(x, w, bias)  y = LeakyRelu(sums) }}"""
    model = parse(text, w=normal(*filters, seed=1) / 16, bias=normal(outputs))

    def given(length):
        return normal(2, inputs, *map(int, extents.replace("L", str(length)).split(",")))

    spoiled = given(300)
    spoiled[1, 5].flat[100] = np.nan
    plan = rlx.check(model, {"x": given(333)}, {"x": given(5)}, {"x": spoiled}, atol=5e-5)
    plain = rlx.compile(model, "--no-winograd")
    assert plan.path.stat().st_size > 2 * plain.path.stat().st_size


@pytest.mark.parametrize(
    ("attributes", "filters"),
    [("pads = [3, 5], dilations = [2]", (1, 32, 7)), ("pads = [1, 0, 1, 2]", (3, 32, 3, 3))],
)
def test_a_few_outputs_are_summed_from_a_product(rlx, attributes, filters):
    rank = len(filters) - 2
    text = f"g ({image(rank, filters[1])}) => (float[] y) {{ y = Conv<{attributes}>(x, w, bias) }}"
    model = parse(text, w=normal(*filters, seed=1), bias=normal(filters[0]))
    rlx.check(model, {"x": normal(2, filters[1], *(9, 21)[-rank:])}, atol=1e-4)
    assert " conv<" not in rlx.print_ir(model)


@pytest.mark.parametrize(
    ("norm", "extents"),
    [
        ("InstanceNormalization", (50_000,)),
        ("InstanceNormalization", (5, 7)),
        ("GroupNormalization<num_groups = 4>", (6, 9)),
    ],
)
def test_norms_of_channels_stay_channels_last(rlx, norm, extents):
    rank = len(extents)
    text = f"""g ({image(rank, 2)}) => (float[] y) {{
        wide = Conv(x, first)  even = {norm}(wide, scale, shift)  y = Conv(even, second) }}"""
    weights = {"first": normal(32, 2, *[1] * rank), "second": normal(5, 32, *[1] * rank)}
    weights |= {"scale": normal(32, seed=1), "shift": normal(32, seed=2)}
    x = normal(2, 2, *extents) + 10

    wide = np.einsum("nc...,oc->no...", x.astype(np.float64), weights["first"].reshape(32, 2))
    groups = wide.reshape(2, 4 if "Group" in norm else 32, -1)
    even = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    even = even.reshape(2, 32, -1) * weights["scale"][:, None] + weights["shift"][:, None]
    y = (weights["second"].reshape(5, 32) @ even).reshape(2, 5, *extents).astype(np.float32)
    model = parse(text, **weights)
    rlx.check(model, {"x": x}, expected={"y": y}, atol=1e-4)
    printed = rlx.print_ir(model)
    assert printed.count("transpose<") == 2
    # An image that was made in parts of the batch or of the channels would take one thread.
    assert not re.search(rf"group<item_axis=(0|{rank + 1})>.*float32\[N, [HW]", printed)


@pytest.mark.parametrize(
    "nodes",
    [
        'even = Pad<mode = "reflect">(wide, pads)',
        """groups = Reshape(wide, grouped)  normalized = InstanceNormalization(groups, ones, zeros)
        shape = Shape(wide)  even = Reshape(normalized, shape)""",
    ],
    ids=["reflection", "PyTorch's group norm"],
)
def test_images_stay_channels_last(rlx, nodes):
    text = f"""g ({image(2, 2)}) => (float[] y)
        <int64[8] pads = {{0, 0, 1, 2, 0, 0, 3, 1}}, int64[3] grouped = {{0, 2, -1}},
         float[2] ones = {{1, 1}}, float[2] zeros = {{0, 0}}> {{
        wide = Conv(x, first)  {nodes}  y = Conv(even, second) }}"""
    model = parse(text, first=normal(16, 2, 1, 1), second=normal(5, 16, 1, 1))
    rlx.check(model, {"x": normal(2, 2, 6, 7)}, atol=1e-4)
    assert rlx.print_ir(model).count("transpose<") == 2


def test_a_window_larger_than_the_input_is_refused(rlx):
    model = parse("g (float[1,1,W] x) => (float[] y) { y = Conv(x, w) }", w=normal(1, 1, 5))
    assert "doesn't fit" in rlx.compile(model).run_error({"x": normal(1, 1, 3)})


@pytest.mark.parametrize(
    ("node", "rank"),
    [
        ("MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", 2),
        ("MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, dilations = [2, 1]>", 2),
        ('MaxPool<kernel_shape = [2], auto_pad = "SAME_LOWER">', 1),
        ("AveragePool<kernel_shape = [3, 2, 2], pads = [1, 0, 1, 1, 1, 0]>", 3),
        (
            "AveragePool<kernel_shape = [3], strides = [3], pads = [1, 1], "
            "ceil_mode = 1, count_include_pad = 1>",
            1,
        ),
        ("LpPool<kernel_shape = [2, 2], p = 3>", 2),
        ("GlobalAveragePool", 2),
        ("GlobalMaxPool", 3),
        ("GlobalLpPool", 1),
        ("LRN<size = 3, alpha = 0.5, bias = 2.0>", 2),
    ],
)
def test_pooling(rlx, node, rank):
    model = f"g ({image(rank, 11)}) => (float[] y) {{ y = {node}(x) }}"
    rlx.check(
        model, *({"x": normal(2, 11, *extents[-rank:])} for extents in [(5, 8, 9), (4, 7, 6)])
    )


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices(rlx, order):
    attributes = f"kernel_shape = [2, 3], pads = [1, 0, 0, 1], storage_order = {order}"
    model = f"g ({image(2, 3)}) => (float[] y, int64[] i) {{ y, i = MaxPool<{attributes}>(x) }}"
    rlx.check(model, {"x": normal(2, 3, 5, 6)})


def test_max_pool_takes_bytes(rlx):
    model = "g (int8[1,2,9] x) => (int8[] y) { y = MaxPool<kernel_shape = [2], pads = [1, 1]>(x) }"
    rlx.check(model, {"x": (normal(1, 2, 9) * 40).astype(np.int8)})


def test_batch_normalization_in_training_mode(rlx):
    text = """g (float[N,3,W] x) => (float[] y, float[] m, float[] v) {
        y, m, v = BatchNormalization<training_mode = 1>(x, scale, shift, mean, variance) }"""
    rlx.check(parse(text, **batch_statistics(3)), {"x": normal(4, 3, 5)})


def test_max_unpool_puts_the_maxima_back(rlx):
    model = """g (float[N,2,4,6] x) => (float[] y) {
        maxima, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(maxima, places) }"""
    rlx.check(model, {"x": normal(3, 2, 4, 6)})


@pytest.mark.parametrize(("order", "transposes"), [("0, 2, 1", 1), ("2, 1, 0", None)])
def test_patches_become_tokens_without_a_transpose(rlx, order, transposes):
    text = f"""g (float[N,3,8,8] x) => (float[] y) <int64[3] shape = {{0, 5, -1}}> {{
        patches = Conv<strides = [4, 4]>(x, w)
        flat = Reshape(patches, shape)
        y = Transpose<perm = [{order}]>(flat) }}"""
    model = parse(text, w=normal(5, 3, 4, 4))
    rlx.check(model, {"x": normal(2, 3, 8, 8)}, atol=1e-4)
    assert transposes in (None, rlx.print_ir(model).count("transpose<"))


@pytest.mark.parametrize("opset", [7, 9])
def test_old_batch_normalization_trains_if_it_has_those_outputs(rlx, opset):
    text = """g (float[N, 3, 4] x) => (float[] y) {
        y, m, v, sm, sv = BatchNormalization(x, scale, bias, mean, variance) }"""
    given = {name: normal(3, seed=seed) for seed, name in enumerate(["scale", "bias", "mean"])}
    rlx.check(parse(text, opset, variance=np.float32([1, 2, 3]), **given), {"x": normal(5, 3, 4)})
