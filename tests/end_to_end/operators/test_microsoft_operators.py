"""The com.microsoft operators, against ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from single_nodes import integers, one_node

from harness import ROOT, assert_outputs, normal, onnx_runtime, parse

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
        ("SimplifiedLayerNormalization", [X, ROW], {"domain": "", "outputs": "y spread"}),
        ("SkipLayerNormalization", [X, OTHER, ROW], {"outputs": "y mean spread sum"}),
        ("SkipSimplifiedLayerNormalization", [X, OTHER, ROW], {"outputs": "y mean spread sum"}),
        ("TransposeMatMul", [X, OTHER], {"transB": 1, "alpha": 0.5}),
        ("Inverse", [normal(2, 3, 5, 5) + 2 * np.eye(5, dtype=np.float32)[::-1]], {}),
        ("CDist", [X[0], OTHER[0, :4]], {"metric": "sqeuclidean"}),
        ("CDist", [X[0], OTHER[0, :4]], {"metric": "euclidean"}),
        ("ExpandDims", [X, np.int32(-2)], {}),
        ("GatherND", [X, np.int32([[1, 4], [0, 2]])], {}),
        ("GridSample", [normal(1, 2, 5, 5), normal(1, 3, 4, 2)], {"mode": "bicubic"}),
        ("Range", [np.int32(2), np.int32(7)], {}),
        ("Trilu", [X, np.int64(2)], {"upper": 0}),
        ("UnfoldTensor", [X], {"dim": 1, "size": 3, "step": 2}),
        ("MatMulInteger16", [integers(900, n, 3, dtype=np.int16) - 400 for n in (2, 3)], {}),
        ("NhwcMaxPool", [integers(256, 1, 5, 5, 3, dtype=np.uint8)], {"kernel_shape": [2, 3]}),
        ("GatedAdd", [X, OTHER, normal(2, 6, 1)], {}),
        ("GatedRMSNorm", [X, ROW[:8], OTHER], {}),
        ("GatedRMSNorm", [X, ROW, OTHER], {"activation": "sigmoid", "epsilon": 0.1}),
        ("LinearAttentionGate", [X, ROW, SHIFT, OTHER], {"outputs": "decay beta"}),
        ("ScaledSiLU", [X], {"alpha": 0.5}),
        ("ScaledSiLU", [X, np.float32(3)], {}),
        (
            "MRotaryEmbedding",
            [X, integers(20, 3, 2, 6, dtype=np.int64), *ANGLES],
            {"mrope_section": [2, 3, 3], "scale": 0.5, "num_heads": 2},
        ),
        (
            "MRotaryEmbedding",
            [normal(2, 3, 6, 24), integers(20, 3, 2, 6, dtype=np.int64), *ANGLES],
            {
                "mrope_section": [5, 2, 1],
                "mrope_layout": 1,
                "interleaved": 1,
                "rotary_embedding_dim": 16,
                "num_heads": 3,
            },
        ),
        (
            "RotaryEmbedding",
            [normal(2, 3, 6, 24), integers(20, 2, 6, dtype=np.int64), *ANGLES],
            {"interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 3},
        ),
    ],
)
def test_simple_operators(rlx, operator, inputs, options):
    rlx.check(*one_node(operator, inputs, **options))


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Affine", [X], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [X], {"scale": 3.0}),
        ("ScaledTanh", [X], {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", [X], {"alpha": 2.0, "beta": 0.5}),
        ("ImageScaler", [X[None]], {"scale": 0.5, "bias": [1.0, -2.0]}),
        ("Crop", [X[None]], {"border": [3, 1, 2, 0]}),
        ("Crop", [X[None]], {"border": [3, 1, 0, 0], "scale": [2, 7]}),
        ("DynamicSlice", [X, np.int64([1]), np.int64([-1]), np.int64([2])], {}),
    ],
)
def test_operators_that_onnx_withdrew(rlx, operator, inputs, attributes):
    rlx.check(*one_node(operator, inputs, domain="", opset=9, **attributes))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Elu", {"alpha": 0.5}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("Selu", {"alpha": 1.5, "gamma": 2.0}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_activations_of_fused_gemm(rlx, activation, parameters):
    named = {f"activation_{name}": value for name, value in parameters.items()}
    rlx.check(*one_node("FusedGemm", [X[0], OTHER[0]], transB=1, activation=activation, **named))


@pytest.mark.parametrize(
    ("activation", "parameters"), [("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.1])]
)
def test_activations_of_fused_conv(rlx, activation, parameters):
    inputs = [normal(1, 3, 5, 5), normal(4, 3, 3, 3)]
    rlx.check(*one_node("FusedConv", inputs, activation=activation, activation_params=parameters))


def test_operators_of_diffusion_models(rlx):
    """ONNX Runtime runs these only on a GPU, so it is given the standard operators they replace."""
    signature = "g (float[2,5,5,4] x, float[2,4] time) => (float[2,9,4] y, float[2,3,3,4] sum)"
    weights = {
        "w": normal(4, 3, 3, 4),
        "gamma": normal(4),
        "beta": normal(4, seed=1),
        "m": normal(4, 4),
        "rows": np.int64([2, 9, 4]),
    }
    fused = """{ c = com.microsoft.NhwcConv(x, w, beta)
        n, sum = com.microsoft.SkipGroupNorm<groups = 2, activation = 1>(c, gamma, beta, time, beta)
        o = com.microsoft.GroupNorm<groups = 4, activation = 0>(n, gamma, beta)
        r = Reshape(o, rows)
        g = com.microsoft.GemmFastGelu(r, m, gamma)
        y = com.microsoft.BiasAdd(g, beta, r) }"""
    plain = """<int64[2] pixel = {1, 2}> {
        first = Transpose<perm = [0, 3, 1, 2]>(x) filters = Transpose<perm = [0, 3, 1, 2]>(w)
        c = Conv(first, filters, beta) last = Transpose<perm = [0, 2, 3, 1]>(c)
        t = Unsqueeze(time, pixel) sum = Sum(last, t, beta) s = Transpose<perm = [0, 3, 1, 2]>(sum)
        a = GroupNormalization<num_groups = 2>(s, gamma, beta) gate = Sigmoid(a) n = Mul(a, gate)
        o = GroupNormalization<num_groups = 4>(n, gamma, beta) l = Transpose<perm = [0, 2, 3, 1]>(o)
        r = Reshape(l, rows) p = MatMul(r, m) g = com.microsoft.FastGelu(p, gamma)
        y = Sum(g, beta, r) }"""
    inputs = {"x": normal(2, 5, 5, 4), "time": normal(2, 4)}
    expected = onnx_runtime(parse(signature + plain, **weights), inputs)
    rlx.check(parse(signature + fused, **weights), inputs, expected=expected, atol=1e-4)


def test_a_model_laid_out_for_one_cpu_is_refused_with_a_remedy(rlx):
    model, _ = one_node("ReorderInput", [X[None]], domain="com.microsoft.nchwc")
    assert "ORT_ENABLE_EXTENDED" in rlx.compile_error(model)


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


def test_multi_head_attention_gives_its_scores(rlx):
    inputs = [X, OTHER, X, None, np.int32([6, 4]), normal(1, 4, 6, 6)]
    model, feed = one_node("MultiHeadAttention", inputs, "y - - scores", num_heads=4)
    model.graph.output[1].type.tensor_type.elem_type = 1  # ONNX Runtime doesn't infer it.
    rlx.check(model, feed)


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


def grouped_step(count, past, lengths, **options):
    """The inputs of GroupQueryAttention up to its tables of angles, and its attributes."""
    batch = len(lengths)
    new = [normal(batch, count, 64), normal(batch, count, 32), normal(batch, count, 32, seed=1)]
    cache = [normal(batch, 2, past, 16, seed=seed) for seed in (0, 1)]
    inputs = [*new, *cache, np.int32(lengths) - 1, np.int32(max(lengths)), *ANGLES]
    return inputs, {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, **options}


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(("count", "lengths"), [(2, [2]), (9, [9]), (1, [12, 2, 6]), (4, [11])])
def test_a_sliding_cache_keeps_what_onnx_runtime_keeps(rlx, count, lengths, capacity):
    inputs, options = grouped_step(
        count, capacity, lengths, local_window_size=3, sliding_window_cache=1
    )
    model, feed = one_node("GroupQueryAttention", inputs, "y keys values", **options)
    actual, expected = rlx.compile(model).run(feed), onnx_runtime(model, feed)
    for batch, length in enumerate(lengths):
        while length > capacity:
            length -= capacity - 2
        for outputs in (actual, expected):  # Later rows are unspecified.
            outputs["keys"][batch, :, length:] = outputs["values"][batch, :, length:] = 0
    assert_outputs(actual, expected)


def test_grouped_queries_that_see_every_key(rlx):
    inputs, options = grouped_step(3, 4, [7], causal=0)
    rlx.check(*one_node("GroupQueryAttention", inputs, "y keys values", **options))


def test_grouped_queries_in_a_padded_chunk(rlx):
    inputs, options = grouped_step(3, 8, [5, 6])
    model, feed = one_node(
        "GroupQueryAttention", [*inputs, *[None] * 7, np.int32([1, 3])], "y keys values", **options
    )
    actual, expected = rlx.compile(model).run(feed), onnx_runtime(model, feed)
    for outputs in (actual, expected):  # The padding is unspecified.
        outputs["y"][0, 1:] = 0
        for name in ("keys", "values"):
            outputs[name][0, :, 5:] = outputs[name][1, :, 6:] = 0
    assert_outputs(actual, expected)


def test_grouped_queries_with_norms_of_their_own(rlx):
    """ONNX Runtime's CPU lacks these, so it is given queries and keys that have had them."""
    inputs, options = grouped_step(3, 4, [7])
    scales = [ROW[:16], ROW[16:]]
    model, feed = one_node(
        "GroupQueryAttention", [*inputs, *[None] * 5, *scales], "y k v", **options
    )
    for index, scale in enumerate(scales):
        heads = inputs[index].reshape(1, 3, -1, 16)
        spread = np.sqrt(np.square(heads).mean(-1, keepdims=True) + 1e-6)
        inputs[index] = (heads / spread * scale).reshape(1, 3, -1)
    rlx.check(
        model,
        feed,
        expected=onnx_runtime(*one_node("GroupQueryAttention", inputs, "y k v", **options)),
    )


