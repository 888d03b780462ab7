"""Compiles each program, checks it against JAX, and times the two in alternating rounds."""

import multiprocessing
import os
import runpy
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.cache import save_arrays
from tools.measure.compare.timing import keep_freed_memory, median_milliseconds
from tools.project.programs import Plan, call

EXAMPLES = Path(__file__).with_name("examples.py")


@dataclass(frozen=True)
class Settings:
    source: Path
    uses_onnx: bool
    seconds: float  # For each engine and program.
    rounds: int  # That share those seconds.


@dataclass(frozen=True)
class Result:
    name: str
    ours: float  # These two in milliseconds.
    theirs: float
    compile_seconds: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def _require_match(name: str, ours: list[Any], theirs: list[Any]) -> None:
    # An ONNX export may return the rest of a loop's carries too.
    for got, wanted in zip(ours[: len(theirs)], map(np.asarray, theirs), strict=True):
        # Rounding differences grow from trip to trip.
        share = {"float32": 1e-3, "float64": 1e-6}.get(wanted.dtype.name, 0)
        np.testing.assert_allclose(got, wanted, 0, share * np.abs(wanted).max(), err_msg=name)


def _measure(name: str, program: Any, settings: Settings, scratch: Path) -> Result:
    import jax

    function, arguments = program
    jax.config.update("jax_enable_x64", any(array.itemsize == 8 for array in arguments))
    compiled = jax.jit(function)
    model = settings.source.with_name(f"{name}.onnxtxt")
    if not settings.uses_onnx:
        model = scratch / "program.mlir"
        model.write_text(jax.export.export(compiled)(*arguments).mlir_module(), encoding="utf-8")
    plan, inputs = Plan(scratch / "program.plan"), scratch / "inputs.npz"
    start = time.perf_counter()
    call("rlxc", model, "-o", plan.path)
    compile_seconds = time.perf_counter() - start
    description = plan.inspect()
    names = [entry["name"] for entry in description["inputs"]]
    save_arrays(inputs, dict(zip(names, arguments, strict=True)))
    on_device = jax.device_put(arguments)
    outputs = plan.run(inputs)
    in_order = [outputs[entry["name"]] for entry in description["outputs"]]
    _require_match(name, in_order, jax.tree.leaves(compiled(*on_device)))

    ours, theirs = [], []
    seconds = settings.seconds / settings.rounds
    for _ in range(settings.rounds):
        report = plan.bench(inputs, 1, seconds)
        if not report["native_code"]:
            raise AssertionError(f"{name}: no machine code ran")
        ours.append(report["median_ms"])
        theirs.append(
            median_milliseconds(lambda: jax.block_until_ready(compiled(*on_device)), seconds)
        )
    return Result(name, statistics.median(ours), statistics.median(theirs), compile_seconds)


def _measure_pinned(names: list[str], settings: Settings) -> list[Result]:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), [max(os.sched_getaffinity(0))])
    keep_freed_memory()
    programs = runpy.run_path(str(settings.source))["PROGRAMS"]
    results = []
    print(f"{'program':22}{'rlx ms':>10}{'XLA ms':>10}{'ratio':>8}{'compile s':>11}")
    for name in names or programs:
        if settings.uses_onnx and not settings.source.with_name(f"{name}.onnxtxt").exists():
            continue
        with tempfile.TemporaryDirectory() as scratch:
            result = _measure(name, programs[name](), settings, Path(scratch))
        times = f"{result.ours:10.3f}{result.theirs:10.3f}{result.ratio:8.2f}"
        print(f"{name:22}{times}{result.compile_seconds:11.2f}", flush=True)
        results.append(result)
    return results


def measure(names: list[str], settings: Settings) -> list[Result]:
    """Prints a row for each program. With no names, it takes all that the source has."""
    # XLA sizes its pool once, by the cores that its process may use.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure_pinned, names, settings).result()
