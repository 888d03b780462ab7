"""Times models through ONNX Runtime's provider beside their plans, in alternating runs.

The provider must take each whole. ONNX Runtime rewrites a graph before it offers it, so its plan
may differ from the one that rlxc makes of the file.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

import rlxc
import rlxc.provider
from models.cache import load_arrays
from models.registry import BENCHMARK_MODELS, ensure, parse_names

_LIMIT = 1.05
_LEAST_PAIRS = 4
# Longer than either engine's idle threads spin.
_PAUSE_SECONDS = 0.1


def _seconds(run: Callable[[], object], threads: int) -> float:
    if threads > 1:
        time.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _measure(name: str, threads: int, seconds: float) -> tuple[float, float]:
    """The plan's milliseconds, and the provider's time over the plan's."""
    import onnxruntime

    folder = ensure(name)
    inputs = load_arrays(folder.inputs())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [rlxc.provider.get_ep_name()]
    session = onnxruntime.InferenceSession(folder.model, options, providers, enable_fallback=0)
    model = rlxc.compile(folder.model, threads=threads)
    expected = model.run(inputs)
    for found, wanted in zip(session.run(list(expected), inputs), expected.values(), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())

    pairs: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while len(pairs) < _LEAST_PAIRS or time.perf_counter() < end:
        plan = _seconds(lambda: model.run(inputs), threads)
        pairs.append((plan, _seconds(lambda: session.run(None, inputs), threads)))
    ratio = statistics.median(provided / plan for plan, provided in pairs)
    return 1e3 * statistics.median(plan for plan, _ in pairs), ratio


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev time-provider", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: the six networks")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=5, help="for each model")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    rlxc.provider.register()
    ratios = []
    for name in parse_names(parser, options.names or BENCHMARK_MODELS):
        milliseconds, ratio = _measure(name, options.threads, options.seconds)
        print(f"{name:16}plan {milliseconds:8.2f} ms   provider / plan {ratio:.3f}", flush=True)
        ratios.append(ratio)
    return 0 if max(ratios) <= _LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
