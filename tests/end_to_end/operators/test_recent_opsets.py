"""What came after libonnx's own version, against NumPy."""

import numpy as np
import onnx
import onnx.reference
import pytest
from single_nodes import integers, one_node

from harness import normal, parse

X = normal(3, 4, 8)


def standard(operator, inputs, outputs="y", constants=(), **attributes):
    return one_node(operator, inputs, outputs, constants, domain="", opset=29, **attributes)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu_by_tanh(x):
    return x * sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "expected"),
    [
        ("Expm1", [X * 1e-9], {}, X * 1e-9),
        ("Log1p", [X * 1e-9], {}, X * 1e-9),
        ("SwiGLU", [X, -X], {"alpha": 2.0}, X * sigmoid(2 * X) * -X),
        ("GeGLU", [X, -X], {"approximate": "tanh"}, gelu_by_tanh(X) * -X),
        ("Gemm", [X, X[0]], {"transA": 1}, X.swapaxes(1, 2) @ X[0]),
        ("LogCumSumExp", [X * 100], {"axis": 1}, np.logaddexp.accumulate(X * 100, 1)),
        ("HammingWindow", [np.int32(7)], {"periodic": 0}, np.hamming(7).astype(np.float32)),
        (
            "MeanVarianceNormalization",
            [X],
            {"axes": [0, 1, 2], "epsilon": 0.5},
            (X - X.mean()) / (X.std() + 0.5),
        ),
        (
            "BitShift",
            [np.int8([-8, -8, -8, 9]), np.int8([1, 8, -1, 2])],
            {"direction": "RIGHT"},
            np.int8([-4, -1, -1, 2]),
        ),
        (
            "ScatterElements",
            [np.int32([-2, 8]), np.int64([0, 0]), np.int32([-3, -3])],
            {"reduction": "mean"},
            np.int32([-3, 8]),
        ),
        (
            "SpaceToDepth",
            [X[None]],
            {"blocksize": 2, "mode": "CRD"},
            X.reshape(3, 2, 2, 4, 2).transpose(0, 2, 4, 1, 3).reshape(1, 12, 2, 4),
        ),
    ],
)
def test_operator(rlx, operator, inputs, attributes, expected):
    atol = 0 if operator in ("Expm1", "Log1p") else 1e-6
    rlx.check(*standard(operator, inputs, **attributes), expected={"y": expected}, atol=atol)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [3, 700, 200_000])
def test_a_log_probability_near_zero_keeps_its_digits(rlx, length, axis):
    x = np.full((2, length), -25, np.float32)
    x[0, 1] = x[1, 0] = x[1, -1] = 0
    expected = x - np.log1p(np.exp(-25) * np.array([[length - 1], [length - 2]]) + [[0], [1]])
    x, expected = (
        np.moveaxis(array, 1, axis).astype(np.float32, order="C") for array in (x, expected)
    )
    model, inputs = standard("LogSoftmax", [x], axis=axis)
    rlx.check(model, inputs, expected={"y": expected}, atol=0)
    as_code = rlx.compile(model, "--native-everywhere").run(inputs)
    np.testing.assert_allclose(as_code["y"], expected, rtol=1e-4)


