"""Elementwise functions, element types, reductions, random draws and linear algebra."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import scipy.linalg
import scipy.special
from recipe import Recipe, integers, model_of, recipe

from harness import normal

FLOAT_FUNCTIONS = {
    "Add(a, b)": np.add,
    "Sub(a, b)": np.subtract,
    "Mul(a, b)": np.multiply,
    "Div(a, b)": np.divide,
    "Mod<fmod = 1>(a, b)": np.fmod,
    "Pow(b, a)": lambda a, b: b**a,
    "Min(a, b)": np.minimum,
    "Max(a, b)": np.maximum,
    "Neg(a)": lambda a, b: -a,
    "Abs(a)": lambda a, b: np.abs(a),
    "Sign(a)": lambda a, b: np.sign(a),
    "Less(a, b)": np.less,
    "LessOrEqual(a, b)": np.less_equal,
    "IsNaN(a)": lambda a, b: np.isnan(a),
    "Floor(a)": lambda a, b: np.floor(a),
    "Ceil(a)": lambda a, b: np.ceil(a),
    "Round(a)": lambda a, b: np.round(a),
    "Sqrt(b)": lambda a, b: np.sqrt(b),
    "Exp(a)": lambda a, b: np.exp(a),
    "ai.rlx.Expm1(a)": lambda a, b: np.expm1(a),
    "Log(b)": lambda a, b: np.log(b),
    "ai.rlx.Log1p(b)": lambda a, b: np.log1p(b),
    **{
        f"{name}(a)": lambda a, b, name=name: getattr(np, name.lower().replace("a", "arc", 1))(a)
        for name in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")
    },
    **{
        f"{name}(a)": lambda a, b, name=name: getattr(np, name.lower())(a)
        for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")
    },
    "Erf(a)": lambda a, b: scipy.special.erf(a),
    "Sigmoid(a)": lambda a, b: scipy.special.expit(a),
    "Softplus(a)": lambda a, b: np.log1p(np.exp(a)),
    "Swish(a)": lambda a, b: a * scipy.special.expit(a),
    "Gelu(a)": lambda a, b: a * scipy.special.ndtr(a),
    'Gelu<approximate = "tanh">(a)': lambda a, b: (
        a / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)))
    ),
    "ai.rlx.Atan2(a, b)": np.arctan2,
    "ai.rlx.Cbrt(a)": lambda a, b: np.cbrt(a),
    "ai.rlx.Erfc(a)": lambda a, b: scipy.special.erfc(a),
    "ai.rlx.ErfInv(a)": lambda a, b: scipy.special.erfinv(a),
    "ai.rlx.Fma(a, b, a)": lambda a, b: a * b + a,
    "LeakyRelu<alpha = 0.25>(a)": lambda a, b: np.where(a < 0, a / 4, a),
}
# Of int32 a and b, and of the same bits as uint32 c and d.
INTEGER_FUNCTIONS = {
    "Div(a, b)": lambda a, b: np.trunc(a / b).astype(np.int32),
    "Mod(a, b)": np.mod,
    "Equal(a, b)": np.equal,
    "BitwiseAnd(a, b)": np.bitwise_and,
    "BitwiseOr(a, b)": np.bitwise_or,
    "BitwiseXor(a, b)": np.bitwise_xor,
    "BitwiseNot(a)": lambda a, b: ~a,
    'BitShift<direction = "LEFT">(c, d)': lambda a, b: a.view(np.uint32) << b.view(np.uint32),
    'BitShift<direction = "RIGHT">(c, d)': lambda a, b: a.view(np.uint32) >> b.view(np.uint32),
    "ai.rlx.ShiftRightArithmetic(a, b)": np.right_shift,
    "ai.rlx.PopulationCount(c)": lambda a, b: np.bitwise_count(a.view(np.uint32)).astype(np.uint32),
    "ai.rlx.CountLeadingZeros(b)": lambda a, b: 32 - np.frexp(b)[1],
}


def _each_of(signature, functions, inputs, *names, **weights):
    """A model with an output for each call in `functions`, which maps it to its reference."""
    outputs = [f"y{index}" for index in range(len(functions))]
    body = "\n".join(f"{y} = {call}" for y, call in zip(outputs, functions, strict=True))

    def reference(given):
        with np.errstate(invalid="ignore"):
            values = [function(*(given[name] for name in names)) for function in functions.values()]
        return dict(zip(outputs, values, strict=True))

    return Recipe(model_of(signature, body, " ".join(outputs), 24, **weights), inputs, reference)


@recipe
def float_functions():
    a = np.float32([-2.5, -0.75, -0.1, 0.3, 0.5, 0.9, 2.7, np.nan])
    b = np.float32([0.7, 2, 0.4, 0.3, 3, 0.2, 1.1, 1])
    return _each_of("float[N] a, float[N] b", FLOAT_FUNCTIONS, {"a": a, "b": b}, "a", "b")


@recipe
def integer_functions():
    a, b = np.int32([-77, -1, 0, 5, 123456, 2**30]), np.int32([3, 7, 1, 5, 9, 2])
    inputs = {"a": a, "b": b, "c": a.view(np.uint32), "d": b.view(np.uint32)}
    signature = "int32[N] a, int32[N] b, uint32[N] c, uint32[N] d"
    return _each_of(signature, INTEGER_FUNCTIONS, inputs, "a", "b")


@recipe
def element_types():
    """Each type is read from weights, and converted to float32."""
    numbers = [*range(1, 8), *range(9, 14), *range(16, 27)]
    tables = {}
    for number in numbers:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
        values = [0.5, 1, 2, 4] if "float" in dtype.name else [0, 1, -1, -2]
        tables[f"table{number}"] = np.array(values).astype(dtype)
    body = [f"row{n} = Gather(table{n}, order)  y{n} = Cast<to = 1>(row{n})" for n in numbers]
    body.append("narrow = Cast<to = 17, saturate = 1>(large)  saturated = Cast<to = 1>(narrow)")
    outputs = " ".join(f"y{number}" for number in numbers) + " saturated"
    model = model_of("int64[4] order, float[3] large", "\n".join(body), outputs, 25, **tables)

    def reference(given):
        rows = {f"y{n}": tables[f"table{n}"][given["order"]].astype(np.float32) for n in numbers}
        narrow = given["large"].clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
        return {**rows, "saturated": narrow.astype(np.float32)}

    inputs = {"order": np.array([3, 1, 0, 2]), "large": np.float32([1e6, -500, 3.3])}
    return Recipe(model, inputs, reference)


@recipe
def reductions():
    def normalized(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + np.float32(0.01))

    scale, bias = normal(5), normal(5, seed=1)
    functions = {
        "ReduceSum(x, middle)": lambda x: x.sum(1, keepdims=True),
        "ReduceMean(x, middle)": lambda x: x.mean(1, keepdims=True),
        "ReduceProd(x, middle)": lambda x: x.prod(1, keepdims=True),
        "ReduceMax(x, middle)": lambda x: x.max(1, keepdims=True),
        "ReduceMin(x)": lambda x: x.min(keepdims=True),
        "ReduceSumSquare(x, middle)": lambda x: (x**2).sum(1, keepdims=True),
        "ReduceL1(x, middle)": lambda x: np.abs(x).sum(1, keepdims=True),
        "ArgMax<axis = 1, select_last_index = 1>(x)": lambda x: (
            3 - x[:, ::-1].argmax(1, keepdims=True)
        ),
        "ArgMin<axis = 2>(x)": lambda x: x.argmin(2, keepdims=True),
        "CumSum<exclusive = 1, reverse = 1>(x, one)": lambda x: x[:, ::-1].cumsum(1)[:, ::-1] - x,
        "ai.rlx.CumMax(x, one)": lambda x: np.maximum.accumulate(x, 1),
        "Softmax<axis = 1>(x)": lambda x: scipy.special.softmax(x, 1),
        "LogSoftmax(x)": lambda x: scipy.special.log_softmax(x, -1),
        "LayerNormalization<epsilon = 0.01>(x, scale, bias)": lambda x: (
            normalized(x - x.mean(-1, keepdims=True)) * scale + bias
        ),
        "RMSNormalization<epsilon = 0.01>(x, scale)": lambda x: normalized(x) * scale,
        "ai.rlx.Histogram<bins = 4, min = -1.0, max = 1.5>(x)": lambda x: np.histogram(
            x, 4, (-1, 1.5)
        )[0],
    }
    # Few distinct values, so that there are ties.
    inputs = {"x": integers(np.float32, -3, 4, 3, 4, 5) / 2}
    weights = {"middle": np.array([1]), "one": np.array(1), "scale": scale, "bias": bias}
    return _each_of("float[N, 4, 5] x", functions, inputs, "x", **weights)


def _philox(counter, key):
    """Philox4x32-10, after Salmon, Moraes, Dror and Shaw (2011)."""
    a, b, c, d = counter
    low, high = key % 2**32, key >> 32
    for _ in range(10):
        (carry_a, rest_a), (carry_c, rest_c) = (
            divmod(0xD2511F53 * a, 2**32),
            divmod(0xCD9E8D57 * c, 2**32),
        )
        a, b, c, d = carry_c ^ b ^ low, rest_c, carry_a ^ d ^ high, rest_a
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a, b, c, d


@recipe
def random_draws():
    seed, node_seed = 12345, 2.0
    model = model_of(
        "float[N, 6] logits",
        f"""uniform = RandomUniform<shape = [8]>()
        gaussian = RandomNormal<shape = [8], seed = {node_seed}>()
        tokens = ai.rlx.Sample<temperature = 2.0, top_k = 4>(logits)""",
        "uniform gaussian tokens",
    )

    def words(stream, count, key=seed):
        return np.array([_philox((element, 0, 0, stream), key) for element in range(count)])

    def reference(given):
        node_bits = int(np.float64(node_seed).view(np.uint64))
        key = seed ^ (node_bits * 0x9E3779B97F4A7C15 % 2**64)
        u, v = ((words(1, 2, key) >> 8) / 2**24).reshape(-1, 2).T
        gaussian = np.sqrt(-2 * np.log(1 - u)) * np.exp(2j * np.pi * v)
        logits = given["logits"].astype(np.float64)
        kept = np.where(logits >= np.sort(logits)[:, [-4]], logits / 2, -np.inf)
        draws = words(2, len(logits))[:, :1] / 2**32
        return {
            "uniform": np.float32((words(0, 2) >> 8).ravel() / 2**24),
            "gaussian": np.float32(gaussian.view(np.float64)),
            "tokens": (scipy.special.softmax(kept, 1).cumsum(1) <= draws).sum(1),
        }

    return Recipe(model, {"logits": normal(16, 6)}, reference, run_flags=["--seed", str(seed)])


@recipe
def singular_values():
    model = model_of(
        "double[5, 3] a",
        "values, u, vt = ai.rlx.Svd(a)  orthogonal = MatMul(u, vt)",
        "values orthogonal",
    )

    def reference(given):
        u, values, vt = np.linalg.svd(given["a"], full_matrices=False)
        return {"values": values, "orthogonal": u @ vt}

    return Recipe(model, {"a": normal(5, 3, dtype=np.float64)}, reference)


@recipe
def lapack_calls():
    def reference(given):
        a = given["a"]
        lower = np.linalg.cholesky(a[0])
        spoiled = np.full((3, 3), np.nan)
        return {
            "result0": np.int32([scipy.linalg.lapack.dgetrf(matrix)[1] + 1 for matrix in a]),
            "result1": np.linalg.qr(a)[0],
            "result2": np.stack([lower, spoiled]),
            "result3": np.stack([lower.T, spoiled]),
            **dict.fromkeys(["result4", "result5"], np.sort(np.linalg.eigvals(a).real)),
        }

    a = np.float64([[[1, 2, 0], [2, 9, 1], [0, 1, 3]], [[0, 1, 2], [0, 3, 1], [0, 4, 4]]])
    return Recipe(Path(__file__).with_name("lapack.mlir"), {"a": a}, reference)


@recipe
def algebra():
    """The signs of QR's and Eigh's columns are free, so the outputs are free of them."""
    model = model_of(
        "double[4, 4] a, double[4, 2] b, float[2, 12, 2] z",
        """gram = Gemm<transA = 1>(a, a)  cholesky = ai.rlx.Cholesky(gram)
        q, r = ai.rlx.QR(a)  q_sizes = Abs(q)  r_sizes = Abs(r)
        lu, rows = ai.rlx.LU(a)
        values, vectors = ai.rlx.Eigh(gram)  vector_sizes = Abs(vectors)
        determinant = Det(a)
        below = ai.rlx.TriangularSolve<unit_diagonal = 1>(a, b)
        above = ai.rlx.TriangularSolve<lower = 0>(a, b)
        spectrum = ai.rlx.FFT(z)  signal = ai.rlx.FFT<inverse = 1>(z)
        modulus = ai.rlx.ComplexAbs(z)""",
        "cholesky q_sizes r_sizes lu rows values vector_sizes determinant below above "
        "spectrum signal modulus",
    )

    def reference(given):
        a, b, z = given["a"], given["b"], given["z"].view(np.complex64)
        q, r = np.linalg.qr(a)
        positions, lower, upper = scipy.linalg.lu(a, p_indices=True)
        values, vectors = np.linalg.eigh(a.T @ a)
        return {
            "cholesky": np.linalg.cholesky(a.T @ a),
            "q_sizes": np.abs(q),
            "r_sizes": np.abs(r),
            "lu": lower + upper - np.eye(4),
            "rows": np.argsort(positions),
            "values": values,
            "vector_sizes": np.abs(vectors),
            "determinant": np.linalg.det(a),
            "below": scipy.linalg.solve_triangular(a, b, lower=True, unit_diagonal=True),
            "above": scipy.linalg.solve_triangular(a, b),
            "spectrum": np.fft.fft(z, axis=1).view(np.float32),
            "signal": np.fft.ifft(z, axis=1).view(np.float32),
            "modulus": np.abs(z[..., 0]),
        }

    inputs = {"a": normal(4, 4, dtype=np.float64), "b": normal(4, 2, dtype=np.float64)}
    return Recipe(model, {**inputs, "z": normal(2, 12, 2)}, reference)


@recipe
def trees():
    model = model_of(
        "float[N, 2] x",
        """y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 2, aggregate_function = "MAX",
            nodes_treeids = [0, 0, 0, 0, 0, 1, 1, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0, 1, 2],
            nodes_modes = ["BRANCH_LEQ", "BRANCH_GT", "LEAF", "LEAF", "LEAF",
                           "BRANCH_LT", "LEAF", "LEAF"],
            nodes_featureids = [0, 1, 0, 0, 0, 1, 0, 0],
            nodes_values = [0.0, 0.5, 0.0, 0.0, 0.0, -0.5, 0.0, 0.0],
            nodes_truenodeids = [1, 3, 0, 0, 0, 1, 0, 0],
            nodes_falsenodeids = [2, 4, 0, 0, 0, 2, 0, 0],
            nodes_missing_value_tracks_true = [1, 0, 0, 0, 0, 0, 0, 0],
            target_treeids = [0, 0, 0, 1, 1], target_nodeids = [2, 3, 4, 1, 2],
            target_ids = [0, 1, 0, 0, 1], target_weights = [1.0, 2.0, 3.0, 4.0, 0.5]>(x)""",
        "y",
    )
    x = normal(12, 2)
    x[0, 0] = x[1, 1] = np.nan
    return Recipe(model, {"x": x})


@recipe
def complex_signature():
    def reference(given):
        return {"result0": given["arg0"] * given["arg1"]}

    inputs = {"arg0": np.array([1 + 2j, -3j, 0.5], np.complex64), "arg1": np.array([1j, 2, 3 - 1j])}
    return Recipe(Path(__file__).with_name("complex_signature.mlir"), inputs, reference)
