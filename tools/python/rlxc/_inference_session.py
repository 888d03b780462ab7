"""A stand-in for onnxruntime.InferenceSession."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from rlxc._arrays import Array
from rlxc._compile import compile
from rlxc._errors import CancelledError, Error
from rlxc._model import Model, TensorInfo, load
from rlxc._options import CompileOptions, LoadOptions, listed
from rlxc._plan import MAGIC, StrPath

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_ONNX_TYPE_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


@dataclass
class NodeArg:
    """An input or an output, as ONNX Runtime describes one."""

    name: str
    type: str
    shape: list[int | str | None]


def _node_args(model: Model, tensors: Iterable[TensorInfo]) -> list[NodeArg]:
    """A size is None unless the model names it: the compiler makes up names and formulas."""
    named = {
        size
        for tensor in model.inputs
        for axis, size in enumerate(tensor.shape)
        if size != f"{tensor.name}_dim{axis}"
    }
    arguments = []
    for tensor in tensors:
        element = _ONNX_TYPE_NAMES.get(tensor.dtype.name, tensor.dtype.name.replace("_", ""))
        shape = [size if isinstance(size, int) or size in named else None for size in tensor.shape]
        arguments.append(NodeArg(tensor.name, f"tensor({element})", shape))
    return arguments


def _is_plan(source: object) -> bool:
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with open(source, "rb") as file:
            source = file.read(len(MAGIC))
    return isinstance(source, bytes) and source.startswith(MAGIC)


def _requested_gpu(providers: Sequence[Any], options: Sequence[Mapping[str, Any]]) -> int | None:
    """The device's index, if CUDA's provider comes before the CPU's."""
    for index, provider in enumerate(providers):
        settings = options[index] if index < len(options) else {}
        name, settings = (provider, settings) if isinstance(provider, str) else provider
        if name == _PROVIDERS["cpu"]:
            return None
        if name == _PROVIDERS["cuda"]:
            return int(settings.get("device_id", 0))
        warnings.warn(f"rlxc has no {name}, and passes over it", stacklevel=3)
    return None


def _loaded(source: Any, options: Mapping[str, Any]) -> Model:
    if _is_plan(source):
        return load(source, **options)
    for_load = {name: options[name] for name in options if name in LoadOptions.__annotations__}
    return load(compile(source, **options), **for_load)


class InferenceSession:
    """Takes what onnxruntime's class takes, or a plan, and the options of `rlxc.compile`.

    Of `sess_options` it reads `intra_op_num_threads`. As there, a provider that can't be used is
    passed over with a warning. `model` is the `rlxc.Model` behind it.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | onnx.ModelProto,
        sess_options: object = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[CompileOptions],
    ) -> None:
        given = {"threads": getattr(sess_options, "intra_op_num_threads", 0), **options}
        # A plan marks as optional both an input with a default and one that nothing reads, which
        # ONNX Runtime counts among the ordinary ones. The options tell them apart, where known.
        self._with_defaults: set[str] | None = None
        if not (_is_plan(path_or_bytes) or options.get("generate") or options.get("flags")):
            kept = options.get("keep_inputs") or (), options.get("wrt") or ()
            self._with_defaults = {name for names in kept for name in listed(names)}
        gpu = _requested_gpu(providers or (), provider_options or ())
        if gpu is not None and _is_plan(path_or_bytes):
            given = {"device": gpu, **given}
        elif gpu is not None and "target" not in given:
            try:
                self.model = _loaded(path_or_bytes, {"device": gpu, **given, "target": "cuda"})
                return
            except Error as error:
                warnings.warn(f"rlxc can't use CUDA, and uses the CPU: {error}", stacklevel=2)
        self.model = _loaded(path_or_bytes, given)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Array]:
        """The outputs so named, in that order, or all of them."""
        if run_options is not None and getattr(run_options, "terminate", False):
            raise CancelledError("the run was cancelled, as run_options.terminate is set")
        if not output_names:
            return list(self.model.run(input_feed).values())
        arrays = self.model.run(input_feed, output_names)
        return [arrays[name] for name in output_names]

    def _inputs(self, with_default: bool) -> list[NodeArg]:
        known = self._with_defaults
        tensors = [
            tensor
            for tensor in self.model.inputs
            if with_default == (tensor.optional and (known is None or tensor.name in known))
        ]
        return _node_args(self.model, tensors)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs(with_default=False)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Those that `keep_inputs` named."""
        return self._inputs(with_default=True)

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self.model, self.model.outputs)

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([_PROVIDERS[self.model.target], _PROVIDERS["cpu"]]))

    def get_modelmeta(self) -> SimpleNamespace:
        """It has `custom_metadata_map`, which is all that a plan keeps."""
        return SimpleNamespace(custom_metadata_map=self.model.metadata)
