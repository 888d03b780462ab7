"""Each rule of compiler/gradients against finite differences."""

import numpy as np
import pytest

from gradient_checks import check, check_model, doubles, model_of

FIXED = [False]
UNARY = """Neg Abs Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Exp Erf Sigmoid Softplus
    Softsign Relu LeakyRelu Elu Selu Celu HardSigmoid HardSwish Mish Gelu Gelu<approximate="tanh">
    Reciprocal ai.rlx.Expm1 ai.rlx.Log1p ai.rlx.Cbrt ai.rlx.Erfc ai.rlx.ErfInv"""


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def with_zeros(x, *places):
    for place in places:
        x[place] = 0
    return x


@pytest.mark.parametrize("operator", UNARY.split())
def test_unary(rlx, operator):
    check(rlx, f"y = {operator}(x)", x=0.9 * np.tanh(doubles(3, 5)), symbolic=FIXED)


@pytest.mark.parametrize("operator", ["Sqrt", "Log", "Acosh", "ai.rlx.Rsqrt"])
def test_unary_of_positive_numbers(rlx, operator):
    check(rlx, f"y = {operator}(x)", x=1.1 + abs(doubles(3, 5)), symbolic=FIXED)


def test_complex_magnitude(rlx):
    check(rlx, "y = ai.rlx.ComplexAbs(x)", x=doubles(5, 2), symbolic=FIXED)


def test_swish(rlx):
    check(rlx, "y = Swish(x)", x=doubles(7), opset=24, symbolic=FIXED)


@pytest.mark.parametrize(
    "operator",
    ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Mod<fmod = 1>", "ai.rlx.Atan2"],
)
def test_binary_with_broadcasts_that_only_the_run_knows(rlx, operator):
    shapes = [((3, 4), (3, 4)), ((1, 4), (3, 1)), ((3, 4), (1, 1)), ((0, 4), (1, 4))]
    sets = [{"a": 0.5 + abs(doubles(*a)), "b": 0.5 + abs(doubles(*b, seed=1))} for a, b in shapes]
    check_model(rlx, model_of(f"y = {operator}(a, b)", sets[0], symbolic=True), *sets)


@pytest.mark.parametrize(
    "body",
    [
        "y = ai.rlx.Fma(a, b, c)",
        "m = Less(a, b) y = Where(m, a, c)",
        "y = PRelu(a, b)",
        "s = Mul(a, a) y = Sum(s, a, b, c)",
        "f = Floor(a) s = Sign(b) t = Mul(f, a) y = Sum(t, s, b, c)",
        "n = Abs(c) l = Neg(n) k = Clip(a, l, n) y = Mul(k, b)",
    ],
)
def test_elementwise_of_mixed_ranks(rlx, body):
    check(rlx, body, a=doubles(2, 3, 4), b=doubles(3, 1), c=doubles())


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 4), (4, 5)),
        ((2, 3, 4), (4, 5)),
        ((3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (1, 3, 4, 2)),
        ((4,), (2, 4, 5)),
        ((3, 4), (4,)),
        ((0, 4), (4, 5)),
    ],
)
def test_matmul(rlx, a, b):
    check(rlx, "y = MatMul(a, b)", a=doubles(*a), b=doubles(*b, seed=1))


def test_gemm(rlx):
    body = "y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, b, c)"
    check(rlx, body, a=doubles(4, 3), b=doubles(5, 4), c=doubles(5))


@pytest.mark.parametrize(
    ("operator", "x", "w"),
    [
        ("Conv<pads = [1, 1, 1, 1]>", (2, 3, 5, 6), (4, 3, 3, 3)),
        ("Conv<strides = [2, 3], pads = [0, 2, 1, 0]>", (2, 3, 9, 10), (4, 3, 3, 2)),
        ("Conv<strides = [2, 1], dilations = [3, 2], group = 2>", (3, 6, 12, 7), (4, 3, 3, 2)),
        ("Conv<group = 4, strides = [2], pads = [4, 5]>", (2, 4, 7), (4, 1, 3)),
        ("Conv<strides = [3]>", (1, 2, 9), (4, 2, 1)),
        ('Conv<auto_pad = "SAME_UPPER", strides = [1, 2, 2]>', (2, 2, 3, 4, 5), (4, 2, 2, 3, 2)),
        ("Conv", (0, 2, 4, 4), (4, 2, 3, 3)),
        (
            "ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1], group = 2>",
            (2, 4, 3, 4),
            (4, 2, 3, 2),
        ),
    ],
)
def test_convolution(rlx, operator, x, w):
    check(rlx, f"y = {operator}(x, w, b)", x=doubles(*x), w=doubles(*w, seed=1), b=doubles(4))


@pytest.mark.parametrize(
    "operator",
    [
        "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>",
        "MaxPool<kernel_shape = [3, 2], pads = [1, 1, 1, 0], dilations = [1, 2], ceil_mode = 1>",
        "AveragePool<kernel_shape = [2, 2], strides = [2, 3]>",
        "AveragePool<kernel_shape = [3, 2], pads = [1, 1, 1, 0], dilations = [2, 1]>",
        "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,"
        " count_include_pad = 1>",
        "LpPool<kernel_shape = [2, 3], p = 3>",
        "GlobalAveragePool",
        "GlobalMaxPool",
        "LRN<size = 3, alpha = 0.5>",
    ],
)
def test_pooling(rlx, operator):
    check(rlx, f"y = {operator}(x)", x=doubles(2, 3, 7, 8))


