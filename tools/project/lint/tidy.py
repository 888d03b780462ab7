"""Runs clang-tidy on each translation unit whose present content has not passed before.

A pass is remembered under a hash of the tool, its settings, the compile command and every file
that the unit includes. Paths enter the hash relative to the checkout and to the environment, so
all clones share one cache.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tools.project.setup.environment import CACHE, PREFIX, ROOT

_BUILD = ROOT / "build"
_PASSES = CACHE / "tidy"
# Flags that decide what the code means. The rest only steer GCC, and clang rejects some of them.
_MEANINGFUL_FLAGS = ("-D", "-U", "-I", "-std=", "-m", "-fno-exceptions", "-fno-rtti", "-pthread")


@dataclass(frozen=True)
class Unit:
    source: Path
    compiler: str
    flags: list[str]


def _output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=_BUILD, check=True, capture_output=True, text=True).stdout


def _unit(entry: dict[str, str]) -> Unit:
    words = iter(shlex.split(entry["command"]))
    compiler = next(words)
    # Highway repeats a file for each instruction set; analysing one of them is enough.
    flags = ["-DHWY_COMPILE_ONLY_STATIC"]
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(_MEANINGFUL_FLAGS):
            flags.append(word)
    return Unit(Path(entry["file"]), compiler, flags)


def _units(selection: list[Path]) -> list[Unit]:
    entries = json.loads((_BUILD / "compile_commands.json").read_text())
    units = {entry["file"]: _unit(entry) for entry in entries}
    return [
        unit
        for unit in units.values()
        if unit.source.suffix in (".c", ".cc")
        and not unit.source.is_relative_to(_BUILD)
        and any(unit.source.is_relative_to(path) for path in selection)
    ]


@functools.cache
def _toolchain_flags(compiler: str) -> list[str]:
    """Makes clang read the C and C++ libraries that GCC compiles against."""
    sysroot = _output(compiler, "-print-sysroot").strip()
    installation = Path(_output(compiler, "-print-libgcc-file-name").strip()).parent
    return [f"--sysroot={sysroot}", f"--gcc-install-dir={installation.resolve()}"]


def _portable(text: str) -> str:
    return text.replace(str(PREFIX), "<environment>").replace(str(ROOT), "<checkout>")


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256((_BUILD / path).read_bytes()).hexdigest()


@functools.cache
def _tool_version() -> str:
    # Later lines name the host's processor.
    return next(
        line for line in _output("clang-tidy", "--version").split("\n") if "version" in line
    )


def _key(unit: Unit) -> str:
    rule = _output(unit.compiler, *unit.flags, "-M", "-MT", "unit", unit.source)
    words = re.findall(r"(?:\\ |[^\s\\])+", rule)
    files = [word.replace("\\ ", " ") for word in words[1:]]
    files += [str(ROOT / ".clang-tidy"), __file__]
    parts = [_tool_version(), str(unit.source), *unit.flags, *map(_file_digest, files)]
    return hashlib.sha256(_portable("\n".join(parts)).encode()).hexdigest()


def _passes(unit: Unit) -> bool:
    try:
        record = _PASSES / _key(unit)
    except subprocess.CalledProcessError as error:
        print(error.stderr, flush=True)
        return False
    if record.exists():
        return True
    flags = [*unit.flags, *_toolchain_flags(unit.compiler), "-w"]
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *flags]
    result = subprocess.run(command, cwd=_BUILD, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    record.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev tidy", description="Runs clang-tidy.")
    parser.add_argument("paths", nargs="*", type=Path, help="sources or folders; default: all")
    selection = [path.resolve() for path in parser.parse_args().paths] or [ROOT]

    subprocess.run(
        ["cmake", "--preset", "release"], cwd=ROOT, check=True, stdout=subprocess.DEVNULL
    )
    subprocess.run(["ninja", "-C", _BUILD, "--quiet", "rlx_schema"], check=True)
    units = _units(selection)
    if not units:
        parser.error(
            "the build compiles no source there; for a header, name a file that includes it"
        )
    _PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(_passes, units))
    print(f"clang-tidy: {passed} of {len(units)} files pass")
    return 0 if passed == len(units) else 1


if __name__ == "__main__":
    sys.exit(main())
