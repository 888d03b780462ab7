"""Filters, stencils, dynamic programs, samplers and particles, as JAX's users write them.

`PROGRAMS[name]()` gives a function and its arguments.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Program = tuple[Callable[..., Any], list[Any]]
PROGRAMS: dict[str, Callable[[], Program]] = {}


def _listed(make: Callable[[], Program]) -> Callable[[], Program]:
    PROGRAMS[make.__name__] = make
    return make


def _noise(*shape: int, seed: int = 0, dtype: Any = np.float32) -> Any:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


@_listed
def biquad() -> Program:
    def run(taps: Any, signal: Any) -> Any:
        def step(state: Any, x: Any) -> Any:
            y = taps[0] * x + state[0]
            return jnp.stack([taps[1] * x - taps[3] * y + state[1], taps[2] * x - taps[4] * y]), y

        return lax.scan(step, jnp.zeros(2, signal.dtype), signal)[1]

    return run, [np.array([0.2, 0.4, 0.2, -0.4, 0.2], np.float32), _noise(48000)]


@_listed
def adaptive_filter() -> Program:
    def run(signal: Any, wanted: Any) -> Any:
        def step(weights: Any, t: Any) -> Any:
            window = lax.dynamic_slice(signal, (t,), (32,))
            error = wanted[t] - weights @ window
            return weights + 0.1 * error * window / (window @ window + 1e-3), error

        return lax.scan(step, jnp.zeros(32), jnp.arange(len(wanted)))

    return run, [_noise(20032), _noise(20000)]


@_listed
def tridiagonal() -> Program:
    def solve(below: Any, middle: Any, above: Any, right: Any) -> Any:
        def eliminate(last: Any, row: Any) -> Any:
            pivot = row[1] - row[0] * last[0]
            return ((row[2] / pivot, (row[3] - row[0] * last[1]) / pivot),) * 2

        rows = lax.scan(eliminate, (0.0, 0.0), (below, middle, above, right))[1]
        return lax.scan(lambda x, row: (row[1] - row[0] * x,) * 2, 0.0, rows, reverse=True)[1]

    below, middle, above, right = _noise(4, 20000, dtype=np.float64)
    return solve, [below, middle + 12, above, right]


@_listed
def wave() -> Program:
    def run(height: Any) -> Any:
        def step(_: Any, pair: Any) -> Any:
            before, now = pair
            return now, 2 * now - before + 0.25 * (jnp.roll(now, 1) - 2 * now + jnp.roll(now, -1))

        return lax.fori_loop(0, 1000, step, (height, height))[1]

    return run, [_noise(2048)]


@_listed
def game_of_life() -> Program:
    def step(_: Any, cells: Any) -> Any:
        padded = jnp.pad(cells, 1)
        around = sum(padded[i : i + 128, j : j + 128] for i in range(3) for j in range(3)) - cells
        return ((around == 3) | ((around == 2) & (cells == 1))).astype(cells.dtype)

    return lambda cells: lax.fori_loop(0, 100, step, cells), [np.int32(_noise(128, 128) > 0)]


@_listed
def time_warping() -> Program:
    def distance(a: Any, b: Any) -> Any:
        def row(above: Any, x: Any) -> Any:
            def cell(left: Any, near: Any) -> Any:
                return (jnp.abs(x - near[2]) + jnp.minimum(left, jnp.minimum(*near[:2])),) * 2

            cells = lax.scan(cell, jnp.inf, (above[:-1], above[1:], b))[1]
            return jnp.concatenate([jnp.array([jnp.inf]), cells]), None

        return lax.scan(row, jnp.full(len(b) + 1, jnp.inf).at[0].set(0), a)[0][-1]

    return distance, [_noise(400), _noise(500)]


@_listed
def knapsack() -> Program:
    def best(weights: Any, values: Any) -> Any:
        room = jnp.arange(2001)

        def take(table: Any, item: Any) -> Any:
            taken = table[jnp.maximum(room - item[0], 0)] + item[1]
            return jnp.where(room >= item[0], jnp.maximum(table, taken), table), None

        return lax.scan(take, jnp.zeros(2001, jnp.int32), (weights, values))[0]

    return best, list(np.random.default_rng(0).integers(1, 100, (2, 500), np.int32))


@_listed
def shortest_paths() -> Program:
    def relax(k: Any, lengths: Any) -> Any:
        return jnp.minimum(lengths, lengths[:, k, None] + lengths[k])

    return lambda lengths: lax.fori_loop(0, 192, relax, lengths), [np.abs(_noise(192, 192))]


@_listed
def hamiltonian_sampler() -> Program:
    def energy(x: Any) -> Any:
        return jnp.sum(jnp.log1p(x * x) + 0.1 * x * x)

    def leap(_: Any, state: Any) -> Any:
        x, p = state
        x = x + 0.05 * p
        p = p - 0.1 * jax.grad(energy)(x)
        return x + 0.05 * p, p

    def step(x: Any, drawn: Any) -> Any:
        y, p = lax.fori_loop(0, 10, leap, (x, drawn[0]))
        gain = energy(x) - energy(y) + (drawn[0] @ drawn[0] - p @ p) / 2
        return (jnp.where(-jnp.abs(drawn[1]) < gain, y, x),) * 2

    arguments = [_noise(1000, 10, dtype=np.float64), _noise(1000, dtype=np.float64)]
    return lambda *drawn: lax.scan(step, jnp.zeros(10), drawn)[1].mean(0), arguments


@_listed
def option_paths() -> Program:
    def price(key: Any) -> Any:
        def step(prices: Any, key: Any) -> Any:
            return prices * jnp.exp(0.01 * jax.random.normal(key, prices.shape) - 5e-5), None

        last = lax.scan(step, jnp.ones(8192), jax.random.split(key, 100))[0]
        return jnp.maximum(last - 1, 0).mean()

    return price, [np.array([0, 7], np.uint32)]


@_listed
def n_body() -> Program:
    def run(places: Any, masses: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            apart = state[0][None] - state[0][:, None]
            pull = masses * ((apart**2).sum(-1) + 0.1) ** -1.5
            speeds = state[1] + 1e-3 * (apart * pull[..., None]).sum(1)
            return state[0] + 1e-2 * speeds, speeds

        return lax.fori_loop(0, 10, step, (places, jnp.zeros_like(places)))

    return run, [_noise(512, 3), np.abs(_noise(512))]


@_listed
def pendulums() -> Program:
    def swing(angles: Any) -> Any:
        def step(state: Any, _: Any) -> Any:
            speeds = state[1] - 1e-3 * (
                jnp.sin(state[0]) + 0.1 * jnp.sin(state[0] - state[0][::-1])
            )
            return (state[0] + 1e-3 * speeds, speeds), state[0]

        return lax.scan(step, (angles, jnp.zeros(2)), length=10000)[1]

    return swing, [np.array([1.0, -0.5])]


@_listed
def mandelbrot() -> Program:
    def escape(real: Any, imaginary: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            x, y, count = state
            inside = x * x + y * y < 4
            x, y = (
                jnp.where(inside, x * x - y * y + real, x),
                jnp.where(inside, 2 * x * y + imaginary, y),
            )
            return x, y, count + inside

        zeros = jnp.zeros_like(real)
        return lax.fori_loop(0, 30, step, (zeros, zeros, zeros))[2].mean()

    return escape, list(np.meshgrid(np.linspace(-2, 1, 256), np.linspace(-1, 1, 256)))


@_listed
def kernel_density() -> Program:
    def density(queries: Any, samples: Any) -> Any:
        return jnp.exp(-0.5 * ((queries[:, None] - samples) ** 2).sum(-1)).mean(1)

    return density, [_noise(500, 8), _noise(2000, 8)]


@_listed
def collatz() -> Program:
    def length(_: Any, start: Any) -> Any:
        def step(state: Any) -> Any:
            return jnp.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

        return None, lax.while_loop(lambda state: state[0] > 1, step, (start, 0))[1]

    return lambda starts: lax.scan(length, None, starts)[1], [np.arange(1, 2001, dtype=np.int64)]
