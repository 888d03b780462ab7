"""Sequences, maps and optionals, each of which is several tensors of a plan, as rlx.h describes."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlxc import _native
from rlxc._arrays import Array, as_dictionary, as_input
from rlxc._errors import Error, InputError

INPUT_KEY = "ai.rlx.input:"
OUTPUT_KEY = "ai.rlx.output:"
# The endings of the tensors' names. The first has the element type.
_PARTS = {
    "sequence": (".elements", ".table"),
    "optional sequence": (".elements", ".table", ".present"),
    "optional": ("", ".present"),
    "map": (".values", ".keys"),
}


def _kinds(plan: _native.Plan, prefix: str) -> dict[str, str]:
    entries = plan.metadata().items()
    return {
        key.removeprefix(prefix): kind
        for key, kind in entries
        if key.startswith(prefix) and kind in _PARTS
    }


def _seen_whole(
    tensors: "list[_native._Tensor]", kinds: Mapping[str, str]
) -> "list[tuple[_native._Tensor, str]]":
    """A sequence or a map takes the place of its parts, and has no shape."""
    owners = {name + ending: name for name, kind in kinds.items() for ending in _PARTS[kind]}
    needed = {owners.get(name) for name, _, _, optional in tensors if not optional}
    whole: list[tuple[_native._Tensor, str]] = []
    for tensor in tensors:
        if (owner := owners.get(tensor[0])) is None:
            whole.append((tensor, "tensor"))
        elif tensor[0] == owner + _PARTS[kinds[owner]][0]:
            kind = kinds[owner].removeprefix("optional").strip() or "tensor"
            optional = kinds[owner].startswith("optional") or owner not in needed
            whole.append(
                ((owner, tensor[1], tensor[2] if kind == "tensor" else [], optional), kind)
            )
    return whole


def _members(name: str, elements: Array, table: Array) -> list[Array]:
    members = []
    for start, *extents in table.tolist():
        shape = [extent for extent in extents if extent != -1]
        if min([start, *shape]) < 0 or start + math.prod(shape) > elements.size:
            raise Error(f'output "{name}": a tensor lies outside the elements of its sequence')
        members.append(elements[start : start + math.prod(shape)].reshape(shape).copy())
    return members


class Structures:
    def __init__(self, plan: _native.Plan) -> None:
        self._input_kinds = _kinds(plan, INPUT_KEY)
        self._output_kinds = _kinds(plan, OUTPUT_KEY)
        self._plan_inputs = {tensor[0]: tensor for tensor in plan.inputs()}
        self.exist = bool(self._input_kinds or self._output_kinds)
        self.inputs = _seen_whole(plan.inputs(), self._input_kinds)
        self.outputs = _seen_whole(plan.outputs(), self._output_kinds)

    def _array(self, value: object, name: str, part: str) -> Array:
        array = as_input(value, name, self._plan_inputs[part][1], is_for_device=False)
        assert isinstance(array, np.ndarray)
        return array

    def _pack_sequence(self, name: str, value: object) -> dict[str, Array]:
        if not isinstance(value, list | tuple):
            given = type(value).__name__
            raise InputError(
                f'input "{name}" is a sequence, and takes a list of arrays, not {given}'
            )
        part = f"{name}.elements"
        arrays = [self._array(one, f"{name}.{index}", part) for index, one in enumerate(value)]
        width = self._plan_inputs[f"{name}.table"][2][1][1]
        table = np.full((len(arrays), width), -1, np.int64)
        start = 0
        for row, array in zip(table, arrays, strict=True):
            if array.ndim >= width:
                raise InputError(
                    f'input "{name}" has an array of rank {array.ndim}, '
                    f"but its tensors have rank {width - 1}"
                )
            row[: 1 + array.ndim] = (start, *array.shape)
            start += array.size
        none = np.empty(0, self._plan_inputs[part][1])
        return {part: np.concatenate([none, *map(np.ravel, arrays)]), f"{name}.table": table}

    def _pack_map(self, name: str, value: object) -> dict[str, Array]:
        if isinstance(value, list | tuple) and len(value) == 1:
            (value,) = value
        if not isinstance(value, Mapping):
            raise InputError(f'input "{name}" is a map, and takes one dictionary')
        parts = {f"{name}.keys": list(value), f"{name}.values": list(value.values())}
        return {part: self._array(entries, part, part) for part, entries in parts.items()}

    def pack(self, inputs: Mapping[str, object]) -> dict[str, object]:
        given = as_dictionary(inputs)
        for (name, _, _, optional), kind in self.inputs:
            if kind == "tensor":
                continue
            if (value := given.pop(name, None)) is not None:
                given |= (self._pack_map if kind == "map" else self._pack_sequence)(name, value)
            elif not optional:
                raise InputError(f'input "{name}" is missing; the plan takes a {kind}')
        return given

    def wanted(self, outputs: Iterable[str] | None) -> list[str]:
        if isinstance(outputs, str):
            raise TypeError("outputs must be a list of names")
        return [tensor[0] for tensor, _ in self.outputs] if outputs is None else list(outputs)

    def parts_of(self, outputs: Iterable[str]) -> list[str]:
        kinds = self._output_kinds
        return [name + end for name in outputs for end in _PARTS.get(kinds.get(name, ""), ("",))]

    def unpack(self, name: str, arrays: Mapping[str, Array]) -> Any:
        kind = self._output_kinds.get(name, "")
        if kind.startswith("optional") and not arrays[f"{name}.present"]:
            return None
        if kind.endswith("sequence"):
            return _members(name, arrays[f"{name}.elements"], arrays[f"{name}.table"])
        return arrays[name]
