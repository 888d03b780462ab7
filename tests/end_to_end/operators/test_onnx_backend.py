"""ONNX's own node tests, from the `onnx` package.

A test that onnx_backend_refusals.txt lists must be refused with that message. All others must pass.
`tools/dev check-onnx` runs those of the newest package.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness import BIN, COMPILE_FLAGS, Plan, assert_outputs, onnx_runtime

PACKAGED = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
BUNDLED = BIN.parent / "onnx-node-tests"
FOLDER = Path(os.environ.get("RLX_NODE_TESTS", BUNDLED if BUNDLED.exists() else PACKAGED))
LIST = Path(__file__).with_name("onnx_backend_refusals.txt")
REFUSALS = dict(
    line.split(maxsplit=1) for line in LIST.read_text().splitlines() if line and line[0] != "#"
)
# Their expected values are draws from NumPy's generator, so only types and shapes can agree.
RANDOM = re.compile("test_bernoulli|test_training_dropout(?!_zero_ratio)")
# Their expected values have a rounding error of 1.9e-7 where the exact answer is 0.
NOISY = {"test_dft_inverse", "test_dft_inverse_opset19"}
# Up to onnx 1.22 these contradict ONNX's own text. Newer packages expect what ONNX Runtime gives.
MENDED_LATER = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}
# From onnx 1.24 it counts what a last window hangs over the padding by, unlike earlier packages,
# ONNX Runtime and PyTorch.
OVERHANGING = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# ONNX leaves a float beyond an integer's range undefined. What these expect of one is whatever the
# version of ml_dtypes gave that made them.
OVERFLOWING = re.compile("test_cast(like)?_FLOAT(16)?_to_U?INT[24]")


NAMES = sorted(folder.name for folder in FOLDER.iterdir())


def read_arrays(data_set, kind, values):
    """As a file holds them: a sequence's are NAME.0 and so on; an empty optional is left out."""
    readers = {
        "tensor_type": (onnx.TensorProto, onnx.numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, onnx.numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, onnx.numpy_helper.to_optional),
    }
    arrays = {}
    for index, value in enumerate(values):
        message, convert = readers[value.type.WhichOneof("value")]
        content = convert(message.FromString((data_set / f"{kind}_{index}.pb").read_bytes()))
        if isinstance(content, list):
            arrays |= {f"{value.name}.{position}": one for position, one in enumerate(content)}
        elif content is not None:
            arrays[value.name] = content
    return arrays


def storable(array):
    """A type that NumPy lacks travels as void."""
    if array.dtype.hasobject:
        return array.astype(str)
    return array if array.dtype.isbuiltin == 1 else array.view(f"V{array.dtype.itemsize}")


def compile_freezing_ranks(rlx, model, inputs):
    """Takes the compiler's advice to freeze inputs that decide a rank, and removes those inputs."""
    plan = Plan(rlx, rlx.new_path(".plan"))
    flags = [*COMPILE_FLAGS]
    while (result := rlx.call("rlxc", model, "-o", plan.path, *flags, status=None)).returncode:
        assert result.returncode == 1
        names = re.findall(r"--const (\S+)=", result.stderr) if "rank" in result.stderr else []
        if not names:
            return None, result.stderr
        for name in names:
            path = rlx.new_path(".npy")
            np.save(path, inputs.pop(name))
            flags += ["--const", f"{name}={path}"]
    return plan, None


@pytest.mark.parametrize("name", NAMES)
def test_node(rlx, name):
    folder = FOLDER / name
    graph = onnx.load(folder / "model.onnx").graph
    if "cuda" in COMPILE_FLAGS and "string" in onnx.printer.to_text(graph).partition("{")[0]:
        pytest.skip("a CUDA plan takes no strings")
    settings = json.loads(path.read_text()) if (path := folder / "data.json").exists() else {}
    for data_set in sorted(folder.glob("test_data_set_*")):
        given = read_arrays(data_set, "input", graph.input)
        inputs = {key: storable(array) for key, array in given.items()}
        plan, refusal = compile_freezing_ranks(rlx, folder / "model.onnx", inputs)
        if name in REFUSALS:
            assert REFUSALS[name] in (refusal or plan.run_error(inputs))
            continue
        assert plan, refusal
        actual = plan.run(inputs, "--threads", 1)
        expected = read_arrays(data_set, "output", graph.output)
        if name == OVERHANGING or (name in MENDED_LATER and "RLX_NODE_TESTS" not in os.environ):
            expected = onnx_runtime(folder / "model.onnx", given)
        if OVERFLOWING.match(name):
            wanted = expected["output"]
            fits = wanted.astype(np.float32) == given["input"]
            actual["output"] = actual["output"][fits]
            expected["output"] = wanted[fits]
            assert fits.sum() >= 4
        if RANDOM.match(name):
            actual, expected = (
                {key: np.zeros_like(array) for key, array in arrays.items()}
                for arrays in (actual, expected)
            )
        rtol, atol = settings.get("rtol", 1e-3), settings.get("atol", 1e-7)
        if any(array.dtype.name == "bfloat16" for array in expected.values()):
            rtol = max(rtol, 2**-6)  # As in ONNX's runner.
        assert_outputs(actual, expected, rtol, 1e-6 if name in NOISY else atol)


def test_refusals_are_few_and_current():
    assert set(REFUSALS) <= set(NAMES)
    assert len(REFUSALS) <= 0.01 * len(NAMES)
