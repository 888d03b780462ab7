"""What a session tells of its model: from the model's declaration, and else from the plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from rlxc._model import Model, TensorInfo
from rlxc._onnx_outputs import OnnxOutputs
from rlxc._options import listed
from rlxc._ort.values import type_text

Declaration: TypeAlias = Mapping[str, Any]
"""The key "model" of the compiler's manifest."""

# Before it, every initializer had to be listed as an input, and so none is meant as one.
_FIRST_IR_WITH_DEFAULTS = 4
_NO_VERSION = 2**63 - 1


@dataclass
class NodeArg:
    """An input or an output, as ONNX Runtime describes one."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    producer_name: str = ""
    domain: str = ""
    version: int = _NO_VERSION
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""


@dataclass
class Signature:
    inputs: list[NodeArg]
    initializers: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata


def _type_of(model: Model, tensor: TensorInfo) -> str:
    values = type_text(tensor.dtype)
    if tensor.kind == "map":
        (keys,) = (one[1] for one in model._plan.native.inputs() if one[0] == f"{tensor.name}.keys")
        return f"map({type_text(keys).removeprefix('tensor(')[:-1]},{values})"
    return f"seq({values})" if tensor.kind == "sequence" else values


def _node_args(model: Model, tensors: Iterable[TensorInfo]) -> dict[str, NodeArg]:
    """A size is None unless the model names it: the compiler makes up names and formulas."""
    named = {
        size
        for tensor in model.inputs
        for axis, size in enumerate(tensor.shape)
        if size != f"{tensor.name}_dim{axis}"
    }
    return {
        tensor.name: NodeArg(
            tensor.name,
            _type_of(model, tensor),
            [size if isinstance(size, int) or size in named else None for size in tensor.shape],
        )
        for tensor in tensors
    }


def _outputs_of(model: Model) -> list[NodeArg]:
    outputs = OnnxOutputs(model._plan.native)
    by_name = _node_args(model, model.outputs)
    for name, labels in outputs.labels.items():
        key = "string" if labels and isinstance(labels[0], str) else "int64"
        by_name[name] = NodeArg(name, f"seq(map({key},tensor(float)))", [])
    return [by_name[name] for name in outputs.names]


def of_plan(model: Model, options: Mapping[str, Any] | None) -> Signature:
    """A plan marks as optional both an input with a default and one that nothing reads, which ONNX
    Runtime counts among the ordinary ones. The options that compiled it tell them apart."""
    defaults = {tensor.name for tensor in model.inputs if tensor.optional}
    if options is not None and not (options.get("generate") or options.get("flags")):
        defaults &= {*listed(options.get("keep_inputs", ())), *listed(options.get("wrt", ()))}
    inputs = _node_args(model, model.inputs).values()
    return Signature(
        [argument for argument in inputs if argument.name not in defaults],
        [argument for argument in inputs if argument.name in defaults],
        _outputs_of(model),
        ModelMetadata(model.metadata),
    )


def _merged(declared: Mapping[str, Any], inferred: NodeArg | None) -> NodeArg:
    """As in ONNX Runtime, a size that can be inferred replaces a name, and a name replaces None."""
    shape = declared["shape"]
    if inferred is None or not declared["type"].startswith(("tensor", "optional(tensor")):
        if inferred is not None and not declared["type"]:
            return inferred
        return NodeArg(declared["name"], declared["type"], list(shape or ()))
    if shape is None or len(shape) != len(inferred.shape):
        return NodeArg(inferred.name, declared["type"], inferred.shape)
    sizes = [
        own if isinstance(own, int) or given is None else given
        for given, own in zip(shape, inferred.shape, strict=True)
    ]
    return NodeArg(inferred.name, declared["type"], sizes)


def of_declaration(
    declaration: Declaration, model: Model | None, options: Mapping[str, Any]
) -> Signature:
    """`model` is None where it can't be compiled before it is fed."""
    inferred = {} if model is None else _node_args(model, model.inputs)
    frozen = options.get("constants", {})
    stored = set(declaration["initializers"])
    kept = listed(options.get("keep_inputs", ()))
    inputs = {
        value["name"]: _merged(value, inferred.get(value["name"]))
        for value in declaration["inputs"]
        if value["name"] not in frozen
    }
    initializers = {name: inferred[name] for name in kept if name in stored and name in inferred}
    if declaration["ir_version"] >= _FIRST_IR_WITH_DEFAULTS:
        initializers |= {name: argument for name, argument in inputs.items() if name in stored}

    declared = {value["name"]: value for value in declaration["outputs"]}
    if model is not None:
        outputs = [
            _merged(declared[output.name], output) if output.name in declared else output
            for output in _outputs_of(model)
        ]
    else:
        names = listed(
            options.get("outputs") or [value["name"] for value in declaration["outputs"]]
        )
        outputs = [
            _merged(declared[name], None) if name in declared else NodeArg(name, "", [])
            for name in names
        ]
    texts = ("producer_name", "domain", "description", "graph_name", "graph_description")
    metadata = ModelMetadata(
        dict(declaration["metadata"]),
        version=_NO_VERSION if declaration["version"] is None else declaration["version"],
        **{key: declaration[key] for key in texts},
    )
    required = [argument for name, argument in inputs.items() if name not in stored]
    return Signature(required, list(initializers.values()), outputs, metadata)
