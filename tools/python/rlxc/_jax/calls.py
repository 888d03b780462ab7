"""Calls a plan as JAX would call the function that it was compiled from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from rlxc._errors import InputError
from rlxc._model import Model

PYTHON_NUMBERS = (bool, int, float, complex)
_CONVERTIBLE = (np.ndarray, np.generic, jax.Array, *PYTHON_NUMBERS)
# JAX dispatches these several times faster than it does the functions themselves.
_data_of_key = jax.jit(jax.random.key_data)
_key_of_data = jax.jit(jax.random.wrap_key_data, static_argnames="dtype")


@dataclass(frozen=True)
class Convention:
    """How a function's pytrees map to the inputs and outputs of `main`."""

    in_tree: Any
    """Of the pair of positional and keyword arguments."""
    inputs: Sequence[tuple[int, Any]]
    """For each input, the number of its leaf and its dtype. JAX may have dropped other leaves."""
    out_tree: Any
    output_dtypes: Sequence[Any]


def _is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype | type) and jax.dtypes.issubdtype(
        dtype, jax.dtypes.prng_key
    )


def _as_input(leaf: Any, name: str, dtype: Any) -> object:
    """Converts as JAX does. What that leaves of another type, the model converts or refuses."""
    given = getattr(leaf, "dtype", type(leaf))
    if _is_key(dtype) or _is_key(given):
        if given != dtype:
            raise InputError(f'input "{name}" has type {given}, but the function takes {dtype}')
        return np.asarray(_data_of_key(leaf))
    if dtype == jax.dtypes.float0:
        return np.zeros(np.shape(leaf), bool)
    if isinstance(leaf, _CONVERTIBLE) and jax.dtypes.canonicalize_dtype(given) == dtype:
        return np.asarray(leaf, dtype)
    return leaf


def _as_special_output(array: Any, dtype: Any) -> object:
    if _is_key(dtype):
        return _key_of_data(array, dtype=dtype)
    return np.zeros(array.shape, dtype)


class CompiledFunction(Model):
    """A model that can also be called with the arguments of its JAX function, but the static."""

    def _adopt(self, convention: Convention) -> None:
        self._convention = convention
        self._feeds = [
            (info.name, leaf, dtype, info.dtype if info.dtype == dtype else None)
            for info, (leaf, dtype) in zip(self.inputs, convention.inputs, strict=True)
        ]
        # Keys, and the gradients of integers, are plain arrays in a plan.
        self._special_outputs = [
            (index, dtype)
            for index, dtype in enumerate(convention.output_dtypes)
            if _is_key(dtype) or dtype == jax.dtypes.float0
        ]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
        if tree != self._convention.in_tree:
            raise InputError(
                f"the arguments are {tree}, but the function takes {self._convention.in_tree}"
            )
        return self._call_with_leaves(leaves)

    def _call_with_leaves(self, leaves: Sequence[Any]) -> Any:
        inputs = {}
        for name, index, dtype, plain in self._feeds:
            leaf = leaves[index]
            is_ready = type(leaf) is np.ndarray and leaf.dtype is plain
            inputs[name] = leaf if is_ready else _as_input(leaf, name, dtype)
        results: list[object] = list(self.run(inputs).values())
        for index, dtype in self._special_outputs:
            results[index] = _as_special_output(results[index], dtype)
        return self._convention.out_tree.unflatten(results)

    def __reduce__(self) -> tuple[Any, ...]:
        _, arguments, attributes = super().__reduce__()
        return _unpickle, (arguments, self._convention), attributes


def callable_model(convention: Convention, *arguments: Any) -> CompiledFunction:
    """`arguments` are those of Model."""
    function = CompiledFunction(*arguments)
    function._adopt(convention)
    return function


def _unpickle(arguments: tuple[Any, ...], convention: Convention) -> CompiledFunction:
    return callable_model(convention, *arguments)
