"""A JAX function that is compiled to a plan for each signature that it is called with."""

from __future__ import annotations

import functools
import inspect
import operator
import re
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import jax
import numpy as np
from jax.tree_util import tree_flatten

from rlxc._compile import compile
from rlxc._errors import CompileError
from rlxc._jax.calls import PYTHON_NUMBERS, CompiledFunction
from rlxc._jax.programs import CALLS_BACK, of_exported
from rlxc._model import settings_of
from rlxc._options import CompileOptions, StrPath, listed
from rlxc._program import changes_signature

# A plan keeps its weights and its arena. What leads from a signature to one is small.
_MOST_PLANS = 64
_MOST_SIGNATURES = 1024
_CUSTOM_CALL = re.compile(r'custom_call @(?:"([^"]*)"|([\w.$-]+))')
# JAX's settings that change what a function computes.
_settings = operator.attrgetter(
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_default_matmul_precision",
    "jax_numpy_dtype_promotion",
    "jax_numpy_rank_promotion",
)

# A dtype or a class of Python's numbers, a shape, and whether the type is weak.
_LeafType: TypeAlias = tuple[Any, tuple[Any, ...], bool]
# Each has its position or name, its class, and its value. 1, 1.0 and True are equal as values.
_Statics: TypeAlias = tuple[tuple[int | str, type, Any], ...]


class _TracedError(Exception):
    """An argument is a value of a JAX transformation that is under way."""


def _type_of(leaf: Any) -> _LeafType:
    kind = type(leaf)
    if kind is np.ndarray:
        return leaf.dtype, leaf.shape, False
    if kind in PYTHON_NUMBERS:
        return kind, (), kind is not bool
    if isinstance(leaf, jax.core.Tracer):
        raise _TracedError
    if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):  # jax.typeof is slow for keys.
        return leaf.dtype, leaf.shape, getattr(leaf, "weak_type", False)
    try:
        value = jax.typeof(leaf)
    except TypeError:
        raise TypeError(
            f"an argument holds a {kind.__name__}, which is no array or number\n"
            "  name it in static_argnums or static_argnames"
        ) from None
    return value.dtype, value.shape, value.weak_type


def _static_arguments(
    function: Callable[..., Any], numbers: Any, names: Any
) -> tuple[list[int], list[str]]:
    """As in JAX, either list implies the other, unless both are given."""
    positions = [] if numbers is None else list(map(operator.index, listed(numbers)))
    keywords = [] if names is None else listed(names)
    if (numbers is None) == (names is None):
        return positions, keywords
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return positions, keywords
    either = [
        (index, parameter.name)
        for index, parameter in enumerate(parameters)
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]
    if names is None:
        return positions, [name for index, name in either if index in positions]
    return [index for index, name in either if name in keywords], keywords


def _describe(leaf_type: _LeafType) -> Any:
    dtype, shape, is_weak = leaf_type
    canonical = jax.dtypes.canonicalize_dtype(dtype, allow_extended_dtype=True)
    return jax.ShapeDtypeStruct(shape, canonical, weak_type=is_weak)


