"""Times workloads at one thread count, in alternating rounds, after checking their outputs."""

import ctypes
import os
import shlex
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from models.cache import load_arrays
from models.registry import ensure
from tools.measure.compare import limits, peers
from tools.measure.compare.accuracy import MismatchError, require_right_answer
from tools.measure.compare.table import OURS, Row, Table
from tools.project.programs import Plan, ProgramError, call

_LEAST_RUNS = 3
_IDLE_POLL_SECONDS = 0.02
_IDLE_POLLS = 100


def _keep_freed_memory() -> None:
    """Spares the peers a page fault on each page of each output, which triples some XLA times."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8  # The parameters' numbers in <malloc.h>.
    for parameter, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(parameter, value)


def _wait_until_idle() -> None:
    """Returns once the peers' threads, which live in this process, have stopped spinning."""
    for _ in range(_IDLE_POLLS):
        before = time.process_time()
        time.sleep(_IDLE_POLL_SECONDS)
        if time.process_time() - before < _IDLE_POLL_SECONDS / 10:
            return
    print("warning: a peer's threads are still busy", file=sys.stderr)


def _median_milliseconds(run: peers.Run, seconds: float) -> float:
    run()  # As in rlx-bench, the first run of a round is not counted.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < _LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def _load_peers(
    name: str, threads: int, names: list[str], reference: peers.OnnxRuntime
) -> dict[str, peers.Run]:
    runs = {}
    for peer in names:
        try:
            run = peers.load(peer, ensure(name), threads, reference)
        except (RuntimeError, MismatchError) as error:
            print(f"warning: {peer} can't run {name}: {str(error).strip()}", file=sys.stderr)
            continue
        if run is not None:
            runs[peer] = run
    return runs


def _measure(name: str, plan: Plan, threads: int, options: Namespace, rates: limits.Limits) -> Row:
    folder = ensure(name)
    call("rlxc", folder.model, "-o", plan.path, *shlex.split(options.flags))
    outputs = plan.run(folder.inputs(), "--threads", threads)
    reference = peers.OnnxRuntime(folder.model, threads)
    require_right_answer(name, 0, outputs, reference)
    runs = _load_peers(name, threads, options.peers, reference)

    rounds: dict[str, list[float]] = {engine: [] for engine in (OURS, *runs)}
    seconds = options.seconds / options.rounds
    for _ in range(options.rounds):
        _wait_until_idle()
        rounds[OURS].append(plan.bench(folder.inputs(), threads, seconds)["median_ms"])
        for peer, run in runs.items():
            _wait_until_idle()
            rounds[peer].append(_median_milliseconds(run, seconds))

    arrays = [*load_arrays(folder.inputs()).values(), *outputs.values()]
    least = rates.least_milliseconds(limits.count_flops(folder), sum(a.nbytes for a in arrays))
    return Row(name, {engine: statistics.median(times) for engine, times in rounds.items()}, least)


def compare(names: list[str], threads: int, options: Namespace) -> Table:
    """Prints the table row by row. Needs a process of its own, which it pins to `threads` cores."""
    cores = sorted(os.sched_getaffinity(0))[:threads]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    _keep_freed_memory()
    table = Table(threads, limits.measure(threads), options.peers)
    print(table.heading(), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        plan = Plan(Path(scratch) / "model.plan")
        for name in names:
            try:
                row = _measure(name, plan, threads, options, table.limits)
            except (ProgramError, MismatchError) as error:
                table.failures[name] = str(error)
                continue
            table.rows.append(row)
            print(table.line(row), flush=True)
    print(table.summary(), flush=True)
    return table
