"""Each pass alone, through --skip-pass and --print-ir-after: where it fires and where it must not.

A case gives the primitives that the graph has after the pass, or None where nothing may change.
For a large graph it gives how often some words are in the IR before the pass and after it.
"""

import re
from dataclasses import dataclass

import pytest
from tiny_decoders import decoder

from harness import normal, parse

WEIGHTS = {f"w{index}": normal(8, 8, seed=index) for index in range(2)}
CUDA = ("--target", "cuda", "--cuda-arch", "sm_80")


@dataclass
class Case:
    name: str
    model: object
    after: str | dict | None
    needs: tuple = ()
    flags: tuple = ()


def graph(inputs, nodes, constants="", **weights):
    stored = f"<{constants}>" if constants else ""
    return parse(f"g ({inputs}) => (y) {stored} {{ {nodes} }}", **weights)


def loop(nodes, trips="n", inputs="", constants="", condition='""', **weights):
    body = f"b (int64 i, bool c, h) => (go, next) {{ {nodes} }}"
    return graph(
        f"float[1,8] x, int64 n, bool start{inputs}",
        f"y = Loop({trips}, {condition}, x) <body = {body}>",
        constants,
        **weights,
    )


def counted(nodes, **others):
    return loop(f"go = Identity(c) {nodes}", **others)


def rows_at(index):
    nodes = f"square = Mul(i, i) r = Gather(rows, {index}) next = Add(h, r)"
    return counted(nodes, inputs=", float[100,1,8] rows", **HUNDRED)


def two_convolutions(height):
    nodes = "a = Conv(x, w) y = Conv(a, w)"
    return graph(f"float[1,8,{height},9] x", nodes, w=normal(8, 8, 1, 1))


def summed_products(combiner):
    nodes = f"r = Gather(rows, i) t = Transpose(r) p = MatMul(t, r) next = {combiner}(h, p)"
    body = f"b (int64 i, bool c, h) => (go, next) {{ go = Identity(c) {nodes} }}"
    nodes = f'y = Loop(hundred, "", x) <body = {body}>'
    return graph("float[8,8] x, float[100,2,8] rows", nodes, HUNDRED["constants"])


def filtered(outputs):
    return graph("float[1,1,9] x", "y = Conv(x, w)", w=normal(outputs, 1, 2))


def scalar_scan(function):
    body = f"b (float h, float r) => (next, row) {{ next = Add(h, r) row = {function}(next) }}"
    return graph(
        "float x, float[N] rows", f"z, y = Scan(x, rows) <num_scan_inputs = 1, body = {body}>"
    )


def attention(axis):
    nodes = f"s = MatMul(q, k) p = Softmax<axis = {axis}>(s) y = MatMul(p, v)"
    return graph("float[1,2,4,8] q, float[1,2,8,4] k, float[1,2,4,8] v", nodes)


def picked(step):
    nodes = f"n = Size(x) all = Range(zero, n, one) at = Mul(all, {step}) y = Gather(x, at)"
    return graph("float[N] x", nodes, "int64 zero = {0}, int64 one = {1}, int64 back = {-1}")


def around_reshape(order):
    nodes = (
        f"t = Transpose<perm = [0, 3, 1, 2]>(x) r = Reshape(t, s) y = Transpose<perm = {order}>(r)"
    )
    return graph("float[2,3,4,5] x", nodes, "int64[3] s = {2, 5, 12}")


def between_transposes(operator):
    return graph("float[3,3] x", f"t = Transpose(x) m = {operator}(t) y = Transpose(m)")


def quantized(nodes, **weights):
    codes = (WEIGHTS["w0"] * 30).astype("int8")
    constants = "float scale = {0.1}, uint8 zero = {3}, int64[2] s = {4, 8}"
    start = "d = DequantizeLinear(x, scale, zero) w = DequantizeLinear(codes, scale)"
    return graph("uint8[1,8] x", f"{start} {nodes}", constants, codes=codes, **weights)


def projections(last):
    nodes = "p = MatMul(x, w0) q = MatMul(x, w1)"
    nodes += f" a = {last.format('p')} b = {last.format('q')} y = Add(a, b)"
    return graph("float[3,8] x", nodes, "int64[3] s = {3, 2, 4}", **WEIGHTS)


def product(nodes):
    return graph("float[3,8] x", f"p = MatMul(x, w0) {nodes}", "float two = {2}", **WEIGHTS)


def half_product(nodes):
    return graph("float16[3,8] x, float16[8,8] w", nodes)


