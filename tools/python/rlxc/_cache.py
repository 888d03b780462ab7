"""Keeps compiled plans, each under a hash of all that decided it.

An entry is KEY.plan, with the compiler's notices in KEY.json. Files appear by renaming, so none is
ever seen in part. The lock only spares processes from compiling the same model at once.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rlxc._errors import CompileError, Error
from rlxc._plan import Plan, StrPath, write_whole

_VARIABLE = "RLX_PLAN_CACHE"
_MOST_BYTES = 16 * 2**30
_ABANDONED_SECONDS = 24 * 3600
_CHUNK_BYTES = 2**20


def folder_for(choice: bool | StrPath) -> Path | None:
    if not isinstance(choice, int):
        return Path(choice)
    setting = os.environ.get(_VARIABLE, "")
    if not choice or setting.lower() in ("off", "0", "no", "false"):
        return None
    if setting and setting.lower() not in ("on", "1", "yes", "true"):
        return Path(setting)
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(caches, "rlxc", "plans") if os.path.isabs(caches) else None


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _revision(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def _program_digest(program: Path, _revision: tuple[int, ...]) -> str:
    return _digest(program)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            # Closing is not enough where a forked child has the file open too.
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_UN)


def _make_room(folder: Path) -> None:
    """Removes the least recently used plans but one, and what killed processes have left."""
    own = "[0-9a-f]" * 64
    plans = sorted(((path.stat(), path) for path in folder.glob(f"{own}.plan")), key=_last_use)
    total = sum(status.st_size for status, _ in plans)
    for status, path in plans[:-1]:
        if total > _MOST_BYTES:
            total -= status.st_size
            path.unlink()
            path.with_suffix(".json").unlink(missing_ok=True)
    for path in folder.glob(f"*{own}.*.draft*"):
        if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
            path.unlink()


def _last_use(entry: tuple[os.stat_result, Path]) -> float:
    try:
        return entry[1].with_suffix(".json").stat().st_mtime
    except OSError:
        return entry[0].st_mtime


class Entry:
    def __init__(
        self, folder: Path, compiler: Path, words: Sequence[str], files: Sequence[Path]
    ) -> None:
        self._revisions = {path: _revision(path) for path in files}
        parts = [_program_digest(compiler, _revision(compiler)), words, list(map(_digest, files))]
        key = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
        self._path = folder.absolute() / f"{key}.plan"

    def _read(self) -> tuple[Plan, list[str]] | None:
        try:
            notices = list(map(str, json.loads(self._path.with_suffix(".json").read_bytes())))
            plan = Plan.map(self._path, is_cached=True)
            plan.native.verify_weights()
        except (OSError, ValueError, TypeError, Error):
            return None
        with contextlib.suppress(OSError):
            # Not on the plan, which those who map it would then have to verify again.
            os.utime(self._path.with_suffix(".json"))
        return plan, notices

    def _write(self, compile_to: Callable[[Path], list[str]]) -> tuple[Plan, list[str]]:
        draft = self._path.with_suffix(f".{os.urandom(8).hex()}.draft")
        try:
            notices = compile_to(draft)
            native = Plan.map(draft).native
            # A file that changed since it was hashed would put this plan under another's key.
            if any(_revision(path) != seen for path, seen in self._revisions.items()):
                return Plan(native), notices
            write_whole(self._path.with_suffix(".json"), json.dumps(notices).encode())
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            _make_room(self._path.parent)
        return Plan(native, self._path, is_cached=True), notices

    def fetch(self, compile_to: Callable[[Path], list[str]]) -> tuple[Plan, list[str]] | None:
        """The plan and its notices, compiled now if need be. None if the folder can't take them."""
        if found := self._read():
            return found
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _locked(self._path.with_suffix(".lock")):
                return self._read() or self._write(compile_to)
        except OSError:
            return None
        except CompileError as error:
            if self._path.stem in str(error):  # It is about the file to write, not about the model.
                return None
            raise
