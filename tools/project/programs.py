"""Calls to the built programs, for the demo and the comparisons."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.cache import Array, load_arrays
from tools.project.setup.environment import ROOT

BIN = Path(os.environ.get("RLX_BIN", ROOT / "build" / "bin")).resolve()

Argument = str | Path | int | float


class ProgramError(Exception):
    """A program failed; the message is what it wrote to standard error."""


def call(
    program: str, *arguments: Argument, launcher: Sequence[str] = (), programs: Path = BIN
) -> str:
    """The standard output of the program of that name in the folder `programs`."""
    command = [*launcher, str(programs / program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise ProgramError(result.stderr.strip() or f"{program}: status {result.returncode}")
    return result.stdout


@dataclass(frozen=True)
class Plan:
    """A plan in a scratch folder; outputs are written beside it."""

    path: Path
    programs: Path = BIN

    def run(self, inputs: Path, *flags: Argument) -> dict[str, Array]:
        outputs = self.path.with_suffix(".outputs.npz")
        call("rlx-run", self.path, "-i", inputs, "-o", outputs, *flags, programs=self.programs)
        return load_arrays(outputs)

    def bench(self, inputs: Path, threads: int, seconds: float) -> dict[str, Any]:
        flags: list[Argument] = ["--threads", threads, "--seconds", seconds, "--json"]
        report = call("rlx-bench", self.path, "-i", inputs, *flags, programs=self.programs)
        return dict(json.loads(report))

    def inspect(self) -> dict[str, Any]:
        return dict(json.loads(call("rlx-inspect", self.path, "--json", programs=self.programs)))