def masked_attention(attributes):
    node = f"y = Attention<{attributes}>(x, x, x, real)"
    return parse(f"g (float[1,2,N,8] x, bool[1,1,1,N] real) => (y) {{ {node} }}", opset=25)


def two_trees(operator):
    tree = """ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
        nodes_nodeids = [0, 1, 2], nodes_modes = ["BRANCH_LT", "LEAF", "LEAF"],
        nodes_featureids = [0, 0, 0], nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [1.0, 2.0]>(x)"""
    return graph("float[N,8] x", f"a = {tree} b = {tree} l = Log(b) y = {operator}(a, l)")


def one_hot(operator):
    nodes = f"e = Equal(x, all) f = Cast<to = 1>(e) g = {operator}(f) y = MatMul(g, w0)"
    return graph("int64[N,1] x", nodes, "int64[8] all = {0, 1, 2, 3, 4, 5, 6, 7}", **WEIGHTS)


APPEND = "next = Concat<axis = 0>(h, x)"
DOUBLE = "next = Concat<axis = 0>(h, h)"
UNTIL_LARGE = "m = ReduceMax<keepdims = 0>(x) f = Cast<to = 1>(i) go = Less(f, m) "
HUNDRED = {"trips": "hundred", "constants": "int64 hundred = {100}"}
UNTIL_HUNDRED = "go = Less(i, hundred) next = Neg(h)"
UNBOUNDED = {**HUNDRED, "trips": '""'}
CAPPED = "m = Min(i, hundred) f = Cast<to = 1>(m) next = Add(h, f)"
SCANS = ("hoist invariants", "recover scans")
QUANTIZED = ("delay dequantization", "recognize quantized")
REQUANTIZED = "p = MatMul(d, w) y = QuantizeLinear(p, scale, zero)"

