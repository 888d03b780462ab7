"""Draws the ratios of `tools/dev compare --json FILE` as an SVG bar chart, on standard output."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_WIDTH = 640
_ROW = 26
_TOP = 56
# The bars lie between these, which leaves room for the names and for each bar's number.
_LEFT = 130
_RIGHT = 600
_WIN_COLORS = ("#1f5fa8", "#7fb2e5")
_LOSS_COLORS = ("#b5451b", "#eda283")


def _text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'


def _box(left: float, right: float, top: float, color: str) -> str:
    return f'<rect x="{left:.0f}" y="{top}" width="{right - left:.0f}" height="10" fill="{color}"/>'


def _ratio(row: dict[str, Any]) -> float:
    times: dict[str, float] = row["milliseconds"]
    return min(time for engine, time in times.items() if engine != "rlx") / times["rlx"]


class _Axis:
    """A log scale that holds every ratio, with a margin on the left for the numbers of losses."""

    def __init__(self, ratios: list[float]) -> None:
        self._low = math.log2(min(1, *ratios)) - 0.4
        self._high = math.log2(max(2, *ratios))

    def place(self, ratio: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (math.log2(ratio) - self._low) / (self._high - self._low)

    def ticks(self, bottom: float) -> Iterator[str]:
        for power in range(math.ceil(self._low), math.floor(self._high) + 1):
            x = self.place(2.0**power)
            color = "black" if power == 0 else "#ddd"
            yield f'<path d="M{x:.0f} {_TOP - 6}V{bottom}" stroke="{color}"/>'
            yield _text(x, _TOP - 10, f"{2.0**power:g}", "middle")

    def bar(self, ratio: float, top: float, series: int) -> str:
        end, parity = self.place(ratio), self.place(1)
        label = f"{ratio:.2f}"
        if ratio >= 1:
            return _box(parity, end, top, _WIN_COLORS[series]) + _text(end + 4, top + 9, label)
        return _box(end, parity, top, _LOSS_COLORS[series]) + _text(end - 4, top + 9, label, "end")


def main() -> None:
    tables = json.loads(Path(sys.argv[1]).read_text())["tables"][: len(_WIN_COLORS)]
    height = _TOP + _ROW * len(tables[0]["rows"]) + 10
    axis = _Axis([_ratio(row) for table in tables for row in table["rows"]])
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        f' viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(10, 18, "How many times as fast as the fastest peer, on a log scale"),
        *axis.ticks(height - 10),
    ]
    for series, table in enumerate(tables):
        legend = _RIGHT - 150 + 90 * series
        parts.append(_box(legend, legend + 10, 9, _WIN_COLORS[series]))
        plural = "" if table["threads"] == 1 else "s"
        parts.append(_text(legend + 14, 18, f"{table['threads']} thread{plural}"))
        for index, row in enumerate(table["rows"]):
            top = _TOP + _ROW * index
            parts.append(axis.bar(_ratio(row), top + 11 * series, series))
            if series == 0:
                parts.append(_text(_LEFT - 10, top + 14, row["name"], "end"))
    print("\n".join([*parts, "</svg>"]))


if __name__ == "__main__":
    main()
