"""Checks Flax networks, an optax step, the ai.rlx operators and jax2onnx's exports against JAX."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from tools.measure.compare.accuracy import MismatchError
from tools.project.programs import ProgramError

_PARTS = ["networks", "operators", "kalman", "exports"]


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
                print(f"{case.name:20}{report}", flush=True)
                if hasattr(part, "timings") and not options.untimed:
                    for timing in part.timings(case, Path(scratch)):
                        failures += timing.is_slower
                        print(f"{'':20}{timing}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
