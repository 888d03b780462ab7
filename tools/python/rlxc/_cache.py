"""Keeps compiled plans, each under a hash of all that decided it.

An entry is KEY.plan, with its manifest in KEY.json. Only the compiler can tell which data files a
model makes it read. So the hash of all else names a list of those, REQUEST.reads, and KEY adds
their content to that hash. A list that is lost or out of date gives a miss, never a wrong plan.

tools/cache/cache_folder.h describes the folder. The lock only spares processes from compiling the
same model at once.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeAlias

from rlxc import _native
from rlxc._errors import CompileError, Error
from rlxc._manifest import Manifest, data_folder, data_path, revision
from rlxc._options import StrPath
from rlxc._plan import Plan, write_whole

Compiled: TypeAlias = tuple[Plan, Manifest]

_MOST_BYTES = _native.MOST_CACHE_BYTES
_CHUNK_BYTES = 2**20


def folder_for(choice: bool | StrPath) -> Path | None:
    if not isinstance(choice, int):
        return Path(choice)
    folder = os.fsdecode(_native.cache_folder()) if choice else ""
    return Path(folder) if folder else None


def _listing(folder: Path) -> list[str]:
    """The names that decide which of its files the compiler reads."""
    patterns = ("*.json", "*.onnx", "onnx/*.json", "onnx/*.onnx")
    return sorted(str(path.relative_to(folder)) for one in patterns for path in folder.glob(one))


def _digest(path: Path) -> str:
    if path.is_dir():
        return _hash(_listing(path))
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


class Entry:
    def __init__(
        self, folder: Path, compiler: Path, words: Sequence[str], files: Sequence[Path]
    ) -> None:
        """The first of the files is the model."""
        self._model = files[0]
        self._revisions = {path: revision(path) for path in files}
        if (graphs := self._model / "onnx").is_dir():
            self._revisions[graphs] = revision(graphs)
        program = _program_digest(compiler, tuple(revision(compiler)))
        digests = {path: _digest(path) for path in set(files)}
        request = _hash(program, words, [digests[path] for path in files])
        self._reads = folder.absolute() / f"{request}.reads"

    def _data_part(self, location: str) -> list[str]:
        """Where its links lead counts too, since that decides whether the compiler may read it."""
        path = data_path(self._model, location)
        if not path.is_file():
            raise FileNotFoundError(path)
        folder = data_folder(self._model).resolve()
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
        _native.make_room(os.fsencode(path.parent), _MOST_BYTES)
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
