"""A stand-in for onnxruntime.InferenceSession."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from rlxc import _ort_options, _termination
from rlxc._compile import compile_plan
from rlxc._errors import CompileWarning, Error
from rlxc._model import Model, TensorInfo, load, settings_of
from rlxc._onnx_outputs import OnnxOutputs, is_zip_map_notice
from rlxc._options import CompileOptions, LoadOptions, StrPath, checked, listed
from rlxc._plan import MAGIC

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


def _loaded(source: Any, options: Mapping[str, Any], sess_options: object) -> Model:
    if _is_plan(source):
        model = load(source, **options)
        _ort_options.require_no_initializers(sess_options, [i.name for i in model.inputs])
        return model
    given = checked(options, CompileOptions.__annotations__)
    plan, manifest = compile_plan(source, given)
    if manifest.data_files_read:
        _ort_options.require_own_data_files(sess_options, source)
    if replaced := _ort_options.added_initializers(sess_options, manifest.initializers):
        given["constants"] = replaced | dict(given.get("constants", {}))
        plan, manifest = compile_plan(source, given)
    for notice in manifest.notices:
        if not is_zip_map_notice(notice):
            warnings.warn(notice, CompileWarning, stacklevel=3)
    for_load = {name: given[name] for name in given if name in LoadOptions.__annotations__}
    return load(Model(plan, settings_of(given)), **for_load)


class InferenceSession:
    """Takes what onnxruntime's class takes, or a plan, and the options of `rlxc.compile`.

    An option of ONNX Runtime's that changes answers is obeyed or refused. As there, a provider that
    can't be used is passed over with a warning. `model` is the `rlxc.Model` behind it.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | onnx.ModelProto,
        sess_options: object = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        enable_fallback: int = 1,
        # These two choose among ONNX Runtime's rewrites and threads, and so change no answer.
        disabled_optimizers: Iterable[str] | None = None,
        read_config_from_model: int = 0,
        **options: Unpack[CompileOptions],
    ) -> None:
        _ort_options.check_settings(sess_options)
        given = {"threads": getattr(sess_options, "intra_op_num_threads", 0), **options}
        # A plan marks as optional both an input with a default and one that nothing reads, which
        # ONNX Runtime counts among the ordinary ones. The options tell them apart, where known.
        self._with_defaults: set[str] | None = None
        if not (_is_plan(path_or_bytes) or options.get("generate") or options.get("flags")):
            kept = options.get("keep_inputs") or (), options.get("wrt") or ()
            self._with_defaults = {name for names in kept for name in listed(names)}
        gpu = _requested_gpu(providers or (), provider_options or ())
        model = None
        if gpu is not None and _is_plan(path_or_bytes):
            given = {"device": gpu, **given}
        elif gpu is not None and "target" not in given:
            on_gpu = {"device": gpu, **given, "target": "cuda"}
            try:
                model = _loaded(path_or_bytes, on_gpu, sess_options)
            except Error as error:
                if not int(enable_fallback) or _ort_options.forbids_the_cpu(sess_options):
                    raise
                warnings.warn(f"rlxc can't use CUDA, and uses the CPU: {error}", stacklevel=2)
        self.model = model or _loaded(path_or_bytes, given, sess_options)
        self._outputs = OnnxOutputs(self.model._plan.native)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Any]:
        """The outputs so named, in that order, or all. A ZipMap's is a list of dictionaries."""
        if run_options is None:
            arrays = self.model.run(input_feed, output_names or None)
        else:
            _ort_options.require_no_adapter(run_options)
            arrays = _termination.run(self.model, input_feed, output_names or None, run_options)
        return self._outputs.values(arrays, output_names)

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
        by_name = {output.name: output for output in _node_args(self.model, self.model.outputs)}
        for name, labels in self._outputs.labels.items():
            key = "string" if labels and isinstance(labels[0], str) else "int64"
            by_name[name] = NodeArg(name, f"seq(map({key},tensor(float)))", [])
        return [by_name[name] for name in self._outputs.names]

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([_PROVIDERS[self.model.target], _PROVIDERS["cpu"]]))

    def get_modelmeta(self) -> SimpleNamespace:
        """It has `custom_metadata_map`, which is all that a plan keeps."""
        return SimpleNamespace(custom_metadata_map=self.model.metadata)
