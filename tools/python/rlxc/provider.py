"""rlxc as an execution provider of ONNX Runtime 1.23 and later.

rlxc.provider.register()
session = onnxruntime.InferenceSession("model.onnx", providers=["RlxExecutionProvider"])
"""

import functools
import importlib
import threading
import warnings
from pathlib import Path
from typing import Any

import rlxc._native as _native
from rlxc._errors import Error
from rlxc._ort.providers import CPU, RLX

__all__ = ["get_ep_name", "get_library_path", "register"]

_REGISTERING = threading.Lock()


def get_ep_name() -> str:
    return RLX


def get_library_path() -> str:
    """For `register_execution_provider_library`, in Python or in another language."""
    path = Path(_native.__file__).absolute().with_name("lib") / "librlx_provider.so"
    if not path.exists():
        raise Error(f"{path} is missing\n  in the checkout, run: tools/dev build rlx_provider")
    return str(path)


def register() -> None:
    """After this, ONNX Runtime's sessions take the provider's name. A second call does nothing."""
    ort = importlib.import_module("onnxruntime")
    if ort.__name__ == "rlxc.onnxruntime":  # It runs everything on rlxc as it is.
        return
    if not hasattr(ort, "OrtEpDevice"):
        raise Error(f"the provider needs ONNX Runtime 1.23 or later, and this is {ort.__version__}")
    with _REGISTERING:
        if not _devices(ort):
            ort.register_execution_provider_library(RLX, get_library_path())
        if RLX not in ort.get_available_providers():
            _teach_the_name(ort)


def _devices(ort: Any) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == RLX]


def _teach_the_name(ort: Any) -> None:
    """Older versions take a plug-in only through SessionOptions, and never by its name."""
    available, create = ort.get_available_providers, ort.InferenceSession._create_inference_session
    normalize = ort.capi.onnxruntime_inference_collection.check_and_normalize_provider_args

    @functools.wraps(create)
    def create_session(session: Any, providers: Any, provider_options: Any, *more: Any) -> None:
        names = [name if isinstance(name, str) else name[0] for name in providers or ()]
        if RLX in names and CPU not in names[: names.index(RLX)]:
            settings = dict(zip(*normalize(providers, provider_options, names), strict=True))
            for name in settings.keys() - {RLX, CPU}:
                warnings.warn(f"this ONNX Runtime can't use {name} beside {RLX}", stacklevel=3)
            options = session._sess_options = session._sess_options or ort.SessionOptions()
            if options.has_providers():  # An earlier session has had the same options.
                for key, value in settings[RLX].items():
                    options.add_session_config_entry(f"ep.{RLX.lower()}.{key}", value)
            else:
                options.add_provider_for_devices(_devices(ort), settings[RLX])
            providers = provider_options = None
        elif RLX in names:
            providers, provider_options = [CPU], None
        create(session, providers, provider_options, *more)

    ort.InferenceSession._create_inference_session = create_session
    ort.get_available_providers = lambda: [*available(), RLX]
