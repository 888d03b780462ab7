"""rlxc as a backend of `onnx.backend`, which ONNX's test runner can drive. It needs `onnx`."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import rlxc
from rlxc._errors import with_flags
from rlxc._onnx_outputs import OnnxOutputs

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


def _target_options(device: str) -> dict[str, Any]:
    kind, _, index = device.partition(":")
    return {"target": kind.lower(), "device": int(index or 0)}


def _inputs_to_freeze(error: rlxc.CompileError) -> list[str]:
    """Those whose values, the compiler says, it must know."""
    return re.findall(r"--const (\S+)=", with_flags(error))


class BackendRep(base.BackendRep):
    """A model whose ranks depend on an input's values is compiled for those values, on each run."""

    def __init__(self, model: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._source = model
        self._options = options
        constant = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in constant]
        self._model = None
        try:
            self._model = rlxc.compile(model, **options)
        except rlxc.CompileError as error:
            if not set(_inputs_to_freeze(error)) & set(self._names):
                raise

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if isinstance(inputs, Mapping):
            return dict(inputs)
        arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(self._names):
            raise rlxc.InputError(f"{len(arrays)} inputs were given for {self._names}")
        return dict(zip(self._names, arrays, strict=True))

    def _specialized(self, inputs: dict[str, Any]) -> rlxc.Model:
        """Takes what it freezes out of `inputs`."""
        constants = dict(self._options.get("constants", {}))
        while True:
            try:
                return rlxc.compile(self._source, **{**self._options, "constants": constants})
            except rlxc.CompileError as error:
                names = [name for name in _inputs_to_freeze(error) if name in inputs]
                if not names:
                    raise
                constants.update({name: inputs.pop(name) for name in names})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list, a mapping or one array. The result takes names as indices too."""
        given = {name: value for name, value in self._by_name(inputs).items() if value is not None}
        model = self._model or self._specialized(given)
        outputs = OnnxOutputs(model._plan.native)
        values = outputs.values(model.run(given))
        results: tuple[Any, ...] = base.namedtupledict("Outputs", outputs.names)(*values)
        return results


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The keywords are those of `rlxc.compile`."""
        # ONNX's runner passes a test's tolerances along.
        options = {name: kwargs[name] for name in kwargs if name not in ("rtol", "atol")}
        return BackendRep(model, {**_target_options(device), **options})

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except rlxc.CompileError:
            return False
        return cls.supports_device(device)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` is that of the node's domain, and otherwise the latest."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in given.items()}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        latest = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        version = kwargs.pop("opset_version", latest.get(node.domain, 1))
        versions = {**latest, node.domain: version}
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[onnx.helper.make_opsetid(*entry) for entry in versions.items()],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and _runs_a_model(device))


@functools.cache  # ONNX's runner asks once for each of its tests.
def _runs_a_model(device: str) -> bool:
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[1] x) => (y) { y = Neg(x) }'
    try:
        Backend.run_model(onnx.parser.parse_model(text), [np.zeros(1, np.float32)], device)
    except rlxc.Error:
        return False
    return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
