"""Drives the built programs as a user would. Tests get a `Programs` from the `rlx` fixture.

def test_relu(rlx):
    model = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
    rlx.check(model, {"x": normal(7)}, {"x": normal(100)})
"""

import functools
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

ROOT = Path(__file__).resolve().parents[3]
BIN = Path(os.environ.get("RLX_BIN", ROOT / "build" / "bin")).resolve()
TIMEOUT_SECONDS = 300


@functools.cache
def cuda_architecture():
    """The one that tests compile for, since each takes NVRTC's time: that of the GPU, if any."""
    if "RLX_TEST_CUDA_ARCH" in os.environ or not shutil.which("nvidia-smi"):
        return os.environ.get("RLX_TEST_CUDA_ARCH", "sm_80")
    query = ["nvidia-smi", "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return "sm_" + answer.stdout.strip().replace(".", "") if answer.returncode == 0 else "sm_80"


# Given to every compilation that must succeed: "--target cuda" runs the whole suite on a GPU.
COMPILE_FLAGS = shlex.split(os.environ.get("RLX_COMPILE_FLAGS", ""))
if "cuda" in COMPILE_FLAGS:
    COMPILE_FLAGS += ["--cuda-arch", cuda_architecture()]


def normal(*shape, seed=0, dtype=np.float32):
    """Seeded standard normal values; the shape is part of the seed."""
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(dtype)


def with_header(text, opset=21):
    """ONNX text, given a header if it is a bare graph."""
    if "opset_import" in text:
        return text
    domains = f'"" : {opset}, "ai.rlx" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3'
    return f"<ir_version: 10, opset_import: [{domains}]>\n{text}"


def parse(text, opset=21, **weights):
    """A ModelProto from ONNX text, with each named array as an initializer."""
    model = onnx.parser.parse_model(with_header(text, opset))
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return model


def load_arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def onnx_runtime(model, inputs):
    """ONNX Runtime's outputs by name, with its rewrites off, since some of them change results."""
    if isinstance(model, str):
        model = parse(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options)
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    arrays |= {name: one.astype(object) for name, one in arrays.items() if one.dtype.kind == "U"}
    values = session.run(None, arrays)
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def assert_outputs(actual, expected, rtol=1e-4, atol=1e-5):
    """Names, shapes, types and integers must match exactly; floats within the tolerance."""
    assert sorted(actual) == sorted(expected)
    for name, value in expected.items():
        want = np.asarray(value)
        got = actual[name]
        if got.dtype.kind == "V" and got.dtype.itemsize == want.dtype.itemsize:
            got = got.view(want.dtype)  # A type that NumPy lacks travels as void.
        if got.dtype.kind == "U" and want.dtype.kind in "UO":
            got, want = got.astype(object), want.astype(object)  # Their widths are no matter.
        assert got.dtype == want.dtype, f"{name}: type {got.dtype}, expected {want.dtype}"
        assert got.shape == want.shape, f"{name}: shape {got.shape}, expected {want.shape}"
        if "float" in want.dtype.name:
            np.testing.assert_allclose(
                got.astype(np.float64), want.astype(np.float64), rtol, atol, err_msg=name
            )
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


class ProgramError(AssertionError):
    """A program ended with a status other than the one that the test expected."""


@dataclass
class Plan:
    programs: "Programs"
    path: Path

    def _input_flags(self, inputs):
        if not inputs:
            return []
        if isinstance(inputs, Path):
            return ["-i", inputs]
        path = self.programs.new_path(".npz")
        np.savez(path, **inputs)
        return ["-i", path]

    def run(self, inputs=None, *flags):
        """The outputs by name. `inputs` is a dictionary of arrays or an .npz file."""
        outputs = self.programs.new_path(".npz")
        if "--seed" not in flags:
            flags += ("--seed", 0)  # A test must not depend on chance.
        self.programs.call("rlx-run", self.path, *self._input_flags(inputs), "-o", outputs, *flags)
        return load_arrays(outputs)

    def run_error(self, inputs=None, *flags):
        """The message of a run that must fail with status 1."""
        arguments = [self.path, *self._input_flags(inputs), *flags]
        return self.programs.call("rlx-run", *arguments, status=1).stderr

    def bench(self, inputs=None, *flags):
        arguments = [self.path, *self._input_flags(inputs), "--seconds", "0.01", "--json", *flags]
        return json.loads(self.programs.call("rlx-bench", *arguments).stdout)

    def inspect(self):
        return json.loads(self.programs.call("rlx-inspect", self.path, "--json").stdout)


class Programs:
    """The programs, at work in one scratch folder. A model is ONNX text, a ModelProto or a Path."""

    def __init__(self, folder):
        self.folder = folder
        self._file_count = 0

    def new_path(self, suffix):
        self._file_count += 1
        return self.folder / f"{self._file_count}{suffix}"

    def call(self, program, *arguments, status=0, environment=None):
        """Runs a program, which must end with `status` (None: any status, but not a signal)."""
        command = [str(BIN / program), *map(str, arguments)]
        result = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            cwd=self.folder,
            env={**os.environ, **(environment or {})},
            timeout=TIMEOUT_SECONDS,
        )
        if result.returncode < 0 or status not in (None, result.returncode):
            raise ProgramError(
                f"{result.stderr}{' '.join(command)}: status {result.returncode}, not {status}"
            )
        return result

    def save(self, model):
        if isinstance(model, Path):
            return model
        if isinstance(model, str):
            path = self.new_path(".onnxtxt")
            path.write_text(with_header(model), encoding="utf-8")
        else:
            path = self.new_path(".onnx")
            onnx.save(model, path)
        return path

    def compile(self, model, *flags):
        plan = Plan(self, self.new_path(".plan"))
        defaults = [] if "--target" in flags else COMPILE_FLAGS
        self.call("rlxc", self.save(model), "-o", plan.path, *defaults, *flags)
        return plan

    def compile_error(self, model, *flags):
        """The message of a compilation that must fail with status 1 and leave no plan."""
        plan = self.new_path(".plan")
        message = self.call("rlxc", self.save(model), "-o", plan, *flags, status=1).stderr
        assert not plan.exists()
        return message

    def print_ir(self, model, *flags):
        plan = self.new_path(".plan")
        return self.call("rlxc", self.save(model), "-o", plan, "--print-ir", *flags).stdout

    def pass_names(self, *flags):
        """Those of the target that the flags choose, in order."""
        arguments = ["model.onnx", "-o", "model.plan", "--skip-pass", "none", *flags]
        message = self.call("rlxc", *arguments, status=2).stderr
        return message.partition("the passes: ")[2].splitlines()[0].split(", ")

    def check(self, model, *input_sets, expected=None, flags=(), rtol=1e-4, atol=1e-5):
        """Checks the model with and without -O0 on each set of inputs; returns the optimized plan.

        A plan with machine code is checked without it too.

        `expected` is a dictionary of outputs or a function from inputs to one. Without it, ONNX
        Runtime gives the answer.
        """
        plans = [self.compile(model, "-O0", *flags), self.compile(model, *flags)]
        for inputs in input_sets or [{}]:
            if expected is None:
                outputs = onnx_runtime(model, inputs)
            else:
                outputs = expected(inputs) if callable(expected) else expected
            for plan in plans:
                assert_outputs(plan.run(inputs), outputs, rtol, atol)
            if os.access(plans[-1].path, os.X_OK):
                assert_outputs(plans[-1].run(inputs, "--native-code", "never"), outputs, rtol, atol)
        return plans[-1]
