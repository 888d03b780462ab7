"""Writes tables of letter cases from Python's Unicode: `python -m tools.project.case_tables`."""

import sys
import unicodedata
from collections.abc import Callable

from tools.project.setup.environment import ROOT

HEADER = ROOT / "kernels" / "cpu" / "text" / "case_tables.h"
START = """\
// Generated from Unicode {version} by `python -m tools.project.case_tables`.
#pragma once

#include <array>
#include <cstdint>

namespace rlx::cpu {{

/// Every `step`th character from `first` to `last` has its partner `shift` codes further on.
struct CaseRun {{
  char32_t first;
  char32_t last;
  uint32_t step;
  int32_t shift;
}};

// clang-format off
"""


def simple_lower(letter: str) -> str:
    """Only the dotted capital I becomes two characters, of which the second is its dot."""
    return letter.lower()[0]


def simple_upper(letter: str) -> str:
    """Where the capital is several characters, the title case may be one."""
    return next((other for other in (letter.upper(), letter.title()) if len(other) == 1), letter)


def _table(name: str, partner: Callable[[str], str]) -> str:
    runs: list[list[int]] = []
    for code in range(sys.maxunicode + 1):
        if not (shift := ord(partner(chr(code))) - code):
            continue
        first, last, step, known = runs[-1] if runs else (0, 0, 0, 0)
        if shift == known and code - last in ((1, 2) if first == last else (step,)):
            runs[-1] = [first, code, code - last, shift]
        else:
            runs.append([code, code, 1, shift])
    entries = [f"{{{first:#x}, {last:#x}, {step}, {shift}}}," for first, last, step, shift in runs]
    lines = ["    " + " ".join(entries[start : start + 3]) for start in range(0, len(entries), 3)]
    head = f"inline constexpr auto {name} = std::to_array<CaseRun>({{"
    return "\n".join([head, *lines, "});\n"])


if __name__ == "__main__":
    HEADER.write_text(
        START.format(version=unicodedata.unidata_version)
        + _table("kToLower", simple_lower)
        + _table("kToUpper", simple_upper)
        + "// clang-format on\n\n}  // namespace rlx::cpu\n",
        encoding="utf-8",
    )
