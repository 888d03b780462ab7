"""A plan's bytes: where they came from, and how they reach a file or another process."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlxc import _native
from rlxc._errors import Error, InputError
from rlxc._options import StrPath

MAGIC = b"RLXPLAN\0"
# A plan of this size is cheaper to send along than to share.
_SMALL_BYTES = 256 * 1024
# A plan's ends hold the checksums of all that lies between them.
_END_BYTES = 4096
_EXECUTE = 0o111


def write_whole(path: Path, content: bytes | memoryview, is_executable: bool = False) -> None:
    """Replaces the file whole or leaves it as it was, so that those who map it are unharmed."""
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        # Where the old file is private, the draft must never be readable either.
        mode = target.stat().st_mode & 0o777 if target.exists() else None
        if mode is not None and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        draft.write_bytes(content)
        drafted = draft.stat().st_mode & 0o777
        mode = (drafted if mode is None else mode) & ~_EXECUTE
        mode |= mode >> 2 & _EXECUTE if is_executable else 0
        if mode != drafted:
            draft.chmod(mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def require_distinct(output: StrPath, inputs: Iterable[StrPath]) -> None:
    for path in inputs:
        if os.path.isfile(path) and os.path.exists(output) and os.path.samefile(path, output):
            raise InputError(
                f"{os.fspath(output)}: writing it would overwrite the input {os.fspath(path)}\n"
                "  name another file"
            )


@dataclass(frozen=True)
class Plan:
    native: _native.Plan
    path: Path | None = None
    # A file of the cache may vanish at any time, and other machines don't have it.
    is_cached: bool = False
    # The files that it was compiled from, which saving it must not replace.
    sources: tuple[Path, ...] = ()
    # This process compiled it, or took it from its user's cache. A pickled copy is not its own.
    is_own: bool = False
    was_executable: bool = False

    @staticmethod
    def map(path: StrPath, is_cached: bool = False) -> Plan:
        # Opened here for Python's own OSError. Without O_NONBLOCK a pipe would wait for a writer.
        with open(
            path, "rb", opener=lambda name, mode: os.open(name, mode | os.O_NONBLOCK)
        ) as file:
            native = _native.Plan.load(os.fsencode(path))
            is_same = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
            was_executable = is_same and os.access(f"/proc/self/fd/{file.fileno()}", os.X_OK)
        return Plan(native, Path(path).absolute(), is_cached, was_executable=was_executable)

    def write(self, path: StrPath) -> None:
        """A copy may run its machine code only if this plan could by default."""
        is_trusted = self.is_own or self.was_executable
        write_whole(Path(path), self.content, is_trusted and self.native.has_native_code())

    @property
    def content(self) -> memoryview:
        return self.native.content().data

    @property
    def fingerprint(self) -> bytes:
        content = self.content
        return hashlib.sha256(bytes(content[:_END_BYTES]) + content[-_END_BYTES:]).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        is_shared = not self.is_cached and _mapped_again(self.path, self.fingerprint) is not None
        content = None if is_shared and len(self.content) > _SMALL_BYTES else bytes(self.content)
        return _unpickle, (self.path, self.is_cached, self.fingerprint, content, self.sources)


def _mapped_again(path: Path | None, fingerprint: bytes, is_cached: bool = False) -> Plan | None:
    if path is None:
        return None
    try:
        plan = Plan.map(path, is_cached)
    except (OSError, Error):
        return None
    return plan if plan.fingerprint == fingerprint else None


def _unpickle(
    path: Path | None,
    is_cached: bool,
    fingerprint: bytes,
    content: bytes | None,
    sources: tuple[Path, ...] = (),
) -> Plan:
    if plan := _mapped_again(path, fingerprint, is_cached):
        return replace(plan, sources=sources)
    if content is None:
        raise Error(
            f"{path}: the pickled model's plan is missing here, or has changed\n"
            "  give every machine that file, or pickle rlxc.load(bytes(model)), which carries it"
        )
    return Plan(_native.Plan(content), sources=sources)
