"""Draws the ratios of `tools/dev compare --json FILE` as an SVG bar chart, on standard output."""

import json
import math
import sys
from pathlib import Path

_WIDTH = 640
_ROW = 26
_PARITY = 220  # Where a ratio of 1 lies.
_PER_DOUBLING = 135
_COLORS = ("#1f5fa8", "#7fb2e5")


def _text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'


def _bar(top: float, times: dict[str, float], color: str) -> str:
    ratio = min(time for engine, time in times.items() if engine != "rlx") / times["rlx"]
    left, right = sorted((_PARITY, _PARITY + _PER_DOUBLING * math.log2(ratio)))
    box = f'<rect x="{left:.0f}" y="{top}" width="{right - left:.0f}" height="10" fill="{color}"/>'
    return box + _text(right + 4, top + 9, f"{ratio:.2f}")


def main() -> None:
    tables = json.loads(Path(sys.argv[1]).read_text())["tables"][: len(_COLORS)]
    height = _ROW * (len(tables[0]["rows"]) + 2)
    counts = " (dark) and ".join(str(table["threads"]) for table in tables)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(10, 18, f"The fastest peer's time over ours, on a log scale, at {counts} threads"),
        f'<path d="M{_PARITY} {_ROW}V{height - 10}" stroke="black"/>',
    ]
    for series, table in enumerate(tables):
        for index, row in enumerate(table["rows"]):
            top = _ROW * (index + 1.5)
            parts.append(_bar(top + 11 * series, row["milliseconds"], _COLORS[series]))
            if series == 0:
                parts.append(_text(130, top + 14, row["name"], "end"))
    print("\n".join([*parts, "</svg>"]))


if __name__ == "__main__":
    main()
