"""Runs plans on the runtime of build-aarch64/, under qemu-user.

With `pytest -p on_aarch64`, this machine's rlxc still makes every plan, and each plain run is made
by the Arm runtime. `tools/dev test-aarch64` builds that and starts the tests so.
"""

import io
import subprocess
from pathlib import Path

import numpy as np
from in_process import NUMPY_TYPES, library

from harness import ROOT, TIMEOUT_SECONDS, Plan, ProgramError, load_arrays

BUILD = ROOT / "build-aarch64"
RUNNER = BUILD / "plan_runner"
# The oldest kind of CPU.
EMULATOR = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a53"]
RLX_UNAVAILABLE = 8
TYPE_NAMES = {number: name for name, number in NUMPY_TYPES.items()}

run_natively = Plan.run
counts = {"emulated": 0, "native": 0}


def build_runner():
    source = Path(__file__).with_name("plan_runner.cc")
    flags = ["-std=c++20", f"-I{ROOT}/runtime/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
    subprocess.run(["aarch64-linux-gnu-g++", source, "-o", RUNNER, *flags, "-lrlx"], check=True)


def encode(signature, arrays):
    """The runner's input; None where rlx-run would have to convert an array or refuse it."""
    parts = []
    indices = {entry["name"]: index for index, entry in enumerate(signature)}
    for name, value in arrays.items():
        array = np.asarray(value)
        if name not in indices or signature[indices[name]]["dtype"] != array.dtype.name:
            return None
        if array.dtype.name not in NUMPY_TYPES or not array.dtype.isnative:
            return None
        header = [indices[name], NUMPY_TYPES[array.dtype.name], array.ndim, *array.shape]
        parts += [np.array(header, np.int64).tobytes(), array.tobytes()]
    return b"".join(parts)


def read_array(stream):
    number, rank = np.frombuffer(stream.read(16), np.int64).tolist()
    shape = np.frombuffer(stream.read(8 * rank), np.int64)
    array = np.empty(shape, TYPE_NAMES.get(number, f"V{library().rlx_dtype_size(number)}"))
    stream.readinto(array.reshape(-1).view(np.uint8))
    return array


def run_emulated(plan, inputs, flags):
    """The outputs by name; None for a run that needs more than the runtime."""
    options = dict(zip(flags[::2], map(str, flags[1::2]), strict=False))
    if len(flags) % 2 != 0 or not set(options) <= {"--seed", "--threads"}:
        return None
    description = plan.inspect()
    arrays = load_arrays(inputs) if isinstance(inputs, Path) else inputs or {}
    request = encode(description["inputs"], arrays)
    if request is None:
        return None
    arguments = [plan.path, options.get("--seed", "0"), options.get("--threads", "0")]
    command = [*EMULATOR, RUNNER, *arguments]
    result = subprocess.run(command, input=request, capture_output=True, timeout=TIMEOUT_SECONDS)
    if result.returncode == RLX_UNAVAILABLE:
        return None
    if result.returncode != 0:
        raise ProgramError(f"{result.stderr.decode()}on aarch64: status {result.returncode}")
    stream = io.BytesIO(result.stdout)
    return {output["name"]: read_array(stream) for output in description["outputs"]}


def run(plan, inputs=None, *flags):
    outputs = run_emulated(plan, inputs, flags)
    counts["native" if outputs is None else "emulated"] += 1
    return run_natively(plan, inputs, *flags) if outputs is None else outputs


def pytest_configure():
    build_runner()
    Plan.run = run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"{counts['emulated']} runs were on aarch64; {counts['native']} needed the native rlx-run"
    )
