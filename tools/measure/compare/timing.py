"""Times workloads in alternating rounds, after checking their outputs."""

import ctypes
import multiprocessing
import os
import shlex
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from models.cache import load_arrays
from models.registry import ensure
from tools.measure.compare import limits, peers, work
from tools.measure.compare.accuracy import MismatchError, require_right_answer
from tools.measure.compare.limits import Limits
from tools.measure.compare.reference import OnnxRuntime
from tools.measure.compare.table import BASELINE, OURS, Row, Table
from tools.project.programs import Plan, ProgramError, call

_IDLE_POLL_SECONDS = 0.02
_IDLE_POLLS = 100

Plans = dict[str, Plan]  # Ours, and the baseline's.


@dataclass(frozen=True)
class Settings:
    peers: list[str]
    seconds: float  # For each engine and workload.
    rounds: int  # That share those seconds.
    flags: str = ""  # For rlxc.
    baseline: Path | None = None  # The programs of another build.


def keep_freed_memory() -> None:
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


def median_milliseconds(run: peers.Run, seconds: float) -> float:
    run()  # As in rlx-bench, the first run of a round is not counted.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def _load_peers(
    name: str, threads: int, names: list[str], reference: OnnxRuntime
) -> tuple[dict[str, peers.Run], tuple[str, ...]]:
    """Those that run the model, and the names of those that fail to."""
    runs, unable = {}, []
    for peer in names:
        try:
            run = peers.load(peer, ensure(name), threads, reference)
        except (RuntimeError, MismatchError) as error:
            print(f"warning: {peer} can't run {name}: {str(error).strip()}", file=sys.stderr)
            unable.append(peer)
            continue
        if run is not None:
            runs[peer] = run
    return runs, tuple(unable)


def _prepare(name: str, settings: Settings, scratch: Path) -> Plans | ProgramError:
    """What serves every thread count, and needs no quiet machine."""
    folder = ensure(name)
    work.count(folder)
    plans = {OURS: Plan(scratch / f"{name}.plan")}
    if settings.baseline:
        plans[BASELINE] = Plan(scratch / f"{name}.baseline.plan", settings.baseline)
    flags = shlex.split(settings.flags)
    try:
        for plan in plans.values():
            call("rlxc", folder.model, "-o", plan.path, *flags, programs=plan.programs)
    except ProgramError as error:
        return error
    return plans


def _measure(name: str, plans: Plans, threads: int, settings: Settings, rates: Limits) -> Row:
    folder = ensure(name)
    outputs = plans[OURS].run(folder.inputs(), "--threads", threads)
    reference = OnnxRuntime(folder.model, threads)
    require_right_answer(name, 0, outputs, reference)
    runs, unable = _load_peers(name, threads, settings.peers, reference)

    rounds: dict[str, list[float]] = {engine: [] for engine in (*plans, *runs)}
    seconds = settings.seconds / settings.rounds
    for index in range(settings.rounds):
        # The two builds take turns to go first, so that a drift favours neither.
        for build in sorted(plans, reverse=index % 2 == 0):
            _wait_until_idle()
            rounds[build].append(plans[build].bench(folder.inputs(), threads, seconds)["median_ms"])
        for peer, run in runs.items():
            _wait_until_idle()
            rounds[peer].append(median_milliseconds(run, seconds))

    arrays = [*load_arrays(folder.inputs()).values(), *outputs.values()]
    done = work.count(folder)
    least = rates.least_milliseconds(done.on_floats, sum(a.nbytes for a in arrays), done.on_bytes)
    medians = {engine: statistics.median(times) for engine, times in rounds.items()}
    speedup = None
    if settings.baseline:
        pairs = zip(rounds[BASELINE], rounds[OURS], strict=True)
        speedup = statistics.median(theirs / ours for theirs, ours in pairs)
    return Row(name, medians, least, speedup, unable)


def _compare_pinned(
    prepared: dict[str, Plans | ProgramError], threads: int, settings: Settings
) -> Table:
    cores = sorted(os.sched_getaffinity(0))[:threads]
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    keep_freed_memory()
    table = Table(threads, limits.measure(threads), settings.peers, settings.baseline is not None)
    print(table.heading(), flush=True)
    for name, plans in prepared.items():
        try:
            if isinstance(plans, ProgramError):
                raise plans
            row = _measure(name, plans, threads, settings, table.limits)
        except (ProgramError, MismatchError) as error:
            table.failures[name] = str(error)
            continue
        table.rows.append(row)
        print(table.line(row), flush=True)
    print(table.summary(), flush=True)
    return table


def compare(names: list[str], thread_counts: list[int], settings: Settings) -> list[Table]:
    """Prints a table for each thread count, row by row."""
    for name in names:
        ensure(name)
    tables = []
    with tempfile.TemporaryDirectory() as scratch:
        with ThreadPoolExecutor(max(thread_counts)) as pool:
            plans = pool.map(lambda name: _prepare(name, settings, Path(scratch)), names)
        prepared = dict(zip(names, plans, strict=True))
        for threads in thread_counts:
            # XLA sizes its pool once, so each thread count needs a fresh process.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                tables.append(process.submit(_compare_pinned, prepared, threads, settings).result())
    return tables
