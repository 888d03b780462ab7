"""A plan's time beside that of XLA's code for the same function."""

import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax

from tools.project.programs import Plan

_ROUNDS = 3


@dataclass(frozen=True)
class Timing:
    label: str
    our_ms: float
    their_ms: float

    @property
    def is_slower(self) -> bool:
        return self.our_ms > self.their_ms

    def __str__(self) -> str:
        times = f"{self.our_ms:.2f} ms, XLA {self.their_ms:.2f} ms"
        verdict = ": FAILED, slower than XLA" if self.is_slower else ""
        return f"{self.label}{times}, ratio {self.their_ms / self.our_ms:.2f}{verdict}"


def time_beside_xla(
    label: str, plan: Plan, inputs: Path, function: Callable[..., Any], arguments: Sequence[Any]
) -> Timing:
    """The medians of alternating rounds. XLA is given the exact shapes."""
    placed = jax.device_put(list(arguments))
    compiled = jax.jit(function).lower(*placed).compile()
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        ours.append(plan.bench(inputs, threads=1, seconds=0.15)["median_ms"])
        times = timeit.repeat(lambda: jax.block_until_ready(compiled(*placed)), number=1, repeat=9)
        theirs.append(1e3 * statistics.median(times))
    return Timing(label, statistics.median(ours), statistics.median(theirs))
