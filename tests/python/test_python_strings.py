"""Strings, sequences, maps and optionals, as Python's own values."""

import numpy as np
import onnxruntime
import pytest
from python_harness import compiled, saved

import rlxc
from harness import Programs, normal, parse

MARK = 'g (string[N] x) => (string[N] y) <string mark = {"!"}> { y = StringConcat(x, mark) }'
WORDS = ["", "naïve", "東京", "a\0b"]


class Column:
    """As a column of pandas is: no array, but convertible to one."""

    def __array__(self, dtype=None, copy=None):
        return np.array(WORDS, dtype)


def test_strings_in_every_form():
    model = compiled(MARK)
    assert model.inputs[0].dtype == object
    forms = [WORDS, np.array(WORDS), np.array(WORDS, "T"), [word.encode() for word in WORDS]]
    for given in (*forms, np.repeat(np.array(WORDS, object), 2)[::2], Column()):
        y = model.run({"x": given})["y"]
        assert y.dtype == object
        assert y.tolist() == [word + "!" for word in WORDS]
    many = [str(index) for index in range(5000)]
    assert model.run({"x": many})["y"].tolist() == [word + "!" for word in many]
    assert model.run({"x": []})["y"].shape == (0,)
    assert compiled(MARK, constants={"x": np.array(["é"], object)}).run()["y"].tolist() == ["é!"]


@pytest.mark.parametrize("given", [["a", None], np.float32([1]), ["\ud800"], [["a"], "b"]])
def test_what_is_no_string_is_refused(given):
    with pytest.raises(rlxc.InputError, match='input "x"'):
        compiled(MARK).run({"x": given})


def test_sequences_and_optionals():
    model = compiled(
        """g (seq(string[N]) s, string[1] x, optional(seq(float[N])) o) => (t, p) {
          t = SequenceInsert(s, x)
          p = Identity(o)
        }"""
    )
    assert [(one.name, one.kind, one.optional) for one in model.outputs] == [
        ("t", "sequence", False),
        ("p", "sequence", True),
    ]
    assert model.metadata == {}
    outputs = model.run({"s": [WORDS, []], "x": ["z"]})
    assert [array.tolist() for array in outputs["t"]] == [WORDS, [], ["z"]]
    assert outputs["p"] is None
    assert model.run({"s": [], "x": ["z"], "o": []}, ["p"]) == {"p": []}
    (back,) = model.run({"s": [], "x": ["z"], "o": [normal(3)]})["p"]
    np.testing.assert_array_equal(back, normal(3))
    with pytest.raises(rlxc.InputError, match='"s" is missing'):
        model.run({"x": ["z"]})
    with pytest.raises(rlxc.InputError, match="list of arrays"):
        model.run({"s": np.array(WORDS), "x": ["z"]})


def test_a_session_answers_as_onnx_runtime_does():
    model = parse(
        """g (map(string, float) m, seq(float[N]) s)
          => (string[1] label, seq(map(string, float)) scores, seq(float[N]) t) {
          row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "é"]>(m)
          label, raw = ai.onnx.ml.LinearClassifier<classlabels_strings = ["no", "sí"],
            coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0]>(row)
          scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "sí"]>(raw)
          t = SequenceErase(s)
        }"""
    ).SerializeToString()
    feed = {"m": {"é": 2.0, "other": 9.0}, "s": [normal(2), normal(3)]}
    ours, theirs = rlxc.InferenceSession(model), onnxruntime.InferenceSession(model)
    np.testing.assert_equal(ours.run(None, feed), theirs.run(None, feed))
    for side in ("get_inputs", "get_outputs"):
        types = [[one.type for one in getattr(session, side)()] for session in (ours, theirs)]
        assert types[0] == types[1]


def test_a_session_spells_out_missing_values_as_onnx_runtime_does():
    source = parse(MARK).SerializeToString()
    feed = {"x": np.array(["a", np.nan, None], object)}
    ours, theirs = rlxc.InferenceSession(source), onnxruntime.InferenceSession(source)
    np.testing.assert_equal(ours.run(None, feed), theirs.run(None, feed))


def test_verifying_a_model_of_strings(tmp_path):
    result = Programs(tmp_path).call("rlxc-verify", saved(MARK, tmp_path))
    assert 'output "y": equal' in result.stdout
