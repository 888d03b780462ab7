"""Finds what our or ONNX Runtime's SessionOptions and RunOptions hold that would change an answer.

Initializers, files and adapters can be added to the latter, but not read back. So ONNX Runtime,
which whoever has such an object has too, is given the options with a probe: a model of no nodes,
whose outputs are its initializers. What the probe returns, or how it fails, shows what was added.

The other options choose threads, memory, logs and exact rewrites, or fix a dimension.
"""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from rlxc._arrays import Array
from rlxc._errors import InputError
from rlxc._ort.options import SessionOptions

_REFUSED_ENTRIES = ("session.set_denormal_as_zero", "optimization.enable_gelu_approximation")
_DATA_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
_FATAL_ONLY = 4
# With these, a probe writes no file, prints nothing and starts no thread.
_QUIET = {
    "optimized_model_filepath": "",
    "enable_profiling": False,
    "log_severity_level": _FATAL_ONLY,
    "intra_op_num_threads": 1,
    "inter_op_num_threads": 1,
}
_UINT8 = 2
_UNREPLACED_SHAPE = (0, 7, 0)
_LENDING = threading.Lock()


def _is_ort(options: object, class_name: str) -> bool:
    """Whether it is of ONNX Runtime's own class of that name."""
    kinds = type(options).__mro__
    if not any(k.__name__ == class_name and k.__module__.startswith("onnxruntime") for k in kinds):
        return False
    if not isinstance(options, getattr(sys.modules.get("onnxruntime"), class_name, ())):
        raise InputError(
            f"these {class_name} are of an ONNX Runtime that rlxc.onnxruntime has replaced\n"
            "  call install() before importing the library that made them"
        )
    return True


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    """In Protobuf's encoding. The package onnx may be absent, and is slow to import."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _probe_model(names: Iterable[str], is_external: bool = False) -> bytes:
    # The fields are those of onnx.proto's TensorProto, GraphProto and ModelProto.
    tensor = b"".join(_field(1, extent) for extent in _UNREPLACED_SHAPE) + _field(2, _UINT8)
    if is_external:
        location = _field(1, b"location") + _field(2, b"no such file of rlxc")
        tensor = _field(2, _UINT8) + _field(13, location) + _field(14, 1)
    graph = _field(2, b"probe") + b"".join(
        _field(5, tensor + _field(8, name)) + _field(12, _field(1, name))
        for name in map(str.encode, names)
    )
    return _field(1, 7) + _field(7, graph) + _field(8, _field(2, 13))


@contextlib.contextmanager
def _quietened(options: Any) -> Iterator[None]:
    levels = sys.modules["onnxruntime"].GraphOptimizationLevel
    quiet = {**_QUIET, "graph_optimization_level": levels.ORT_DISABLE_ALL}
    if _entry(options, "session.intra_op_thread_affinities"):  # They must match the count.
        del quiet["intra_op_num_threads"]
    with _LENDING:
        own = {name: getattr(options, name) for name in quiet}
        try:
            for name, value in quiet.items():
                setattr(options, name, value)
            yield
        finally:
            for name, value in own.items():
                setattr(options, name, value)


def _probe(model: bytes, options: Any) -> Any:
    has_providers = getattr(options, "has_providers", bool)()
    providers = None if has_providers else ["CPUExecutionProvider"]
    with _quietened(options):
        return sys.modules["onnxruntime"].InferenceSession(
            model, options, providers, enable_fallback=0
        )


def _entry(options: Any, key: str) -> str:
    try:
        return str(options.get_session_config_entry(key))
    except (AttributeError, RuntimeError):
        return ""


def check_settings(options: object) -> None:
    for key in _REFUSED_ENTRIES:
        if _entry(options, key) == "1":
            raise InputError(f'sess_options: rlxc has no "{key}", which changes answers\n  drop it')
    if getattr(options, "optimized_model_filepath", None):
        warnings.warn("rlxc writes no file for sess_options.optimized_model_filepath", stacklevel=3)
    if _entry(options, "ep.context_enable") == "1":
        warnings.warn('rlxc writes no file for "ep.context_enable"', stacklevel=3)


def providers(options: object) -> list[tuple[str, dict[str, str]]]:
    return options._providers if isinstance(options, SessionOptions) else []


def fixed_dimensions(options: object, names: Collection[object]) -> dict[str, int]:
    dims = options._dims if isinstance(options, SessionOptions) else {}
    return {name: size for name, size in dims.items() if name in names}


def external_initializers(options: object) -> dict[str, Array]:
    return options._external_initializers if isinstance(options, SessionOptions) else {}


def forbids_the_cpu(options: object) -> bool:
    return _entry(options, "session.disable_cpu_ep_fallback") == "1"


def added_initializers(options: object, names: Iterable[str]) -> dict[str, Array]:
    """What `add_initializer` gave for any of these names."""
    if isinstance(options, SessionOptions):
        return {
            name: options._initializers[name] for name in names if name in options._initializers
        }
    if not _is_ort(options, "SessionOptions"):
        return {}
    names = list(dict.fromkeys(filter(None, names))) or ["none"]
    try:
        values = _probe(_probe_model(names), options).run(names, {})
    except Exception as error:  # Its errors share no narrower base.
        if "ReplaceInitializedTensor" in str(error):
            raise InputError(
                "sess_options: rlxc can't read what add_external_initializers gave\n"
                "  give the arrays with constants="
            ) from None
        raise InputError(f"sess_options: rlxc can't tell what they hold: {error}") from error
    named = zip(names, values, strict=True)
    return {name: value.copy() for name, value in named if value.shape != _UNREPLACED_SHAPE}


def require_no_initializers(options: object, names: Iterable[str]) -> None:
    for name in added_initializers(options, names) | external_initializers(options):
        raise InputError(
            f'sess_options: add_initializer can\'t change "{name}" in a plan\n  give the model'
        )


def require_own_data_files(options: object, model: object) -> None:
    """The options must not put anything in place of the files beside the model."""
    folder = _entry(options, _DATA_FOLDER_ENTRY)
    own = os.path.dirname(model) if isinstance(model, str | os.PathLike) else None
    if folder and (own is None or os.path.realpath(folder) != os.path.realpath(own)):
        raise InputError(
            f'sess_options: rlxc has no "{_DATA_FOLDER_ENTRY}"\n  put the data beside the model'
        )
    if not _is_ort(options, "SessionOptions"):
        return
    try:
        _probe(_probe_model(["weight"], is_external=True), options)
    except Exception as error:  # It always fails, for want of the file, and says where it looked.
        if "FilesInMemory" in str(error):
            raise InputError(
                "sess_options: rlxc can't read what add_external_initializers_from_files_in_memory "
                "gave\n  give the arrays with constants="
            ) from None


@functools.cache
def _probe_with_no_inputs() -> Any:
    return _probe(_probe_model(["none"]), sys.modules["onnxruntime"].SessionOptions())


def require_no_adapter(run_options: object) -> None:
    """An adapter's parameters are fed as inputs, which the probe lacks."""
    if not _is_ort(run_options, "RunOptions"):
        return
    try:
        _probe_with_no_inputs().run(None, {}, run_options)
    except Exception as error:
        if "invalid input name" in str(error).lower() or "invalid feed" in str(error).lower():
            raise InputError(
                "run_options: rlxc can't read what add_active_adapter gave\n"
                "  name its parameters in keep_inputs=, and feed them"
            ) from None
