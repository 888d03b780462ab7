"""A session's model as it was when the session was made, so that it can be compiled again."""

from __future__ import annotations

import copy
import errno
import os
import weakref
from pathlib import Path
from typing import Any

from rlxc._manifest import Manifest
from rlxc._ort import errors

# Up to here, keeping the content is cheaper than keeping the file open.
_SMALL_BYTES = 2**20
_REMEDY = "\n  these inputs need it compiled again: make a new session"


def _stamp(file: int | str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Source:
    """Applications delete a model's file once it has loaded, or put a newer one in its place."""

    def __init__(self, model: Any) -> None:
        self.path: str | None = None
        self._content: Any = None
        self._descriptor: int | None = None
        self._data_stamps: dict[str, list[int]] = {}
        if isinstance(model, str | os.PathLike):
            self._open(os.fspath(model))
        elif isinstance(model, bytearray | memoryview):
            self._content = bytes(model)
        else:
            self._content = copy.deepcopy(model) if hasattr(model, "SerializeToString") else model

    def _open(self, path: str) -> None:
        if not os.path.exists(path):
            raise errors.NoSuchFile(errno.ENOENT, os.strerror(errno.ENOENT), path)
        self._stamp = _stamp(path)
        if os.path.isfile(path):
            self.path = str(Path(path).absolute())
        if self.path is None or os.path.getsize(path) <= _SMALL_BYTES:
            self._content = Path(path).read_bytes()
        else:
            self._descriptor = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_descriptor": None}

    def model(self) -> Any:
        """For `compile_plan`."""
        if self.path is not None and _stamp(self.path) == self._stamp:
            return self.path
        if self._content is not None or self.path is None:
            return self._content
        if self._descriptor is not None and _stamp(self._descriptor) == self._stamp:
            return Path(f"/proc/self/fd/{self._descriptor}").read_bytes()
        raise errors.Fail(f"{self.path}: it has changed since the session was made{_REMEDY}")

    def require_same_data(self, manifest: Manifest) -> None:
        """Every compilation must read the data files that the first did."""
        for location, (_, size, modified, _) in manifest.data_files_read.items():
            if self._data_stamps.setdefault(location, [size, modified]) != [size, modified]:
                raise errors.Fail(
                    f"{self.path}: its data file {location} has changed since the session was "
                    f"made{_REMEDY}"
                )
