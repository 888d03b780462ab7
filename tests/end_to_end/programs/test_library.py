"""What deploying librlx.so costs: its size, and the libraries that it needs."""

import pytest
from native import C_LIBRARY, binutil, dynamic_entries

from harness import BIN

LIBRARY = BIN.parent / "lib" / "librlx.so"

pytestmark = pytest.mark.skipif(
    "sanitize" in BIN.parent.name, reason="instrumented code is larger and needs its own libraries"
)


def test_stripped_library_is_under_two_megabytes(tmp_path):
    stripped = tmp_path / LIBRARY.name
    binutil("strip", "-o", stripped, LIBRARY)
    assert stripped.stat().st_size < 2_000_000


def test_library_needs_only_the_c_library():
    needed = dynamic_entries(LIBRARY, "NEEDED")
    assert needed
    assert [name for name in needed if not C_LIBRARY.match(name)] == []
