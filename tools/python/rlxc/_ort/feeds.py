"""What to ask of the compiler, so that a plan takes a given feed.

A plan assumes things of its inputs that ONNX Runtime doesn't: their ranks, that equal names have
equal sizes, that an initializer isn't fed, that a squeezed axis isn't 1.
"""

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rlxc._errors import Error, InputError, with_flags
from rlxc._model import Model
from rlxc._options import listed
from rlxc._ort.signature import Declaration

Shape: TypeAlias = tuple[int, ...]
Pattern: TypeAlias = tuple[int | str, ...]

_SIZES_REMEDY = re.compile(r"\b(with|as in) --(dim|shape)\b")
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*")
_MOST_SWITCH_ELEMENTS = 8


def asks_for_sizes(error: Error) -> bool:
    return _SIZES_REMEDY.search(with_flags(error)) is not None


def asks_for_value(error: Error, name: str) -> bool:
    return f"--const {name}={name}.npy" in with_flags(error)


class Fixing(enum.IntEnum):
    """How much of a feed a plan is compiled for. Each level includes those before it."""

    RANKS = 0
    ONES = 1
    SIZES = 2
    SWITCHES = 3
    """The values of small integer and boolean inputs, which may choose between ranks."""


@dataclass(frozen=True)
class Request:
    """It is empty for the model as it is declared."""

    kept: tuple[str, ...] = ()
    shapes: tuple[tuple[str, Pattern], ...] = ()
    frozen: tuple[str, ...] = ()


class Feeds:
    def __init__(self, declaration: Declaration, options: Mapping[str, Any]) -> None:
        constants = options.get("constants", {})
        values = [value for value in declaration["inputs"] if value["name"] not in constants]
        stored = set(declaration["initializers"])
        self.types: dict[str, str] = {value["name"]: value["type"] for value in values}
        self._defaults = stored - set(listed(options.get("keep_inputs", ())))
        self._required = [
            name
            for name, kind in self.types.items()
            if name not in stored and not kind.startswith("optional")
        ]
        self.unread: set[str] = set()
        # What the session's own options fix or bound is no assumption of ours to drop.
        self._bounded = set(options.get("dims", ()))
        self._declared: dict[str, list[int | str | None] | None] = {
            value["name"]: value["shape"]
            for value in values
            if value["type"].startswith(("tensor", "optional(tensor"))
            and value["name"] not in options.get("shapes", ())
        }
        # The names that have been seen on different sizes. It only grows, so that few plans serve.
        self._mislabelled: frozenset[str] = frozenset()

    def note_plan(self, model: Model) -> None:
        """An input that the declared model's plan doesn't need is one that nothing reads."""
        needed = {tensor.name for tensor in model.inputs if not tensor.optional}
        self.unread = set(self._required) - needed

    def is_wanting(self, error: Error) -> bool:
        """Whether knowing a feed might get the model compiled."""
        return asks_for_sizes(error) or any(asks_for_value(error, name) for name in self.types)

    def require_complete(self, feed: Mapping[str, object]) -> None:
        for name in self._required:
            if name not in feed:
                raise InputError(f'input "{name}" is missing; the model takes {self.types[name]}')

    def shapes_of(self, feed: Mapping[str, Any]) -> dict[str, Shape]:
        try:
            return {name: tuple(np.shape(feed[name])) for name in self._declared if name in feed}
        except ValueError as error:
            raise InputError(f"an input is not a usable array: {error}") from None

    def switches_of(self, feed: Mapping[str, Any]) -> set[str]:
        return {
            name
            for name in self._declared.keys() & feed.keys()
            if re.match(r"tensor\((bool|u?int)", self.types[name])
            and np.size(feed[name]) <= _MOST_SWITCH_ELEMENTS
        }

    def _labels(self, name: str, shape: Shape) -> list[int | str | None]:
        """As ONNX Runtime does, this takes any shape where the model declares a scalar."""
        declared = self._declared[name] or [None] * len(shape)
        if len(declared) != len(shape) or any(
            isinstance(label, int) and label != size
            for label, size in zip(declared, shape, strict=True)
        ):
            wanted = ", ".join("?" if label is None else str(label) for label in declared)
            raise InputError(
                f'input "{name}" has shape {list(shape)}, but the model takes [{wanted}]'
            )
        return [None if label == "?" else label for label in declared]

    def _patterns(self, shapes: Mapping[str, Shape], fixing: Fixing) -> dict[str, Pattern]:
        """Empty where the declared shapes will do."""
        labels = {name: self._labels(name, shape) for name, shape in shapes.items()}
        sizes: dict[str, set[int]] = {}
        for name, shape in shapes.items():
            for label, size in zip(labels[name], shape, strict=True):
                if isinstance(label, str) and label not in self._bounded:
                    sizes.setdefault(label, set()).add(size)
        clashing = {label for label in sizes if len(sizes[label]) > 1}
        self._mislabelled |= clashing
        declared = ((self._declared[name], shape) for name, shape in shapes.items())
        has_ranks = all(own is not None and len(own) == len(shape) for own, shape in declared)
        if fixing == Fixing.RANKS and has_ranks and not clashing:
            return {}

        def entry(label: int | str | None, size: int, unique: str) -> int | str:
            if isinstance(label, int) or (label is not None and label in self._bounded):
                return label
            if fixing >= Fixing.SIZES or (fixing == Fixing.ONES and size == 1):
                return size
            if label is None or label in self._mislabelled:
                return unique
            return label if _PLAIN_NAME.fullmatch(label) else f"size_{list(sizes).index(label)}"

        return {
            name: tuple(
                entry(label, size, f"size_{index}_{axis}")
                for axis, (label, size) in enumerate(zip(labels[name], shape, strict=True))
            )
            for index, (name, shape) in enumerate(shapes.items())
        }

    def request(self, feed: Mapping[str, Any], fixing: Fixing, frozen: set[str]) -> Request:
        patterns = self._patterns(self.shapes_of(feed), fixing)
        fed = [name for name in self.types if name in feed and name not in frozen]
        return Request(
            tuple(name for name in fed if name in self._defaults),
            tuple((name, patterns[name]) for name in fed if name in patterns),
            tuple(sorted(frozen)),
        )
