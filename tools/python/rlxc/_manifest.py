"""What the compiler tells of one compilation, beside the plan."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Manifest:
    """The keys of `rlxc --manifest`, and the notices."""

    constant_files: list[str]
    data_files: list[str]
    """Every location that the model names."""
    data_files_read: dict[str, list[int]]
    """For each location, the file's `revision` before it was opened."""
    initializers: list[str]
    model: dict[str, Any] | None
    """What an ONNX model declares."""
    notices: list[str]


def data_folder(model: Path) -> Path:
    """The data of a model that is a folder are its graphs and its configuration too."""
    return model if model.is_dir() else model.parent


def data_path(model: Path, location: str) -> Path:
    return data_folder(model) / os.path.normpath(location)


def revision(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