CASES = [
    Case("merge trees", two_trees("Add"), "tree_ensemble cast"),
    Case("merge trees", two_trees("Mul"), None),
    Case("keep sparse", one_hot("Neg"), "max min equal cast negate sparse_product"),
    Case("keep sparse", one_hot("Softmax"), None),
    Case(
        "chain convolutions", two_convolutions(2000), "transpose conv_chain { conv conv } transpose"
    ),
    Case("chain convolutions", two_convolutions(9), None),
    Case("form groups", graph("float[N] x", "e = Exp(x) y = ReduceMax(e)"), "group { exp reduce }"),
    Case("form groups", graph("float[9] x", "e = Exp(x) y = ReduceMax(e)"), None),
    Case("form groups", graph("float[N] x", "m = ReduceMax(x) y = Sub(x, m)"), None),
    Case(
        "keep float32",
        graph("float16[8] x", "s = Mul(x, x) y = Div(s, x)"),
        "cast multiply divide cast",
    ),
    Case("keep float32", graph("float16[2,8] x", "y = Transpose(x)"), None),
    Case("keep float32", graph("bfloat16[8] x", "s = Mul(x, x) y = Div(s, x)"), None),
    Case("round each node", graph("float[8] x", "y = Cast<to = 10>(x)"), "cast", flags=CUDA),
    Case("round each node", graph("float16[8] x", "s = Mul(x, x) y = Div(s, x)"), None, flags=CUDA),
    Case("recognize functions", graph("float[4] x", "s = Sigmoid(x) y = Mul(s, x)"), "silu"),
    Case(
        "recognize functions", graph("float[4] x, float[4] z", "s = Sigmoid(x) y = Mul(s, z)"), None
    ),
    Case(
        "recognize functions",
        graph("float[4] x", "s = Sigmoid(x) p = Mul(x, s) y = Add(p, s)"),
        None,
    ),
    Case("drop whole gathers", picked("one"), ""),
    Case("drop whole gathers", picked("back"), None),
    Case("recognize attention", attention(-1), "transpose attention transpose"),
    Case("recognize attention", attention(-2), None),
    Case("cancel transposes", around_reshape([0, 2, 1]), "reshape"),
    Case("cancel transposes", around_reshape([1, 0, 2]), None),
    Case("prune loops", counted("next = Identity(h)"), ""),
    Case("prune loops", counted("next = Neg(h)"), None),
    Case("count loops", loop(UNTIL_HUNDRED, **UNBOUNDED), "loop { negate }"),
    Case("count loops", loop(UNTIL_LARGE + "next = Neg(h)", **UNBOUNDED), None),
    Case("simplify indices", counted(CAPPED, **HUNDRED), "loop { cast reshape add }"),
    Case("simplify indices", counted(CAPPED, constants=HUNDRED["constants"]), None),
    Case("recover scans", rows_at("i"), "loop { add }"),
    Case("recover scans", rows_at("square"), None),
    Case("hoist invariants", counted("e = Exp(x) next = Add(h, e)"), "read_dims exp loop { add }"),
    Case(
        "hoist invariants",
        counted("e = Gather(x, at) next = Add(h, e)", inputs=", int64[1] at"),
        None,
    ),
    Case(
        "unroll loops",
        counted("next = Softmax(h)", trips="two", constants="int64 two = {2}"),
        "softmax softmax",
    ),
    Case("unroll loops", counted("next = Softmax(h)", **HUNDRED), None),
    Case("defer products", summed_products("Add"), "loop { } reshape transpose matmul add", SCANS),
    Case(
        "spell out stencils", filtered(1), "transpose slice multiply slice multiply add transpose"
    ),
    Case("spell out stencils", filtered(2), None),
    Case("defer functions", scalar_scan("Log"), "loop { add } log"),
    Case("defer functions", scalar_scan("Neg"), None),
    Case("defer products", summed_products("Max"), None, SCANS),
    Case(
        "batch loop steps",
        counted(
            "r = Gather(rows, i) p = MatMul(r, w0) next = Add(h, p)",
            inputs=", float[100,1,8] rows",
            **HUNDRED,
            **WEIGHTS,
        ),
        "matmul loop { add }",
        SCANS,
    ),
    Case(
        "batch loop steps",
        counted("next = MatMul(h, w0)", **HUNDRED, **WEIGHTS),
        None,
        ("hoist invariants",),
    ),
    Case(
        "expand dynamic slices",
        graph("float[8] x, int64 at", "y = ai.rlx.DynamicSlice(x, at, n)", "int64[1] n = {2}"),
        "max min reshape add gather",
        flags=CUDA,
    ),
    Case(
        "expand dynamic slices",
        graph("float[8] x", "y = ai.rlx.DynamicSlice(x, n, n)", "int64[1] n = {2}"),
        None,
        flags=CUDA,
    ),
    Case("sink transposes", between_transposes("Softmax"), "softmax"),
    Case(
        "sink transposes",
        graph("float[3,3] x", "t = Transpose(x) m = MatMul(t, t) y = Transpose(m)"),
        None,
    ),
    Case("delay dequantization", quantized("y = Transpose(d)"), "transpose dequantize"),
    Case("delay dequantization", quantized("y = Expand(d, s)"), None),
    Case("recognize quantized", quantized("y = MatMul(d, w)"), "integer_product", QUANTIZED),
    Case("recognize quantized", quantized("y = MatMul(d, w0)", **WEIGHTS), None, QUANTIZED),
    Case(
        "merge projections", projections("Reshape({}, s)"), "matmul slice slice reshape reshape add"
    ),
    Case("merge projections", projections("Relu({})"), None),
    Case(
        "expand outer products",
        graph("float[3,1] a, float[1,4] b", "y = MatMul(a, b)"),
        "multiply",
        flags=CUDA,
    ),
    Case(
        "expand outer products",
        graph("float[3,2] a, float[2,4] b", "y = MatMul(a, b)"),
        None,
        flags=CUDA,
    ),
    Case(
        "double capacity",
        loop(UNTIL_LARGE + APPEND, trips='""', condition="start"),
        "loop { dims loop { add reduce reshape cast less concat } broadcast } "
        "dims read_dims check reshape",
    ),
    Case("double capacity", loop(UNTIL_LARGE + DOUBLE, trips='""', condition="start"), None),
    Case(
        "append in place",
        counted(APPEND, **HUNDRED),
        "unfilled update_slice loop { check update_slice broadcast } slice",
    ),
    Case("append in place", counted(DOUBLE), None),
    Case(
        "fix loop shapes",
        counted(APPEND, **HUNDRED),
        "unfilled update_slice loop { add reshape broadcast scatter_elements } "
        "add reshape read_dims slice",
        ("append in place",),
        CUDA,
    ),
    Case("fix loop shapes", counted("next = Exp(h)", **HUNDRED), None, ("append in place",), CUDA),
    Case(
        "split reductions",
        graph("float[2,3,4] x", "y = ReduceSum(x, a)", "int64[2] a = {0, 2}"),
        "reduce reduce",
    ),
    Case(
        "split reductions",
        graph("float[2,3,4] x", "y = ReduceSum(x, a)", "int64[2] a = {1, 2}"),
        None,
    ),
    Case("fuse epilogues", product("s = Div(p, two) y = Relu(s)"), "matmul"),
    Case("fuse epilogues", product("y = Mul(p, two)"), None),
    Case("fuse epilogues", product("r = Relu(p) y = Sub(r, p)"), None),
    Case("fuse quantization", quantized(REQUANTIZED), "integer_product", QUANTIZED),
    Case("fuse quantization", quantized("p = MatMul(d, w) y = Exp(p)"), None, QUANTIZED),
    Case("expand quantization", quantized("y = Identity(d)"), "cast subtract multiply"),
    Case("expand quantization", graph("uint8[4] x", "y = Cast<to = 1>(x)"), None),
    Case("fuse elementwise", graph("float[4] x", "e = Exp(x) y = Neg(e)"), "fused"),
    Case("fuse elementwise", graph("float[4] x", "e = Exp(x) p = Softmax(e) y = Add(e, p)"), None),
    Case("fuse epilogue programs", product("y = Tanh(p)"), "matmul"),
    Case("fuse epilogue programs", product("y = Cast<to = 7>(p)"), None),
    Case(
        "order masks",
        masked_attention("is_causal = 1"),
        "iota reshape reshape add max dims min equal not cast cumulative pad reshape slice reshape "
        "gather less_or_equal and select select attention transpose select",
        ("recognize attention",),
        CUDA,
    ),
    Case(
        "order masks",
        masked_attention("is_causal = 1, left_window_size = 2"),
        None,
        ("recognize attention",),
        CUDA,
    ),
    Case("narrow products", half_product("y = MatMul(x, w)"), "matmul", flags=CUDA),
    Case(
        "narrow products",
        half_product("a = Cast<to = 1>(x) b = Cast<to = 1>(w) p = MatMul(a, b) y = Mul(p, p)"),
        None,
        flags=CUDA,
    ),
    Case(
        "adapt to the device",
        product("y = Identity(p)"),
        "cast matmul cast",
        flags=(*CUDA, "--precision", "fp16"),
    ),
    Case(
        "adapt to the device",
        graph("float[4] x", "y = Softmax(x)"),
        None,
        flags=(*CUDA, "--precision", "fp16"),
    ),
    Case(
        "store weights",
        graph("float[1,128] x", "y = MatMul(x, w)", w=normal(128, 128)),
        "blocked_constant matmul",
        flags=("--weights", "int8"),
    ),
    Case(
        "store weights",
        graph("float[1,128] x, float[128,128] w", "y = MatMul(x, w)"),
        None,
        flags=("--weights", "int8"),
    ),
    Case(
        "read caches",
        decoder(),
        {"= cache_part": (12, 0), "picks_rows": (0, 4)},
        needs=("recognize attention",),
        flags=("--generate", "--no-native-code"),
    ),
    Case("read caches", graph("float[N,8] x, float[1,8] z", "y = Concat<axis=0>(x, z)"), None),
]
REQUIRED = {
    "keep float32",
    "round each node",
    "read caches",
    "expand dynamic slices",
    "expand outer products",
    "split reductions",
    "expand quantization",
    "adapt to the device",
    "store weights",
}


