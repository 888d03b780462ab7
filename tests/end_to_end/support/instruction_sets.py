"""The values of RLX_ISA as a test's parameters. One that the CPU lacks is reported as skipped.

The runtime would give its best in place of that one, and the test would pass without running it.
"""

from pathlib import Path

import pytest

_FEATURES = set(Path("/proc/cpuinfo").read_text().split())
_NEEDS = {
    "baseline": set(),
    "avx2": {"avx2", "bmi2", "f16c", "fma"},
    "avx512": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}
INSTRUCTION_SETS = [
    pytest.param(name, marks=pytest.mark.skipif(bool(needs - _FEATURES), reason=f"no {name} here"))
    for name, needs in _NEEDS.items()
]
