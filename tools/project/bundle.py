"""Packs the programs, the Python package, the tests and the libraries but for CUDA's own."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx

from tools.project.setup.environment import PREFIX, ROOT

_BUILD = ROOT / "build"
_SOURCES = [
    "tests/*.py",
    "tests/*.txt",
    "tests/end_to_end",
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
# With no arguments, runs every check that needs a GPU. Otherwise runs them as a command that finds
# the programs, the package and their libraries, as in: ./run python3 -m tools.measure.cuda.compare
cd "$(dirname "$0")"
# Where PyTorch's wheels brought cuBLAS and cuDNN, those come first: it must not meet two of each.
list='import nvidia, glob; print(*glob.glob(nvidia.__path__[0] + "/*/lib"), sep=":")'
wheels=$(python3 -c "$list" 2>/dev/null)
folders="$PWD/build/lib${wheels:+:$wheels}:${CUDA_HOME:-/usr/local/cuda}/lib64"
export LD_LIBRARY_PATH="$folders${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PATH="$PWD/build/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin"
export PYTHONPATH="$PWD/build/python${PYTHONPATH:+:$PYTHONPATH}"
[ $# -gt 0 ] && exec "$@"
exec python3 -m tools.project.gpu_checks
"""


def _output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def _environment_libraries(binary: Path) -> set[Path]:
    found = map(Path, re.findall(r"=> (/\S+)", _output("ldd", binary)))
    return {library for library in found if library.resolve().is_relative_to(PREFIX.resolve())}


def _copy_stripped(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _output(os.environ.get("STRIP", "strip"), "-o", folder / source.name, source)


def _copy_package(folder: Path) -> None:
    links = ("bin", "lib")
    left_out = shutil.ignore_patterns("__pycache__", *links)
    shutil.copytree(_BUILD / "python", folder / "python", ignore=left_out)
    for name in links:
        (folder / "python" / "rlxc" / name).symlink_to(f"../../{name}")


def pack(folder: Path) -> int:
    """Returns the bundle's size in bytes."""
    binaries = [
        *(_BUILD / "bin" / name for name in ("rlxc", "rlx-run", "rlx-bench", "rlx-inspect")),
        *_BUILD.glob("lib/librlx.so.?"),
        *_BUILD.glob("lib/librlx_*.so"),
        *_BUILD.glob("lib/rlx/modules/*"),
        *_BUILD.glob("tests/*_kernel_tests"),
        *_BUILD.glob("tests/pretended-run"),
    ]
    for binary in binaries:
        _copy_stripped(binary, folder / "build" / binary.parent.relative_to(_BUILD))
    for library in set().union(*map(_environment_libraries, binaries)):
        _copy_stripped(library, folder / "build" / "lib")
    (library,) = folder.glob("build/lib/librlx.so.?")
    library.with_name("librlx.so").symlink_to(library.name)
    _copy_package(folder / "build")
    # The list of refusals is for this version's tests, and the other machine may have another.
    node_tests = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    shutil.copytree(node_tests, folder / "build" / "onnx-node-tests")
    listing = _output(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *_SOURCES
    )
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    (folder / "run").write_text(_LAUNCHER)
    (folder / "run").chmod(0o755)
    return sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file())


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
    return 0


if __name__ == "__main__":
    sys.exit(main())
