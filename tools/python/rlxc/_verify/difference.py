"""How far one tensor is from another."""

from dataclasses import dataclass

import numpy as np

from rlxc._verify.common import Array

# Larger magnitudes stand for infinity in masks, and would hide every error beside them.
_LARGEST_SCALE = 1e30
_TOLERANCE = 1e-4
# A few roundings of each type. Engines differ in where they round to it.
_NARROW_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}


@dataclass(frozen=True)
class Difference:
    relative: float
    """The largest error as a share of the reference's largest value. Infinite for exact types."""
    parts: bool
    description: str


def _type_text(array: Array) -> str:
    return f"{array.dtype.name} {list(array.shape)}"


def _relative_errors(ours: Array, theirs: Array) -> Array:
    magnitudes = np.abs(theirs)
    scale = magnitudes[magnitudes < _LARGEST_SCALE].max(initial=0) or 1
    errors = np.abs(ours - theirs) / np.maximum(magnitudes, scale)
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors))


def compare(ours: Array, theirs: Array, tolerance: float | None) -> Difference:
    """Integers must be equal. Without a tolerance, floats get the one of their type."""
    if ours.dtype != theirs.dtype or ours.shape != theirs.shape:
        kinds = f"it is {_type_text(ours)}, but {_type_text(theirs)} in ONNX Runtime"
        return Difference(np.inf, True, kinds)
    if ours.dtype.hasobject:
        count = np.count_nonzero(ours != theirs)
        text = f"{count} of {ours.size} strings differ from ONNX Runtime's"
        return Difference(np.inf, True, text) if count else Difference(0, False, "equal")
    is_float = "float" in ours.dtype.name
    if tolerance is None:
        tolerance = _NARROW_TOLERANCES.get(ours.dtype.name, _TOLERANCE)
    with np.errstate(all="ignore"):
        if is_float:
            errors = _relative_errors(ours.astype(np.float64), theirs.astype(np.float64))
            wrong = errors > tolerance
        else:
            wrong = np.asarray(ours != theirs)
            errors = np.where(wrong, np.abs(ours.astype(np.float64) - theirs) + 1, 0)
    if not errors.any():
        return Difference(0, False, "equal")
    place = np.unravel_index(errors.argmax(), errors.shape)
    relative = float(errors[place]) if is_float else np.inf
    if not wrong.any():
        return Difference(relative, False, f"error {relative:.1e} of the largest value")
    gap = abs(ours[place].item() - theirs[place].item())
    share = f", {relative:.1e} of the largest value" if np.isfinite(relative) else ""
    return Difference(
        relative,
        True,
        f"error {gap:.3g}{share}; {np.count_nonzero(wrong)} of {ours.size} elements part, "
        f"most at {[int(index) for index in place]}: {ours[place]!s}, "
        f"but {theirs[place]!s} in ONNX Runtime",
    )
