"""Packs the programs, the tests and the libraries that they need, apart from CUDA's own."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tools.project.setup.environment import PREFIX, ROOT

_BUILD = ROOT / "build"
_MOST_BYTES = 50_000_000
_SOURCES = [
    "tests/*.py",
    "tests/*.txt",
    "examples",
    "tests/cases",
    "tests/compatibility",
    "docs",
    "models",
    "tools/*.py",
    "runtime/include",
    "pyproject.toml",
]

_LAUNCHER = """#!/bin/sh
# With no arguments, runs the end-to-end tests on the GPU. Otherwise runs them as a command that
# finds the programs and their libraries, as in: ./run python3 -m tools.measure.cuda.compare
cd "$(dirname "$0")"
# Where PyTorch's wheels brought cuBLAS and cuDNN, those come first: it must not meet two of each.
list='import nvidia, glob; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")'
wheels=$(python3 -c "$list" 2>/dev/null)
folders="$PWD/build/lib${wheels:+:$wheels}:${CUDA_HOME:-/usr/local/cuda}/lib64"
export LD_LIBRARY_PATH="$folders${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PATH="$PWD/build/bin:$PATH"
[ $# -gt 0 ] && exec "$@"
export RLX_COMPILE_FLAGS="${RLX_COMPILE_FLAGS:---target cuda}"
exec python3 -m pytest -p in_process -n auto tests/end_to_end \\
  tests/compatibility/test_stored_plans.py::test_it_gives_its_outputs
"""


def _output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _environment_libraries(binary: Path) -> set[Path]:
    found = map(Path, re.findall(r"=> (/\S+)", _output("ldd", binary)))
    return {library for library in found if library.resolve().is_relative_to(PREFIX.resolve())}


def _copy_stripped(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _output(os.environ.get("STRIP", "strip"), "-o", folder / source.name, source)


def pack(folder: Path) -> int:
    """Returns the bundle's size in bytes."""
    binaries = [
        *_BUILD.glob("bin/*"),
        _BUILD / "lib" / "librlx.so",
        _BUILD / "lib" / "librlx_cuda.so",
        *_BUILD.glob("tests/*_tests"),
        *_BUILD.glob("tests/pretended-run"),
    ]
    for binary in binaries:
        _copy_stripped(binary, folder / binary.parent.relative_to(ROOT))
    for library in set().union(*map(_environment_libraries, binaries)):
        _copy_stripped(library, folder / "build" / "lib")
    listing = _output(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *_SOURCES
    )
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (folder / "run").write_text(_LAUNCHER)
    (folder / "run").chmod(0o755)
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bundle", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=_BUILD / "bundle")
    folder = parser.parse_args().folder.resolve()
    if not (_BUILD / "lib" / "librlx_cuda.so").exists():
        parser.exit(
            1, "tools/dev bundle: CUDA is off in this build, so there is nothing to bundle\n"
        )
    if folder.exists() and any(folder.iterdir()):
        if not (folder / "run").is_file() or not (folder / "build" / "bin" / "rlxc").is_file():
            parser.error(f"{folder} holds something other than a bundle")
        shutil.rmtree(folder)
    size = pack(folder)
    print(f"{folder}: {size / 1e6:.1f} MB; copy it to the GPU's machine and call ./run in it")
    if size > _MOST_BYTES:
        print(f"tools/dev bundle: that is over {_MOST_BYTES // 10**6} MB", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
