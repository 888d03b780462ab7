"""Forests of every size, against a plain walk, on values at and beside their thresholds."""

import operator

import numpy as np
import onnx
import pytest
from instruction_sets import INSTRUCTION_SETS

from harness import assert_outputs, normal, parse

TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = len(TESTS)
FEATURES = 3
TARGETS = 2


def thresholds_of(dtype):
    limits = np.finfo(dtype)
    extremes = [np.inf, -np.inf, limits.max, -limits.max, limits.smallest_subnormal, np.nan]
    return np.array([*extremes, 0, -0.0, *np.arange(-9, 10) / 7], dtype)


class Forest:
    """In the form of ai.onnx.ml's opset 5. A child is a position, and whether that is a leaf's."""

    def __init__(self, dtype, sizes):
        self.random = np.random.default_rng(0)
        self.thresholds = thresholds_of(dtype)
        self.nodes, self.leaves = [], []
        self.roots = [self.grow(size, index % 3)[0] for index, size in enumerate(sizes)]

    def grow(self, size, target):
        random = self.random
        if size == 0:
            weight = float(random.integers(-8, 9))
            self.leaves.append((target if target < TARGETS else random.integers(TARGETS), weight))
            return len(self.leaves) - 1, True
        first = random.integers(size)
        children = [self.grow(first, target), self.grow(size - 1 - first, target)]
        mode, feature, missing = map(int, random.integers([MEMBER + 1, FEATURES, 2]))
        if mode == MEMBER:
            values = random.choice(self.thresholds[6:], 8)
            self.nodes.append((mode, feature, values, missing, *children))
        else:
            # Now and then a chain of tests that share a child, as LightGBM's categories become.
            for value in random.choice(self.thresholds, random.choice([1, 1, 3])):
                self.nodes.append((mode, feature, [value], missing, *children))
                children[1] = len(self.nodes) - 1, False
        return len(self.nodes) - 1, False

    def scores(self, x):
        scores = np.zeros((len(x), TARGETS), x.dtype)
        for row, features in enumerate(x.tolist()):
            for place in self.roots:
                is_leaf = False
                while not is_leaf:
                    mode, feature, values, missing, *children = self.nodes[place]
                    value = features[feature]
                    holds = (
                        value in values if mode == MEMBER else TESTS[mode](value, float(values[0]))
                    )
                    place, is_leaf = children[0 if holds or (missing and value != value) else 1]
                scores[row, self.leaves[place][0]] += self.leaves[place][1]
        return scores

    def model(self):
        modes, features, values, missing, yes, no = zip(*self.nodes, strict=True)
        dtype, stored = self.thresholds.dtype, onnx.numpy_helper.from_array
        members = [
            [*one, np.nan] for mode, one in zip(modes, values, strict=True) if mode == MEMBER
        ]
        children = {
            f"nodes_{side}{name}": [int(child[index]) for child in column]
            for side, column in (("true", yes), ("false", no))
            for index, name in enumerate(("nodeids", "leafs"))
        }
        node = onnx.helper.make_node(
            "TreeEnsemble",
            ["x"],
            ["y"],
            domain="ai.onnx.ml",
            n_targets=TARGETS,
            tree_roots=self.roots,
            nodes_modes=stored(np.uint8(modes)),
            nodes_featureids=features,
            nodes_splits=stored(np.array([one[0] for one in values], dtype)),
            nodes_missing_value_tracks_true=missing,
            membership_values=stored(np.array(members, dtype).ravel()),
            leaf_targetids=[int(target) for target, _ in self.leaves],
            leaf_weights=stored(np.array([weight for _, weight in self.leaves], dtype)),
            **children,
        )
        element = "float" if dtype == np.float32 else "double"
        header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 5]>'
        model = parse(f"{header} g ({element}[N,{FEATURES}] x) => (y) {{ }}")
        model.graph.node.append(node)
        return model


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_split_goes_as_the_model_says(rlx, dtype, isa, monkeypatch):
    forest = Forest(dtype, [1, 1, 1, 2, 5, 30, 30, 150, 600, 600, 9, 300] + [1] * 60)
    with np.errstate(over="ignore"):
        near = [np.nextafter(forest.thresholds, dtype(end)) for end in (-np.inf, np.inf)]
    x = np.random.default_rng(1).choice(np.concatenate([forest.thresholds, *near]), (521, FEATURES))
    expected = forest.scores(x)
    plan = rlx.compile(forest.model())
    monkeypatch.setenv("RLX_ISA", isa)
    for rows in (0, 1, 15, 70, len(x)):
        assert_outputs(plan.run({"x": x[:rows]}), {"y": expected[:rows]}, 0, 0)


def stump(source, name, **attributes):
    return onnx.helper.make_node(
        "TreeEnsembleRegressor",
        [source],
        [name],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_modes=["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_featureids=[1, 0, 0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=[1.0, 2.0],
        **attributes,
    )


def test_a_float64_threshold_on_float32_features(rlx):
    threshold = onnx.numpy_helper.from_array(np.float64([0.1, 0, 0]))
    model = parse("g (float[N,2] x) => (y) { }")
    model.graph.node.append(stump("x", "y", nodes_values_as_tensor=threshold))
    x = np.float32([[0, 0.1], [0, np.nextafter(np.float32(0.1), np.float32(0))]])
    rlx.check(model, {"x": x}, expected={"y": np.float32([[2], [1]])})


def test_trees_that_are_summed_become_one_forest(rlx):
    """As skl2onnx writes an IsolationForest, whose trees may each see some of the columns."""
    depths = "".join(
        f"""x{tree} = Gather<axis = 1>(x, columns{tree})
        id{tree} = Cast<to = 7>(leaf{tree})
        size{tree} = ai.onnx.ml.LabelEncoder<keys_int64s = [1, 2],
            values_floats = [{3.0 + tree}, 9.0]>(id{tree})
        depth{tree} = Log(size{tree}) """
        for tree in range(3)
    )
    columns = {f"columns{tree}": np.int64([0, tree + 1, 0]) for tree in range(3)}
    model = parse(
        f"g (float[N,4] x) => (y) {{ {depths} y = Sum(depth0, depth1, depth2) }}", **columns
    )
    for tree in range(3):
        model.graph.node.append(stump(f"x{tree}", f"leaf{tree}", nodes_values=[tree / 4, 0.0, 0.0]))
    rlx.check(model, {"x": normal(40, 4)})
    assert rlx.print_ir(model).count("tree_ensemble") == 1