@pytest.mark.parametrize(
    "kind", ["Sum", "Mean", "Prod", "Max", "Min", "SumSquare", "L1", "L2", "LogSumExp"]
)
def test_reduction(rlx, kind):
    check(rlx, ints("axes", 0, 2) + f"y = Reduce{kind}<keepdims = 0>(x, axes)", x=doubles(2, 3, 4))


def test_product_with_zeros(rlx):
    x = with_zeros(doubles(3, 4), (1, 2), (2, 0), (2, 3))
    check(rlx, ints("axes", 1) + "y = ReduceProd(x, axes)", x=x)


@pytest.mark.parametrize("operator", ["CumSum", "CumProd", "ai.rlx.CumMax"])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_reduction(rlx, operator, exclusive, reverse):
    body = f"""axis = Constant<value_int = 1>()
        r = {operator}<exclusive = {exclusive}, reverse = {reverse}>(x, axis)
        y = Tanh(r)"""
    x = with_zeros(doubles(3, 6), (1, 2), (2, 4))
    if operator == "CumProd":
        x[2, 1] = 0
    check(rlx, body, x=x, opset=26 if operator == "CumProd" else None)


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("axis", [1, 2])
def test_softmax(rlx, operator, axis):
    check(rlx, f"y = {operator}<axis = {axis}>(x)", x=doubles(2, 3, 4))


@pytest.mark.parametrize("attributes", ['reduction = "none"', "ignore_index = 1"])
def test_cross_entropy(rlx, attributes):
    body = f"y = SoftmaxCrossEntropyLoss<{attributes}>(x, labels, w)"
    check(rlx, body, x=doubles(5, 3), labels=[0, 2, 1, 1, 2], w=1 + doubles(3) ** 2)


def test_cross_entropy_of_dense_targets(rlx):
    check(rlx, "y = SoftmaxCrossEntropyLoss(x, t)", x=doubles(5, 3), t=doubles(5, 3, seed=1) ** 2)


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("y = LayerNormalization<stash_type = 11>(x, s, b)", 5),
        ("n = RMSNormalization<stash_type = 11>(x, s) y = Add(n, b)", 5),
        ("y = InstanceNormalization(x, s, b)", 4),
        ("y = GroupNormalization<num_groups = 2, stash_type = 11>(x, s, b)", 4),
        ("v = Exp(s) y = BatchNormalization(x, s, b, b, v)", 4),
        ("v = Exp(s) y, m, w = BatchNormalization<training_mode = 1>(x, s, b, b, v)", 4),
    ],
)
def test_norm(rlx, body, length):
    check(rlx, body, x=doubles(2, 4, 5), s=doubles(length), b=doubles(length, seed=1), opset=23)


@pytest.mark.parametrize("attributes", ["is_causal = 1", "softcap = 2.0, scale = 0.7"])
def test_attention(rlx, attributes):
    inputs = {"q": doubles(2, 4, 3, 5), "k": doubles(2, 2, 3, 5), "v": doubles(2, 2, 3, 6)}
    body = f"y = Attention<{attributes}>(q, k, v, mask)"
    check(rlx, body, **inputs, mask=doubles(3, 3), opset=23, symbolic=FIXED)


@pytest.mark.parametrize(
    "body",
    [
        "y = Transpose<perm = [2, 0, 1]>(x)",
        ints("s", 4, -1) + "r = Reshape(x, s) y = Softmax(r)",
        ints("s", 2, 1, 1, 1) + "y = Expand(x, s)",
        ints("r", 2, 1, 3) + "y = Tile(x, r)",
        ints("s", 1, 1) + ints("e", 3, -1) + ints("a", 1, 2) + "y = Slice(x, s, e, a)",
        ints("s", 9, 3, 1)
        + ints("e", -9, 0, 9)
        + ints("t", -1, -2, 3)
        + 'y = Slice(x, s, e, "", t)',
        ints("s", 9) + ints("e", 3) + ints("a", 1) + "y = Slice(x, s, e, a)",
        "a, b = Split<axis = 1, num_outputs = 2>(x) p = Mul(a, b) y = Concat<axis = 1>(p, x, a)",
        ints("p", 1, 0, 2, 0, 1, -1) + "v = ReduceMean<keepdims = 0>(x) y = Pad(x, p, v)",
        ints("p", 0, 2, 1, 0, 1, 3) + 'y = Pad<mode = "reflect">(x, p)',
        "y = Trilu(x)",
        ints("k", 2) + "y, i = TopK<axis = 1>(x, k)",
        "y, i = ai.rlx.Sort(x)",
    ],
)
def test_rearranging(rlx, body):
    check(rlx, body, x=doubles(2, 4, 5))