@pytest.mark.parametrize(("count", "past"), [(1, 5), (4, 0)])
@pytest.mark.parametrize(("kind", "shape"), [("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, 16])])
def test_grouped_queries_with_a_cache_of_bytes(rlx, kind, shape, count, past):
    inputs, options = grouped_step(
        count, past, [count + past], k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=8
    )
    inputs[3:5] = [(cache * 30).astype(np.int8) for cache in inputs[3:5]]
    scales = [0.02 + abs(normal(*shape, seed=seed)) / 100 for seed in (0, 1)]
    rlx.check(
        *one_node("GroupQueryAttention", [*inputs, None, None, None, *scales], "y k v", **options)
    )


def test_a_window_shows_nan_and_gives_zeros_only_where_it_holds_no_key(rlx):
    inputs, options = grouped_step(6, 0, [6, 2], local_window_size=2)
    inputs[0][0, 3, 0] = np.nan
    model, feed = one_node("GroupQueryAttention", inputs, "y k v", **options)
    for flags in (["-O0"], []):
        y = rlx.compile(model, *flags).run(feed)["y"]
        assert np.isnan(y[0, 3, :16]).all() and np.isnan(y).sum() == 16
        assert y[1, 2].all() and not y[1, 3:].any()


@pytest.mark.parametrize(("count", "length"), [(50, 50), (1, 40)])
def test_sparse_attention(rlx, count, length):
    starts = np.int32([[0, 1, 3, 5, 8], [0, 1, 3, 6, 9]])
    columns = np.int32([[0, 0, 1, 1, 2, 1, 2, 3, -1], [0, 0, 1, 0, 1, 2, 0, 2, 3]])
    inputs = grouped_step(count, 64, [length])[0][:5]
    inputs += [
        starts,
        columns,
        np.int32(length),
        np.int32([length]),
        np.cos(normal(64, 8)),
        np.sin(normal(64, 8)),
    ]
    model, feed = one_node(
        "SparseAttention",
        inputs,
        "y keys values",
        num_heads=4,
        kv_num_heads=2,
        sparse_block_size=16,
        do_rotary=1,
    )
    actual = rlx.compile(model).run(feed)
    # ONNX Runtime's runs only in place.
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("keys", values["x3"])
    binding.bind_ortvalue_output("values", values["x4"])
    session.run_with_iobinding(binding)
    expected = dict(zip(["y", "keys", "values"], binding.copy_outputs_to_cpu(), strict=True))
    for name in ("keys", "values"):
        expected[name][:, :, length:] = 0
    assert_outputs(actual, expected)


@pytest.mark.parametrize("heads", [(4, 2, 2), (2, 2, 4)])
@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(rlx, rule, heads):
    queries, keys, values = heads
    inputs = [
        normal(2, 5, queries * 8),
        normal(2, 5, keys * 8, seed=1) / 3,
        normal(2, 5, values * 4, seed=2),
    ]
    inputs.append(normal(2, values, 8, 4) if "delta" in rule else None)
    inputs.append(
        -abs(normal(2, 5, values * (8 if rule == "gated" else 1))) if "gated" in rule else None
    )
    inputs.append(abs(normal(2, 5, values, seed=3)) / 2 if "delta" in rule else None)
    rlx.check(
        *one_node(
            "LinearAttention",
            inputs,
            "y state",
            q_num_heads=queries,
            kv_num_heads=values,
            update_rule=rule,
        )
    )


@pytest.mark.parametrize(
    ("tokens", "is_packed", "options"),
    [
        (
            [2, 5],
            False,
            {"gate_activation": "softplus", "beta_activation": "sigmoid", "qk_l2_norm": 1},
        ),
        ([10], True, {"gate_activation": "kda", "qk_l2_norm": 1, "scale": 0.5}),
        ([10], False, {}),
    ],
)
def test_gated_delta_net(rlx, tokens, is_packed, options):
    inputs = [normal(*tokens, 2, 8), normal(*tokens, 2, 8, seed=1) / 3, normal(*tokens, 4, 6)]
    if is_packed:
        inputs = [np.concatenate([x.reshape(*tokens, -1) for x in inputs], -1), None, None]
    inputs += [
        None,
        -abs(normal(*tokens, 4)),
        abs(normal(*tokens, 4, seed=1)) / 2,
        normal(2, 4, 6, 8),
    ]
    inputs += [normal(4), normal(4, seed=1)] if options else []
    rlx.check(*one_node("GatedDeltaNet", inputs, "y state", **options))


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ([X, normal(6, 1, 4), normal(6), normal(2, 6, 3)], {"activation": "silu"}),
        ([X[..., :1], normal(6, 1, 3)], {"dilation": 2}),
        ([normal(2, 5, 2, 3), normal(6, 1, 4), None, normal(2, 3, 2, 3)], {"channels_last": 1}),
    ],
)
def test_causal_convolution(rlx, inputs, options):
    rlx.check(*one_node("CausalConvWithState", inputs, "y state", [1], **options))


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
    assert len(schemas) >= 60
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
