"""The least time that a workload could take here: its work over the machine's measured rates."""

import ctypes
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from models.cache import ModelFolder, load_arrays

_TRIPS = 10_000_000
_BYTES_READ = 512 << 20  # Well past any last-level cache.
_REPEATS = 5


@dataclass(frozen=True)
class Limits:
    flops_per_second: float
    bytes_per_second: float

    def least_milliseconds(self, flops: float, bytes_moved: float) -> float:
        return 1e3 * max(flops / self.flops_per_second, bytes_moved / self.bytes_per_second)


def _best_rate(work: Callable[[int], float], threads: int) -> float:
    cores = sorted(os.sched_getaffinity(0))

    def pinned(index: int) -> float:
        # Linux may otherwise leave two threads on one core for all of so short a run.
        os.sched_setaffinity(0, {cores[index]})
        return work(index)

    best = 0.0
    with ThreadPoolExecutor(threads) as pool:  # ctypes releases the interpreter's lock.
        for _ in range(_REPEATS):
            start = time.perf_counter()
            done = sum(pool.map(pinned, range(threads)))
            best = max(best, done / (time.perf_counter() - start))
    return best


def _build_loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch) / "limits.so"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        # GCC's tuning for some processors splits a chain of fused multiply-adds.
        flags.append("-mtune=generic")
        source = Path(__file__).with_suffix(".c")
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", binary], check=True)
        library = ctypes.CDLL(str(binary))
    library.multiplyAdd.argtypes = [ctypes.c_size_t]
    library.readAll.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.multiplyAdd.restype = library.readAll.restype = ctypes.c_double
    return library


def bandwidth_meter(threads: int) -> Callable[[], float]:
    """A function that measures bytes read a second. It keeps its memory between calls."""
    library = _build_loops()
    data = np.ones((threads, _BYTES_READ // 4 // threads), np.float32)
    skip = -data.ctypes.data % 64  # So that no load straddles two cache lines.
    return lambda: _best_rate(
        lambda row: library.readAll(data[row].ctypes.data + skip, data[row].nbytes - skip),
        threads,
    )


def measure(threads: int) -> Limits:
    library = _build_loops()
    flops = _best_rate(lambda _: library.multiplyAdd(_TRIPS), threads)
    return Limits(flops, bandwidth_meter(threads)())


def _node_flops(node: dict[str, Any]) -> int:
    def shapes(key: str) -> list[list[int]]:
        return [next(iter(entry.values())) for entry in node[key]]

    operator = node.get("op_name")
    if operator not in ("MatMul", "MatMulInteger", "Gemm", "Conv", "LSTM", "GRU", "RNN"):
        return 0
    inputs = shapes("input_type_shape")
    result = shapes("output_type_shape")[0]
    if operator == "Conv":
        return 2 * math.prod(result) * math.prod(inputs[1][1:])
    if operator == "Gemm":  # Whether or not the first operand is transposed.
        return 2 * math.prod(inputs[0]) * result[1]
    if operator.startswith("MatMul"):
        return 2 * math.prod(result) * inputs[0][-1]
    return 2 * math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))


def count_flops(folder: ModelFolder) -> int:
    """Two for each multiply of the matrix products, convolutions and recurrent cells as written.

    Shapes and trip counts come from a profile of one run, and the count is kept beside the model.
    """
    record = folder.path / "flops.txt"
    if not record.exists():
        with tempfile.TemporaryDirectory() as scratch:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.log_severity_level = 3
            options.enable_profiling = True
            options.profile_file_prefix = f"{scratch}/profile"
            # A packed weight's shape is missing from the profile.
            options.add_session_config_entry("session.disable_prepacking", "1")
            session = onnxruntime.InferenceSession(str(folder.model), options)
            session.run(None, load_arrays(folder.inputs()))
            events = json.loads(Path(session.end_profiling()).read_text())
        record.write_text(str(sum(_node_flops(event.get("args", {})) for event in events)))
    return int(record.read_text())
