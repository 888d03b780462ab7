"""An ahead-of-time compiler for ONNX models, and the runtime for what it makes.

model = rlxc.compile("model.onnx")
outputs = model.run({"x": x})
"""

import importlib as _importlib
import typing as _typing

from rlxc import _native
from rlxc._compile import compile
from rlxc._errors import (
    CancelledError,
    CompileError,
    CompileWarning,
    Error,
    InputError,
    TimedOutError,
)
from rlxc._inference_session import InferenceSession, NodeArg
from rlxc._model import Model, TensorInfo, load

__version__ = _native.version()
__all__ = [
    "CancelledError",
    "CompileError",
    "CompileWarning",
    "Error",
    "InferenceSession",
    "InputError",
    "Model",
    "NodeArg",
    "TensorInfo",
    "TimedOutError",
    "compile",
    "load",
]

if _typing.TYPE_CHECKING:
    from rlxc import backend as backend
else:

    def __getattr__(name: str) -> object:
        # It is imported on first use, since it needs onnx.
        if name == "backend":
            return _importlib.import_module("rlxc.backend")
        raise AttributeError(f"module 'rlxc' has no attribute {name!r}")
