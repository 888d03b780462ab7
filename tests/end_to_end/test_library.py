"""What deploying librlx.so costs: its size, and the libraries that it needs."""

import os
import re
import subprocess

import pytest

from harness import BIN

LIBRARY = BIN.parent / "lib" / "librlx.so"
# The dynamic loader is a part of libc; thread-local variables name it.
ALLOWED = re.compile(r"(libc|libm|libdl|libpthread|ld-linux[\w-]*)\.so")

pytestmark = pytest.mark.skipif(
    "sanitize" in BIN.parent.name, reason="instrumented code is larger and needs its own libraries"
)


def binutil(name, *arguments):
    command = [os.environ.get(name.upper(), name), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_stripped_library_is_under_two_megabytes(tmp_path):
    stripped = tmp_path / LIBRARY.name
    binutil("strip", "-o", stripped, LIBRARY)
    assert stripped.stat().st_size < 2_000_000


def test_library_needs_only_the_c_library():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", binutil("readelf", "--dynamic", LIBRARY))
    assert needed
    assert [name for name in needed if not ALLOWED.match(name)] == []
