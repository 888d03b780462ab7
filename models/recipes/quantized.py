"""int8 models, as ONNX Runtime's quantizer makes them."""

from pathlib import Path

from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

from models.cache import Arrays, load_arrays
from models.registry import ensure


class _Calibration:
    """The quantizer's CalibrationDataReader protocol."""

    def __init__(self, inputs: list[Arrays]) -> None:
        self._remaining = iter(inputs)

    def get_next(self) -> Arrays | None:
        return next(self._remaining, None)


def minilm_int8(path: Path) -> list[Arrays]:
    source = ensure("minilm")
    quantize_dynamic(source.model, path, weight_type=QuantType.QInt8)
    return [load_arrays(file) for file in source.all_inputs()]


def calibrated(path: Path, name: str) -> list[Arrays]:
    """A static QDQ model, with a scale for each channel of the weights."""
    source = ensure(name)
    inputs: list[Arrays] = [load_arrays(file) for file in source.all_inputs()]
    quantize_static(
        source.model,
        path,
        _Calibration(inputs),
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
    return inputs
