"""Holds rlxc.jit against jax.jit."""

import numpy as np
import pytest

import rlxc

jax = pytest.importorskip("jax")
jax.config.update("jax_platforms", "cpu")


def plain(leaf):
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def assert_same(actual, expected, tolerance=1e-4):
    """Trees, types and integers must match exactly, and floats within a share of the largest."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        got, want = plain(got), plain(want)
        if jax.dtypes.issubdtype(want.dtype, np.inexact):
            got, want = got.astype(np.complex128), want.astype(np.complex128)
            scale = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, 0, tolerance * scale)
        elif want.dtype != jax.dtypes.float0:
            np.testing.assert_array_equal(got, want)


def by_jax(function, *arguments):
    """XLA's optimizations would take most of the tests' time."""
    options = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    return jax.jit(function, compiler_options=options)(*arguments)


def check(function, *arguments, tolerance=1e-4, **options):
    actual = rlxc.jit(function, threads=1, **options)(*arguments)
    assert_same(actual, by_jax(function, *arguments), tolerance)
