"""Compiles, runs and times the bundled models, showing each command so that it can be repeated."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import onnx

from models.cache import load_arrays
from tools.project.programs import BIN

_SCRATCH = Path("build/demo")
_SHADES = " .:+#"


def _show(program: str, *arguments: str | Path) -> None:
    command = [os.path.relpath(BIN / program), *map(str, arguments)]
    print(f"\n$ {shlex.join(command)}", flush=True)
    subprocess.run(command, check=True)


def _compile_and_run(name: str, *run_flags: str) -> Path:
    """Returns the file of outputs."""
    folder = Path("models") / name
    plan = _SCRATCH / f"{name}.plan"
    outputs = _SCRATCH / f"{name}.npz"
    _show("rlxc", folder / "model.onnx", "-o", plan)
    _show("rlx-run", plan, "-i", folder / "inputs.npz", "-o", outputs, *run_flags)
    return outputs


def _time(name: str) -> None:
    inputs = Path("models") / name / "inputs.npz"
    _show("rlx-bench", _SCRATCH / f"{name}.plan", "-i", inputs, "--seconds", "0.5")


def _digits() -> None:
    print("\nA convolutional network reads ten handwritten digits.")
    probabilities = load_arrays(_compile_and_run("digits"))["probabilities"]
    images = load_arrays(Path("models/digits/inputs.npz"))["images"][:, 0]
    shades = (images * (len(_SHADES) - 1)).round().astype(int)
    print()
    for rows in shades.transpose(1, 0, 2):
        print("".join(_SHADES[shade] for shade in rows.ravel()))
    print("".join(f"{digit:^8}" for digit in probabilities.argmax(1)))
    print("".join(f"{confidence:^8.0%}" for confidence in probabilities.max(1)))
    _time("digits")


def _writer() -> None:
    print("\nA small recurrent network imitates Python's manual. Its sampling loop is one plan.")
    text = load_arrays(_compile_and_run("writer", "--seed", "1"))["text"].tobytes().decode()
    metadata = {
        item.key: item.value for item in onnx.load("models/writer/model.onnx").metadata_props
    }
    print(f"\n{textwrap.fill(metadata['prompt'] + text, 80)}")
    _time("writer")


def main() -> int:
    _SCRATCH.mkdir(parents=True, exist_ok=True)
    try:
        _digits()
        _writer()
    except subprocess.CalledProcessError:
        return 1  # The program has said why.
    return 0


if __name__ == "__main__":
    sys.exit(main())
