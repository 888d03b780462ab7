"""What the comparison on a GPU found, as a file that a machine without PyTorch can read."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Result:
    workload: str
    form: str  # The precision, or the weights' format.
    microseconds: dict[str, float]  # By engine.
    error: float
    bandwidth_share: float | None = None  # Of a workload that memory limits.
    prompt: list[int] | None = None  # Its shape, where the time is that of a generated token.


@dataclass
class Results:
    machine: str  # With the versions.
    rounds: int
    results: list[Result] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def save(results: Results, path: Path) -> None:
    path.write_text(json.dumps(asdict(results), indent=2) + "\n")


def load(path: Path) -> Results:
    """Raises ValueError for a file that `save` didn't write."""
    try:
        fields = json.loads(path.read_text())
        return Results(**fields | {"results": [Result(**result) for result in fields["results"]]})
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not what tools.measure.cuda.compare --json writes") from error
