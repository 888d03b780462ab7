"""Where exported models are kept: outside the checkout, one folder to a model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]


def cache_root() -> Path:
    return Path(os.environ.get("RLX_CACHE", Path.home() / ".cache" / "rlxc")) / "models"


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as archive:
        return dict(archive)


def save_arrays(path: Path, arrays: Arrays) -> None:
    entries: dict[str, Any] = dict(arrays)
    np.savez(path, **entries)


@dataclass(frozen=True)
class ModelFolder:
    """model.onnx, with inputs.npz and, for other sizes, inputs.2.npz, inputs.3.npz and so on."""

    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.onnx"

    def inputs(self, index: int = 0) -> Path:
        return self.path / ("inputs.npz" if index == 0 else f"inputs.{index + 1}.npz")

    def all_inputs(self) -> list[Path]:
        return [self.inputs(), *sorted(self.path.glob("inputs.*.npz"))]
