"""The ai.rlx operators whose attributes are XLA's, on random cases beside jax.lax."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from models.cache import Array
from tools.measure.check_jax.case import Case, normal, parse

_SEEDS = 6
_SUM = "sum (a, b) => (c) { c = Add(a, b) }"


def _case(
    name: str,
    bodies: Sequence[str],
    lists: dict[str, Iterable[int]],
    function: Callable[..., Any],
    *arguments: Array,
) -> Case:
    attributes = [*bodies, *(f"{key}: ints = {list(map(int, lists[key]))}" for key in lists)]
    types = {"float32": "float", "int32": "int32"}
    declared = [
        f"{types[array.dtype.name]}{list(array.shape) or ''} x{index}"
        for index, array in enumerate(arguments)
    ]
    inputs = ", ".join(f"x{index}" for index in range(len(arguments)))
    node = f"y = ai.rlx.{name}<{', '.join(attributes)}>({inputs})"
    return Case(
        name, parse(f"g ({', '.join(declared)}) => (y) {{ {node} }}"), function, [arguments]
    )


def _windowed(seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)

    def draw(low: int, high: int) -> list[int]:
        return list(map(int, random.integers(low, high, 3)))

    x, zero = normal(seed, *draw(4, 9)), np.zeros((), np.float32)
    window, strides, spreads, dilations = draw(1, 4), draw(1, 3), draw(1, 3), draw(1, 3)
    before, after = draw(-1, 3), draw(0, 3)
    pads = list(zip(before, after, strict=True))
    lists: dict[str, Iterable[int]] = {"window_shape": window, "strides": strides}
    yield _case(
        "ReduceWindow",
        [f"body = {_SUM}"],
        {**lists, "pads": before + after, "base_dilations": spreads, "window_dilations": dilations},
        lambda x, _: lax.reduce_window(x, 0.0, lax.add, window, strides, pads, spreads, dilations),
        x,
        zero,
    )
    yield _case(
        "Pad",
        [],
        {"pads": before + after, "interior": spreads},
        lambda x, fill: lax.pad(x, fill, list(zip(before, after, spreads, strict=True))),
        x,
        zero + 9,
    )

    def max_pool(x: Any) -> Any:
        return lax.reduce_window(x, -np.inf, lax.max, window, strides, "VALID")

    yield _case(
        "SelectAndScatter",
        ["select = most (a, b) => (c) { c = GreaterOrEqual(a, b) }", f"scatter = {_SUM}"],
        lists,
        lambda x, source, _: jax.vjp(max_pool, x)[1](source),
        x.round(),
        normal(seed, *max_pool(x).shape),
        zero,
    )


def _scattered(seed: int) -> Case:
    """Each of five axes is at random a batch axis, an inserted one or one of the window's."""
    random = np.random.default_rng(seed)
    x = normal(seed, *random.integers(2, 5, 5))
    roles = random.permutation(
        ["batch", "inserted", "window", "window", ["batch", "inserted"][seed % 2]]
    )
    batch, inserted, free = (
        np.flatnonzero(roles == role).tolist() for role in ("batch", "inserted", "window")
    )
    indexed = random.permutation(inserted + free)[:2].tolist()
    blocks = [7, *(x.shape[axis] for axis in batch)]
    window_axes = sorted(random.choice(len(blocks) + len(free), len(free), replace=False).tolist())
    update_shape = list(blocks)
    for place, axis in zip(window_axes, free, strict=True):
        update_shape.insert(place, int(random.integers(1, x.shape[axis] + 1)))
    lists = {
        "update_window_dims": tuple(window_axes),
        "inserted_window_dims": tuple(inserted),
        "scatter_dims_to_operand_dims": tuple(indexed),
        "operand_batching_dims": tuple(batch),
        "scatter_indices_batching_dims": tuple(range(1, len(blocks))),
    }
    mode = ["drop", "clip"][seed // 2 % 2]
    return _case(
        "Scatter",
        [f"body = {_SUM}", f'mode = "{mode}"'],
        dict(lists),
        lambda *arguments: lax.scatter_add(
            *arguments, lax.ScatterDimensionNumbers(**lists), mode=mode
        ),
        x,
        random.integers(-1, 3, (*blocks, 2), np.int32),
        normal(seed, *update_shape),
    )


def cases() -> Iterator[Case]:
    for seed in range(_SEEDS):
        yield from _windowed(seed)
        yield _scattered(seed)
