"""Seeded random JAX programs of the kinds that become machine code, at sizes that cross its limits.

Values are small whole numbers, so that every order of summing gives the same bits and no rounding
can send an index or a branch another way.
"""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

EXTENTS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 33, 64, 100, 257, 1030, 5000]
TYPES = [np.float32] * 4 + [np.float64] * 2 + [np.int32] * 2 + [np.int64, np.int16]


class RandomKernel:
    """`function` must be traced with 64-bit types on. It draws the same steps each time."""

    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.dtype = self.random.choice(TYPES)
        self.is_loop = seed % 2 == 1
        most = self.random.choice([40, 600, 20000, 150000 if not self.is_loop else 20000])
        self.shape = (most + 1,)
        while np.prod(self.shape) > most:
            self.shape = tuple(self.random.choices(EXTENTS, k=self.random.randint(1, 3)))
        self.trips = self.random.choice([9, 10, 70])
        numbers = np.random.default_rng(seed)
        shapes = [self.shape, self.shape, (self.trips, *self.shape)]
        self.arguments = [numbers.integers(-4, 5, shape).astype(self.dtype) for shape in shapes]
        self.arguments.append(numbers.integers(0, 1000, 5000).astype(np.int32))

    def function(self, x, y, rows, places):
        self.random = random.Random(self.seed)
        self.places = places
        if not self.is_loop:
            values = self.grow([x, y, rows[0]], places[0], depth=1)
            return [self.summary(value) for value in values[-2:]]

        def step(carries, row):
            values = self.grow([*carries, row[0]], row[1], depth=0)
            following = [self.random.choice(values[-3:] + values[:2]) for _ in carries]
            return following, self.summary(values[-1])

        reverse = self.random.random() < 0.3
        return lax.scan(step, [x, y], (rows, places[: self.trips]), reverse=reverse)

    def small(self, x):
        return jnp.clip(x, -9, 9).astype(self.dtype)

    def summary(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.random.random() < 0.4)
        return self.random.choice([jnp.sum, jnp.max, jnp.min])(x, axes)

    def grow(self, values, start, depth):
        steps = [self.arithmetic] * 4 + [self.reduction] * 2
        steps += [self.shifted, self.turned, self.gathered, self.updated, self.scattered]
        steps += [self.running, self.product] + [self.nested, self.branch] * (depth == 0)
        for _ in range(self.random.randint(1, 6)):
            a, b = self.random.choice(values[-2:]), self.random.choice(values)
            axis = self.random.randrange(a.ndim)
            values = [*values, self.small(self.random.choice(steps)(a, b, axis, start))]
        return values

    def arithmetic(self, a, b, axis, _):
        if self.random.random() < 0.3:
            b = lax.slice_in_dim(b, 0, 1, axis=axis)
        return self.random.choice([a + b, a * b - 1, jnp.where(a < b, a, -b), jnp.abs(a - b) - 3])

    def reduction(self, a, b, axis, _):
        function = self.random.choice([jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin])
        return b - function(a * b, axis, keepdims=True).astype(np.int32) % 5

    def shifted(self, a, b, axis, _):
        if self.random.random() < 0.5:
            return jnp.roll(a, self.random.choice([1, -1, 3]), axis) + b
        padded = jnp.pad(a, [(1, 1) if other == axis else (0, 0) for other in range(a.ndim)])
        return lax.slice_in_dim(padded, 2, None, axis=axis) - lax.slice_in_dim(
            padded, 0, -2, axis=axis
        )

    def turned(self, a, b, axis, _):
        return (jnp.flip(a, axis) if self.random.random() < 0.5 else (a * 2).T.reshape(a.shape)) + b

    def gathered(self, a, b, axis, start):
        if self.random.random() < 0.5:
            return b + lax.dynamic_slice_in_dim(a, start % (a.shape[axis] + 2), 1, axis)
        indices = self.places[: a.shape[axis]] % a.shape[axis]
        return b + jnp.take(a, indices, axis, mode="clip")

    def updated(self, a, b, axis, start):
        size = self.random.choice([1, max(a.shape[axis] - 2, 1)])
        block = lax.slice_in_dim(a + b, 0, size, axis=axis)
        where = start % 7 if self.random.random() < 0.5 else min(1, a.shape[axis] - size)
        return lax.dynamic_update_slice_in_dim(a, block, where, axis)

    def scattered(self, a, b, *_):
        count = min(len(a), 5)
        return self.random.choice([lambda at: at.add, lambda at: at.max])(
            a.at[self.places[:count] % len(a)]
        )(b[:count])

    def running(self, a, _, axis, __):
        return lax.cumsum(a, axis, reverse=self.random.random() < 0.5)

    def product(self, a, b, *_):
        if a.shape[-1] > 33:
            return a - b
        matrix = (self.places[: a.shape[-1] ** 2] % 3 - 1).reshape(a.shape[-1], -1).astype(a.dtype)
        return a @ (matrix.T if self.random.random() < 0.5 else matrix) + b

    def nested(self, a, b, _, start):
        return lax.fori_loop(0, 9, lambda trip, x: self.grow([b, x], start + trip, depth=1)[-1], a)

    def branch(self, a, b, axis, start):
        def changed():
            values = self.grow([b, self.updated(a, b, axis, start)], start, depth=1)
            return self.random.choice(values[1:]), self.random.choice([a, *values])

        first, second = lax.cond(start % 2 == 0, changed, lambda: (a, b))
        return first - second if self.random.random() < 0.5 else first
