"""Puts a model and its constants into files for the compiler, and lists all the files it reads."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlxc._arrays import as_dense
from rlxc._errors import CompileError

if TYPE_CHECKING:
    import onnx

_MOST_PROTOBUF_BYTES = 2**31 - 1
# The key of a tensor's external data, as protobuf writes it and as ONNX text does. Searching for it
# takes a fraction of the time of parsing, needs no other package, and misses no subgraph.
_BINARY_KEY = b"\x0a\x08location"
_TEXT_KEY = b'"location"'
_BINARY_VALUE = re.compile(rb"\x12([\x80-\xff]?[\x00-\x7f])")
_TEXT_VALUE = re.compile(rb'\s*:\s*"([^"\\]*)"')


@dataclass(frozen=True)
class Sources:
    model: Path
    constants: dict[str, Path]

    def flags(self) -> list[str]:
        return [f"--const={name}={path}" for name, path in self.constants.items()]

    def files(self) -> list[Path] | None:
        """None where they can't be told, as for a pipe."""
        named = [self.model, *self.constants.values()]
        if not all(path.is_file() and path.stat().st_size > 0 for path in named):
            return None
        locations = _external_locations(self.model)
        if locations is None:
            return None
        beside = (self.model.parent / location for location in locations)
        return named + [path for path in beside if os.path.isfile(path)]


def _location_at(content: mmap.mmap, start: int, key: bytes) -> bytes | None:
    if key == _TEXT_KEY:
        text = _TEXT_VALUE.match(content, start)
        return text[1] if text else None
    field = _BINARY_VALUE.match(content, start)
    if field is None:
        return None
    length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(field[1]))
    return content[field.end() : field.end() + length]


def _external_locations(model: Path) -> list[str] | None:
    """Perhaps a few that are none, which does no harm. None where one is written unusually."""
    key = _TEXT_KEY if model.suffix == ".onnxtxt" else _BINARY_KEY
    locations = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = 0
        while (start := content.find(key, end)) >= 0:
            end = start + len(key)
            location = _location_at(content, end, key)
            if location is None:
                return None
            locations.add(os.path.normpath(os.fsdecode(location)))
    # The compiler refuses the others, so they must not be read here either.
    return sorted(name for name in locations if name.split("/")[0] not in ("", ".."))


def _save_proto(model: onnx.ModelProto, path: Path) -> None:
    import onnx
    from google.protobuf.message import EncodeError

    try:
        content = model.SerializeToString()
    except (EncodeError, ValueError):
        content = None
    if content is not None and len(content) <= _MOST_PROTOBUF_BYTES:
        path.write_bytes(content)
        return
    del content
    # Saving takes the tensors out of the model that it is given.
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, path, save_as_external_data=True, location="weights", convert_attribute=True)


def _model_file(model: Any, scratch: Path) -> Path:
    if isinstance(model, str | os.PathLike):
        # Raises the usual errors for a file that is missing or a folder.
        if not os.path.exists(model) or os.path.isdir(model):
            open(model, "rb").close()
        return Path(model)
    path = scratch / "model.onnx"
    if isinstance(model, bytes | bytearray | memoryview):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        _save_proto(model, path)
    else:
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return path


def _constant_file(name: str, value: object, path: Path) -> Path:
    if isinstance(value, str | os.PathLike):
        return Path(value)
    array = as_dense(value, f'constant "{name}"')
    if array.dtype.hasobject:
        raise CompileError(f'constant "{name}" is not an array of numbers')
    np.save(path, array if array.dtype.isbuiltin == 1 else array.view(f"V{array.itemsize}"))
    return path


def store(model: object, constants: Mapping[str, object], scratch: Path) -> Sources:
    """What is not in a file yet is written into `scratch`."""
    return Sources(
        _model_file(model, scratch),
        {
            name: _constant_file(name, value, scratch / f"{index}.npy")
            for index, (name, value) in enumerate(constants.items())
        },
    )
