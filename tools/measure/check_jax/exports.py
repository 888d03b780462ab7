"""JAX programs with control flow, as jax2onnx exports them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax2onnx import to_onnx

from tools.measure.check_jax.case import Case, normal


def _smooth(xs: Any) -> Any:
    def step(level: Any, x: Any) -> Any:
        gap = lax.while_loop(lambda gap: jnp.abs(gap).max() > 1, lambda gap: gap / 2, x - level)
        level = lax.cond(gap.sum() > 0, lambda: level + 0.5 * gap, lambda: level + 0.1 * gap)
        return level, level

    return lax.scan(step, jnp.zeros(3), xs)[1]


def _recurrent(h0: Any, xs: Any, w: Any) -> Any:
    def step(h: Any, x: Any) -> Any:
        h = jnp.tanh(x + h @ w / 4)
        return h, (h, h.sum())

    return lax.scan(step, h0, xs)


def _discounted_returns(rewards: Any) -> Any:
    def step(later: Any, reward: Any) -> Any:
        return reward + 0.9 * later, reward + 0.9 * later

    return jnp.flip(lax.scan(step, jnp.zeros(3), jnp.flip(rewards, 0))[1], 0)


def _oscillator(start: Any) -> Any:
    def step(state: Any, _: None) -> Any:
        speed = state[1] - 0.1 * jnp.sin(state[0])
        return (state[0] + 0.1 * speed, speed), state[0]

    return lax.scan(step, (start, jnp.zeros_like(start)), None, length=100)


def _newton_roots(x: Any) -> Any:
    square = x * x + 1
    return lax.while_loop(
        lambda state: jnp.abs(state[0] * state[0] - square).max() > 1e-3,
        lambda state: ((state[0] + square / state[0]) / 2, state[1] + 1),
        (jnp.ones_like(x), 0),
    )


def _signed(x: Any) -> Any:
    return lax.cond(x.sum() > 0, jnp.sin, lambda value: value * 2, x)


def _three_ways(x: Any) -> Any:
    return lax.cond(x[0] > 0, jnp.exp, lambda x: lax.cond(x[1] > 0, jnp.negative, jnp.cumsum, x), x)


def _powers(x: Any) -> Any:
    return lax.fori_loop(0, 7, lambda trip, value: value * 0.5 + trip, x)


def _nested(xs: Any) -> Any:
    def step(total: Any, x: Any) -> Any:
        small = lax.while_loop(lambda value: jnp.abs(value).max() > 0.1, lambda value: value / 2, x)
        total = lax.cond(x[0] > 0, lambda: total + small, lambda: total * 0.5)
        return total, small.sum()

    return lax.scan(step, jnp.zeros(4), xs)


def _exported(function: Callable[..., Any], shapes: Sequence[tuple[int | str, ...]]) -> Case:
    """A named extent takes several sizes."""
    argument_sets = [
        [
            normal(seed, *(size if isinstance(item, str) else item for item in shape))
            for shape in shapes
        ]
        for seed, size in enumerate([0, 1, 2, 7, 33, 200])
    ]
    return Case(function.__name__[1:], to_onnx(function, inputs=shapes), function, argument_sets)


def cases() -> Iterator[Case]:
    yield _exported(_smooth, [("T", 3)])
    yield _exported(_recurrent, [(8,), ("T", 8), (8, 8)])
    yield _exported(_discounted_returns, [(50, 3)])
    yield _exported(_oscillator, [(5,)])
    yield _exported(_newton_roots, [(5,)])
    yield _exported(_signed, [("N", 3)])
    yield _exported(_three_ways, [(3,)])
    yield _exported(_powers, [("N",)])
    yield _exported(_nested, [("T", 4)])
