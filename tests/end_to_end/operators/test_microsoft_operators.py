"""The com.microsoft operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from harness import normal


def one_node(operator, inputs, outputs="y", constants=(), domain="com.microsoft", **attributes):
    """A model and its feed. An input of None, or an output named "-", is absent."""
    names = [f"x{index}" if value is not None else "" for index, value in enumerate(inputs)]
    results = [name.strip("-") for name in outputs.split()]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    stored = [onnx.numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in constants]
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in arrays.items()
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, names, results, domain=domain, **attributes)],
        "g",
        declared,
        [onnx.helper.make_empty_tensor_value_info(name) for name in results if name],
        stored,
    )
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def integers(limit, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)


X = normal(2, 6, 32)
OTHER = normal(2, 6, 32, seed=1)
ROW = normal(32)
SHIFT = normal(32, seed=1)
PADDING = np.int32([[1, 1, 1, 0, 0], [1] * 5])
ANGLES = [np.cos(normal(20, 8)), np.sin(normal(20, 8))]


@pytest.mark.parametrize(
    ("operator", "inputs", "options"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, ROW], {}),
        ("FastGelu", [X, ROW], {}),
        ("QuickGelu", [X], {}),
        ("SimplifiedLayerNormalization", [X, ROW], {"domain": "", "epsilon": 1e-5, "axis": -1}),
        ("SkipLayerNormalization", [X, OTHER, ROW, SHIFT, ROW], {"outputs": "y - - sum"}),
        ("SkipSimplifiedLayerNormalization", [X, OTHER[0], ROW, SHIFT], {"outputs": "y - - sum"}),
        ("FusedMatMul", [X, OTHER], {"transA": 1, "alpha": 0.5}),
        ("FusedMatMul", [X, OTHER], {"transB": 1, "transBatchA": 1, "transBatchB": 1}),
        ("FusedGemm", [X[0], OTHER[0]], {"transB": 1, "activation": "Relu"}),
        (
            "FusedConv",
            [normal(1, 3, 5, 5), normal(4, 3, 3, 3), normal(4), normal(1, 4, 3, 3)],
            {"activation": "HardSigmoid", "activation_params": [0.2, 0.5]},
        ),
        (
            "EmbedLayerNormalization",
            [integers(6, 2, 5), integers(2, 2, 5), X[0], X[1], OTHER[0], ROW, SHIFT, PADDING],
            {"outputs": "y lengths sum"},
        ),
        ("RotaryEmbedding", [X, np.int64([3]), *ANGLES], {}),
        (
            "RotaryEmbedding",
            [normal(2, 3, 6, 24), integers(20, 2, 6, dtype=np.int64), *ANGLES],
            {"interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 3},
        ),
    ],
)
def test_simple_operators(rlx, operator, inputs, options):
    rlx.check(*one_node(operator, inputs, **options))


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    "mask",
    [None, np.int32([9, 5]), np.int32([9, 7, 0, 2]), np.int32([[1] * 9, [1, 0, 1] * 3])],
)
def test_attention(rlx, mask, unidirectional):
    inputs = [X, normal(32, 96) / 6, normal(96), mask, normal(2, 2, 4, 3, 8)]
    model, arrays = one_node(
        "Attention", inputs, "y present", [1, 2], num_heads=4, unidirectional=unidirectional
    )
    schedule = rlx.check(model, arrays).inspect()["schedule"]
    assert "Attention" in [thunk["kind"] for thunk in schedule]


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ([X, OTHER, normal(2, 6, 16), normal(80), np.int32([6, 2]), normal(1, 4, 6, 6)], {}),
        ([X, normal(2, 4, 9, 8), normal(2, 4, 9, 8, seed=1)], {"scale": 0.3}),
        (
            [X, OTHER, X, None, None, None, normal(2, 4, 3, 8), normal(2, 4, 3, 8, seed=1)],
            {"outputs": "y keys values", "unidirectional": 1},
        ),
    ],
)
def test_multi_head_attention(rlx, inputs, options):
    rlx.check(*one_node("MultiHeadAttention", inputs, num_heads=4, **options))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "local_window_size": 3},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0},
        {"smooth_softmax": 1},
    ],
)
@pytest.mark.parametrize(
    ("count", "past", "lengths"), [(6, 0, [6, 6]), (1, 7, [8, 5]), (1, 12, [8, 3]), (5, 4, [9])]
)
def test_group_query_attention(rlx, count, past, lengths, options):
    batch = len(lengths)
    new = [normal(batch, count, 64), normal(batch, count, 32), normal(batch, count, 32, seed=1)]
    if "softcap" in options:
        new = [np.concatenate(new, axis=-1), None, None]
    cache = [normal(batch, 2, past, 16, seed=seed) for seed in (0, 1)]
    inputs = [*new, *cache, np.int32(lengths) - 1, np.int32(max(lengths))]
    inputs += ANGLES if "do_rotary" in options else []
    options = {"num_heads": 4, "kv_num_heads": 2, **options}
    rlx.check(*one_node("GroupQueryAttention", inputs, "y keys values", **options))


@pytest.mark.parametrize(
    ("bits", "zeros"),
    [(4, None), (4, integers(256, 5, 2, dtype=np.uint8)), (4, normal(5, 3)), (8, None)],
)
def test_matmul_of_few_bits(rlx, bits, zeros):
    inputs = [normal(2, 3, 40), integers(256, 5, 3, 2 * bits, dtype=np.uint8), normal(5, 3) / 16]
    stored = [1, 2] if zeros is None else [1, 2, 3]
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    rlx.check(
        *one_node("MatMulNBits", [*inputs, zeros, None, normal(5)], "y", stored, **sizes), atol=1e-4
    )


def test_unsupported_option_is_named(rlx):
    model, _ = one_node("Attention", [X, normal(32, 96), normal(96)], num_heads=4, do_rotary=1)
    assert "do_rotary = 1 is not supported" in rlx.compile_error(model)
