"""The com.microsoft operators, against ONNX Runtime."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from harness import ROOT, normal, parse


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


@pytest.mark.parametrize("options", [{}, {"do_rotary": 1, "local_window_size": 3}])
@pytest.mark.parametrize("is_fixed", [True, False])
@pytest.mark.parametrize(("count", "lengths"), [(1, [5, 3]), (4, [4, 4]), (2, [6])])
def test_a_layer_may_borrow_its_whole_cache(rlx, count, lengths, is_fixed, options):
    batch = len(lengths)
    inputs = [normal(batch, count, 64), normal(batch, 0, 32), normal(batch, 0, 32)]
    inputs += [normal(batch, 2, 8, 16, seed=seed) for seed in (0, 1)]
    inputs += [np.int32(lengths) - 1, np.int32(max(lengths)), *(ANGLES if options else [])]
    options = {"num_heads": 4, "kv_num_heads": 2, **options}
    model, borrowing = one_node("GroupQueryAttention", inputs, "y keys values", **options)
    if is_fixed:
        rlx.check(model, borrowing)
        return
    for given in model.graph.input[1:3]:
        given.type.tensor_type.shape.dim[1].dim_param = "own"
    owning = borrowing | {"x1": normal(batch, count, 32), "x2": normal(batch, count, 32, seed=1)}
    plan = rlx.check(model, borrowing, owning)
    surplus = dict.fromkeys(["x1", "x2"], normal(batch, count + 1, 32))
    assert f"{count + 1} new keys for {count} queries" in plan.run_error(borrowing | surplus)


def test_what_onnx_runtime_defines_is_known_and_nothing_else(rlx):
    def complaint(schema, count, **attributes):
        model, _ = one_node(schema.name, [X] * count, domain=schema.domain, **attributes)
        return rlx.call("rlxc", rlx.save(model), "-o", rlx.new_path(".plan"), status=None).stderr

    page = (ROOT / "docs" / "operators.md").read_text()
    listed = set(re.findall(r"\w+", page[page.index("com.microsoft") :]))
    schemas = [
        schema
        for schema in onnxruntime.capi.onnxruntime_pybind11_state.get_all_operator_schema()
        if schema.domain == "com.microsoft" and schema.name in listed
    ]
    schemas = [one for one in schemas if "unsupported operator" not in complaint(one, 1)]
    assert len(schemas) >= 30
    for schema in schemas:
        count = len(schema.inputs)
        assert "takes no" not in complaint(schema, count, **dict.fromkeys(schema.attributes, 1))
        assert 'takes no attribute "novel"' in complaint(schema, count, novel=1)
        assert "takes at most" not in complaint(schema, count)
        if schema.name != "QLinearConcat":
            assert f'"x{count}" is unknown' in complaint(schema, count + 1)


@pytest.mark.parametrize(
    ("node", "opset", "name"),
    [
        ("SimplifiedLayerNormalization<centre = 1>(x, x)", 21, "centre"),
        ("LayerNormalization<stash_type = 1, centre = 1>(x, x)", 11, "centre"),
        ("MeanVarianceNormalization<axes = [0]>(x)", 8, "axes"),
        ("ThresholdedRelu<beta = 2.0>(x)", 9, "beta"),
    ],
)
def test_an_operator_that_onnx_lacks_at_its_opset_ignores_nothing(rlx, node, opset, name):
    model = parse(f"g (float[4] x) => (float[4] y) {{ y = {node} }}", opset)
    assert f'takes no attribute "{name}"' in rlx.compile_error(model)
