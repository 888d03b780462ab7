"""The other engines. Each gives a function that runs a model once, on inputs bound beforehand."""

from collections.abc import Callable
from pathlib import Path

from models.cache import Arrays, ModelFolder, load_arrays
from tools.measure.compare.reference import OnnxRuntime

Run = Callable[[], object]
PEERS = ["onnxruntime", "openvino", "jax"]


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
