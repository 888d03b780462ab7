"""Runs a plan from `rlxc --generate` through librlx, with a callback for each token."""

import ctypes
import os
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

_BIN = Path(os.environ.get("RLX_BIN", Path(__file__).resolve().parents[1] / "build" / "bin"))
_FLOAT32 = 1
_INT64 = 7


class RlxError(Exception):
    pass


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
    )


class _SessionOptions(ctypes.Structure):
    """The first fields of rlx_session_options; its size tells the library that the rest are 0."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("threads", c_int),
        ("pool", c_void_p),
        ("seed", c_uint64),
    )


_Hook = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(_Tensor))


class Generator:
    """A session for one prompt at a time. Use it in a `with` statement."""

    def __init__(self, plan: Path, threads: int = 0, seed: int = 0) -> None:
        self._library = ctypes.CDLL(str(_BIN.parent / "lib" / "librlx.so"))
        self._library.rlx_last_error.restype = c_char_p
        self._plan = c_void_p()
        self._session = c_void_p()
        self._inputs: dict[str, Any] = {}  # The session reads them where they lie.
        self._call("plan_load", os.fsencode(plan), byref(self._plan))
        options = _SessionOptions(ctypes.sizeof(_SessionOptions), threads, None, seed)
        self._call("session_create", self._plan, byref(options), byref(self._session))

    def __enter__(self) -> "Generator":
        return self

    def __exit__(self, *_: object) -> None:
        self._library.rlx_session_destroy(self._session)
        self._library.rlx_plan_destroy(self._plan)

    def run(
        self,
        prompt: Sequence[int],
        on_token: Callable[[int], bool],
        *,
        max_new_tokens: int,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        repetition_penalty: float = 1.0,
        eos_token_ids: Sequence[int] = (),
    ) -> list[int]:
        """The new tokens. `on_token` sees each as it is drawn, and returns whether to go on."""
        self._set("input_ids", _INT64, [1, len(prompt)], prompt)
        self._set("max_new_tokens", _INT64, [], [max_new_tokens])
        self._set("temperature", _FLOAT32, [], [temperature])
        self._set("top_k", _INT64, [], [top_k])
        self._set("top_p", _FLOAT32, [], [top_p])
        self._set("repetition_penalty", _FLOAT32, [], [repetition_penalty])
        self._set("eos_token_ids", _INT64, [len(eos_token_ids)], eos_token_ids)
        raised: list[BaseException] = []

        def asks_to_stop(_user: Any, _name: Any, tensor: Any) -> int:
            try:
                return not on_token(c_int64.from_address(tensor.contents.data).value)
            except BaseException as error:  # It can't pass through the library.
                raised.append(error)
                return True

        hook = _Hook(asks_to_stop)
        self._call("session_set_hook", self._session, b"token", hook, None)
        self._call("session_run", self._session)
        if raised:
            raise raised[0]
        tokens = _Tensor()
        self._call("session_output", self._session, c_size_t(0), byref(tokens))
        return list(ctypes.cast(tokens.data, POINTER(c_int64))[: tokens.shape[1]])

    def _set(self, name: str, dtype: int, shape: list[int], values: Sequence[Any]) -> None:
        element = c_int64 if dtype == _INT64 else c_float
        data = self._inputs[name] = (element * len(values))(*values)
        tensor = _Tensor(dtype, len(shape), (c_int64 * len(shape))(*shape), ctypes.addressof(data))
        index = c_size_t()
        self._call("plan_find_input", self._plan, name.encode(), byref(index))
        self._call("session_set_input", self._session, index, byref(tensor))

    def _call(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, f"rlx_{function}")(*arguments) != 0:
            raise RlxError(self._library.rlx_last_error().decode(errors="replace"))
