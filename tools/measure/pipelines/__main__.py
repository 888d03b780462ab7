"""Checks pipelines against their own predictors, and times them on one thread."""

import argparse
import gc
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import rlxc
from tools.measure.pipelines import engines
from tools.measure.pipelines.workloads import LARGER, ROWS, WORKLOADS, Workload

_PEERS = ("ONNX Runtime", "Predictor")
_COLUMNS = ("rlx", *_PEERS, "TL2cgen")
_TOLERANCE = 1e-5
_LEAST_SECONDS = 0.02


def disagreement(workload: Workload) -> str:
    """Of the model as it was exported. Empty where scores agree, and labels too unless they tie."""
    labels, scores = (
        rlxc.compile(workload.model, cache=False, threads=1).run(workload.inputs).values()
    )
    expected = getattr(workload.predictor, workload.method)(workload.rows).reshape(scores.shape)
    if not (error := np.abs(scores - expected).max()) <= _TOLERANCE:
        return f"its scores differ by {error:.2g}"
    ranked = np.sort(expected if expected.shape[1] > 1 else np.hstack([expected, -expected]))
    is_clear = ranked[:, -1] - ranked[:, -2] > 2 * _TOLERANCE
    wrong = (labels.ravel() != workload.predictor.predict(workload.rows)) & is_clear
    return f"{wrong.sum()} of its labels differ" if wrong.any() else ""


def _seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < _LEAST_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(made: Mapping[str, engines.Engine], rows: int, rounds: int) -> dict[str, float]:
    """Seconds, as the median of rounds in which the engines take turns, after one to warm up."""
    calls = {name: engine(rows) for name, engine in made.items()}
    gc.collect()
    turns = [{name: _seconds(call) for name, call in calls.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(turn[name] for turn in turns[1:]) for name in calls}


def table(times: Mapping[str, Mapping[str, float]], scale: float) -> str:
    lines = [
        f"| Pipeline | {' | '.join(_COLUMNS)} | Ratio |",
        "|---|" + "---:|" * (len(_COLUMNS) + 1),
    ]
    ratios = []
    for name, seconds in times.items():
        ratios.append(min(seconds[peer] for peer in _PEERS if peer in seconds) / seconds["rlx"])
        values = [seconds[column] * scale if column in seconds else None for column in _COLUMNS]
        cells = [
            "" if one is None else f"{float(f'{one:.3g}'):,g}" for one in [*values, ratios[-1]]
        ]
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    mean = statistics.geometric_mean(ratios)
    return "\n".join([*lines, "", f"Geometric mean of the ratios: {mean:.2f}.", ""])


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev check-pipelines", description=__doc__)
    known = WORKLOADS | LARGER
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no pipeline {', '.join(sorted(unknown))}")
    times: dict[int, dict[str, dict[str, float]]] = {ROWS: {}, 1: {}}
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        for name in options.names or WORKLOADS:
            workload = known[name]()
            if problem := disagreement(workload):
                print(f"{name}: {problem}", file=sys.stderr)
                return 1
            made = {"rlx": engines.rlx(workload), "Predictor": engines.native(workload)}
            if name in WORKLOADS:  # The others' dense rows would take it gigabytes.
                made["ONNX Runtime"] = engines.onnx_runtime(workload)
            if compiled := engines.tl2cgen(workload, Path(folder)):
                made["TL2cgen"] = compiled
            for rows, of_rows in times.items():
                of_rows[name] = measure(made, rows, options.rounds)
    print(f"Milliseconds for {ROWS:,} rows:\n\n{table(times[ROWS], 1e3)}")
    print(f"Microseconds for one row:\n\n{table(times[1], 1e6)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