@pytest.mark.parametrize("word", [np.uint8, np.uint32])
@pytest.mark.parametrize(("radix", "size"), [(4, 1), (32, 1), (3, 5), (7, 22)])
def test_packing(rlx, radix, size, word):
    codes = integers(radix, 45, 2, dtype=np.uint8)
    bits, word_bits = (radix**size - 1).bit_length(), np.iinfo(word).bits
    streams = [
        sum(int(code) * radix ** (at % size) << (at // size * bits) for at, code in enumerate(row))
        for row in codes.T
    ]
    starts = range(0, -(-45 // size) * bits, word_bits)
    words = word([[(stream >> start) % 2**word_bits for stream in streams] for start in starts])
    options = {"axis": 0} | ({"bits": bits} if size == 1 else {"radix": radix, "group_size": size})
    output_type = onnx.helper.np_dtype_to_tensor_dtype(words.dtype)
    rlx.check(*standard("Pack", [codes], output_type=output_type, **options), expected={"y": words})
    rlx.check(*standard("Unpack", [words, np.int64(45)], **options), expected={"y": codes})


def test_constant_gguf_blocks_become_floats(rlx):
    scales, codes = normal(9000, 1).astype(np.float16), integers(256, 9000, 16, dtype=np.uint8)
    blocks = np.concatenate([scales.view(np.uint8), codes], 1).ravel()
    model, _ = standard(
        "DequantizePacked", [blocks], "y", [0], format="gguf:q4_0", shape=[9000, 32]
    )
    expected = (np.concatenate([codes & 15, codes >> 4], 1).astype(np.float32) - 8) * scales
    assert rlx.check(model, expected={"y": expected}, rtol=0, atol=0).inspect()["thunk_count"] <= 1


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="needs ONNX's own decoder")
def test_every_gguf_format_is_right_or_refused(rlx):
    from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

    for name, kind in GGUF_FORMATS.items():
        count, size = GGUF_BLOCK_SIZES[kind]
        blocks = integers(256, 40 * size, dtype=np.uint8)
        model, feed = standard("DequantizePacked", [blocks], format=name, shape=[20, 2 * count])
        if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
            assert name in rlx.compile_error(model)
            continue
        with np.errstate(all="ignore"):
            (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, feed)
        rlx.check(model, feed, expected={"y": expected}, rtol=1e-6, atol=0)


@pytest.mark.parametrize("constants", [[], [1, 3]])
def test_grouped_matmul(rlx, constants):
    x, choices, bias = normal(6, 8), np.int64([[2, 0], [2, 2], [0, 2]] * 2), normal(3, 4)
    model, feed = standard("GroupedMatMul", [x, X, choices, bias], "y", constants, transB=1)
    expected = np.einsum("mk,msnk->msn", x, X[choices]) + bias[choices]
    plan = rlx.check(model, feed, expected={"y": expected})
    assert "index" in plan.run_error(feed | {"x2": choices - 1})


@pytest.mark.parametrize("dtype", [bool, np.float32])
@pytest.mark.parametrize(
    "limits", [{}, {"is_causal": 1}, {"left_window_size": 1, "right_window_size": 1}]
)
def test_attention_shows_nan_and_gives_zeros_only_where_it_sees_no_key(rlx, limits, dtype):
    q, k, v = (normal(1, 2, 5, 8, seed=seed) for seed in range(3))
    q[0, 1, [1, 4], 0] = np.nan
    mask = np.array([[0, 0, 0, 1, 1], [0] * 5, [1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [1] * 5], bool)
    ahead = np.arange(5) - np.arange(5)[:, None]
    seen = mask & (ahead <= limits.get("right_window_size", 0 if limits else 5))
    seen &= -ahead <= limits.get("left_window_size", 5)
    weights = np.exp(q @ k.swapaxes(2, 3) / 8**0.5) * seen
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    expected = np.where(seen.any(-1, keepdims=True), weights @ v, 0)
    given = mask if dtype is bool else np.where(mask, 0, -np.inf).astype(dtype)
    plan = rlx.check(*standard("Attention", [q, k, v, given], **limits), expected={"y": expected})
    assert "Attention" in [thunk["kind"] for thunk in plan.inspect()["schedule"]]


@pytest.mark.parametrize(
    ("operator", "inputs", "opset", "attributes", "cause"),
    [
        ("Attention", [X[None]] * 3, 24, {"left_window_size": 1}, "left_window_size"),
        ("SpaceToDepth", [X[None]], 27, {"blocksize": 2, "mode": "CRD"}, '"mode"'),
        ("Relu", [X], 29, {"novel": 1}, '"novel"'),
        ("Relu", [X], 30, {}, "opset 30"),
        ("Cast", [X], 28, {"to": 27}, "float6e2m3"),
        (
            "DequantizePacked",
            [np.zeros(50, np.uint8)],
            29,
            {"format": "gguf:iq1_s", "shape": [256]},
            "gguf:iq1_s",
        ),
    ],
)
def test_what_is_unknown_is_refused_by_name(rlx, operator, inputs, opset, attributes, cause):
    assert cause in rlx.compile_error(
        one_node(operator, inputs, domain="", opset=opset, **attributes)[0]
    )


def test_a_newer_ir_version_is_taken_unless_it_has_new_fields(rlx):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.ir_version = 15
    rlx.check(model, {"x": normal(2)}, expected={"y": -normal(2)})
    model.graph.node[0].MergeFromString(b"\xf8\x06\x01")  # The integer 1 as field 111.
    assert "IR version 15" in rlx.compile_error(model)


@pytest.mark.parametrize("empty", [(0,), (0, 0), (0, 7)])
@pytest.mark.parametrize("is_fixed", [True, False])
def test_concat_skips_an_empty_part_that_does_not_fit(rlx, empty, is_fixed):
    extents = "A,B" if not is_fixed and len(empty) == 2 else ",".join(map(str, empty))
    model = f"""g (float[{extents}] e, float[N,C] x) => (float[?,?] y)
        {{ y = Concat<axis = 0>(e, x, e) }}"""
    plan = rlx.check(model, {"e": normal(*empty), "x": X[0]}, expected={"y": X[0]})
    if extents == "A,B":
        assert "differ" in plan.run_error({"e": normal(1, 7), "x": X[0]})
