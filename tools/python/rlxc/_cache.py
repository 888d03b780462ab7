"""Keeps compiled plans, each under a hash of all that decided it.

An entry is KEY.plan, with its manifest in KEY.json. Only the compiler can tell which data files a
model makes it read. So the hash of all else names a list of those, REQUEST.reads, and KEY adds
their content to that hash. A list that is lost or out of date gives a miss, never a wrong plan.

Files appear by renaming, so none is ever seen in part. The lock only spares processes from
compiling the same model at once.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeAlias

from rlxc._errors import CompileError, Error
from rlxc._manifest import Manifest, data_path, revision
from rlxc._options import StrPath
from rlxc._plan import Plan, write_whole

Compiled: TypeAlias = tuple[Plan, Manifest]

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


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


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
    # A list is touched along with each of its plans, so this one has none left.
    oldest = min((_last_use(entry) for entry in plans if entry[1].exists()), default=0)
    for path in folder.glob(f"{own}.reads"):
        if path.stat().st_mtime < oldest - _ABANDONED_SECONDS:
            path.unlink()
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
        """The first of the files is the model."""
        self._model = files[0]
        self._revisions = {path: revision(path) for path in files}
        program = _program_digest(compiler, tuple(revision(compiler)))
        digests = {path: _digest(path) for path in self._revisions}
        request = _hash(program, words, [digests[path] for path in files])
        self._reads = folder.absolute() / f"{request}.reads"

    def _data_part(self, location: str) -> list[str]:
        """Where its links lead counts too, since that decides whether the compiler may read it."""
        path = data_path(self._model, location)
        if not path.is_file():
            raise FileNotFoundError(path)
        folder = self._model.parent.resolve()
        places = (os.path.relpath(file.resolve(), folder) for file in (self._model, path))
        return [location, *places, _digest(path)]

    def _plan_path(self, locations: Sequence[str]) -> Path:
        key = _hash(self._reads.stem, list(map(self._data_part, locations)))
        return self._reads.with_name(f"{key}.plan")

    def _read(self) -> Compiled | None:
        try:
            path = self._plan_path(json.loads(self._reads.read_bytes()))
            manifest = Manifest(**json.loads(path.with_suffix(".json").read_bytes()))
            plan = Plan.map(path, is_cached=True)
            plan.native.verify_weights()
        except (OSError, ValueError, TypeError, Error):
            return None
        with contextlib.suppress(OSError):
            # Not on the plan, which those who map it would then have to verify again.
            os.utime(path.with_suffix(".json"))
            os.utime(self._reads)
        return plan, manifest

    def _path_for(self, manifest: Manifest) -> Path | None:
        """None if a file has changed since it was read: the plan would get another's key."""
        read = manifest.data_files_read
        seen = self._revisions | {data_path(self._model, name): read[name] for name in read}
        with contextlib.suppress(OSError):
            path = self._plan_path(list(read))
            if all(revision(file) == seen[file] for file in seen):
                return path
        return None

    def _write(self, compile_to: Callable[[Path], Manifest]) -> Compiled:
        draft = self._reads.with_suffix(f".{os.urandom(8).hex()}.draft")
        try:
            manifest = compile_to(draft)
            path = self._path_for(manifest)
            if path is None:
                return Plan(Plan.map(draft).native), manifest
            write_whole(path.with_suffix(".json"), json.dumps(asdict(manifest)).encode())
            write_whole(self._reads, json.dumps(list(manifest.data_files_read)).encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        plan = Plan.map(path, is_cached=True)
        with contextlib.suppress(OSError):
            _make_room(path.parent)
        return plan, manifest

    def fetch(self, compile_to: Callable[[Path], Manifest]) -> Compiled | None:
        """Compiles it now if need be. None if the folder can't take it."""
        if found := self._read():
            return found
        try:
            self._reads.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _locked(self._reads.with_suffix(".lock")):
                return self._read() or self._write(compile_to)
        except OSError:
            return None
        except CompileError as error:
            if self._reads.stem in str(error):  # It is about the file to write, not the model.
                return None
            raise
