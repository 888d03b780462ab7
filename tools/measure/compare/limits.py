"""The least time that a workload could take here: its work over the machine's measured rates."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_TRIPS = 10_000_000
_BYTES_READ = 512 << 20  # Well past any last-level cache.
_REPEATS = 5


@dataclass(frozen=True)
class Limits:
    flops_per_second: float
    bytes_per_second: float
    byte_operations_per_second: float  # In products of 8-bit integers.

    def least_milliseconds(
        self, flops: float, bytes_moved: float, byte_operations: float = 0
    ) -> float:
        computing = (
            flops / self.flops_per_second + byte_operations / self.byte_operations_per_second
        )
        return 1e3 * max(computing, bytes_moved / self.bytes_per_second)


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
    library.multiplyAdd.argtypes = library.multiplyBytes.argtypes = [ctypes.c_size_t]
    library.readAll.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    for loop in (library.multiplyAdd, library.multiplyBytes, library.readAll):
        loop.restype = ctypes.c_double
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
    byte_operations = _best_rate(lambda _: library.multiplyBytes(_TRIPS), threads)
    return Limits(flops, bandwidth_meter(threads)(), byte_operations)
