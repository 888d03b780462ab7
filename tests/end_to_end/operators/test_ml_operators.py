import numpy as np
import onnx
import pytest

from harness import assert_outputs, normal, onnx_runtime

TESTS = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
X = {"x": normal(70, 4)}
CLASSIFIER = {"label": onnx.TensorProto.INT64, "y": onnx.TensorProto.FLOAT}


def numbers(count, seed=0):
    return normal(count, seed=seed).tolist()


def model_of(operator, outputs=None, element=onnx.TensorProto.FLOAT, **attributes):
    outputs = outputs or {"y": onnx.TensorProto.FLOAT}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, ["x"], outputs, domain="ai.onnx.ml", **attributes)],
        "g",
        [onnx.helper.make_tensor_value_info("x", element, ["N", 4])],
        [onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("ai.onnx.ml", 3)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def forest(voter, targets, lowest=-1, trees=43, tests=15):
    """Complete trees with every kind of test, on thresholds that `coarse_rows` often equal."""
    random = np.random.default_rng(0)
    size = 2 * tests + 1
    ids = np.tile(np.arange(size), trees)
    tree_ids = np.repeat(np.arange(trees), size)
    inner = ids < tests
    leaves = np.count_nonzero(~inner)
    columns = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(inner, random.choice(TESTS, ids.size), "LEAF"),
        "nodes_featureids": random.integers(0, 4, ids.size),
        "nodes_values": random.integers(-2, 3, ids.size) / 2,
        "nodes_truenodeids": (2 * ids + 1) * inner,
        "nodes_falsenodeids": (2 * ids + 2) * inner,
        "nodes_missing_value_tracks_true": random.integers(0, 2, ids.size),
        f"{voter}_treeids": tree_ids[~inner],
        f"{voter}_nodeids": ids[~inner],
        f"{voter}_ids": random.integers(0, targets, leaves),
        f"{voter}_weights": random.uniform(lowest, 1, leaves) / trees,
    }
    return {name: column.tolist() for name, column in columns.items()}


def coarse_rows():
    x = np.round(X["x"] * 2) / 2
    x[::5, 1] = np.nan
    return {"x": x}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(rlx, aggregate):
    options = {"n_targets": 3, "aggregate_function": aggregate, "base_values": numbers(3)}
    rlx.check(model_of("TreeEnsembleRegressor", **forest("target", 3), **options), coarse_rows())


@pytest.mark.parametrize(
    ("labels", "lowest", "options"),
    [
        ([7, 3, 5], 0, {"post_transform": "SOFTMAX", "base_values": [0.1, 0.0, 0.05]}),
        ([7, 3, 5], 0, {"post_transform": "SOFTMAX_ZERO"}),
        ([4, 9], 0, {}),
        ([4, 9], -1, {"post_transform": "LOGISTIC", "base_values": [0.1]}),
    ],
)
def test_tree_classifier(rlx, labels, lowest, options):
    trees = forest("class", 1 if len(labels) == 2 else len(labels), lowest)
    model = model_of(
        "TreeEnsembleClassifier", CLASSIFIER, classlabels_int64s=labels, **trees, **options
    )
    rlx.check(model, coarse_rows())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 99, "no node 99"),
        ("nodes_featureids", 4, "feature 4"),
        ("target_ids", 1, "target 1"),
    ],
)
def test_damaged_trees(rlx, column, value, message):
    trees = forest("target", 1)
    trees[column][0] = value
    assert message in rlx.compile_error(model_of("TreeEnsembleRegressor", n_targets=1, **trees))


def test_linear_models(rlx):
    weights = {"coefficients": numbers(12), "intercepts": numbers(3)}
    rlx.check(model_of("LinearRegressor", targets=3, **weights), X)
    options = {"classlabels_ints": [2, 1, 8], "post_transform": "LOGISTIC"}
    rlx.check(model_of("LinearClassifier", CLASSIFIER, **options, **weights), X)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_regressor(rlx, kernel):
    vectors = {"n_supports": 5, "support_vectors": numbers(20), "coefficients": numbers(5)}
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "rho": [0.2]}
    rlx.check(model_of("SVMRegressor", **vectors, **options), X)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("with_probabilities", [False, True])
def test_support_vector_classifier(rlx, classes, with_probabilities):
    pairs = classes * (classes - 1) // 2
    chances = {"prob_a": numbers(pairs, 1), "prob_b": numbers(pairs, 2)}
    model = model_of(
        "SVMClassifier",
        CLASSIFIER,
        classlabels_ints=list(range(10, 10 + classes)),
        kernel_type="RBF",
        kernel_params=[0.2, 0.0, 3.0],
        vectors_per_class=[3] * classes,
        support_vectors=numbers(12 * classes),
        coefficients=numbers(6 * pairs),
        rho=[value / 4 for value in numbers(pairs)],
        **(chances if with_probabilities else {}),
    )
    rlx.check(model, X)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Scaler", {"offset": numbers(4), "scale": numbers(4, 1)}),
        ("Normalizer", {"norm": "MAX"}),
        ("Normalizer", {"norm": "L1"}),
        ("Normalizer", {"norm": "L2"}),
        ("Binarizer", {"threshold": 0.5}),
        ("FeatureVectorizer", {"inputdimensions": [6]}),
    ],
)
def test_feature_preparation(rlx, operator, attributes):
    rlx.check(model_of(operator, **attributes), {"x": np.vstack([X["x"], np.zeros((1, 4), "f")])})


def test_missing_values(rlx):
    imputer = model_of("Imputer", imputed_value_floats=numbers(4), replaced_value_float=np.nan)
    rlx.check(imputer, coarse_rows())
    table = {"keys_floats": [0.5, np.nan, -1.0], "values_int64s": [2**60 + 1, 5, 6]}
    rlx.check(
        model_of("LabelEncoder", {"y": onnx.TensorProto.INT64}, **table),
        {"x": np.float32([[-1, np.nan, 0.5, 2]])},
        expected={"y": np.int64([[6, 5, 2**60 + 1, -1]])},
    )


def test_one_hot_encoder(rlx):
    options = {"element": onnx.TensorProto.INT64, "cats_int64s": [3, 1, 7]}
    inputs = {"x": np.int64([[1, 7, 2, 3]])}
    rlx.check(model_of("OneHotEncoder", **options), inputs)
    strict = rlx.compile(model_of("OneHotEncoder", zeros=0, **options))
    assert "OneHotEncoder" in strict.run_error(inputs)


def test_zip_map_returns_its_probabilities(rlx):
    model = model_of("ZipMap", classlabels_int64s=[0, 1, 2, 3])
    row = onnx.helper.make_map_type_proto(
        onnx.TensorProto.INT64, onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    )
    model.graph.output[0].type.CopyFrom(onnx.helper.make_sequence_type_proto(row))
    expected = np.float32([list(row.values()) for row in onnx_runtime(model, X)["y"]])
    assert_outputs(rlx.compile(model).run(X), {"y": expected})
    assert "list of maps" in rlx.call("rlxc", rlx.save(model), "-o", "noticed.plan").stderr
