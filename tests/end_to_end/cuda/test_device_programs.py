"""JAX's programs with --target cuda: indices that are data, and what is staged through the host."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cuda_harness import CUDA, compile_for_cuda, host_reasons
from jax import lax
from stablehlo_programs import QUICKLY, assert_results, exported
from test_device_loops import pretend

from harness import normal

LINKS = np.random.default_rng(0).integers(-3, 44, 40).astype(np.int32)


def chase(links, values, trips):
    def step(_, state):
        at, total = state
        return links[at], total + values[at]

    return lax.fori_loop(0, trips, step, (jnp.int32(1), jnp.zeros(values.shape[1])))


def move_blocks(links, values, trips):
    def step(trip, table):
        block = lax.dynamic_slice(table, (links[trip], trip), (3, 2))
        return lax.dynamic_update_slice(table, jnp.sin(block), (trip, links[trip + 1]))

    return lax.fori_loop(0, trips, step, values)


def gather_and_scatter(links, values, trips):
    sums = jnp.zeros_like(values).at[links].add(values, mode="drop")
    order = jnp.argsort(sums[:, 0], stable=True)
    return jnp.cumsum(values[order], 0), jax.random.bits(jax.random.key(trips), (7,))


def solve_and_transform(links, values, trips):
    gram = values.T @ values + trips * jnp.eye(values.shape[1]) + 1
    return jnp.fft.rfft(jnp.linalg.solve(gram, values[links[0]]))


def runs_like_jax(plan, function):
    """The runs, for few trips and then thrice for many."""
    signature = plan.inspect()
    sets = [(LINKS, normal(40, 6, seed=trips), np.int32(trips)) for trips in (6, 35, 35, 35)]
    names = [entry["name"] for entry in signature["inputs"]]
    runs = pretend(plan, *(dict(zip(names, given, strict=True)) for given in sets))
    reference = jax.jit(function, compiler_options=QUICKLY)
    for given, run in zip(sets, runs, strict=True):
        outputs = [run.outputs[entry["name"]] for entry in signature["outputs"]]
        assert_results(outputs, jax.tree.leaves(reference(*given)))
    return runs


@pytest.mark.parametrize("function", [chase, move_blocks, gather_and_scatter])
def test_indices_stay_on_the_device(rlx, function):
    program = exported(rlx, function, LINKS, normal(40, 6), np.int32(0))
    plan = compile_for_cuda(rlx, program, "--verify-ir")
    assert host_reasons(plan) == {}
    assert max(run.waits for run in runs_like_jax(plan, function)) <= 4


def test_algebra_and_transforms_are_staged_with_a_notice(rlx):
    program = exported(rlx, solve_and_transform, LINKS, normal(40, 6), np.int32(0))
    plan = compile_for_cuda(rlx, program, "--verify-ir")
    notices = rlx.call("rlxc", program, "-o", "again.plan", *CUDA).stderr
    for kind in ("Factorize", "TriangularSolve", "Fourier"):
        assert host_reasons(plan)[kind] in notices
    runs_like_jax(plan, solve_and_transform)