def _export(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    export = functools.partial(jax.export.export, function, platforms=["cpu"])
    try:
        return export()(*args, **kwargs)
    except NotImplementedError as error:
        if "host_callbacks" in str(error):
            raise CompileError(CALLS_BACK) from None
        raise
    except ValueError as error:
        if "custom calls" not in str(error):
            raise
    # JAX exports only the custom calls that it vouches for, unless it is told the others' names.
    text = function.trace(*args, **kwargs).lower(lowering_platforms=("cpu",)).as_text()
    names = {quoted or bare for quoted, bare in _CUSTOM_CALL.findall(text)}
    allowed = list(map(jax.export.DisabledSafetyCheck.custom_call, names))
    return export(disabled_checks=allowed)(*args, **kwargs)


class Jitted:
    """What `rlxc.jit` returns. Any number of threads may call it."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if not callable(function):
            raise TypeError(f"rlxc.jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._given = function, options
        self._options = {
            name: options[name] for name in options if name in CompileOptions.__annotations__
        }
        if changes_signature(self._options):
            raise TypeError(
                "rlxc.jit keeps a function's arguments and results as they are\n"
                "  for constants, outputs, state or grad, give rlxc.compile the exported function"
            )
        settings_of(self._options)
        self._positions, self._keywords = _static_arguments(
            function, options.get("static_argnums"), options.get("static_argnames")
        )
        self._traceable = jax.jit(
            function,
            static_argnums=self._positions,
            static_argnames=self._keywords,
            keep_unused=True,
        )
        self._shapes: Any = options.get("polymorphic_shapes")
        self._scope = jax.export.SymbolicScope(listed(options.get("polymorphic_constraints", ())))
        self._generalized = functools.lru_cache(_MOST_SIGNATURES)(self._generalize)
        self._compiled = functools.lru_cache(_MOST_PLANS)(self._compile)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            function, leaves = self._find(args, kwargs)
        except _TracedError:
            return self._traceable(*args, **kwargs)
        return function._call_with_leaves(leaves)

    def compile(self, /, *args: Any, **kwargs: Any) -> CompiledFunction:
        """The model for such arguments, of which any may be a `jax.ShapeDtypeStruct`."""
        try:
            return self._find(args, kwargs)[0]
        except _TracedError:
            raise TypeError("a plan can't be made inside a transformation of JAX's") from None

    def save(self, path: StrPath, /, *args: Any, **kwargs: Any) -> None:
        """Writes the plan of `compile`, which `rlxc.load`, the programs and C run without JAX."""
        self.compile(*args, **kwargs).save(path)

    def clear_cache(self) -> None:
        self._generalized.cache_clear()
        self._compiled.cache_clear()
        self._traceable.clear_cache()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorator has taken the function's name, so pickle can't find the function by it.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self._function, self._given)

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[CompiledFunction, list[Any]]:
        statics: _Statics = ()
        if self._positions or self._keywords:
            args, kwargs, statics = self._take_statics(args, kwargs)
        leaves, tree = tree_flatten((args, kwargs))
        leaf_types, settings = tuple(map(_type_of, leaves)), _settings(jax.config)
        key = self._generalized(tree, leaf_types, statics, settings)
        return self._compiled(key), leaves

    def _take_statics(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], _Statics]:
        """None, which has no leaves, takes the place of each static argument."""
        count = len(args)
        positions = {number % count for number in self._positions if -count <= number < count}
        values: dict[int | str, Any] = {position: args[position] for position in sorted(positions)}
        values |= {name: kwargs[name] for name in self._keywords if name in kwargs}
        for place, value in values.items():
            try:
                hash(value)
            except TypeError:
                raise ValueError(
                    f"static argument {place!r} must be hashable, but is a {type(value).__name__}"
                ) from None
        return (
            tuple(None if index in positions else value for index, value in enumerate(args)),
            {name: None if name in values else value for name, value in kwargs.items()},
            tuple((place, type(value), value) for place, value in values.items()),
        )

    def _with_symbols(self, args: Sequence[Any]) -> tuple[Any, ...]:
        def symbolic(text: str | None, value: Any) -> Any:
            if text is None:
                return value
            shape = jax.export.symbolic_shape(text, scope=self._scope, like=value.shape)
            return jax.ShapeDtypeStruct(shape, value.dtype, weak_type=value.weak_type)

        def spread(text: str | None, part: Any) -> Any:
            return jax.tree.map(functools.partial(symbolic, text), part)

        entries = [self._shapes] * len(args) if isinstance(self._shapes, str) else self._shapes
        if len(entries) != len(args):
            raise TypeError(
                f"polymorphic_shapes has {len(entries)} entries, "
                f"but the call has {len(args)} positional arguments"
            )
        return tuple(
            jax.tree.map(spread, entry, value, is_leaf=lambda item: item is None)
            for entry, value in zip(entries, args, strict=True)
        )

    def _generalize(
        self, tree: Any, leaf_types: Sequence[_LeafType], statics: _Statics, settings: object
    ) -> _Signature:
        args, kwargs = tree.unflatten(map(_describe, leaf_types))
        if self._shapes is not None:
            args = self._with_symbols(args)
        return _Signature(args, kwargs, statics, settings)

    def _compile(self, signature: _Signature) -> CompiledFunction:
        args, kwargs = signature.arguments()
        program = of_exported(_export(self._traceable, args, kwargs), names_inputs=True)
        return cast(CompiledFunction, compile(program, **self._options))


class _Signature:
    """What decides a plan: the arguments as JAX will see them. It is hashed once."""

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], statics: _Statics, settings: object
    ) -> None:
        self._leaves, self._tree = tree_flatten((args, kwargs))
        self._statics = statics
        self._key = (self._tree, tuple(map(_type_of, self._leaves)), statics, settings)
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Signature) and self._key == other._key

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = self._tree.unflatten(self._leaves)
        args = list(args)
        for place, _, value in self._statics:
            if isinstance(place, str):
                kwargs[place] = value
            else:
                args[place] = value
        return args, kwargs
