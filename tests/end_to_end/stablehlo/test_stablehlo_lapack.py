"""JAX's LAPACK calls, and StableHLO's own Cholesky and triangular solve."""

import itertools

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
import pytest
import scipy.linalg
from stablehlo_programs import (
    QUICKLY,
    assert_like_jax,
    assert_results,
    exported,
    lowered,
    run_in_order,
    written,
)

from harness import normal

la = jnp.linalg


def matrices(dtype, *shape):
    real, imaginary = (normal(*shape, seed=seed, dtype=np.float64) for seed in (1, 2))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(a):
    return a.conj().mT


def solves(a, b):
    definite = a @ adjoint(a) + jnp.eye(a.shape[-1], dtype=a.dtype)
    return (
        la.solve(a, b),
        la.slogdet(a),
        la.cholesky(definite),
        jsl.cho_solve(jsl.cho_factor(definite), b),
        jsl.solve_triangular(definite, b, trans="C", lower=True),
        jax.lax.linalg.triangular_solve(a, b.mT, unit_diagonal=True, conjugate_a=True),
    )


def factorizations(a):
    """The signs of singular vectors and eigenvectors are free, so only their products are given."""
    size = min(a.shape[-2:])
    u, values, vh = la.svd(a, full_matrices=False)
    whole_u, _, whole_vh = la.svd(a)
    square = a[..., :size, :size]
    roots, vectors = la.eigh(square, UPLO="U", symmetrize_input=False)
    return (
        jax.lax.linalg.lu(a),
        la.qr(a),
        la.qr(a, "complete"),
        la.qr(a, "raw"),
        (values, la.svdvals(a), u @ vh, whole_u[..., :size] @ whole_vh[..., :size, :]),
        (whole_u @ adjoint(whole_u), whole_vh @ adjoint(whole_vh)),
        (vectors * roots[..., None, :] ** 2 @ adjoint(vectors), la.eigvalsh(square)),
    )


@pytest.mark.parametrize(("dtype", "batch"), [(np.float32, ()), (np.complex64, (2,))])
def test_solves(rlx, dtype, batch):
    arguments = matrices(dtype, *batch, 5, 5), matrices(dtype, *batch, 5, 3)
    plan = rlx.compile(exported(rlx, solves, *arguments), "--verify-ir")
    assert_like_jax(plan, solves, *arguments, tolerance=1e-3)


@pytest.mark.parametrize("shape", [(2, 6, 4), (3, 5)])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_factorizations(rlx, dtype, shape):
    a = matrices(dtype, *shape)
    with jax.enable_x64():
        plan = rlx.compile(exported(rlx, factorizations, a), "--verify-ir")
        assert_like_jax(plan, factorizations, a, tolerance=1e-10)


def test_symbolic_sizes(rlx):
    def function(a, b):
        return la.solve(a, b), la.qr(a), la.eigvalsh(a), la.svdvals(b)

    arguments = normal(3, 4, 4), normal(3, 4, 2)
    plan = rlx.compile(exported(rlx, function, *arguments, shapes=["b, n, n", "b, n, 2"]))
    assert_like_jax(plan, function, *arguments, tolerance=1e-3)
    assert_like_jax(plan, function, normal(1, 19, 19), normal(1, 19, 2), tolerance=1e-3)


def test_a_bad_matrix_spoils_only_its_own_results(rlx):
    def function(a, finite):
        rest = la.eigvalsh(finite), la.svdvals(finite)
        return (
            la.cholesky(a),
            la.det(a),
            jax.lax.linalg.lu(a),
            jnp.isfinite(la.inv(a)).all((1, 2)),
            rest,
        )

    a = np.tile(np.diag(np.float32([1, 2, 3, 4])), (3, 1, 1))
    finite = a.copy()
    a[1, 1, 1] = 0
    finite[2] = np.nan
    assert_like_jax(rlx.compile(exported(rlx, function, a, finite)), function, a, finite)


