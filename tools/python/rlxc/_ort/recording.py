"""Keeps a sample of an application's feeds, where RLX_RECORD_FEEDS names a folder.

Each model gets a folder in it, with `model.onnx`, its data files, and an .npz file for each run.
"""

from __future__ import annotations

import collections
import hashlib
import os
import shutil
import threading
import uuid
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlxc._arrays import Array, as_dense
from rlxc._errors import Error
from rlxc._manifest import data_path
from rlxc._ort.values import dtype_named, unwrapped

VARIABLE = "RLX_RECORD_FEEDS"
MODEL_NAME = "model.onnx"
_MOST_RUNS = 256
_MOST_BYTES = 2**30
# Of runs with the same shapes, these are kept, and then those whose number is a power of two.
_FIRST_RUNS = 8
_CHUNK_BYTES = 2**20


def _write(path: Path, fill: Callable[[Path], object]) -> None:
    """Processes may record into one folder, and be killed meanwhile."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.touch(0o600)
        fill(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _digest(content: bytes, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(content)
    for path in files:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()[:12]


def _save(path: Path, arrays: Mapping[str, Array]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


class Recorder:
    def __init__(self, folder: Path, types: Mapping[str, str]) -> None:
        self._folder = folder
        self._types = types
        self._seen: collections.Counter[object] = collections.Counter()
        self._runs = 0
        self._bytes = 0
        self._name = uuid.uuid4().hex[:8]

    @staticmethod
    def start(model: Any, data_files: Iterable[str], types: Mapping[str, str]) -> Recorder | None:
        """None unless recording is on. `model` is a path, bytes or a ModelProto."""
        root = os.environ.get(VARIABLE)
        if not root:
            return None
        files: dict[str, Path] = {}
        name, content = "model", b""
        if isinstance(model, str):
            name = Path(model).stem
            named = {os.path.normpath(file): data_path(Path(model), file) for file in data_files}
            files = {
                file: path
                for file, path in named.items()
                if path.is_file() and not os.path.isabs(file) and Path(file).parts[0] != ".."
            }
            files[MODEL_NAME] = Path(model)
        else:
            content = model if isinstance(model, bytes) else model.SerializeToString()
        folder = Path(root, f"{name}-{_digest(content, files.values())}").absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder / MODEL_NAME).exists():
            for file, path in files.items():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                _write(folder / file, lambda draft, path=path: shutil.copyfile(path, draft))  # type: ignore[misc]
            if content:
                _write(folder / MODEL_NAME, lambda draft: draft.write_bytes(content))
        return Recorder(folder, types)

    def _arrays(self, feed: Mapping[str, object]) -> dict[str, Array]:
        """A sequence NAME is stored as NAME.0, NAME.1 and so on."""
        arrays = {}
        for name, kind in self._types.items():
            value = unwrapped(feed.get(name))
            if value is None:
                continue
            items = (
                {f"{name}.{i}": item for i, item in enumerate(value)}
                if "seq(" in kind
                else {name: value}
            )
            for key, item in items.items():
                dtype = dtype_named(kind)
                arrays[key] = (
                    np.asarray(item).astype(str) if dtype.hasobject else as_dense(item, key, dtype)
                )
        return arrays

    def add(self, feed: Mapping[str, object]) -> None:
        """A feed that can't be kept doesn't stop the application."""
        if self._runs >= _MOST_RUNS or self._bytes >= _MOST_BYTES:
            return
        try:
            arrays = self._arrays(feed)
            shapes = tuple((name, array.shape) for name, array in arrays.items())
            count = self._seen[shapes] = self._seen[shapes] + 1
            if count > _FIRST_RUNS and count & (count - 1):
                return
            self._runs += 1
            self._bytes += sum(array.nbytes for array in arrays.values())
            name = f"{self._name}-{self._runs:03}-{threading.get_native_id()}.npz"
            _write(self._folder / name, lambda draft: _save(draft, arrays))
        except (OSError, Error) as error:
            warnings.warn(f"rlxc did not record a run: {error}", stacklevel=3)
