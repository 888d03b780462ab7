"""The results at one thread count, and how they print: as a Markdown table."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

from models.registry import GROUPS
from tools.measure.compare.limits import Limits

OURS = "rlx"
BASELINE = "baseline"
_TOLERATED_LOSS = 0.02
CANNOT_RUN = "can't run"


def markdown_row(name: str, cells: list[str]) -> str:
    return f"| {name:20} | " + " | ".join(f"{cell:>11}" for cell in cells) + " |"


def markdown_heading(name: str, titles: list[str]) -> str:
    rule = markdown_row("-" * 20, ["-" * 10 + ":"] * len(titles))
    return f"{markdown_row(name, titles)}\n{rule}"


@dataclass(frozen=True)
class Row:
    name: str
    milliseconds: dict[str, float]
    least_milliseconds: float
    # The median over the rounds of another build's time over ours.
    speedup: float | None = None
    unable_peers: tuple[str, ...] = ()

    def share_of_limit(self) -> str:
        return f"{self.least_milliseconds / self.milliseconds[OURS]:.0%}"

    def times(self, peers: list[str], show: Callable[[float], str]) -> list[str]:
        """Ours and each peer's. Nothing for a peer that has no version of the workload."""
        cells = dict.fromkeys(self.unable_peers, CANNOT_RUN)
        cells |= {engine: show(time) for engine, time in self.milliseconds.items()}
        return [cells.get(engine, "") for engine in (OURS, *peers)]

    def ratio(self) -> float | None:
        """The fastest peer's time over ours, if any peer ran."""
        theirs = [time for name, time in self.milliseconds.items() if name not in (OURS, BASELINE)]
        return min(theirs) / self.milliseconds[OURS] if theirs else None


@dataclass
class Table:
    threads: int
    limits: Limits
    peers: list[str]
    has_baseline: bool = False
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    def heading(self) -> str:
        further = [BASELINE, "speedup"] if self.has_baseline else []
        return (
            f"\n{self.threads} thread{'s' if self.threads > 1 else ''}: "
            f"FMA peak {self.limits.flops_per_second / 1e9:.0f} GFLOP/s, "
            f"int8 peak {self.limits.byte_operations_per_second / 1e9:.0f} GOP/s, "
            f"reads {self.limits.bytes_per_second / 1e9:.0f} GB/s. Times in ms.\n\n"
        ) + markdown_heading("workload", [OURS, *self.peers, "ratio", "of limit", *further])

    def line(self, row: Row) -> str:
        cells = row.times(self.peers, "{:.4g}".format)
        ratio = row.ratio()
        cells.append("" if ratio is None else f"{ratio:.2f}")
        cells.append(row.share_of_limit())
        if row.speedup is not None:
            cells += [f"{row.milliseconds[BASELINE]:.4g}", f"{row.speedup:.3f}"]
        return markdown_row(row.name, cells)

    def losses(self) -> list[str]:
        """The workloads that are slower than in the baseline, beyond what is tolerated."""
        least = 1 / (1 + _TOLERATED_LOSS)
        return [row.name for row in self.rows if row.speedup and row.speedup < least]

    def summary(self) -> str:
        lines = [""]
        for group, members in GROUPS.items():
            ratios = [ratio for row in self.rows if row.name in members and (ratio := row.ratio())]
            if group != "all" and len(ratios) > 1:
                lines.append(
                    f"{group} ({len(ratios)} of {len(members)}): geometric mean "
                    f"{statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}"
                )
        if self.has_baseline:
            losses = ", ".join(self.losses()) or "none"
            lines.append(f"over {_TOLERATED_LOSS:.0%} slower than the baseline: {losses}")
        lines += [f"FAILED {name}: {message}" for name, message in self.failures.items()]
        return "\n".join(lines)
