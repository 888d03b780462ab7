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
_ROUNDS = 2000
_LIMIT_MICROSECONDS = 5


def _microseconds(run: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(run, number=_CALLS, repeat=_ROUNDS)) / _CALLS * 1e6


def main() -> int:
    argparse.ArgumentParser(prog="tools/dev time-python", description=__doc__).parse_args()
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
    ours = _microseconds(functools.partial(model.run, inputs))
    times = {
        "rlx_session_run, from C": in_c,
        "rlxc.Model.run": ours,
        "rlxc.InferenceSession.run": _microseconds(functools.partial(session.run, None, inputs)),
        "onnxruntime.InferenceSession.run": _microseconds(
            functools.partial(peer.run, None, inputs)
        ),
    }
    for name, time in times.items():
        print(f"{name:34}{time:6.2f} us")
    print(f"Python adds {ours - in_c:.2f} us; the goal is under {_LIMIT_MICROSECONDS}")
    return 0 if ours - in_c < _LIMIT_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
