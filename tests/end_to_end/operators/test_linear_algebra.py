"""The factorizations and TriangularSolve, by their residuals and against SciPy."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from instruction_sets import INSTRUCTION_SETS

from graphs import check_nodes, graph_text
from harness import normal

SQUARES = [(2, 0, 0), (0, 3, 3), (1, 1, 1), (700, 2, 2), (3, 5, 5), (2, 19, 19), (1, 131, 131)]
RECTANGLES = [
    *SQUARES,
    (2, 3, 0),
    (2, 0, 3),
    (3, 7, 1),
    (2, 37, 11),
    (2, 11, 37),
    (1, 150, 70),
    (1, 50, 99),
]


@pytest.fixture(params=INSTRUCTION_SETS)
def isa(request, monkeypatch):
    monkeypatch.setenv("RLX_ISA", request.param)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request, isa):
    return request.param


def compile_for_batches(rlx, dtype, nodes, outputs):
    return rlx.compile(graph_text({"a": np.zeros((1, 1, 1), dtype)}, outputs, nodes, dynamic=True))


def assert_close(actual, expected):
    """Within what a backward stable method loses on matrices of this size."""
    assert actual.shape == expected.shape
    bound = 4 * (max(expected.shape[1:]) + 2) * np.finfo(actual.dtype).eps
    assert np.abs(actual - expected).max(initial=0) <= bound * np.abs(expected).max(initial=0)


def assert_orthonormal(columns):
    gram = columns.mT @ columns
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape))


def with_nan_above_diagonal(a):
    return np.where(np.tri(a.shape[-1], dtype=bool), a, np.nan)


def test_cholesky(rlx, dtype):
    plan = compile_for_batches(rlx, dtype, "l = ai.rlx.Cholesky(a)", "l")
    for shape in SQUARES:
        root = normal(*shape, dtype=dtype)
        a = root @ root.mT + np.eye(shape[-1], dtype=dtype) * shape[-1]
        lower = plan.run({"a": with_nan_above_diagonal(a)}, "--threads", 2)["l"]
        assert_close(lower @ lower.mT, a)
        if a.size:
            assert_close(lower, scipy.linalg.cholesky(a, lower=True))


def test_qr(rlx, dtype):
    nodes = "q, r = ai.rlx.QR(a)\n p, s = ai.rlx.QR<full_matrices = 1>(a)"
    plan = compile_for_batches(rlx, dtype, nodes, "qrps")
    cases = [normal(*shape, dtype=dtype) for shape in RECTANGLES]
    cases += [np.zeros((1, 4, 3), dtype), np.ones((1, 9, 9), dtype)]
    cases += [normal(1, 6, 4, dtype=dtype) * np.finfo(dtype).max ** power for power in (0.8, -0.8)]
    for a in cases:
        outputs = plan.run({"a": a}, "--threads", 2)
        for (basis, triangle), size in (("qr", min(a.shape[1:])), ("ps", a.shape[1])):
            q, r = outputs[basis], outputs[triangle]
            assert q.shape == (*a.shape[:2], size)
            assert_close(q @ r, a)
            assert_orthonormal(q)
            assert not np.tril(r, -1).any()
    a = normal(2, 9, 5, dtype=dtype)
    assert_close(plan.run({"a": a})["r"], scipy.linalg.qr(a, mode="economic")[1])


def test_lu(rlx, dtype):
    plan = compile_for_batches(rlx, dtype, "f, p = ai.rlx.LU(a)", "fp")
    for shape in RECTANGLES:
        a = normal(*shape, dtype=dtype)
        outputs = plan.run({"a": a}, "--threads", 2)
        size = min(shape[1:])
        lower = np.tril(outputs["f"], -1)[..., :size] + np.eye(shape[1], size, dtype=dtype)
        upper = np.triu(outputs["f"])[:, :size]
        assert (np.sort(outputs["p"]) == np.arange(shape[1])).all()
        assert_close(lower @ upper, np.take_along_axis(a, outputs["p"][..., None], 1))
        if a.size:
            assert (np.argsort(outputs["p"]) == scipy.linalg.lu(a, p_indices=True)[0]).all()


def test_eigh(rlx, dtype):
    plan = compile_for_batches(rlx, dtype, "w, v = ai.rlx.Eigh(a)\n x = ai.rlx.Eigh(a)", "wvx")
    cases = [normal(*shape, dtype=dtype) for shape in SQUARES]
    cases += [normal(1, 6, 6, dtype=dtype) * np.finfo(dtype).max ** power for power in (0.8, -0.8)]
    wilkinson = np.diag(np.abs(np.arange(-10, 11))) + 2 * np.eye(21, k=1)
    special = [np.zeros((3, 3)), np.eye(4), np.ones((17, 17)), wilkinson, scipy.linalg.hilbert(30)]
    # Large enough to be divided, with values that are equal, close, or of every magnitude.
    glued = np.kron(np.eye(5), wilkinson) + 1e-7 * np.eye(105, k=1)
    graded = normal(60, 60) * np.outer(*2 * [np.logspace(0, -15, 60)])
    special += [np.zeros((30, 30)), np.eye(50), np.ones((70, 70)), np.eye(99, k=1), glued, graded]
    for half in cases + [matrix[None].astype(dtype) for matrix in special]:
        a = half + half.mT
        outputs = plan.run({"a": with_nan_above_diagonal(a)}, "--threads", 2)
        values, vectors = outputs["w"], outputs["v"]
        assert_close((vectors * values[:, None]) @ vectors.mT, a)
        assert_orthonormal(vectors)
        if a.size:
            assert_close(values, scipy.linalg.eigh(a, eigvals_only=True))
        assert_close(outputs["x"], values)


def test_svd(rlx, dtype):
    nodes = """s, u, v = ai.rlx.Svd(a)
               t, p, q = ai.rlx.Svd<full_matrices = 1>(a)
               x = ai.rlx.Svd(a)"""
    plan = compile_for_batches(rlx, dtype, nodes, "suvtpqx")
    cases = [normal(*shape, dtype=dtype) for shape in RECTANGLES]
    cases += [normal(1, 6, 4, dtype=dtype) * np.finfo(dtype).max ** power for power in (0.8, -0.8)]
    special = [np.zeros((3, 4)), -np.eye(30), np.ones((47, 33)), np.eye(40, k=1), np.eye(9, k=-1)]
    special += [scipy.linalg.hilbert(50), normal(60, 5) @ normal(5, 60), np.tri(70).T]
    for a in cases + [matrix[None].astype(dtype) for matrix in special]:
        outputs = plan.run({"a": a}, "--threads", 2)
        batch, rows, columns = a.shape
        size = min(rows, columns)
        for names, sides in (("suv", (size, size)), ("tpq", (rows, columns))):
            values, u, vt = (outputs[name] for name in names)
            assert (u.shape, vt.shape) == ((batch, rows, sides[0]), (batch, sides[1], columns))
            assert_close((u[..., :size] * values[:, None]) @ vt[:, :size], a)
            assert_orthonormal(u)
            assert_orthonormal(vt.mT)
            assert_close(outputs["x"], values)
        if a.size:
            assert_close(outputs["x"], np.linalg.svdvals(a))


def test_bits_do_not_depend_on_threads(rlx):
    nodes = """g = MatMul(a, t)  l = ai.rlx.Cholesky(g)  f, p = ai.rlx.LU(a)  q, r = ai.rlx.QR(a)
               w, v = ai.rlx.Eigh(g)  s, u, z = ai.rlx.Svd(a)  x = ai.rlx.TriangularSolve(l, a)
               y = MatMul(a, b)  k = MatMul(b, t)"""
    a = normal(230, 301, dtype=np.float64)
    inputs = {"a": a, "t": a.T.copy(), "b": a[0]}
    plan = rlx.compile(graph_text(inputs, "glfqrwvsuzxyk", nodes))
    alone, shared = (plan.run(inputs, "--threads", threads) for threads in (1, 3))
    for name, result in alone.items():
        np.testing.assert_array_equal(shared[name], result, err_msg=name)


def test_float64_products_read_views_in_place(rlx, isa):
    nodes = """t = Transpose<perm = [0, 1, 3, 2]>(a)
               x = MatMul(t, b)  y = MatMul(t, v)  z = MatMul(v, b)"""
    for batch, rows, depth, columns in [((2, 3), 5, 4, 3), ((3, 1), 70, 90, 50), ((1, 0), 2, 2, 2)]:
        a = normal(*batch, depth, rows, dtype=np.float64)
        inputs = {"a": a, "b": normal(batch[1], depth, columns, dtype=np.float64)}
        inputs["v"] = normal(depth, dtype=np.float64)
        plan = rlx.compile(graph_text(inputs, "xyz", nodes))
        outputs = plan.run(inputs, "--threads", 2)
        expected = {
            "x": a.mT @ inputs["b"],
            "y": a.mT @ inputs["v"],
            "z": inputs["v"] @ inputs["b"],
        }
        for name, result in expected.items():
            np.testing.assert_allclose(outputs[name], result, atol=1e-12, err_msg=name)


def test_triangular_solve(rlx, dtype):
    variants = list(itertools.product((0, 1), repeat=4))
    nodes = "".join(
        f"x{index} = ai.rlx.TriangularSolve<lower = {lower}, transpose_a = {transposed}, "
        f"unit_diagonal = {unit}, left_side = {left}>(a, {'b' if left else 'c'})\n"
        for index, (lower, transposed, unit, left) in enumerate(variants)
    )
    names = [f"x{index}" for index in range(len(variants))]
    sample = np.zeros((1, 1, 1), dtype)
    plan = rlx.compile(graph_text(dict.fromkeys("abc", sample), names, nodes, dynamic=True))
    for batch, size, columns in [
        (0, 2, 2),
        (2, 0, 3),
        (2, 3, 0),
        (3, 1, 1),
        (2, 45, 1),
        (2, 9, 141),
    ]:
        a = normal(batch, size, size, dtype=dtype) / (size + 9) + 2 * np.eye(size, dtype=dtype)
        b = normal(batch, size, columns, dtype=dtype)
        outputs = plan.run({"a": a, "b": b, "c": b.mT.copy()}, "--threads", 2)
        for name, (lower, transposed, unit, left) in zip(names, variants, strict=True):
            options = {"lower": lower, "trans": int(transposed == left), "unit_diagonal": unit}
            expected = scipy.linalg.solve_triangular(a, b, **options) if b.size else b
            assert_close(outputs[name] if left else outputs[name].mT, expected)


def test_batch_axes_broadcast(rlx):
    a = normal(2, 1, 3, 3) + 5 * np.eye(3, dtype=np.float32)
    b = normal(4, 3, 2)
    expected = {"x": np.linalg.solve(np.tril(a), b), "d": np.linalg.det(a)}
    check_nodes(rlx, "x = ai.rlx.TriangularSolve(a, b)\n d = Det(a)", {"a": a, "b": b}, expected)


@pytest.mark.parametrize(
    ("nodes", "bad", "message"),
    [
        ("y = ai.rlx.Cholesky(a)", [[1, 2], [2, 1]], "is not positive definite"),
        ("y = ai.rlx.Cholesky(a)", [[1, 0], [np.nan, 1]], "is not positive definite"),
        ("y, p = ai.rlx.LU(a)", [[1, 2], [2, 4]], "is singular"),
        ("y = ai.rlx.TriangularSolve(a, a)", [[1, 2], [2, 0]], "is singular"),
        ("y, v = ai.rlx.Eigh(a)", [[1, 2], [np.inf, 0]], "holds a NaN or an infinity"),
        ("y = ai.rlx.Svd(a)", [[1, np.nan], [2, 0]], "holds a NaN or an infinity"),
    ],
)
def test_the_first_bad_matrix_is_named(rlx, nodes, bad, message):
    a = np.tile(np.eye(2, dtype=np.float32), (900, 1, 1))
    a[[450, 800]] = bad
    error = compile_for_batches(rlx, np.float32, nodes, "y").run_error({"a": a}, "--threads", 2)
    assert f"matrix 450 of the batch {message}" in error
    assert 'node "y"' in error


def test_bad_operands_are_refused(rlx):
    for a, message in [
        (normal(2, 3), "2 by 3 is not square"),
        (normal(3), "at least two axes"),
        (np.eye(2, dtype=np.int32), "expected floats"),
    ]:
        assert message in rlx.compile_error(graph_text({"a": a}, "y", "y = ai.rlx.Cholesky(a)"))


def test_runs_allocate_nothing(rlx):
    nodes = """q, r = ai.rlx.QR(a)
               w, v = ai.rlx.Eigh(q)
               s, u, t = ai.rlx.Svd(v)
               f, p = ai.rlx.LU(u)
               x = ai.rlx.TriangularSolve(f, r)
               y = ai.rlx.FFT(z)"""
    inputs = {"a": normal(40, 9, 9), "z": normal(40, 37, 2)}
    report = rlx.compile(graph_text(inputs, "xy", nodes)).bench(inputs, "--threads", 2)
    assert report["allocations_per_run"] == 0
