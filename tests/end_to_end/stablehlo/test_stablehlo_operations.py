"""Each family of operations against XLA, in both syntaxes. One program holds many cases."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from jax import lax
from stablehlo_programs import (
    SAMPLES,
    assert_like_jax,
    assert_results,
    check_both_syntaxes,
    exported,
    lowered,
    run_in_order,
    written,
)

from harness import normal

EDGES = np.float32([-np.inf, -2.5, -1e-30, -0.0, 0.0, 0.5, 1.5, 3e38, np.inf, np.nan])


def bits(x):
    """Tells the zeros apart, but not the NaNs."""
    return lax.bitcast_convert_type(jnp.where(x == x, x, jnp.nan), np.int32)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32])
def test_integers_at_their_edges(rlx, dtype):
    def results(x, y):
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        unary = lax.clz, lax.population_count, lax.sign, lax.neg, lax.cummin
        return [f(x, y) for f in (lax.div, lax.rem, lax.mulhi, *shifts)] + [f(x) for f in unary]

    info = np.iinfo(dtype)
    values = np.array([info.min, -1, 0, 1, 7, 8, 32, info.max]).astype(dtype)
    check_both_syntaxes(rlx, results, np.repeat(values, 8), np.tile(values, 8))


def test_floats_at_their_edges(rlx):
    def results(x, y):
        exact = [lax.round(x), lax.sign(x), lax.reduce_precision(x * 1.2345, 5, 3)]
        exact += [lax.nextafter(x, y), jnp.sort(x), lax.clamp(1.0, x, 2.0)]
        flags = [
            lax.top_k(-x, 100)[1],
            jnp.isfinite(x),
            x != y,
            x >= y,
            jnp.searchsorted(jnp.sort(y), x),
        ]
        return [bits(one) for one in exact], flags, x.astype(np.int8), lax.rem(x, y)

    check_both_syntaxes(rlx, results, np.repeat(EDGES, 10), np.tile(EDGES, 10))


def test_bitcasts_between_widths(rlx):
    def results(x):
        narrow = lax.bitcast_convert_type(x, np.int8)
        return narrow, lax.bitcast_convert_type(narrow.reshape(-1, 2), np.uint16)

    check_both_syntaxes(rlx, results, normal(3, 2))


def test_complex_numbers(rlx):
    def results(z, w):
        names = "exp expm1 log log1p sqrt rsqrt sin cos tan tanh sinh cosh sign abs"
        names += " asin acos atan asinh acosh atanh"
        values = [getattr(lax, name)(z) for name in names.split()]
        values += [z / w, z**w, lax.max(z, w), z == w, z @ w.T, z.prod(0), jnp.sort(z)]
        return *values, jnp.fft.ifft2(z), jnp.fft.irfft(z, 7), jnp.fft.irfft2(jnp.fft.rfft2(z.real))

    z, w = (normal(3, 4, seed=seed) + 1j * normal(3, 4, seed=seed + 1) for seed in (0, 2))
    check_both_syntaxes(rlx, results, z, w)


def test_special_functions(rlx):
    def results(x, n):
        return (
            lax.lgamma(x),
            lax.digamma(x),
            lax.bessel_i1e(x),
            lax.polygamma(n, abs(x)),
            lax.zeta(n + 1.5, abs(x)),
        )

    x = np.float64([-7.3, -0.5, 1e-9, 0.3, 1, 2, 2.5, 7.9, 8.1, 10, 45, 1e5])
    n = np.float64([0, 1, 2, 3, 4, 5] * 2)
    with jax.enable_x64():
        plan = rlx.compile(lowered(rlx, results, x, n))
    special = scipy.special
    expected = [special.gammaln(x), special.digamma(x), special.i1e(x)]
    expected += [special.polygamma(n, abs(x)), special.zeta(n + 1.5, abs(x))]
    np.testing.assert_allclose(run_in_order(plan, x, n), expected, rtol=1e-12)


def test_gathers_clamp(rlx):
    def results(x, i):
        numbers = lax.GatherDimensionNumbers
        return (
            lax.gather(x, i, numbers((0, 2, 4), (), (2, 0)), (2, 3, 4), mode="clip"),
            lax.gather(x, i, numbers((1,), (0, 1), (0, 1)), (1, 1, 5), mode="clip"),
            lax.gather(x, i[..., :1], numbers((0, 3), (2,), (1,)), (3, 2, 1), mode="clip"),
            lax.gather(x, i, numbers((1,), (0,), (0, 2), (1,), (1,)), (1, 1, 3), mode="clip"),
            lax.gather(x, i, numbers((2, 3), (2,), (0, 2)), (4, 2, 1), mode="clip"),
            lax.gather(x, i[..., :1], numbers((0, 1, 4), (), (1,)), (2, 5, 3), mode="clip"),
            lax.gather(x, i[0, 0], numbers((0, 1), (1,), (1, 2)), (4, 1, 2), mode="clip"),
            lax.dynamic_slice(x, i[0, :3, 0], (2, 2, 2), allow_negative_indices=False),
            lax.dynamic_update_slice(x, -x[:2, :1], i[1, :3, 1]),
        )

    indices = np.random.default_rng(0).integers(-3, 8, (3, 5, 2), np.int32)
    check_both_syntaxes(rlx, results, normal(4, 5, 6), indices)


def test_scatters_drop(rlx):
    def results(x, i, u):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), (1, 0))
        rows = i[:, 0]
        return (
            lax.scatter_add(x, i, u, numbers, mode="drop"),
            lax.scatter_max(x, i, u, numbers, mode="drop"),
            x.at[jnp.int32([7, 20, -30, 1]) + rows[0]].set(u[:4, 0, :1]),
            x.at[rows + 20].set(u[:, 0, :1]),
            x.at[rows * 2].min(u[:, 0, :1]).at[rows * 2].multiply(3.0),
            x.at[rows].apply(jnp.sin),
            x.at[rows[1], 2:5].multiply(u[0, 0]),
            jax.vmap(lambda row, at: row.at[at].add(1.0))(x[:6], i),
        )

    indices = np.int32([[0, 0], [1, 1], [7, 2], [-1, 3], [5, 11], [1, 1]])
    check_both_syntaxes(rlx, results, normal(12, 8), indices, normal(6, 2, 3))


def test_products(rlx):
    def results(x, y):
        small = (x * 40).astype(np.int8)
        return (
            lax.dot_general(x, y, (((0, 2), (3, 1)), ((1,), (2,)))),
            lax.dot_general(x, y, (((0,), (3,)), ((1,), (2,)))),
            lax.dot_general(x, x, (((), ()), ((2,), (2,)))),
            lax.dot_general(small, small, (((1,), (1,)), ((), ())), None, np.int32),
            jnp.matmul(small[0], small[1].T),
            jnp.matmul(x[0] > 0, x[1].T > 1),
            x[:, :0].reshape(2, 0) @ y[0, :0, :, 0],
        )

    check_both_syntaxes(rlx, results, normal(2, 3, 4), normal(5, 4, 3, 2))


def test_convolutions(rlx):
    def results(x, k):
        conv = lax.conv_general_dilated
        whole, kernel = (x * 1000).astype(np.int32), (k * 1000).astype(np.int32)
        deep = x.reshape(1, 2, 4, 2, 2, 30)
        return (
            conv(x, k, (2, 1), ((1, -2), (0, 3)), (2, 1), (1, 2), feature_group_count=2),
            conv(x, k, (1, 1), ((2, 4), (1, -1)), (3, 2), (1, 2), feature_group_count=2),
            conv(x[:, :4], k, (1, 2), "SAME", batch_group_count=2),
            conv(
                x,
                k,
                (1, 1),
                "SAME",
                dimension_numbers=("WHCN", "HWIO", "CNHW"),
                feature_group_count=2,
            ),
            conv(whole, kernel, (2, 1), "SAME", feature_group_count=2),
            conv(
                whole.astype(np.int8), kernel.astype(np.int8), (1, 1), "SAME", feature_group_count=2
            ),
            conv(deep, k.reshape(3, 2, 2, 2, 2, 3), (2, 1, 1, 3), "SAME"),
            conv(x[:, :, 0, 0], k[:, :, 0, 0], (), (), feature_group_count=2),
        )

    check_both_syntaxes(rlx, results, normal(4, 8, 6, 5), normal(6, 4, 3, 2))


def test_reductions_and_windows(rlx):
    def pooled(x):
        return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2), (1, 2, 1), "SAME")

    def results(x):
        ties = jnp.where(x > 1.5, jnp.nan, jnp.round(x))
        pads = (0, 0), (2, -1), (1, 1)
        return (
            [ties.argmax(1), ties.argmin(0), (x > 0).argmax(2), ties.max(0), (x > -2).all(1)],
            [
                lax.cumsum(x, 1, reverse=True),
                lax.cumprod(x, 2),
                lax.cummin(x, 0),
                lax.cumlogsumexp(x, 1),
            ],
            lax.reduce(x, 0.5, lax.max, (0, 2)),
            lax.reduce((x * 99).astype(np.int32), 0, lax.bitwise_xor, (1,)),
            lax.reduce_window(x, 0.0, lax.add, (2, 2, 1), (1, 2, 1), pads, (1, 2, 1), (1, 1, 2)),
            jax.value_and_grad(lambda x: (pooled(x) ** 2).sum())(x),
        )

    check_both_syntaxes(rlx, results, normal(3, 7, 4))


def test_sorts(rlx):
    def results(x):
        ties = jnp.round(x)
        return (
            lax.sort((ties, (x * 2).astype(np.int8), x), 1, num_keys=2),
            jnp.argsort(ties, 0, descending=True),
            lax.top_k(ties + 5, 3),
            lax.approx_min_k(x, 2),
        )

    check_both_syntaxes(rlx, results, normal(4, 19))


def test_a_comparator_that_has_no_key(rlx):
    text = """func.func @main(%x: tensor<9xi32>) -> tensor<9xi32> {
      %y = "stablehlo.sort"(%x) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %zero = stablehlo.constant dense<0> : tensor<i32>
        %gap = stablehlo.subtract %b, %a : tensor<i32>
        %less = stablehlo.compare LT, %gap, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) : (tensor<9xi32>) -> tensor<9xi32>
      return %y : tensor<9xi32>
    }"""
    x = np.int32([3, -1, 4, 1, -5, 9, 2, 6, 3])
    assert_results(run_in_order(rlx.compile(written(rlx, text)), x), [np.sort(x)[::-1]])


def test_random_bits_are_those_of_xla(rlx):
    def results(state):
        kinds = lax.RandomAlgorithm
        return [
            lax.rng_bit_generator(state, shape, dtype, algorithm)
            for algorithm in (kinds.RNG_THREE_FRY, kinds.RNG_PHILOX, kinds.RNG_DEFAULT)
            for shape, dtype in [
                ((3, 4, 2), np.uint32),
                ((3, 5), np.uint8),
                ((3,), np.uint64),
                ((), np.uint16),
            ]
        ]

    with jax.enable_x64():
        check_both_syntaxes(rlx, results, np.uint64([0x123456789ABCDEF, 2**64 - 2]))


def test_symbolic_shapes(rlx):
    def results(x, y, i):
        size = x.shape[0]
        image = x[None, :, :, None] * jnp.ones(2)
        return (
            [jnp.concatenate([x, y[1:]]).reshape(-1), x.mean(0), jnp.arange(size) // 2, x[::-2]],
            [x.cumsum(0), lax.cumlogsumexp(x, 0, reverse=True), x.argmax(0), jnp.sort(x, 0)],
            [x[i], x.at[i].add(y[0]), lax.dynamic_slice(x, (i[1], 1), (size - 1, 2))],
            [lax.top_k(x.T, size), jnp.fft.rfft(x), jnp.pad(x, ((size, 1), (0, 0)))],
            lax.scan(lambda total, row: (total + row, total), y[0], x),
            lax.conv(x[None, None], jnp.ones((1, 1, 3, 3)), (2, 2), "SAME"),
            lax.reduce_window(image, -np.inf, lax.max, (1, 3, 1, 1), (1, 2, 1, 1), "SAME"),
            jax.random.uniform(jax.random.key(i[0]), x.shape),
        )

    indices = np.int32([0, 1])
    shapes = ["b + 1, 4", "b + 1, 4", None]
    plan = rlx.compile(exported(rlx, results, normal(5, 4), normal(5, 4), indices, shapes=shapes))
    for size in 2, 5:
        assert_like_jax(plan, results, normal(size, 4), normal(size, 4, seed=1), indices)
    inputs = {"arg0": normal(3, 4), "arg1": normal(4, 4), "arg2": indices}
    assert "Found inconsistency between dimension size" in plan.run_error(inputs)


def test_a_mesh_of_one_device(rlx):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "devices")
    rows = jax.P("devices")

    def mapped(function, result):
        return jax.shard_map(function, mesh=mesh, in_specs=rows, out_specs=result)

    def results(x):
        x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, rows))
        return mapped(jnp.sin, rows)(x)

    check_both_syntaxes(rlx, results, normal(4))
    summed = lowered(rlx, mapped(lambda x: lax.psum(x, "devices"), jax.P()), normal(4))
    assert "stablehlo.all_reduce is a collective" in rlx.compile_error(summed)


def test_operations_that_jax_does_not_write(rlx):
    x, v = normal(2, 3), normal(3)
    *actual, draws = run_in_order(rlx.compile(SAMPLES / "rare.mlir"), x, v, np.True_)

    def normalized(x, scale):
        return (x - x.mean(0)) / jnp.sqrt(x.var(0) + 0.01) * scale + v

    y, backward = jax.vjp(normalized, x, v)
    of_x, of_scale = backward(x * v - v)
    total = x.astype(np.float16).sum(dtype=np.float32)
    expected = [x @ v, x.T @ x, x * v - v, x + v, y, x.var(0), y, of_scale, of_x, total]
    assert_results(actual, expected)
    assert set(draws) == {-2, -1, 0, 1, 2}
