"""The marked parts of a Markdown file that hold figures, and the tables that go into them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_END = "\n<!-- end -->"


class FiguresError(Exception):
    """A section can't be measured or written."""


@dataclass(frozen=True)
class Figures:
    """One section, as Markdown."""

    tables: str
    machine: str
    conditions: str
    headline: str | None = None  # For the README.

    def text(self) -> str:
        return f"{self.tables}\n\n{self.machine}; {self.conditions}."


def number(value: float | None) -> str:
    """Three digits, or all of those before the point. Nothing for what was not measured."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in (titles, *rows)]
    lines.insert(1, "|---|" + "---:|" * (len(titles) - 1))
    return "\n".join(lines)


def split(document: str, section: str) -> tuple[str, str, str]:
    """What comes before the section's figures, those, and what follows them."""
    before, start, rest = document.partition(f"<!-- figures: {section} -->\n")
    figures, end, after = rest.partition(_END)
    if not end or "<!-- figures:" in figures:
        raise FiguresError(f"no part lies between <!-- figures: {section} --> and {_END.strip()}")
    return before + start, figures, end + after


def replace(document: str, section: str, figures: str) -> str:
    before, _, after = split(document, section)
    return before + figures + after
