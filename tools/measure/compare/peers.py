"""The other engines. Each gives a function that runs a model once, on inputs bound beforehand."""

import importlib.metadata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from models.cache import Array, Arrays, ModelFolder, load_arrays

Run = Callable[[], object]
PEERS = ["onnxruntime", "openvino", "jax"]


def versions(peers: list[str]) -> str:
    return ", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)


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


def _openvino(model: Path, inputs: Arrays, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(str(model), "CPU", settings).create_infer_request()
    request.infer(dict(inputs))
    # The request keeps its inputs, and shared outputs are not copied.
    return lambda: request.infer(share_outputs=True)


def load(peer: str, folder: ModelFolder, threads: int, reference: OnnxRuntime) -> Run | None:
    """None where the peer has no version of the workload."""
    inputs = load_arrays(folder.inputs())
    if peer == "onnxruntime":
        return lambda: reference.session.run(None, inputs)
    if peer == "openvino":
        return _openvino(folder.model, inputs, threads)
    from tools.measure.compare import xla

    return xla.load(folder, inputs, reference.outputs(inputs))
