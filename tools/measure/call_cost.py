"""Times a run of a tiny model from C, from Python, and in ONNX Runtime."""

import argparse
import functools
import json
import os
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import rlxc
from tools.project.programs import call

_MODEL = """<ir_version: 10, opset_import: ["" : 21]>
tiny (float[1, 4] x, float[1, 4] y) => (float[1, 4] z) { z = Add(x, y) }"""
# Short rounds, so that the median is one that the system left alone.
_CALLS = 100
ROUNDS = 2000
_LIMIT_MICROSECONDS = 5


def measure() -> dict[str, float]:
    """The microseconds of each call. The one from C is timed by rlx-bench."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    source = onnx.parser.parse_model(_MODEL).SerializeToString()
    inputs = {name: np.ones((1, 4), np.float32) for name in "xy"}
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "tiny.plan"
        model = rlxc.compile(source, plan, cache=False)
        in_c = 1e3 * json.loads(call("rlx-bench", plan, "--json"))["median_ms"]
    session = rlxc.InferenceSession(source, cache=False)
    peer = onnxruntime.InferenceSession(source)
    calls: dict[str, Callable[[], object]] = {
        "rlxc.Model.run": functools.partial(model.run, inputs),
        "rlxc.InferenceSession.run": functools.partial(session.run, None, inputs),
        "onnxruntime.InferenceSession.run": functools.partial(peer.run, None, inputs),
    }
    timers = {name: timeit.Timer(run) for name, run in calls.items()}
    rounds = [{name: timers[name].timeit(_CALLS) for name in calls} for _ in range(ROUNDS)]
    return {"rlx_session_run": in_c} | {
        name: statistics.median(times[name] for times in rounds) / _CALLS * 1e6 for name in calls
    }


def main() -> int:
    argparse.ArgumentParser(prog="tools/dev time-python", description=__doc__).parse_args()
    times = measure()
    added = times["rlxc.Model.run"] - times["rlx_session_run"]
    for name, time in times.items():
        print(f"{name:34}{time:6.2f} us")
    print(f"Python adds {added:.2f} us; the goal is under {_LIMIT_MICROSECONDS}")
    return 0 if added < _LIMIT_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
