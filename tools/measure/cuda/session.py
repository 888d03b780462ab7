"""Runs a plan through the C API, on PyTorch tensors that stay where they are."""

import ctypes
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

from tools.project.programs import BIN, ProgramError

_DTYPES = {torch.float32: 1, torch.int32: 6, torch.int64: 7, torch.bool: 9, torch.float16: 10}


class _Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int),
        ("pool", c_void_p),
        ("seed", c_uint64),
        ("arena", c_void_p),
        ("arena_size", c_size_t),
        ("device", c_int),
        ("stream", c_void_p),
        ("outputs_on_device", c_int),
    )


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class Session:
    """A session on PyTorch's current stream, which must not be the default one."""

    def __init__(self, plan: Path, inputs: Mapping[str, Any]) -> None:
        self._library = ctypes.CDLL(str(BIN.parent / "lib" / "librlx.so"))
        self._library.rlx_last_error.restype = c_char_p
        self._plan, self._session = c_void_p(), c_void_p()
        self._call("rlx_plan_load", bytes(plan), byref(self._plan))
        stream = torch.cuda.current_stream().cuda_stream
        options = _Options(ctypes.sizeof(_Options), threads=1, stream=stream, outputs_on_device=1)
        self._call("rlx_session_create", self._plan, byref(options), byref(self._session))
        self._inputs = dict(inputs)
        for name, tensor in inputs.items():
            index = c_size_t()
            self._call("rlx_plan_find_input", self._plan, name.encode(), byref(index))
            shape = (c_int64 * tensor.dim())(*tensor.shape)
            fields = _Tensor(_DTYPES[tensor.dtype], tensor.dim(), shape, tensor.data_ptr())
            self._call("rlx_session_set_input", self._session, index, byref(fields))

    def _call(self, function: str, *arguments: object) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            raise ProgramError(self._library.rlx_last_error().decode())

    def enqueue(self) -> None:
        self._call("rlx_session_enqueue", self._session)

    def first_output(self) -> Any:
        """Runs three times, so that what it gives comes from a replayed graph."""
        fields = _Tensor()
        self._call("rlx_session_run", self._session)
        self._call("rlx_session_output", self._session, c_size_t(0), byref(fields))
        dtype = next(dtype for dtype, number in _DTYPES.items() if number == fields.dtype)
        self._output = torch.empty(fields.shape[: fields.rank], dtype=dtype, device="cuda")
        memory = c_void_p(self._output.data_ptr()), c_size_t(self._output.nbytes)
        self._call("rlx_session_set_output", self._session, c_size_t(0), *memory)
        for _ in range(2):
            self._output.fill_(1)
            self._call("rlx_session_run", self._session)
        return self._output

    def close(self) -> None:
        self._library.rlx_session_destroy(self._session)
        self._library.rlx_plan_destroy(self._plan)
