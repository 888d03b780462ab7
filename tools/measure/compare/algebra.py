"""Times float64 products beside NumPy, and the factorizations beside LAPACK, on one core."""

import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import scipy.linalg

from models.cache import Array
from tools.measure.compare import limits, timing
from tools.measure.compare.accuracy import MismatchError
from tools.project.programs import Plan, call

SIDE = 512
_TYPES = {"float32": "float", "float64": "double"}
_HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.rlx" : 1]>'


@dataclass(frozen=True)
class Result:
    name: str
    ours: float  # Milliseconds, as are the others.
    theirs: float
    least: float | None  # That the FMA peak and the memory's bandwidth allow a product.


@dataclass(frozen=True)
class _Case:
    name: str
    nodes: str  # They make `y`, and perhaps `u` and `v`.
    inputs: dict[str, Array]
    peer: Callable[[], Any]  # Gives `y`, but for signs.
    outputs: str = "y"
    flops: int | None = None


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape)


def _product(name: str, a: Array, b: Array, transposes: bool = False) -> _Case:
    nodes = "y = Gemm<transA = 1>(a, b)" if transposes else "y = MatMul(a, b)"
    left = a.T if transposes else a
    y = np.asarray(left @ b)
    peer = partial(np.matmul, left, b, out=y)
    return _Case(name, nodes, {"a": a, "b": b}, peer, flops=2 * y.size * left.shape[-1])


def _products() -> Iterator[_Case]:
    yield _product("512³", _normal(512, 512), _normal(512, 512))
    yield _product("1000³, transposed", _normal(1000, 1000), _normal(1000, 1000), transposes=True)
    yield _product("64 of 64³", _normal(64, 64, 64), _normal(64, 64, 64))
    large = _normal(4096, 4096)
    yield _product("4096² by vector", large, _normal(4096))
    yield _product("vector by 4096²", _normal(4096), large)


def _factorizations(dtype: str) -> Iterator[_Case]:
    a = _normal(SIDE, SIDE).astype(dtype)
    definite = a @ a.T / SIDE + np.eye(SIDE, dtype=dtype)
    # Given the order that it works in, LAPACK only copies its input, as a plan does.
    f, symmetric = np.asfortranarray(a), np.asfortranarray(definite)
    potrf, getrf, syevd, gesdd = scipy.linalg.get_lapack_funcs(
        ["potrf", "getrf", "syevd", "gesdd"], [a]
    )
    trsm = scipy.linalg.get_blas_funcs("trsm", [a])

    def case(name: str, results: str, given: dict[str, Array], peer: Callable[[], Any]) -> _Case:
        nodes = f"{results} = ai.rlx.{name}({', '.join(given)})"
        return _Case(f"{name}, {dtype}", nodes, given, peer, results)

    yield case("Cholesky", "y", {"a": definite}, lambda: potrf(symmetric, lower=1)[0])
    yield case("LU", "y, u", {"a": a}, lambda: getrf(f)[0])
    yield case("QR", "u, y", {"a": a}, lambda: scipy.linalg.qr(f, check_finite=False)[1])
    yield case("Eigh", "y, v", {"a": definite}, lambda: syevd(symmetric, lower=1)[0])
    yield case("Svd", "y, u, v", {"a": a}, lambda: gesdd(f)[1])
    given = {"a": definite, "b": a}
    yield case("TriangularSolve", "y", given, lambda: trsm(1, symmetric, f, lower=1))


def _compile(case: _Case, folder: Path) -> Plan:
    declared = ", ".join(
        f"{_TYPES[array.dtype.name]}{list(array.shape)} {name}"
        for name, array in case.inputs.items()
    )
    model = folder / "model.onnxtxt"
    model.write_text(f"{_HEADER} g ({declared}) => ({case.outputs}) {{ {case.nodes} }}")
    plan = Plan(folder / "model.plan")
    call("rlxc", model, "-o", plan.path)
    return plan


def _time(case: _Case, seconds: float, rounds: int, rates: limits.Limits) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        plan = _compile(case, Path(scratch))
        inputs = Path(scratch) / "inputs.npz"
        np.savez(inputs, allow_pickle=False, **case.inputs)
        y, expected = plan.run(inputs, "--threads", 1)["y"], case.peer()
        bound = 8 * SIDE * np.finfo(y.dtype).eps * np.abs(expected).max()
        if not np.abs(y - expected).max() <= bound:
            raise MismatchError(f"{case.name} gives another answer than its peer")
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(plan.bench(inputs, 1, seconds / rounds)["median_ms"])
            theirs.append(timing.median_milliseconds(case.peer, seconds / rounds))
    least = None
    if case.flops is not None:
        moved = y.nbytes + sum(array.nbytes for array in case.inputs.values())
        # The peak is measured in float32, of which a vector holds twice as many.
        least = rates.least_milliseconds(2 * case.flops, moved)
    return Result(case.name, statistics.median(ours), statistics.median(theirs), least)


def _measure_pinned(seconds: float, rounds: int) -> list[Result]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    timing.keep_freed_memory()
    rates = limits.measure(1)
    groups = (_products(), _factorizations("float64"), _factorizations("float32"))
    return [_time(case, seconds, rounds, rates) for group in groups for case in group]


def measure(seconds: float, rounds: int) -> list[Result]:
    """`seconds` are for each engine and workload, and the rounds share them."""
    # A BLAS sizes its pool when it is loaded, so this takes a fresh process.
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, one_thread), ProcessPoolExecutor(1, spawn) as process:
        return process.submit(_measure_pinned, seconds, rounds).result()
