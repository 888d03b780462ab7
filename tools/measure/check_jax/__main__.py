"""Checks jax2onnx's exports and the ai.rlx operators against JAX, and times a Kalman filter."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from tools.measure.compare.accuracy import MismatchError
from tools.project.programs import ProgramError

_PARTS = ["exports", "operators", "kalman"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-jax", description=__doc__)
    parser.add_argument("--only", choices=_PARTS, help="one part of the checks")
    parser.add_argument("--untimed", action="store_true", help="on a busy machine: no timing")
    options = parser.parse_args()
    # XLA sizes its thread pool from the affinity, so this comes before JAX is imported.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in [options.only] if options.only else _PARTS:
            part = importlib.import_module(f"tools.measure.check_jax.{name}")
            for case in part.cases():
                try:
                    report = f"ok, error {case.check(Path(scratch)):.1e}"
                except (ProgramError, MismatchError) as error:
                    failures += 1
                    print(f"{case.name:20}FAILED: {error}", flush=True)
                    continue
                if name == "kalman" and not options.untimed:
                    ours, theirs = part.milliseconds(case, Path(scratch))
                    report += f"; {ours:.2f} ms, JAX {theirs:.2f} ms"
                print(f"{case.name:20}{report}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
