"""Creates the pinned environments, and updates one when the file that pins it changes."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PREFIX = Path(os.environ.get("RLX_ENV", ROOT / ".env")).absolute()
CACHE = Path(os.environ.get("RLX_CACHE", Path.home() / ".cache" / "rlxc"))
PYTHON = PREFIX / "bin" / "python"

RATTLER_PACKAGES = ["py-rattler>=0.20,<0.31", "pyyaml>=6,<7"]


class SetupError(Exception):
    """Something that the user must put right, said in full by the message."""


class _Stamp:
    """Records, inside an environment, which version of a pin file was installed there."""

    def __init__(self, prefix: Path, pins: Path) -> None:
        self._path = prefix / f".installed-{pins.name}"
        self._digest = hashlib.sha256(pins.read_bytes()).hexdigest()

    def is_current(self) -> bool:
        return self._path.exists() and self._path.read_text() == self._digest

    def write(self) -> None:
        # A copy of the environment may share the old file, by a hard link.
        self._path.unlink(missing_ok=True)
        self._path.write_text(self._digest)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _pip_install(python: str | Path, *arguments: str | Path) -> None:
    _run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def _install_with_rattler(pins: Path, prefix: Path) -> None:
    installer = Path(__file__).with_name("install_with_rattler.py")
    if importlib.util.find_spec("rattler") and importlib.util.find_spec("yaml"):
        _run(sys.executable, installer, pins, prefix)
        return
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(scratch) / "bin" / "python"
        has_pip = subprocess.run([sys.executable, "-m", "pip", "-V"], capture_output=True)
        if has_pip.returncode == 0:
            python = Path(sys.executable)
        elif subprocess.run([sys.executable, "-m", "venv", scratch]).returncode != 0:
            raise SetupError(
                "this Python has neither pip nor venv: install one of them "
                "(python3-venv on Debian and Ubuntu), or put micromamba on PATH"
            )
        packages = Path(scratch) / "packages"
        _pip_install(python, "--target", packages, *RATTLER_PACKAGES)
        subprocess.run(
            [python, installer, pins, prefix],
            env={**os.environ, "PYTHONPATH": str(packages)},
            check=True,
        )


def conda_program() -> str | None:
    return next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)


def install_conda_packages(pins: Path, prefix: Path) -> None:
    exists = (prefix / "conda-meta").is_dir()
    place: list[str | Path] = ["--prefix", prefix, "--file", pins]
    manager = conda_program()
    if manager == "micromamba":
        _run(manager, "install" if exists else "create", "--yes", "--quiet", *place)
        return
    if manager is None:
        _install_with_rattler(pins, prefix)
        return
    subprocess.run(
        [manager, "env", "update" if exists else "create", *place],
        env={**os.environ, "CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"},
        check=True,
    )


def _install_requirements(prefix: Path, pins: Path) -> None:
    stamp = _Stamp(prefix, pins)
    if not stamp.is_current():
        print(f"Installing {pins.relative_to(ROOT)} into {prefix}", flush=True)
        _pip_install(prefix / "bin" / "python", "--root-user-action=ignore", "-r", pins)
        stamp.write()


def is_installed(pins: Path) -> bool:
    return _Stamp(PREFIX, pins).is_current()


def require_linux() -> None:
    if sys.platform != "linux":
        raise SetupError(f"rlxc builds on Linux only, and this is {platform.system()}")


def ensure_build_environment() -> None:
    require_linux()
    pins = ROOT / "environment.yml"
    stamp = _Stamp(PREFIX, pins)
    if not stamp.is_current():
        print(f"Installing {pins.name} into {PREFIX}", flush=True)
        install_conda_packages(pins, PREFIX)
        stamp.write()
    _install_requirements(PREFIX, ROOT / "requirements.txt")


def _ensure_shared_environment(name: str, pins: Path) -> Path:
    prefix = CACHE / name
    if not (prefix / "bin" / "python").exists():
        _run(PYTHON, "-m", "venv", "--clear", prefix)
    _install_requirements(prefix, pins)
    return prefix / "bin" / "python"


def ensure_peers_environment() -> Path:
    """The Python that has the exporters and the peers. It is large, so clones share it."""
    return _ensure_shared_environment("peers", ROOT / "models" / "requirements.txt")


def ensure_jax_environment() -> Path:
    """The Python that has Flax, optax and jax2onnx, which bring much that the peers don't need."""
    return _ensure_shared_environment(
        "jax", ROOT / "tools" / "measure" / "check_jax" / "requirements.txt"
    )


def ensure_onnx_environment() -> Path:
    """The Python that has the newest onnx package, where ours has that of libonnx's version."""
    return _ensure_shared_environment("onnx", ROOT / "tools" / "project" / "newest_onnx.txt")


def ensure_package_folder(name: str, pins: Path) -> Path:
    """A folder for the path of the peers' Python, with just the packages that `pins` lists."""
    folder = CACHE / name
    stamp = _Stamp(folder, pins)
    if not stamp.is_current():
        print(f"Installing {pins.relative_to(ROOT)} into {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        alone = ["--root-user-action=ignore", "--no-deps", "--no-compile"]
        _pip_install(ensure_peers_environment(), *alone, "--target", str(folder), "-r", pins)
        stamp.write()
    return folder


def ensure_libraries() -> Path:
    """The libraries that are checked on rlxc."""
    pins = ROOT / "tools" / "measure" / "check_libraries" / "requirements.txt"
    return ensure_package_folder("libraries", pins)


def ensure_pipelines_environment() -> Path:
    """The Python that has the boosters and their converters, and no PyTorch."""
    return _ensure_shared_environment(
        "pipelines", ROOT / "tools" / "measure" / "pipelines" / "requirements.txt"
    )


def activate_toolchain() -> None:
    """Points child processes at the environment's tools, and at one cache for all clones."""
    triple = f"{platform.machine()}-conda-linux-gnu"
    os.environ.update(
        PATH=f"{PREFIX / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        CONDA_PREFIX=str(PREFIX),
        CMAKE_PREFIX_PATH=str(PREFIX),
        CC=f"{triple}-gcc",
        CXX=f"{triple}-g++",
        STRIP=f"{triple}-strip",
        READELF=f"{triple}-readelf",
        CCACHE_DIR=str(CACHE / "ccache"),
        CCACHE_BASEDIR=str(ROOT),
        CCACHE_NOHASHDIR="1",
        # Without these, ccache passes over every source that has a precompiled header.
        CCACHE_SLOPPINESS="pch_defines,time_macros",
        # Spares a miss the run of the preprocessor, which is a tenth of a first build.
        CCACHE_DEPEND="1",
        # Each clone has its own copy of the compiler, with its own time and prefix in it.
        CCACHE_COMPILERCHECK="%compiler% --version",
    )


def activate() -> None:
    """Also lets every environment's Python import the package rlxc that the build lays out."""
    activate_toolchain()
    paths = [str(ROOT / "build" / "python"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
