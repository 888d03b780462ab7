"""ONNX Runtime's public inference API, with no ONNX Runtime installed.

import rlxc.onnxruntime as ort
session = ort.InferenceSession("model.onnx")
"""

import importlib as _importlib
import sys as _sys
from pathlib import Path as _Path
from typing import NoReturn as _NoReturn

import rlxc._native as _native
from rlxc._ort import errors as _errors
from rlxc._ort import providers as _providers
from rlxc._ort.binding import IOBinding
from rlxc._ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtMemType,
    RunOptions,
    SessionOptions,
)
from rlxc._ort.session import InferenceSession
from rlxc._ort.session import Process as _Process
from rlxc._ort.signature import ModelMetadata, NodeArg
from rlxc._ort.values import OrtValue

__version__ = "1.32.0"
"""That of the ONNX Runtime whose API this follows, since libraries compare it."""

__all__ = [
    "AdapterFormat",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LoraAdapter",
    "ModelCompiler",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtMemType",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "SparseTensor",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

# On a process's path, this folder makes `import onnxruntime` call `install`.
_PATH = str(_Path(__file__).absolute().with_name("_path"))
_SUBMODULES = {
    "capi": "capi",
    "capi._pybind_state": "capi.onnxruntime_pybind11_state",
    "capi.onnxruntime_inference_collection": "capi.onnxruntime_pybind11_state",
    "capi.onnxruntime_pybind11_state": "capi.onnxruntime_pybind11_state",
}


def install() -> None:
    """From now on `import onnxruntime` gives this module, in multiprocessing's workers too.

    Call it before importing the libraries that should use it.
    """
    for name in [name for name in _sys.modules if name.startswith("onnxruntime.")]:
        del _sys.modules[name]
    _sys.modules["onnxruntime"] = _sys.modules[__name__]
    for theirs, ours in _SUBMODULES.items():
        module = _sys.modules[f"onnxruntime.{theirs}"] = _importlib.import_module(
            f"{__name__}.{ours}"
        )
        parent, _, last = f"onnxruntime.{theirs}".rpartition(".")
        setattr(_sys.modules[parent], last, module)
    if _PATH not in _sys.path:
        _sys.path.insert(0, _PATH)


def get_available_providers() -> list[str]:
    return _providers.available()


def get_all_providers() -> list[str]:
    return [_providers.CUDA, _providers.CPU]


def get_device() -> str:
    return "GPU" if _providers.CUDA in _providers.available() else "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"rlxc {_native.version()}, in place of ONNX Runtime {__version__}"


def set_seed(seed: int) -> None:
    """Of the random operators of later sessions. They draw other numbers than ONNX Runtime's."""
    _Process.seed = seed


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For later sessions whose `use_per_session_threads` is False."""
    _Process.threads = intra_op_num_threads


def set_default_logger_severity(level: int) -> None:
    """rlxc has no log. The compiler's notices are warnings."""


def set_default_logger_verbosity(level: int) -> None:
    """rlxc has no log."""


def enable_telemetry_events() -> None:
    """rlxc sends nothing."""


def disable_telemetry_events() -> None:
    """rlxc sends nothing."""


def preload_dlls(*_: object, **__: object) -> None:
    """The CUDA module finds NVIDIA's libraries by itself."""


class _Absent:
    """Annotations may name such a class. Using it is an error."""

    def __init__(self, *_: object, **__: object) -> _NoReturn:
        raise _errors.NotImplemented(
            f"rlxc.onnxruntime has no {type(self).__name__}\n  use ONNX Runtime with rlxc.provider"
        )


class AdapterFormat(_Absent):
    pass


class LoraAdapter(_Absent):
    pass


class ModelCompiler(_Absent):
    pass


class SparseTensor(_Absent):
    pass
