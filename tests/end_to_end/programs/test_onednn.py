"""Plans made with --kernels onednn or --precision bf16."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

from harness import BIN, assert_outputs, normal, onnx_runtime, parse

MODULE = BIN.parent / "lib" / "librlx_onednn.so"
ONEDNN = ["--kernels", "onednn"]

needs_module = pytest.mark.skipif(not MODULE.exists(), reason="the oneDNN module was not built")


def bfloat16_values(*shape, seed=0):
    return normal(*shape, seed=seed).astype(ml_dtypes.bfloat16).astype(np.float32)


def layers(values=normal):
    text = """g (float[B,S,48] x) => (float[B,S,48] y, float[B,S,40] wide) {
      product = MatMul(x, up)
      biased = Add(product, bias)
      wide = Tanh(biased)
      narrow = MatMul(wide, down)
      sum = Add(narrow, x)
      y = Relu(sum)
    }"""
    return parse(text, up=values(48, 40) / 8, bias=normal(40), down=values(40, 48) / 8)


def convolution(attributes, weights):
    axes = ",".join("DHW"[: weights.ndim - 2])
    text = f"""g (float[N,16,{axes}] x) => (float[N,24,{axes.lower()}] y)
        <float low = {{-1}}, float high = {{2}}> {{
      sums = Conv <{attributes}> (x, w, bias)
      y = Clip(sums, low, high)
    }}"""
    return parse(text, w=weights / 8, bias=normal(24))


@needs_module
def test_a_nan_passes_a_clamp(rlx):
    x = normal(1, 16, 5, 5)
    x[0, 3, 0, 0] = np.nan
    plan = rlx.check(convolution("group = 1", normal(24, 16, 3, 3)), {"x": x}, flags=ONEDNN)
    assert np.isnan(plan.run({"x": x})["y"]).sum() == 24
    assert np.isnan(rlx.compile(layers(), *ONEDNN).run({"x": normal(1, 2, 48) * np.nan})["y"]).all()


@needs_module
def test_matmuls_with_epilogues_at_any_size(rlx):
    sizes = [(1, 1), (3, 500), (2, 0)]
    plan = rlx.check(layers(), *({"x": normal(*size, 48)} for size in sizes), flags=ONEDNN)
    inputs = {"x": normal(3, 500, 48)}
    assert_outputs(plan.run(inputs, "--threads", 3), onnx_runtime(layers(), inputs))


@needs_module
@pytest.mark.parametrize(
    ("attributes", "weights", "image"),
    [
        ("pads = [1, 1, 1, 1]", (24, 16, 3, 3), (9, 11)),
        ("strides = [2, 3], pads = [0, 2, 1, 0], dilations = [2, 1]", (24, 16, 2, 3), (12, 10)),
        ("group = 2, pads = [2, 2, 2, 2]", (24, 8, 5, 5), (7, 6)),
        ("strides = [2]", (24, 16, 4), (31,)),
        ("pads = [1, 0, 1, 0, 1, 1]", (24, 16, 2, 3, 2), (4, 5, 6)),
    ],
)
def test_convolutions(rlx, attributes, weights, image):
    model = convolution(attributes, normal(*weights))
    rlx.check(model, {"x": normal(2, 16, *image)}, flags=ONEDNN, atol=1e-4)


@needs_module
def test_bfloat16_is_exact_on_operands_that_it_holds(rlx):
    model = convolution("pads = [1, 1, 1, 1]", bfloat16_values(24, 16, 3, 3))
    rlx.check(model, {"x": bfloat16_values(2, 16, 9, 11)}, flags=["--precision", "bf16"], atol=1e-4)


@needs_module
def test_bfloat16_rounds_the_weights(rlx):
    inputs = {"x": normal(2, 30, 48)}
    exact = onnx_runtime(layers(), inputs)
    rounded = rlx.compile(layers(), "--precision", "bf16").run(inputs)
    assert_outputs(rounded, exact, atol=0.03)
    assert np.abs(rounded["y"] - exact["y"]).max() > 1e-4


def test_a_missing_module_is_named(rlx, tmp_path):
    plan = rlx.compile(layers(), *ONEDNN)
    np.savez(tmp_path / "inputs.npz", x=normal(1, 2, 48))
    (tmp_path / "bin").mkdir()
    program = shutil.copy(BIN / "rlx-run", tmp_path / "bin")
    result = subprocess.run(
        [program, plan.path, "-i", tmp_path / "inputs.npz"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "librlx_onednn.so" in result.stderr
    assert "--kernels onednn" in result.stderr
