"""OrtValue, which here is a NumPy array in the host's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from rlxc._arrays import Array, as_dense
from rlxc._ort import errors

# By their numbers in ONNX. Narrower types are left out, since ONNX Runtime packs those.
_ELEMENT_TYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(element)
    for number, element in {
        1: np.float32,
        2: np.uint8,
        3: np.int8,
        4: np.uint16,
        5: np.int16,
        6: np.int32,
        7: np.int64,
        8: object,
        9: bool,
        10: np.float16,
        11: np.float64,
        12: np.uint32,
        13: np.uint64,
        14: np.complex64,
        15: np.complex128,
        16: ml_dtypes.bfloat16,
        17: ml_dtypes.float8_e4m3fn,
        18: ml_dtypes.float8_e4m3fnuz,
        19: ml_dtypes.float8_e5m2,
        20: ml_dtypes.float8_e5m2fnuz,
    }.items()
}
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}
_DLPACK_CPU = (1, 0)


def type_text(dtype: np.dtype[Any]) -> str:
    """As "tensor(float)"."""
    name = "string" if dtype.kind in "OSTU" else dtype.name
    return f"tensor({_ONNX_NAMES.get(name, name.replace('_', ''))})"


def as_text(value: object) -> object:
    """ONNX Runtime spells out any object in an array, so that a missing category reads "nan"."""
    if not isinstance(value, np.ndarray) or value.dtype != object:
        return value
    words = [one if isinstance(one, str | bytes) else str(one) for one in value.flat]
    return np.array(words, object).reshape(value.shape)


def dtype_named(text: str) -> np.dtype[Any]:
    """Of the elements of a type such as "seq(tensor(float))"."""
    for dtype in _ELEMENT_TYPES.values():
        if type_text(dtype) in text:
            return dtype
    raise errors.NotImplemented(f"NumPy has no elements for {text}")


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """Of NumPy's type, or of ONNX's number for one."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if element_type not in _ELEMENT_TYPES:
        raise errors.NotImplemented(f"an OrtValue of rlxc's can't have the type {element_type}")
    return _ELEMENT_TYPES[element_type]


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise errors.NotImplemented(
            f'rlxc has no OrtValue on the device "{device_type}"\n'
            "  give a CUDA session DLPack arrays, or use the host's memory"
        )


def array_at(address: int, shape: Sequence[int], element_type: Any) -> Array:
    """A view of the caller's memory."""
    dtype = dtype_of(element_type)
    if min(shape, default=0) < 0 or dtype.hasobject:
        raise errors.InvalidArgument(f"no buffer holds {type_text(dtype)} of shape {list(shape)}")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise errors.InvalidArgument("the buffer's address is null")
    memory = (ctypes.c_uint8 * size).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape)


class _Capsule:
    """Gives a bare DLPack capsule the protocol's method."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule


class OrtValue:
    """It holds an array, or what else `InferenceSession.run` returns: a list, or None."""

    def __init__(self, content: Any) -> None:
        self._content = content

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """It shares the memory of a contiguous array."""
        require_host(device_type)
        return cls(as_dense(numpy_obj, "the value"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> OrtValue:
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise errors.InvalidArgument(f"an array of {data.dtype} can't hold the bits of {dtype}")
        return cls(as_dense(data, "the value").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        require_host(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: object) -> OrtValue:
        return cls(as_dense(data if hasattr(data, "__dlpack__") else _Capsule(data), "the value"))

    def numpy(self) -> Array:
        if not isinstance(self._content, np.ndarray):
            raise errors.InvalidArgument("the value is not a tensor")
        return self._content

    def update_inplace(self, data: Array | OrtValue) -> None:
        own, other = self.numpy(), np.asarray(data)
        if (other.dtype, other.size) != (own.dtype, own.size):
            raise errors.InvalidArgument(
                f"the value is {own.dtype}{list(own.shape)}, "
                f"but the array is {other.dtype}{list(other.shape)}"
            )
        own[...] = other.reshape(own.shape)

    def data_ptr(self) -> int:
        return int(self.numpy().ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._content:
            return f"seq({type_text(self._content[0].dtype)})"
        return type_text(self.numpy().dtype)

    def element_type(self) -> int:
        own = type_text(self.numpy().dtype)
        for number, dtype in _ELEMENT_TYPES.items():
            if type_text(dtype) == own:
                return number
        raise errors.NotImplemented(f"an OrtValue of rlxc's has no number for {own}")

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        items = self._content
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


def unwrapped(value: object) -> Any:
    """The content of an OrtValue, ours or ONNX Runtime's. Anything else is returned as it is."""
    if isinstance(value, OrtValue):
        return value._content
    return value.numpy() if hasattr(value, "_get_c_value") else value  # type: ignore[attr-defined]
