"""What it means for two engines to give the same answer."""

import numpy as np

from models.cache import Array, Arrays, load_arrays
from models.registry import FLOAT_ORIGINALS, ensure
from tools.measure.compare.reference import OnnxRuntime
from tools.measure.compare.sound import band_levels

TOLERANCE = 1e-4
# It amplifies rounding: ONNX Runtime is itself 6e-5 from the float64 answer.
SENSITIVE_MODELS = {"whisper_encoder"}
SENSITIVE_TOLERANCE = 5e-4
INT8_ERROR_RATIO = 1.25
# Kokoro reads the phases of rounding errors, so its waveform is judged by its levels. On ONNX
# Runtime those move by 0.045 where the phases come from SciPy's transform in the place of its own.
KOKORO_TOLERANCE = 0.07


class MismatchError(Exception):
    """Outputs differ by more than is allowed."""


def _relative_error(name: str, got: Array, want: Array) -> float:
    if got.dtype != want.dtype or got.shape != want.shape:
        raise MismatchError(
            f'"{name}" is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}'
        )
    exact = ~np.isfinite(want) if want.dtype.kind == "f" else np.ones(want.shape, bool)
    if not np.array_equal(got[exact], want[exact], equal_nan=True):
        raise MismatchError(f'"{name}" differs in its integers, infinities or NaNs')
    if exact.all():
        return 0.0
    finite = want[~exact].astype(np.float64)
    error = np.abs(got[~exact] - finite).max() / (np.abs(finite).max() or 1)
    return float(np.nan_to_num(error, nan=np.inf))


def require_match(actual: Arrays, expected: Arrays, tolerance: float = TOLERANCE) -> float:
    """The largest error, each output's as a share of its largest value. Raises MismatchError."""
    if sorted(actual) != sorted(expected):
        raise MismatchError(f"the outputs are {sorted(actual)}, expected {sorted(expected)}")
    errors = {name: _relative_error(name, actual[name], expected[name]) for name in expected}
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] > tolerance:
        raise MismatchError(f'"{worst}" errs by {errors[worst]:.1e} of its largest value')
    return errors[worst]


def _distance(actual: Arrays, expected: Arrays) -> float:
    return float(np.sqrt(sum(np.square(actual[name] - expected[name]).sum() for name in expected)))


def require_right_answer(name: str, index: int, actual: Arrays, reference: OnnxRuntime) -> float:
    """Judges a model's outputs on its set of inputs `index`, and returns their error.

    One rounding that falls the other way changes every later value of an int8 model, so two right
    engines disagree. It is judged by its distance from the float32 model, beside ONNX Runtime's.
    """
    inputs = load_arrays(ensure(name).inputs(index))
    expected = reference.outputs(inputs)
    if name == "kokoro":
        require_match(actual, expected, tolerance=np.inf)
        ours, theirs = ({"levels": band_levels(one["waveform"])} for one in (actual, expected))
        return require_match(ours, theirs, KOKORO_TOLERANCE)
    if name not in FLOAT_ORIGINALS:
        tolerance = SENSITIVE_TOLERANCE if name in SENSITIVE_MODELS else TOLERANCE
        return require_match(actual, expected, tolerance)
    original = OnnxRuntime(ensure(FLOAT_ORIGINALS[name]).model, 1).outputs(inputs)
    error = require_match(actual, original, tolerance=np.inf)
    ratio = _distance(actual, original) / _distance(expected, original)
    if not ratio <= INT8_ERROR_RATIO:
        raise MismatchError(f"errs from float32 {ratio:.2f} times as much as ONNX Runtime does")
    return error
