"""One-hot rows and counts of n-grams, which reach linear models without being made dense."""

import itertools

import numpy as np
import onnx
import pytest

from harness import normal, parse

WIDTH = 3000
WORDS = np.array([f"w{index}" for index in range(WIDTH)])


def ml(operator, inputs, output, **attributes):
    return onnx.helper.make_node(operator, inputs, [output], domain="ai.onnx.ml", **attributes)


def linear(source, width):
    return ml("LinearRegressor", [source], "y", targets=2, coefficients=normal(2 * width).tolist())


def model_of(signature, nodes, *others, **weights):
    model = parse(f"g ({signature}) => (y) {{ {nodes} }}", **weights)
    model.graph.node.extend(others)
    return model


def drawn(*shape, among=WIDTH):
    words = WORDS[np.random.default_rng(0).integers(0, among, shape)].astype("U9")
    words.flat[::7] = "unknown"
    return words


def check_sparse(rlx, model, inputs):
    plan = rlx.check(model, inputs, rtol=1e-3, atol=1e-3)
    report = plan.bench(inputs)
    assert report["arena_bytes"] < len(inputs["x"]) * WIDTH
    assert report["allocations_per_run"] == 0


@pytest.mark.parametrize(
    ("step", "width"),
    [
        ("Identity(flat)", 2 * WIDTH),
        ("Gather<axis = 1>(flat, kept)", 2 * WIDTH - 2),
        ("Slice(flat, one, end, one)", 2 * WIDTH - 1),
        ("Sub(flat, means)", 2 * WIDTH),
    ],
)
def test_one_hot_rows(rlx, step, width):
    model = model_of(
        "string[N,2] x, float[N,3] z",
        f"flat = Reshape(hot, rows) some = {step} all = Concat<axis = 1>(z, some)",
        ml("OneHotEncoder", ["x"], "hot", cats_strings=WORDS.tolist()),
        linear("all", 3 + width),
        rows=np.int64([-1, 2 * WIDTH]),
        kept=np.delete(np.arange(2 * WIDTH), [0, WIDTH]),
        one=np.int64([1]),
        end=np.int64([2 * WIDTH]),
        means=normal(2 * WIDTH) / 10,
    )
    x = drawn(50, 2)
    x[1] = "w0"
    check_sparse(rlx, model, {"x": x, "z": normal(50, 3)})


def test_the_standard_one_hot(rlx):
    weights = {"depth": np.int64(WIDTH), "ends": np.float32([-0.01, 2]), "w": normal(WIDTH, 2)}
    model = model_of("int64[N] x", "h = OneHot(x, depth, ends) y = MatMul(h, w)", **weights)
    check_sparse(rlx, model, {"x": np.int64([0, -1, WIDTH, 7, -WIDTH - 1] * 9)})


def test_a_weight_that_is_not_finite_reaches_every_row(rlx):
    weights = {"depth": np.int64(40), "ends": np.float32([0, 1]), "w": normal(40, 2)}
    weights["w"][5, 0] = np.inf
    model = model_of("int64[N] x", "h = OneHot(x, depth, ends) y = MatMul(h, w)", **weights)
    rlx.check(model, {"x": np.int64([0, 5])})


def vectorizer(mode, least, output):
    pairs = list(itertools.product(WORDS[:5].tolist(), repeat=2))[::2]
    triples = list(itertools.product(WORDS[:5].tolist(), repeat=3))[::3]
    singles = WORDS[2 : 2 + WIDTH - len(pairs) - len(triples)].tolist()
    return onnx.helper.make_node(
        "TfIdfVectorizer",
        ["x"],
        [output],
        mode=mode,
        min_gram_length=least,
        max_gram_length=3,
        max_skip_count=1,
        pool_strings=[*singles, *itertools.chain(*pairs, *triples)],
        ngram_counts=[0, len(singles), len(singles) + 2 * len(pairs)],
        ngram_indexes=np.random.default_rng(0).permutation(WIDTH).tolist(),
        weights=(1 + normal(WIDTH) ** 2).tolist(),
    )


@pytest.mark.parametrize(("mode", "least"), [("TF", 2), ("IDF", 1), ("TFIDF", 1)])
def test_grams_of_strings(rlx, mode, least):
    model = model_of("string[N,L] x", "", vectorizer(mode, least, "y"))
    rlx.check(model, {"x": drawn(6, 30, among=6)}, {"x": drawn(2, 2, among=6)})


@pytest.mark.parametrize("step", ["Identity(counts)", "Log(more)"])
def test_tf_idf_into_a_linear_model(rlx, step):
    model = model_of(
        "string[N,L] x",
        f"more = Add(counts, one) tf = {step} scaled = Mul(tf, idf)",
        vectorizer("TF", 1, "counts"),
        ml("Normalizer", ["scaled"], "unit", norm="L2"),
        linear("unit", WIDTH),
        one=np.float32(1),
        idf=1 + normal(WIDTH) ** 2,
    )
    x = drawn(40, 9, among=8)
    x[3] = "nothing"
    check_sparse(rlx, model, {"x": x})
