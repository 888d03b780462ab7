"""Tensors of strings: in files, through whatever moves them, and looked up."""

import numpy as np
import pytest

from harness import assert_outputs, normal, parse

WORDS = np.array([["", "naïve", "東京"], ["a\0b", "🙂 ok", "a much longer string than the others"]])
ECHO = "g (string[N,M] x) => (string[N,M] y) { y = Identity(x) }"


def test_files_keep_strings_whole(rlx):
    plan = rlx.compile(ECHO)
    ascii_only = np.array([[b"", b"abc"]])
    for x in (WORDS, np.asfortranarray(WORDS), WORDS.astype(">U40"), WORDS[:0], ascii_only):
        assert_outputs(plan.run({"x": x}), {"y": x.astype(str)})
    path = rlx.new_path(".npy")
    np.save(path, WORDS)
    assert '"", "naïve", "東京", "a\\x00b"' in rlx.call("rlx-run", plan.path, "-i", path).stdout


def test_bad_arrays_of_strings(rlx):
    plan = rlx.compile(ECHO)
    assert "astype(str)" in plan.run_error({"x": normal(1, 1)})
    assert "astype(str)" in plan.run_error({"x": WORDS.astype(object)})
    assert "not valid Unicode" in plan.run_error({"x": np.array([["\ud800"]])})
    assert "not UTF-8" in plan.run_error({"x": np.array([[b"\xff"]])}, "-o", "out.npz")
    negate = rlx.compile("g (float[1,1] x) => (y) { y = Neg(x) }")
    assert "the array is string" in negate.run_error({"x": WORDS[:1, :1]})


def test_strings_are_moved_compared_and_folded(rlx):
    model = """g (string[N,3] x, int64[2] at) => (picked, joined, same, chosen, unique, back, fixed)
      <string[1,3] more = {"naïve", "", "z"}, string[1] dot = {"."}, int64[4] pads = {0, 1, 0, 0}> {
      picked = Gather<axis = 1>(x, at)
      all = Concat<axis = 0>(x, more)
      joined = Transpose(all)
      same = Equal(all, dot2)
      dot2 = Constant<value_string = "naïve">()
      chosen = Where(same, dot, all)
      unique, first, back = Unique(all)
      fixed = StringConcat(more, dot)
    }"""
    x = np.char.replace(WORDS, "a", "n")
    rlx.check(model, {"x": x, "at": np.int64([-1, 0])})
    assert "map_text<function=Concat" not in rlx.print_ir(model)


def test_strings_are_padded_frozen_and_defaulted(rlx):
    model = parse(
        "g (string[2,3] x) => (y) <int64[4] pads = {0, 1, 0, 0}> { y = Pad(x, pads) }",
        x=WORDS.astype(object),
    )
    expected = np.hstack([[[""], [""]], WORDS])
    kept = rlx.compile(model, "--keep-input", "x")
    assert_outputs(kept.run(), {"y": expected})
    assert_outputs(kept.run({"x": WORDS[::-1]}), {"y": expected[::-1]})
    path = rlx.new_path(".npy")
    np.save(path, WORDS[::-1])
    assert_outputs(rlx.compile(model, "--const", f"x={path}").run(), {"y": expected[::-1]})


def test_a_loop_makes_strings_on_every_trip(rlx):
    model = """g (string x, int64 n) => (last, each) <bool yes = {1}> {
      last, each = Loop(n, yes, x) <body = b (int64 i, bool c, string s) => (go, next, shown) {
        go = Identity(c)
        shown = Cast<to = 8>(i)
        next = StringConcat(s, shown)
      }>
    }"""
    numbers = [str(trip) for trip in range(3000)]
    expected = {"last": np.array("é" + "".join(numbers)), "each": np.array(numbers)}
    inputs = {"x": np.array("é"), "n": np.int64(len(numbers))}
    assert rlx.check(model, inputs, expected=expected).bench(inputs)["allocations_per_run"] == 0


@pytest.mark.parametrize(
    "node",
    ["Add(x, x)", "Less(x, x)", "ReduceMax(x)", "ArgMax(x)", "BitCast<to = 7>(x)", "NonZero(x)"],
)
def test_arithmetic_refuses_strings(rlx, node):
    message = rlx.compile_error(parse(f"g (string[3] x) => (y) {{ y = {node} }}", opset=26))
    assert "string" in message
    assert node[:3] in message


def test_what_keeps_no_strings_says_so(rlx):
    forged = parse("g (int64[3] x) => (y) { y = BitCast<to = 8>(x) }", opset=26)
    assert "can't give strings" in rlx.compile_error(forged)
    assert '--state: input "x" holds strings' in rlx.compile_error(ECHO, "--state", "y=x")
    assert 'input "x": --target cuda takes no strings' in rlx.compile_error(
        ECHO, "--target", "cuda"
    )


def test_encoders(rlx):
    model = """g (string[N,3] x, int64[K] n) => (ids, names, renamed, hot, label, scores) {
      ids = ai.onnx.ml.CategoryMapper<cats_strings = ["", "東京"], cats_int64s = [5, 7]>(x)
      names = ai.onnx.ml.CategoryMapper<cats_strings = ["a", "é"], cats_int64s = [5, 7]>(n)
      renamed = ai.onnx.ml.LabelEncoder<keys_strings = ["naïve", ""], values_strings = ["", "none"],
        default_string = "?">(x)
      hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["東京", "naïve"]>(x)
      label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["no", "sí", "ja"],
        coefficients = [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0],
        intercepts = [0.0, 0.0, 0.0]>(ids)
    }"""
    rlx.check(model, {"x": WORDS, "n": np.int64([7, 0, 5])})
    strict = """g (string[N,3] x) => (y) {
      y = ai.onnx.ml.OneHotEncoder<zeros = 0, cats_strings = [""]>(x)
    }"""
    assert '"naïve" is not one of its categories' in rlx.compile(strict).run_error({"x": WORDS})


def test_many_keys_take_no_memory_for_each_pair(rlx):
    keys = [f"{index:x}" * (1 + index % 7) for index in range(20_000)]
    model = parse(
        """g (string[N] x, float[2] z) => (y, zero) {
          y = ai.onnx.ml.LabelEncoder<keys_strings = [""], values_int64s = [0]>(x)
          zero = ai.onnx.ml.LabelEncoder<keys_floats = [0.0], values_int64s = [1]>(z)
        }"""
    )
    model.graph.node[0].attribute[0].strings[:] = [key.encode() for key in keys]
    model.graph.node[0].attribute[1].ints[:] = range(len(keys))
    x = [*keys, *(key + "0" for key in keys)]
    last = {key: index for index, key in enumerate(keys)}
    inputs = {"x": np.array(x), "z": np.float32([-0.0, 0.0])}
    expected = {"y": np.int64([last.get(word, -1) for word in x]), "zero": np.int64([1, 1])}
    report = rlx.check(model, inputs, expected=expected).bench(inputs)
    assert report["arena_bytes"] < 32 * len(x)
    assert report["allocations_per_run"] == 0
