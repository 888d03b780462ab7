"""What ONNX Runtime's quantizers write, and its mixtures of experts, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from single_nodes import integers, one_node

from harness import normal, onnx_runtime


def codes(*shape, dtype=np.uint8):
    return integers(256, *shape, dtype=np.uint8).view(dtype)


def positive(*shape):
    return (0.5 + abs(normal(*shape))) / 64


def kinds_in(plan):
    def walk(value):
        if isinstance(value, dict):
            yield value.get("kind")
            value = list(value.values())
        for inner in value if isinstance(value, list) else []:
            yield from walk(inner)

    return list(walk(plan.inspect()["schedule"]))


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    ("bits", "zeros", "owners"),
    [
        (4, None, None),
        (4, codes(5, 2), None),
        (4, normal(5, 3), None),
        (4, None, integers(3, 40)),
        (8, None, None),
        (2, codes(5, 1), None),
    ],
)
def test_matmul_of_few_bits(rlx, bits, zeros, owners, is_stored):
    inputs = [normal(2, 3, 40), codes(5, 3, 2 * bits), normal(5, 3) / 16, zeros, owners, normal(5)]
    stored = [index for index in range(1, 5) if is_stored and inputs[index] is not None]
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    rlx.check(*one_node("MatMulNBits", inputs, "y", stored, **sizes), atol=1e-4)


@pytest.mark.parametrize("stored", [[], [1, 2, 3, 4]])
def test_scattered_blocks_keep_their_zero_points(rlx, stored):
    """ONNX Runtime drops packed zero points beside g_idx, so it is given the blocks in order."""
    inputs = [normal(2, 32), codes(5, 2, 8), positive(5, 2), codes(5, 1)]
    sizes = {"K": 32, "N": 5, "block_size": 16}
    expected = onnx_runtime(*one_node("MatMulNBits", inputs, **sizes))
    inputs[0], inputs[1] = np.roll(inputs[0], 16, 1), inputs[1][:, ::-1]
    owners = np.int32([1] * 16 + [0] * 16)
    rlx.check(*one_node("MatMulNBits", [*inputs, owners], "y", stored, **sizes), expected=expected)


def test_an_adapter_of_few_bits_may_be_left_out(rlx):
    inputs = [normal(3, 32), codes(5, 2, 8), positive(5, 2), None, None, normal(5)]
    model, given = one_node("MatMulNBits", inputs, K=32, N=5, block_size=16)
    for declared in model.graph.input[1:3]:
        declared.type.tensor_type.shape.dim[0].dim_param = "columns"
    rlx.check(model, given, given | {"x1": codes(0, 2, 8), "x2": positive(0, 2)})


@pytest.mark.parametrize("kind", [0, 1])
def test_matmul_of_bitsandbytes_codes(rlx, kind):
    inputs = [normal(2, 3, 40), codes(100), positive(13) * 64]
    rlx.check(
        *one_node("MatMulBnb4", inputs, "y", [1, 2], K=40, N=5, block_size=16, quant_type=kind)
    )


@pytest.mark.parametrize(
    ("data", "scales", "zeros", "options"),
    [
        (codes(7, 24), positive(7, 3), codes(7, 2), {"bits": 4}),
        (codes(7, 8), positive(7, 2), None, {"bits": 2}),
        (codes(7, 40), positive(7, 3).astype(np.float16), None, {"bits": 8}),
        (integers(16, 7, 40, dtype=ml_dtypes.uint4), positive(7, 3), None, {}),
        (
            (integers(16, 40, 7) - 8).astype(ml_dtypes.int4),
            positive(3, 7),
            (integers(16, 3, 7) - 8).astype(ml_dtypes.int4),
            {"gather_axis": 1, "quantize_axis": 0},
        ),
        (integers(16, 40, 3, dtype=ml_dtypes.uint4), positive(3, 3), None, {"quantize_axis": 0}),
        (normal(7, 32).astype(ml_dtypes.float8_e4m3fn), positive(1, 1), None, {"block_size": 0}),
    ],
)
def test_gather_of_few_bits(rlx, data, scales, zeros, options):
    inputs = [data, np.int64([[6, 0, -2], [3, 30, -50]]), scales, zeros]
    stored = [0, 2] if zeros is None else [0, 2, 3]
    options = {"block_size": 16, **options}
    rlx.check(*one_node("GatherBlockQuantized", inputs, "y", stored, **options), rtol=1e-3)


@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
@pytest.mark.parametrize(("dtype", "columns"), [(np.int8, [16]), (np.uint8, [])])
def test_dynamically_quantized_lstm(rlx, direction, count, dtype, columns):
    # Weights of 7 bits, whose sums saturate in none of ONNX Runtime's kernels.
    weights = [codes(count, depth, 16, dtype=dtype) // 2 for depth in (6, 4)]
    parameters = [
        positive(count, *columns) / 2,
        np.full([count, *columns], 64 * (dtype == np.uint8), dtype),
    ]
    inputs = [
        normal(5, 2, 6),
        *weights,
        normal(count, 32),
        None,
        normal(count, 2, 4) / 2,
        None,
        None,
    ]
    model, feed = one_node(
        "DynamicQuantizeLSTM",
        [*inputs, *parameters, *parameters],
        "y h c",
        [1, 2, 3, 8, 9, 10, 11],
        hidden_size=4,
        direction=direction,
    )
    assert "MatMul" not in kinds_in(rlx.check(model, feed))


@pytest.mark.parametrize("columns", [[], [48]])
def test_quantized_attention(rlx, columns):
    inputs = [
        codes(2, 5, 16),
        codes(16, 48, dtype=np.int8) // 2,
        normal(48),
        np.float32(0.01),
        positive(*columns),
    ]
    inputs += [np.int32([8, 6]), np.uint8(120), np.zeros(columns, np.int8), normal(2, 2, 2, 3, 8)]
    model, feed = one_node(
        "QAttention", inputs, "y present", [1, 2, 3, 4, 6, 7], num_heads=2, unidirectional=1
    )
    kinds = kinds_in(rlx.check(model, feed))
    assert "Attention" in kinds and "MatMul" not in kinds


def test_quantized_embedding_and_norm(rlx):
    tables = [codes(6, 8), codes(5, 8), codes(2, 8), codes(8), codes(8)[::-1]]
    inputs = [integers(6, 2, 5), integers(2, 2, 5), *tables, np.int32([[1, 1, 0, 0, 0], [1] * 5])]
    inputs += [*positive(5), *codes(5)]
    rlx.check(
        *one_node("QEmbedLayerNormalization", inputs, "y lengths", [*range(2, 7), *range(8, 18)])
    )


def test_quantized_convolution_with_channels_last(rlx):
    inputs = [
        codes(1, 5, 6, 3),
        np.float32(0.02),
        np.uint8(128),
        codes(4, 3, 3, 3, dtype=np.int8) // 2,
    ]
    inputs += [positive(4), np.zeros(4, np.int8), np.float32(0.2), np.uint8(100), integers(900, 4)]
    rlx.check(*one_node("QLinearConv", inputs, "y", range(1, 9), channels_last=1))


def with_any_tokens(model):
    for declared in model.graph.input[:2]:
        declared.type.tensor_type.shape.dim[0].dim_param = "tokens"
    return model


SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


@pytest.mark.parametrize(
    ("is_stored", "options"),
    [
        (True, {"activation_type": "relu", "k": 1}),
        (False, {"activation_type": "gelu", "k": 2}),
        (True, {"activation_type": "silu", "k": 3, "normalize_routing_weights": 1}),
        (True, {"k": 2, **SWIGLU}),
    ],
)
def test_mixture_of_experts(rlx, is_stored, options):
    width = 48 if "swiglu_fusion" in options else 24
    inputs = [
        normal(9, 16),
        normal(9, 5),
        normal(5, width, 16) / 4,
        normal(5, width),
        normal(5, 16, 24) / 4,
        normal(5, 16),
    ]
    model, feed = one_node("MoE", inputs, "y", range(2, 6) if is_stored else [], **options)
    rlx.check(with_any_tokens(model), feed, feed | {"x0": normal(1, 16), "x1": normal(1, 5)})


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "options"),
    [
        (4, 0, False, SWIGLU),
        (8, 0, True, {"normalize_routing_weights": 1, **SWIGLU}),
        (4, 16, True, SWIGLU),
        (4, 32, False, {"activation_type": "swiglu", "swiglu_fusion": 1}),
        (2, 16, False, SWIGLU),
    ],
)
def test_quantized_experts(rlx, bits, block, has_zeros, options):
    inputs, zeros = [normal(2, 3, 64), normal(6, 4)], []
    for columns, depth in ((64, 64), (64, 32)):
        blocks = [depth // block] if block else []
        inputs += [
            codes(4, columns, depth * bits // 8),
            positive(4, columns, *blocks) * 16 / 2**bits,
            normal(4, columns),
        ]
        zeros.append(
            codes(4, columns, -(-blocks[0] * bits // 8)) if block else codes(4, columns * bits // 8)
        )
    inputs += [None, None, None, *zeros] if has_zeros else []
    stored = [index for index in range(2, len(inputs)) if inputs[index] is not None]
    options = options | ({"block_size": block} if block else {})
    rlx.check(
        *one_node("QMoE", inputs, "y", stored, k=2, expert_weight_bits=bits, **options), atol=1e-4
    )


@pytest.mark.parametrize("normalizes", [0, 1])
def test_experts_may_be_weighed_apart_from_their_choice(rlx, normalizes):
    inputs = [
        normal(6, 32),
        normal(6, 4),
        codes(4, 64, 16),
        positive(4, 64),
        None,
        codes(4, 32, 16),
        positive(4, 32),
    ]
    inputs += [*[None] * 7, positive(6, 4) * 32]
    rlx.check(
        *one_node(
            "QMoE", inputs, "y", [2, 3, 5, 6], k=2, normalize_routing_weights=normalizes, **SWIGLU
        )
    )


def test_every_layout_of_swiglu_gives_the_same(rlx):
    """ONNX Runtime's CPU has only the interleaved one."""
    x, router, first, second = normal(7, 16), normal(7, 3), normal(3, 16, 16) / 4, normal(3, 16, 8)
    expected = onnx_runtime(*one_node("MoE", [x, router, first, None, second], k=2, **SWIGLU))
    gate, linear = first[:, ::2], first[:, 1::2]
    for fusion, weights in [
        (2, [np.concatenate([gate, linear], 1), None, second]),
        (0, [gate, None, second, None, linear]),
    ]:
        rlx.check(
            *one_node("MoE", [x, router, *weights], k=2, **SWIGLU | {"swiglu_fusion": fusion}),
            expected=expected,
        )


def test_an_expert_sees_only_the_tokens_that_chose_it(rlx):
    first = normal(3, 8, 16)
    first[2] = np.nan
    router = np.float32([[1, 0, 0], [0, 0, 1], [0, 1, 0]])
    model, feed = one_node(
        "MoE",
        [normal(3, 16), router, first, None, normal(3, 16, 8)],
        "y",
        [2, 4],
        activation_type="identity",
    )
    plan = rlx.compile(with_any_tokens(model))
    assert np.isnan(plan.run(feed)["y"]).any(axis=1).tolist() == [False, True, False]
    assert plan.run({"x0": normal(0, 16), "x1": normal(0, 3)})["y"].shape == (0, 16)
