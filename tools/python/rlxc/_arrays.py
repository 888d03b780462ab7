"""Converts what the runtime can't read as it lies. The extension calls these functions by name."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rlxc import _native
from rlxc._errors import InputError

Array: TypeAlias = NDArray[Any]

# In DLPack's numbers: device and managed memory, and the stream that a session's own waits for.
_CUDA_MEMORY = (2, 13)
_LEGACY_STREAM = 1


def is_numpys_own(dtype: np.dtype[Any]) -> bool:
    """As against one of ml_dtypes. `isbuiltin` would not do: a pickled type has lost it."""
    return dtype.type.__module__ == "numpy"


def as_dictionary(arrays: object, what: str = "the inputs") -> dict[str, object]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"{what} must be a mapping of names to arrays, not {type(arrays).__name__}")
    return dict(arrays)


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a number, or of a stream of PyTorch, CuPy or cuda.core. 0 for None."""
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        number = stream.__cuda_stream__()[1]
    else:
        number = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(number, bool) or not hasattr(number, "__index__") or not 0 <= number < 2**64:
        raise TypeError(f"cuda_stream must be a CUDA stream or its handle, not {stream!r}")
    # Their default stream is the null one, for which a session would make its own.
    return operator.index(number) or _LEGACY_STREAM


def _from_dlpack(value: Any, stream: int, is_written: bool = False) -> Array | _native.DeviceArray:
    # A producer orders its work before the stream that it is told. Told none, PyTorch doesn't.
    where = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else None
    options = {"stream": stream or _LEGACY_STREAM} if where in _CUDA_MEMORY else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        capsule = value.__dlpack__(**options)
    return _native.from_dlpack(capsule, is_written)


def _from_numbers(value: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no width, so they take the type wanted where they are of its kind."""
    found = np.asarray(value)
    is_float = "float" in dtype.name or dtype.kind == "c"
    kinds = {"b": "b", "c": "biufc"}.get(dtype.kind, "biuf" if is_float else "biu")
    if found.size > 0 and found.dtype.kind not in kinds:
        return found
    with np.errstate(over="ignore"):
        converted = found.astype(dtype)
    if is_float:
        fits = not (np.isfinite(found) & ~np.isfinite(converted)).any()
    else:
        fits = np.array_equal(converted.astype(object), found.astype(object))
    if not fits:
        raise ValueError(f"a value is out of the range of {dtype}")
    return converted


def _as_array(
    value: object, what: str, dtype: np.dtype[Any] | None, stream: int = 0
) -> Array | _native.DeviceArray:
    try:
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value, stream)
        if dtype is not None and isinstance(value, int | float | complex | list | tuple | range):
            return _from_numbers(value, dtype)
        return np.asarray(value)
    except (ValueError, BufferError) as error:
        raise InputError(f"{what} is not a usable array: {error}") from error


def as_dense(value: object, what: str, dtype: np.dtype[Any] | None = None) -> Array:
    """A contiguous, aligned array in the host's byte order. It is copied only if it must be."""
    array = _as_array(value, what, dtype)
    if not isinstance(array, np.ndarray):
        raise InputError(f"{what} is on a GPU, but must be in the host's memory")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    # NumPy saves the types that it lacks as void.
    is_void = array.dtype.type is np.void and array.dtype.names is None
    if (
        is_void
        and dtype is not None
        and not is_numpys_own(dtype)
        and dtype.itemsize == array.itemsize
    ):
        array = array.view(dtype)
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy(order="C")


def as_strings(value: object, what: str) -> Array:
    """A dense array of objects, each of which is `str` or `bytes`."""
    try:
        array = np.asarray(value, object, order="C")
        for element in array.flat:
            if isinstance(element, str):
                element.encode()
            elif not isinstance(element, bytes):
                raise InputError(
                    f"{what} must hold strings, but holds {element!r:.40}, "
                    f"of type {type(element).__name__}"
                )
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{what} is not a usable array of strings: {error}") from error
    return array


def as_input(
    value: object, name: str, dtype: np.dtype[Any], is_for_device: bool, stream: int = 0
) -> Array | _native.DeviceArray:
    what = f'input "{name}"'
    if dtype.hasobject:
        return as_strings(value, what)
    array = _as_array(value, what, dtype, stream)
    if not isinstance(array, _native.DeviceArray):
        array = as_dense(array, what, dtype)
    elif not is_for_device:
        raise InputError(f"{what} is on a GPU, but the plan was compiled for the CPU")
    if array.dtype != dtype:
        raise InputError(f"{what} has type {array.dtype}, but the plan takes {dtype}")
    return array


def as_target(
    value: object, name: str, dtype: np.dtype[Any], is_for_device: bool, stream: int
) -> Array | _native.DeviceArray:
    """A view of the array that an output is to be written to. It is never a copy."""
    what = f'the array for output "{name}"'
    if dtype.hasobject:
        raise InputError(f'output "{name}" holds strings, which no array can be given for')
    if not hasattr(value, "__dlpack__"):
        raise InputError(f"{what} must be a NumPy or DLPack array, not {type(value).__name__}")
    try:
        array = value if isinstance(value, np.ndarray) else _from_dlpack(value, stream, True)
    except (ValueError, BufferError) as error:
        raise InputError(f"{what} is not usable: {error}") from error
    if array.dtype != dtype:
        raise InputError(f"{what} has type {array.dtype}, but the plan gives {dtype}")
    if isinstance(array, np.ndarray):
        if not array.flags.carray:
            raise InputError(f"{what} must be contiguous, aligned and writeable")
    elif not is_for_device:
        raise InputError(f"{what} is on a GPU, but the plan was compiled for the CPU")
    return array


def refuse_target(name: str, given: list[int], shape: list[int]) -> NoReturn:
    raise InputError(f'the array for output "{name}" has shape {given}, but the output has {shape}')


def call_function(
    function: Callable[..., Any],
    name: str,
    config: str,
    inputs: Sequence[Array],
    expected: Sequence[tuple[np.dtype[Any], tuple[int, ...]]],
) -> list[Array]:
    """A custom call's results, each dense and of the type and shape expected."""
    returned = function(*inputs, config=config) if config else function(*inputs)
    values = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
    if len(values) != len(expected):
        raise InputError(
            f'the function "{name}" returned {len(values)} results, but the plan needs '
            f"{len(expected)}; several must be in a tuple"
        )
    results = []
    for index, (value, (dtype, shape)) in enumerate(zip(values, expected, strict=True)):
        what = f'result {index} of the function "{name}"'
        array = as_dense(value, what, dtype)
        if array.dtype != dtype or array.shape != shape:
            raise InputError(
                f"{what} is {array.dtype}{list(array.shape)}, "
                f"but the plan needs {dtype}{list(shape)}"
            )
        results.append(array)
    return results
