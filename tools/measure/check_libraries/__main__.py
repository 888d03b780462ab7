"""Runs each library on ONNX Runtime, and then on rlxc: in its place, or as its provider."""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from models.cache import Arrays, load_arrays
from tools.measure.check_libraries.scenarios import SCENARIOS
from tools.project.setup.environment import ensure_libraries

_LAST_LINES = 12


class CheckError(Exception):
    pass


def _packages_without_onnx_runtime(folder: Path) -> Path:
    """Links to this Python's packages, for one that is started with -S."""
    folder.mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith("onnxruntime"):
            (folder / entry.name).symlink_to(entry)
    return folder


def _outputs(python: list[str], paths: list[Path], name: str, *provider: str) -> Arrays:
    path = os.pathsep.join([*map(str, paths), os.environ["PYTHONPATH"]])
    variables = {**os.environ, "PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "outputs.npz")
        command = [*python, "-m", f"{__package__}.scenarios", name, str(file), *provider]
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        if result.returncode != 0:
            raise CheckError("\n  ".join(["it fails:", *result.stderr.splitlines()[-_LAST_LINES:]]))
        return load_arrays(file)


def _largest_error(ours: Arrays, theirs: Arrays) -> float:
    errors = [0.0]
    for name, expected in theirs.items():
        found, is_float = ours[name], expected.dtype.kind == "f"
        if found.shape != expected.shape or not (is_float or np.array_equal(found, expected)):
            raise CheckError(f"its {name} is {found}, but {expected} on ONNX Runtime")
        if is_float:
            errors.append(np.abs(found - expected).max() / np.abs(expected).max())
    return float(np.max(errors))


def _check(name: str, libraries: Path, packages: Path) -> str:
    scenario, python = SCENARIOS[name], [sys.executable]
    if scenario.uses_provider:
        theirs = _outputs(python, [libraries], name, "CPUExecutionProvider")
        ours = _outputs(python, [libraries], name, "RlxExecutionProvider")
    else:
        theirs = _outputs(python, [libraries], name)
        ours = _outputs([*python, "-S", "-m", "rlxc.onnxruntime"], [libraries, packages], name)
    error = _largest_error(ours, theirs)
    if not error <= scenario.tolerance:
        raise CheckError(f"error {error:.1e} of the largest value, over {scenario.tolerance:.0e}")
    way = "through the provider" if scenario.uses_provider else "with no ONNX Runtime"
    return f"matches {way}, within {error:.1e} of the largest value"


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-libraries", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SCENARIOS))
    names = parser.parse_args().names or list(SCENARIOS)
    for name in set(names) - SCENARIOS.keys():
        parser.error(f'no library is named "{name}"; choose from {", ".join(SCENARIOS)}')
    libraries, failures = ensure_libraries(), 0
    with tempfile.TemporaryDirectory() as scratch:
        packages = _packages_without_onnx_runtime(Path(scratch, "packages"))
        for name in names:
            try:
                print(f"{name}: {_check(name, libraries, packages)}", flush=True)
            except CheckError as error:
                print(f"{name}: {error}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