def test_slice_with_bounds_from_the_run(rlx):
    bounds = [(1, 5, 1), (5, 0, -2), (0, 6, 4), (4, 2, 1), (-9, -9, -1)]
    sets = [
        {"x": doubles(6, 2), "s": np.array([s]), "e": np.array([e]), "t": np.array([t])}
        for s, e, t in bounds
    ]
    check_model(rlx, model_of('y = Slice(x, s, e, "", t)', sets[0]), *sets)


@pytest.mark.parametrize(
    ("operator", "indices"),
    [
        ("Gather", [[0, -1], [2, 0]]),
        ("Gather<axis = 1>", [3, 3, 0]),
        ("Gather<axis = 2>", 1),
        ("GatherElements<axis = 1>", [[[0, 3], [0, -1]]]),
        ("GatherND", [[0, 1], [2, 3], [0, 1]]),
        ("GatherND<batch_dims = 1>", [[1], [3], [0]]),
    ],
)
def test_gather(rlx, operator, indices):
    symbolic = FIXED if "ND" in operator else [False, True]
    check(rlx, f"y = {operator}(x, i)", x=doubles(3, 4, 2), i=indices, symbolic=symbolic)


@pytest.mark.parametrize("mode", ["none", "add", "mul", "min", "max"])
def test_scatter_with_repeated_indices(rlx, mode):
    x, updates = with_zeros(doubles(4, 2), (0, 0)), with_zeros(doubles(3, 2), (1, 1), (2, 1))
    if mode in ("min", "max"):
        updates[2, 1] = 1  # A tie has no derivative.
    body = f'y = ScatterElements<reduction = "{mode}">(x, i, u)'
    check(rlx, body, x=x, i=[[1, 0], [1, 2], [0, -2]], u=updates)
    body = f'y = ScatterND<reduction = "{mode}">(x, i, u)'
    check(rlx, body, x=x, i=[[3], [0], [3]], u=updates, symbolic=FIXED)


def test_updated_block(rlx):
    check(
        rlx,
        "y = ai.rlx.DynamicUpdateSlice(x, u, s)",
        x=doubles(4, 5),
        u=doubles(2, 3),
        s=[1, 2],
        symbolic=FIXED,
    )


def test_cholesky(rlx):
    check(rlx, "y = ai.rlx.Cholesky(a)", a=0.3 * doubles(2, 4, 4) + 3 * np.eye(4))


def joined(*names):
    """Nodes that make `y` of all the elements of those results."""
    rows = "".join(f"{name}_row = Flatten<axis = 0>({name})\n" for name in names)
    return f"\n{rows} y = Concat<axis = 1>({', '.join(f'{name}_row' for name in names)})"


@pytest.mark.parametrize(
    "body",
    [
        "y, rows = ai.rlx.LU(a)",
        "q, r = ai.rlx.QR(a)" + joined("q", "r"),
        "q, r = ai.rlx.QR<full_matrices = 1>(a)" + joined("q", "r"),
        "y = ai.rlx.Svd(a)",
        "s, u, v = ai.rlx.Svd(a)" + joined("s", "u", "v"),
    ],
)
def test_factorizations_of_any_shape(rlx, body):
    sets = [{"a": doubles(2, *shape)} for shape in [(4, 4), (5, 3), (2, 5)]]
    check_model(rlx, model_of(body, sets[0], symbolic=True), *sets)
    check(rlx, body, **sets[1], symbolic=FIXED)


def test_the_span_that_completes_singular_vectors(rlx):
    body = """s, u, v = ai.rlx.Svd<full_matrices = 1>(a)
              weighted = Mul(u, w)  y = Gemm<transB = 1>(weighted, u)"""
    check(rlx, body, a=doubles(4, 2), w=[1.0, 2, 3, 3], wrt=["a"], symbolic=FIXED)


@pytest.mark.parametrize("body", ["y = ai.rlx.Eigh(a)", "w, v = ai.rlx.Eigh(a)" + joined("w", "v")])
def test_eigh(rlx, body):
    check(rlx, body, a=doubles(2, 4, 4), symbolic=[True])


def test_determinant_of_singular_matrices_too(rlx):
    singular = [[[1.0, 2, 3], [2, 4, 6], [1, 0, 1]], np.ones((3, 3)), np.zeros((3, 3))]
    check(rlx, "y = Det(a)", a=np.concatenate([doubles(2, 3, 3), singular]))


@pytest.mark.parametrize(
    "attributes", ["lower = 1", "lower = 0, unit_diagonal = 1", "transpose_a = 1, left_side = 0"]
)
def test_triangular_solve(rlx, attributes):
    body = f"y = ai.rlx.TriangularSolve<{attributes}>(a, b)"
    check(rlx, body, a=doubles(3, 3) + 4 * np.eye(3), b=doubles(2, 3, 3))


@pytest.mark.parametrize(
    ("operator", "parts"),
    [("ai.rlx.FFT", 1), ("ai.rlx.FFT<inverse = 1>", 2), ("DFT<onesided = 1>", 1)],
)
def test_fourier(rlx, operator, parts):
    symbolic = FIXED if "DFT" in operator else [False, True]
    check(rlx, f"y = {operator}(x)", x=doubles(2, 37, parts), symbolic=symbolic)
