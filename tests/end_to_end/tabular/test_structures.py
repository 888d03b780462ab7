"""Sequences, maps and optionals as inputs and outputs, in files."""

import numpy as np

from harness import assert_outputs, normal, parse

FIRST = "g (seq(float[N,2]) s, int64 at) => (y) { y = SequenceAt(s, at) }"


def test_sequences_of_any_ranks_and_lengths(rlx):
    model = "g (seq(float[]) s, float[2] x) => (t) { t = SequenceInsert(s, x) }"
    given = [normal(2, 3), normal(), normal(0), *(normal(size) for size in range(1, 10))]
    for arrays in (given, []):
        inputs = {f"s.{index}": array for index, array in enumerate(arrays)}
        expected = {f"t.{index}": array for index, array in enumerate([*arrays, normal(2)])}
        rlx.check(model, inputs | {"x": normal(2)}, expected=expected)


def test_bad_sequences(rlx):
    plan = rlx.compile(FIRST)
    at = {"at": np.int64(0)}
    assert '"s.0" is missing' in plan.run_error({"s.1": normal(1, 2)} | at)
    assert "rank 3" in plan.run_error({"s.0": normal(1, 2, 2)} | at)
    assert "must have rank 2" in plan.run_error({"s.0": normal(2)} | at)
    assert "outside a sequence of length 0" in plan.run_error(at)
    packed = {"s.elements": normal(4), "s.table": np.int64([[1, 2, 2]])}
    assert "ends at element 5" in plan.run_error(packed | at)


def test_a_sequence_that_is_read_needs_a_rank(rlx):
    model = FIRST.replace("[N,2]", "[]")
    assert "--shape" in rlx.compile_error(model)
    plan = rlx.compile(model, "--shape", "s=Nx2")
    assert_outputs(plan.run({"s.0": normal(3, 2), "at": np.int64(-1)}), {"y": normal(3, 2)})


def test_a_part_may_not_take_a_name(rlx):
    model = parse("g (float[2] x) => (s, y) { s = SequenceConstruct(x) y = Neg(x) }")
    model.graph.output[1].name = model.graph.node[1].output[0] = "s.table"
    assert '"s.table"' in rlx.compile_error(model)


def test_an_empty_optional_is_left_out(rlx):
    plan = rlx.compile("g (optional(float[2]) x) => (y) { y = Identity(x) }")
    assert_outputs(plan.run({"x": normal(2)}), {"y": normal(2)})
    assert plan.run() == {}


def test_maps(rlx):
    model = """g (map(int64, float) m) => (row, dense, sparse) {
      row = ai.onnx.ml.DictVectorizer<int64_vocabulary = [3, 8, 1]>(m)
      dense = ai.onnx.ml.CastMap(m)
      sparse = ai.onnx.ml.CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 4>(m)
    }"""
    expected = {
        "row": np.float32([[1.5, 0, 2.5]]),
        "dense": np.float32([[2.5, 1.5, 7]]),
        "sparse": np.int64([[0, 2, 0, 1]]),
    }
    inputs = {"m.keys": np.int64([3, 9, 1]), "m.values": np.float32([1.5, 7, 2.5])}
    rlx.check(model, inputs, expected=expected)
