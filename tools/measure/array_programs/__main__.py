"""Checks and times array programs on one core. A ratio is XLA's median time over ours."""

import argparse
import statistics
import sys
from pathlib import Path

from tools.measure.array_programs import timing
from tools.project.programs import ProgramError


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev compare-programs", description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument(
        "--source", type=Path, default=timing.EXAMPLES, help="a Python file that defines PROGRAMS"
    )
    parser.add_argument(
        "--onnx", action="store_true", help="compile NAME.onnxtxt beside it, not what JAX exports"
    )
    parser.add_argument("--seconds", type=float, default=0.6, help="for each engine and program")
    parser.add_argument("--rounds", type=int, default=3, help="that share those seconds")
    options = parser.parse_args()
    settings = timing.Settings(options.source, options.onnx, options.seconds, options.rounds)
    try:
        results = timing.measure(options.names, settings)
    except (ProgramError, AssertionError) as error:
        print(f"compare-programs: {error}", file=sys.stderr)
        return 1
    mean = statistics.geometric_mean(result.ratio for result in results)
    print(f"Geometric mean of the ratios: {mean:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
