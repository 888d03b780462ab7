"""Gives the compiler a model and its constants as files. What was in memory stays off the disk."""

from __future__ import annotations

import errno
import os
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from rlxc import _native
from rlxc._arrays import as_dense, is_numpys_own
from rlxc._errors import CompileError
from rlxc._options import StrPath

if TYPE_CHECKING:
    import onnx

_MOST_PROTOBUF_BYTES = 2**31 - 1
_LEAST_EXTERNAL_BYTES = 1024
_DESCRIPTORS = Path("/proc/self/fd")
# Among the constants, this stands for every input that a file names.
_WHOLE_FILE = ""


class MemoryFiles:
    """Files with no name. Their paths hold here, and in a child that is passed `descriptors`."""

    def __init__(self) -> None:
        self.descriptors: list[int] = []

    def __enter__(self) -> MemoryFiles:
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def new(self) -> Path:
        self.descriptors.append(_native.memory_file())
        return _DESCRIPTORS / str(self.descriptors[-1])


def is_in_memory(path: Path) -> bool:
    return path.parent == _DESCRIPTORS


@dataclass(frozen=True)
class Sources:
    model: Path
    constants: dict[str, Path]

    def flags(self) -> list[str]:
        return [
            f"--const={path}" if name == _WHOLE_FILE else f"--const={name}={path}"
            for name, path in self.constants.items()
        ]

    @property
    def files(self) -> list[Path]:
        """Without the model's data files, which only the compiler can tell."""
        return [self.model, *self.constants.values()]


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(part)


def _move_weights(model: onnx.ModelProto, file: BinaryIO, location: str) -> None:
    for tensor in _tensors_in(model):
        if len(content := tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value=location)
            tensor.external_data.add(key="offset", value=str(file.tell()))
            tensor.ClearField("raw_data")
            file.write(content)


def _serialized(model: onnx.ModelProto, memory: MemoryFiles) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        content: bytes = model.SerializeToString()
        if len(content) <= _MOST_PROTOBUF_BYTES:
            return content
        del content
    except (EncodeError, ValueError):
        pass
    copy = type(model)()
    copy.CopyFrom(model)
    weights = memory.new()
    with weights.open("wb") as file:
        _move_weights(copy, file, weights.name)
    return bytes(copy.SerializeToString())


def _model_file(model: Any, memory: MemoryFiles, generates: bool) -> Path:
    if isinstance(model, str | os.PathLike):
        if not os.path.exists(model):
            open(model, "rb").close()  # Raises the usual errors.
        if os.path.isdir(model) and not generates:
            cause = "Is a directory, which only rlxc.compile with generate=True takes"
            raise IsADirectoryError(errno.EISDIR, cause, os.fspath(model))
        if not is_in_memory(Path(model)):
            return Path(model)
        model = Path(model).read_bytes()  # The compiler's process lacks the caller's descriptors.
    if hasattr(model, "SerializeToString"):
        model = _serialized(model, memory)
    if not isinstance(model, bytes | bytearray | memoryview):
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    path = memory.new()
    path.write_bytes(model)
    return path


def _add_array(archive: zipfile.ZipFile, name: str, value: object) -> None:
    array = as_dense(value, f'constant "{name}"')
    if array.dtype.hasobject:
        if not all(isinstance(one, str) and not one.endswith("\0") for one in array.flat):
            raise CompileError(f'constant "{name}" is not an array of numbers, or of strings')
        array = array.astype(str)
    # numpy.save would write the types of ml_dtypes as void, which passes for any of them.
    dtype = array.dtype
    element = np.lib.format.dtype_to_descr(dtype) if is_numpys_own(dtype) else dtype.name
    header = {"descr": element, "fortran_order": False, "shape": array.shape}
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
        np.lib.format.write_array_header_1_0(entry, header)
        entry.write(array.reshape(-1).view(np.uint8).data)


def named_constants(constants: Mapping[str, Any] | StrPath) -> Mapping[str, Any]:
    if not isinstance(constants, str | os.PathLike):
        return constants
    open(constants, "rb").close()  # Raises the usual errors.
    return {_WHOLE_FILE: constants}


def store(
    model: object, given: Mapping[str, Any] | StrPath, memory: MemoryFiles, generates: bool = False
) -> Sources:
    constants = named_constants(given)
    files = {
        name: Path(value)
        for name, value in constants.items()
        if isinstance(value, str | os.PathLike)
    }
    if arrays := [name for name in constants if name not in files]:
        path = memory.new()
        with zipfile.ZipFile(path, "w") as archive:
            for name in arrays:
                _add_array(archive, name, constants[name])
        files |= dict.fromkeys(arrays, path)
    return Sources(_model_file(model, memory, generates), files)
