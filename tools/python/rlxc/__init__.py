"""An ahead-of-time compiler for ONNX models, and the runtime for what it makes.

model = rlxc.compile("model.onnx")
outputs = model.run({"x": x})
"""

import importlib as _importlib
import typing as _typing

try:
    import rlxc._native as _native
except ModuleNotFoundError as _error:
    if _error.name != "rlxc._native":
        raise
    raise ImportError(
        "rlxc's extension is not built for this Python\n"
        "  in the checkout, run: tools/dev build rlx_python\n"
        "  or install the package: pip install ."
    ) from None
from rlxc._compile import compile
from rlxc._errors import (
    CancelledError,
    CompileError,
    CompileWarning,
    Error,
    InputError,
    TimedOutError,
)
from rlxc._jit import jit
from rlxc._model import Model, TensorInfo, load
from rlxc._ort.session import InferenceSession
from rlxc._ort.signature import NodeArg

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
    "jit",
    "load",
]

if _typing.TYPE_CHECKING:
    from rlxc import backend as backend
    from rlxc import onnxruntime as onnxruntime
    from rlxc import provider as provider
else:

    def __getattr__(name: str) -> object:
        # These are imported on first use. The backend needs onnx.
        if name in ("backend", "onnxruntime", "provider"):
            return _importlib.import_module(f"rlxc.{name}")
        raise AttributeError(f"module 'rlxc' has no attribute {name!r}")
