"""Checks and times rlx beside its peers. A ratio is the fastest peer's median time over ours."""

import argparse
import dataclasses
import json
import os
import sys
from pathlib import Path

from models.registry import parse_names
from tools.measure.compare import machine, peers, timing


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="tools/dev compare", description=__doc__)
    parser.add_argument("names", nargs="*", help="models or groups; default: models loops")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2][:cores], metavar="N")
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=peers.PEERS)
    parser.add_argument("--seconds", type=float, default=3, help="for each engine and workload")
    parser.add_argument("--rounds", type=int, default=5, help="that share those seconds")
    parser.add_argument("--flags", default="", help="for rlxc, as in --flags='--dim batch=1'")
    parser.add_argument(
        "--baseline", type=Path, metavar="FOLDER", help="also time the programs of another build"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    names = parse_names(parser, options.names or ["models", "loops"])
    if not all(1 <= threads <= cores for threads in options.threads):
        parser.error(f"--threads must be from 1 to {cores}, the cores at hand")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    baseline = options.baseline and options.baseline.resolve()
    for program in ("rlxc", "rlx-bench") if baseline else ():
        if not (baseline / program).is_file():
            parser.error(f"--baseline: {baseline} has no {program}; give a build's bin folder")

    description = f"{machine.processor()}; {machine.versions(options.peers)}"
    print(description, flush=True)
    settings = timing.Settings(
        options.peers, options.seconds, options.rounds, options.flags, baseline
    )
    tables = timing.compare(names, options.threads, settings)
    if options.json:
        results = {
            "machine": description,
            "tables": [dataclasses.asdict(table) for table in tables],
        }
        options.json.write_text(json.dumps(results, indent=2) + "\n")
    return 1 if any(table.failures for table in tables) else 0


if __name__ == "__main__":
    sys.exit(main())
