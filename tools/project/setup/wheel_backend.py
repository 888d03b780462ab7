"""The build backend that pip calls: scikit-build-core, inside the pinned environment.

So `pip install` needs no compiler or library of the system's, and the wheel runs wherever glibc is
as new as the environment's sysroot.
"""

from __future__ import annotations

import os
import re
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build as scikit_build

from tools.project.setup import environment
from tools.project.setup.environment import PREFIX, ROOT

_PINS = ROOT / "environment.yml"
# Building needs neither the linters, the test framework nor a second Python.
_NEEDLESS_PIN = re.compile(r"^ *- (clang|catch2|pip\b|python=).*\n", re.MULTILINE)

build_sdist = scikit_build.build_sdist
get_requires_for_build_sdist = scikit_build.get_requires_for_build_sdist


def _install(pins: str, prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "environment.yml"
        path.write_text(pins)
        environment.install_conda_packages(path, prefix)


def _python_header_settings() -> dict[str, str]:
    """Distributions ship Python's headers apart from it. Any of the same version will do."""
    if Path(sysconfig.get_path("include"), "Python.h").exists():
        return {}
    version = sysconfig.get_python_version()
    prefix = ROOT / "build-wheel" / f"python{version}"
    _install(f"name: rlxc\nchannels: [conda-forge]\ndependencies: [python={version}]\n", prefix)
    return {"cmake.define.Python_INCLUDE_DIR": str(prefix / "include" / f"python{version}")}


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    # CMake and Ninja are the environment's.
    return [] if environment.conda_program() else environment.RATTLER_PACKAGES


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: dict[str, Any] | None = None
) -> str:
    # There may be no CMake yet.
    settings = {"wheel.cmake": "false", "wheel.platlib": "true", **(config_settings or {})}
    return str(scikit_build.prepare_metadata_for_build_wheel(metadata_directory, settings))


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    try:
        environment.require_linux()
        if not environment.is_installed(_PINS):
            _install(_NEEDLESS_PIN.sub("", _PINS.read_text()), PREFIX)
        settings = {**_python_header_settings(), **(config_settings or {})}
    except environment.SetupError as error:
        sys.exit(f"rlxc: {error}")
    environment.activate_toolchain()
    os.environ["CMAKE_EXECUTABLE"] = str(PREFIX / "bin" / "cmake")
    # Ninja's own default is more jobs than cores, and some sources need a gigabyte each.
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    return str(scikit_build.build_wheel(wheel_directory, settings, metadata_directory))
