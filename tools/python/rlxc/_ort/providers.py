"""ONNX Runtime's execution providers, as the names of rlxc's two targets."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from rlxc import _native
from rlxc._errors import InputError

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
RLX = "RlxExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]


def available() -> list[str]:
    """Asking CUDA itself would start it, which a process that forks later must not."""
    module = Path(_native.__file__).with_name("lib") / "librlx_cuda.so"
    return [CUDA, CPU] if module.exists() and os.path.exists("/dev/nvidiactl") else [CPU]


def requested_gpu(providers: Providers, options: ProviderOptions) -> int | None:
    """The device's index, if CUDA's provider comes before the CPU's."""
    for index, provider in enumerate([providers] if isinstance(providers, str) else providers):
        settings = (options[index] if index < len(options) else None) or {}
        name, settings = (provider, settings) if isinstance(provider, str) else provider
        if name == RLX and settings:
            raise InputError(
                f"the options of {RLX} are for ONNX Runtime itself\n"
                "  give this session the keywords of rlxc.compile"
            )
        if name in (CPU, RLX):
            return None
        if name == CUDA:
            return int(settings.get("device_id", 0))
        warnings.warn(f"rlxc has no {name}, and passes over it", stacklevel=4)
    return None
