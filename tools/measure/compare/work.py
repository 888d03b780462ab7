"""The arithmetic that a model asks for as it is written, whatever an engine saves of it."""

import json
import math
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from models.cache import ModelFolder, load_arrays

_MATRIX_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul")
_CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")
_RECURRENCES = ("LSTM", "GRU", "RNN")
_PRODUCTS = (*_MATRIX_PRODUCTS, *_CONVOLUTIONS, *_RECURRENCES, "Gemm", "ConvTranspose")


@dataclass(frozen=True)
class Work:
    """Two operations for each multiply of the matrix products, convolutions and recurrent cells."""

    on_floats: int = 0
    on_bytes: int = 0


def _multiplies(node: dict[str, Any]) -> int:
    def shapes(key: str) -> list[list[int]]:
        return [next(iter(entry.values())) for entry in node[key]]

    operator, inputs = node["op_name"], shapes("input_type_shape")
    if operator in _RECURRENCES:
        return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    result = shapes("output_type_shape")[0]
    if operator in _MATRIX_PRODUCTS:
        return math.prod(result) * inputs[0][-1]
    if operator == "Gemm":  # Whether or not the first operand is transposed.
        return math.prod(inputs[0]) * result[1]
    weights = inputs[3 if operator == "QLinearConv" else 1]
    return math.prod(inputs[0] if operator == "ConvTranspose" else result) * math.prod(weights[1:])


def _products_of_dequantized(model: Path) -> set[str]:
    nodes = onnx.load(model, load_external_data=False).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    return {node.name for node in nodes if len(node.input) > 1 and {*node.input[:2]} <= dequantized}


def _profile(folder: ModelFolder) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_profiling = True
        options.profile_file_prefix = f"{scratch}/profile"
        # A packed weight's shape is missing from the profile.
        options.add_session_config_entry("session.disable_prepacking", "1")
        session = onnxruntime.InferenceSession(str(folder.model), options)
        session.run(None, load_arrays(folder.inputs()))
        return list(json.loads(Path(session.end_profiling()).read_text()))


def _count(folder: ModelFolder) -> Work:
    quantized = _products_of_dequantized(folder.model)
    on_floats = on_bytes = 0
    for event in _profile(folder):
        operator = event.get("args", {}).get("op_name")
        if operator not in _PRODUCTS:
            continue
        is_integer = operator.startswith("QLinear") or operator.endswith("Integer")
        if is_integer or event["name"].removesuffix("_kernel_time") in quantized:
            on_bytes += 2 * _multiplies(event["args"])
        else:
            on_floats += 2 * _multiplies(event["args"])
    return Work(on_floats, on_bytes)


def count(folder: ModelFolder) -> Work:
    """Shapes and trips come from a profile of one run, and the count is kept beside the model."""
    record = folder.path / "work.json"
    if not record.exists():
        record.write_text(json.dumps(asdict(_count(folder))))
    return Work(**json.loads(record.read_text()))
