"""The engine whose answers ours are judged by."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from models.cache import Array, Arrays


class OnnxRuntime:
    """ONNX Runtime with its default settings: a peer, and the reference for answers."""

    def __init__(self, model: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(str(model), options)

    def outputs(self, inputs: Arrays) -> dict[str, Array]:
        names = [output.name for output in self.session.get_outputs()]
        return {
            name: _as_tensor(value)
            for name, value in zip(names, self.session.run(None, inputs), strict=True)
        }


def _as_tensor(value: Any) -> Array:
    """A ZipMap's list of dictionaries becomes the tensor that rlx returns in its place."""
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    return np.asarray(value)