def test_tridiagonal_solve_pivots(rlx):
    arguments = [normal(2, 6, seed=seed) for seed in range(3)] + [normal(2, 6, 3)]
    arguments[1][0, ::2] = 0
    function = jax.lax.linalg.tridiagonal_solve
    plan = rlx.compile(exported(rlx, function, *arguments))
    assert_like_jax(plan, function, *arguments, tolerance=1e-3)
    for diagonal in arguments[:3]:
        diagonal[1, 3] = 0
    assert_like_jax(plan, function, *arguments, tolerance=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_products_with_reflections(rlx, dtype):
    def function(a, taus, c):
        products = [
            jax.lax.linalg.ormqr(a, taus, c if left else c.T, left=left, transpose=transpose)
            for left, transpose in itertools.product((False, True), repeat=2)
        ]
        return jax.lax.linalg.householder_product(a, taus), products

    arguments = matrices(dtype, 5, 4), matrices(dtype, 3) / 4, matrices(dtype, 5, 2)
    assert_like_jax(rlx.compile(lowered(rlx, function, *arguments)), function, *arguments)


@pytest.mark.parametrize("batch", [(), (3, 2)])
def test_a_solve_is_a_factorization_and_two_substitutions(rlx, batch):
    arguments = normal(*batch, 12, 12), normal(*batch, 12, 2)
    program = exported(rlx, la.solve, *arguments)
    text = rlx.print_ir(program, "-O0")
    assert (text.count("factorize"), text.count("triangular_solve")) == (1, 2)
    assert "loop" not in text
    assert "reduce" not in text
    assert_like_jax(rlx.compile(program), la.solve, *arguments, tolerance=1e-3)


@pytest.mark.parametrize(("trips", "is_reversed"), [(3, False), (4, True)])
def test_another_loop_over_the_pivots_is_left_alone(rlx, trips, is_reversed):
    def function(a):
        swaps = jax.lax.linalg.lu(a)[1]

        def step(i, order):
            j = swaps[i]
            return order.at[i].set(order[j]).at[j].set(order[i])

        order = jnp.arange(4)
        return jax.lax.fori_loop(0, trips, step, order[::-1] if is_reversed else order)

    a = normal(6, 4)[:, ::-1] * np.float32([[1], [1], [1], [1], [9], [9]])
    assert_like_jax(rlx.compile(exported(rlx, function, a)), function, a)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_eigenvectors_and_schur_forms_of_any_matrix(rlx, dtype):
    def function(a):
        return la.eig(a), jsl.schur(a.astype(np.complex128))

    with jax.enable_x64():
        plan = rlx.compile(exported(rlx, function, matrices(dtype, 1, 2, 2), shapes=["b, n, n"]))
    skew = normal(9, 9) - normal(9, 9).T
    chain = np.diag([1.0, 0, 0, 2, 0, 0]) + np.diag([1e-3, 1e-17, 1, 1e-9, 0.1], -1)
    cycle = np.roll(np.eye(8), 1, 0)
    companion = scipy.linalg.companion(np.poly([1e-6, 1e-3, 1, 1e3, 1e6]))
    special = [
        np.zeros((3, 3)),
        np.ones((7, 7)),
        np.eye(6, k=-1),
        np.tri(5),
        skew,
        chain,
        cycle,
        companion,
    ]
    cases = [matrices(dtype, *shape) for shape in [(2, 1, 1), (9, 2, 2), (5, 3, 3), (2, 30, 30)]]
    cases += [1e200 * matrices(dtype, 1, 5, 5)]
    for a in cases + [matrix[None].astype(dtype) for matrix in special]:
        values, vectors, t, z = run_in_order(plan, a)
        bound = 1e-13 * np.abs(a).max()
        assert np.abs(a @ vectors - vectors * values[:, None]).max() <= bound
        assert np.abs(z @ t @ adjoint(z) - a).max() <= bound
        assert not np.tril(t, -1).any()
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
        if dtype == np.float64:
            np.testing.assert_array_equal(np.sort(values), np.sort(values.conj()))
    np.testing.assert_allclose(np.sort(values[0].real), [1e-6, 1e-3, 1, 1e3, 1e6], 1e-8)
    assert np.isnan(run_in_order(plan, np.full((1, 2, 2), np.inf, dtype))[0]).all()


def sum_of_sines(results):
    return sum(jnp.sin(result).sum() for result in jax.tree.leaves(results))


def test_gradients_are_those_of_jax(rlx):
    def loss(a, tall):
        u, values, vh = la.svd(tall, full_matrices=False)
        results = la.qr(a), la.qr(tall), la.qr(tall.T), values, u @ vh, la.eigvalsh(a)
        results += (abs(la.eigvals(tall[:4]) + 1),)
        return sum_of_sines((results, la.solve(a, tall.T), la.slogdet(a)[1], la.cholesky(a @ a.T)))

    # The reflections of a triangular matrix have no gradient, but its QR factorization has.
    arguments = np.triu(normal(4, 4)) + 3 * np.eye(4, dtype=np.float32), normal(6, 4)
    plan = rlx.compile(exported(rlx, loss, *arguments), "--grad", "result", "--wrt", "a,tall")
    expected = jax.jit(jax.grad(loss, (0, 1)), compiler_options=QUICKLY)(*arguments)
    assert_results(run_in_order(plan, *arguments)[-2:], expected, 1e-3)


def test_gradients_of_reflections(rlx):
    def loss(a):
        packed, taus = la.qr(a, "raw")
        product = jax.lax.linalg.householder_product(a, taus / 2)
        return sum_of_sines((packed, taus, product, la.qr(a, "complete")))

    a, direction = (normal(5, 3, seed=seed, dtype=np.float64) for seed in (0, 1))
    with jax.enable_x64():
        plan = rlx.compile(exported(rlx, loss, a), "--grad", "result", "--wrt", "a")
    ahead, behind = (run_in_order(plan, a + step * direction)[0] for step in (1e-6, -1e-6))
    slope = (run_in_order(plan, a)[-1] * direction).sum()
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, 1e-6)


def test_the_operations_of_stablehlo_itself(rlx):
    text = """func.func @main(%a: tensor<3x3xf32>, %b: tensor<2x3xf32>)
        -> (tensor<3x3xf32>, tensor<2x3xf32>) {
      %u = stablehlo.cholesky %a, lower = false : tensor<3x3xf32>
      %x = "stablehlo.triangular_solve"(%u, %b) <{left_side = false, lower = false,
          transpose_a = #stablehlo<transpose TRANSPOSE>, unit_diagonal = false}>
          : (tensor<3x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
      return %u, %x : tensor<3x3xf32>, tensor<2x3xf32>
    }"""
    plan = rlx.compile(written(rlx, text))
    a, b = np.float32([[4, 1, 2], [np.nan, 5, 0], [np.nan, np.nan, 6]]), normal(2, 3)
    u = scipy.linalg.cholesky(a, check_finite=False)
    assert_results(run_in_order(plan, a, b), [u, b @ np.linalg.inv(u.T)])
    assert np.isnan(run_in_order(plan, -a, b)[0]).all()


def test_another_routine_is_refused_by_name(rlx):
    assert "lapack_sgees_ffi" in rlx.compile_error(exported(rlx, jsl.schur, normal(3, 3)))