def outline(ir):
    """The primitives without constants, elementwise ones by their function, regions in braces."""
    words = []
    for line in ir.splitlines()[1:-1]:
        word = re.match(r"\s*(?:%[^=]* = )?(?:elementwise<function=)?(\w+|\S)", line)[1]
        words += [word] if word not in ("constant", "return") else []
        words += ["{"] if line.endswith("{") else []
    return " ".join(words)


@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case.name} {'rests' if case.after is None else 'fires'}"
)
def test_pass_alone(rlx, case):
    names = rlx.pass_names(*case.flags)
    previous = ["import", *names][names.index(case.name)]
    flags = [
        *case.flags,
        "--verify-ir",
        "--print-ir-after",
        previous,
        "--print-ir-after",
        case.name,
    ]
    for name in set(names) - {case.name, *case.needs, *REQUIRED}:
        flags += ["--skip-pass", name]
    # Without NVRTC a CUDA plan fails, but only after its passes.
    status = None if "cuda" in case.flags else 0
    result = rlx.call("rlxc", rlx.save(case.model), "-o", "model.plan", *flags, status=status)
    _, before, after = re.split(r"^# after .*\n", result.stdout, flags=re.MULTILINE)
    if case.after is None:
        assert outline(after) == outline(before)
    elif isinstance(case.after, dict):
        assert {word: (before.count(word), after.count(word)) for word in case.after} == case.after
    else:
        assert outline(after) == case.after != outline(before)


def test_every_pass_has_both_kinds_of_case(rlx):
    names = {*rlx.pass_names(), *rlx.pass_names(*CUDA)}
    assert {case.name for case in CASES if case.after is None} == names
    assert {case.name for case in CASES if case.after is not None} == names
