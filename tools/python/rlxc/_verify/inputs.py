"""The inputs that both engines get: read from files, or made up."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

import rlxc
from rlxc._verify.common import Array, Arrays, VerifyError

# Above 1 first, since an extent of 1 hides mistakes of layout. Convolutions may need the largest.
_EXTENTS = (3, 1, 64)
# Half-open. Small integers suit indices, masks and counts alike.
_INTEGER_RANGES = ((0, 2), (1, 2), (0, 1))
_WIDENINGS = {("float64", "float32"), ("int32", "int64")}


def _read_file(argument: str, required: Sequence[str]) -> Arrays:
    name, _, path = ("", "", argument) if Path(argument).exists() else argument.rpartition("=")
    try:
        content = np.load(path)
        if not isinstance(content, np.ndarray):
            with content:
                return dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise VerifyError(f"{path}: it is not a whole .npy or .npz file of numbers") from error
    if not name and len(required) != 1:
        raise VerifyError(f"{path}: say which input it is: -i NAME={path}")
    return {name or required[0]: content}


def _as_declared(array: Array, info: rlxc.TensorInfo) -> Array:
    """Makes the conversions that rlx-run makes."""
    if array.dtype.kind == "U" and info.dtype.hasobject:
        return array.astype(object, order="C")
    if array.dtype.kind == "V" and array.dtype.itemsize == info.dtype.itemsize:
        return array.view(info.dtype)
    if array.dtype.name == info.dtype.name or (array.dtype.name, info.dtype.name) in _WIDENINGS:
        with np.errstate(over="ignore"):
            converted = array.astype(info.dtype, order="C")
        if array.dtype.name == "float64" and (np.isinf(converted) & np.isfinite(array)).any():
            raise VerifyError(f'input "{info.name}" has a value out of the range of float32')
        return converted
    raise VerifyError(f'input "{info.name}" is {info.dtype.name}, but {array.dtype.name} was given')


def read_inputs(arguments: Sequence[str], signature: Sequence[rlxc.TensorInfo]) -> Arrays:
    for info in signature:
        if info.kind != "tensor":
            raise VerifyError(f'input "{info.name}" is a {info.kind}, and it gives only tensors')
    infos = {info.name: info for info in signature}
    given: Arrays = {}
    for argument in arguments:
        for name, array in _read_file(argument, list(infos)).items():
            if name not in infos:
                raise VerifyError(f'it has no input "{name}"\n  its inputs: {", ".join(infos)}')
            if name in given:
                raise VerifyError(f'input "{name}" is given twice')
            given[name] = _as_declared(array, infos[name])
    return given


def _known_extents(
    signature: Sequence[rlxc.TensorInfo], given: Arrays, dims: Mapping[str, int]
) -> dict[str, int]:
    names = {extent for info in signature for extent in info.shape if isinstance(extent, str)}
    for name in dims.keys() - names:
        known = ", ".join(sorted(names)) or "none"
        raise VerifyError(f'--dim: no input has a dimension "{name}"\n  the dimensions: {known}')
    extents = dict(dims)
    for info in signature:
        actual = given[info.name].shape if info.name in given else ()
        for extent, size in zip(info.shape, actual, strict=False):
            if isinstance(extent, str) and extents.setdefault(extent, size) != size:
                raise VerifyError(
                    f'dimension "{extent}" is {extents[extent]}, but {size} in input "{info.name}"'
                )
    return extents


def _size_of(extent: int | str, known: Mapping[str, int], default: int) -> int:
    """Exporters name a mask's length as a sum, such as "past_length + length"."""
    if isinstance(extent, int):
        return extent
    if extent in known:
        return known[extent]
    terms = [term.strip() for term in extent.split("+")]
    return sum(int(term) if term.isdecimal() else known.get(term, default) for term in terms)


def candidates(
    signature: Sequence[rlxc.TensorInfo], given: Arrays, dims: Mapping[str, int], seed: int
) -> Iterator[Arrays]:
    """The given inputs, completed in several ways, the most telling first. A model may take few."""
    extents = _known_extents(signature, given, dims)
    # An input that a plan finds no use for is optional there, but not in ONNX Runtime.
    missing = [info for info in signature if info.name not in given]
    if not missing:
        yield given
        return
    random = np.random.default_rng(seed)
    for default in _EXTENTS:
        for low, high in _INTEGER_RANGES:
            made: Arrays = {}
            for info in missing:
                shape = [_size_of(extent, extents, default) for extent in info.shape]
                if "float" in info.dtype.name:
                    values = np.asarray(random.standard_normal(shape))
                else:
                    values = np.asarray(random.integers(low, high, shape))
                if info.dtype.hasobject:
                    values = values.astype(str)
                made[info.name] = values.astype(info.dtype)
            yield given | made
