"""InferenceSession beside ONNX Runtime's, and the backend under ONNX's own runner."""

import pickle
import unittest
import warnings

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from python_harness import NEGATE, compiled

import rlxc
import rlxc.backend
from harness import normal, parse

MODEL = """g (float[batch, ?, 3] x, double k, bool[2] b, float16[1] h, float[3] w)
    => (float[batch, ?, 3] y, double m, bool[2] c, float16[1] i) <float[3] w = {1, 2, 3}> {
  y = Mul(x, w) m = Neg(k) c = Not(b) i = Identity(h) }"""
INPUTS = {"x": normal(2, 5, 3), "k": np.array(2.0), "b": [True, False], "h": np.float16([1])}
NODE_TESTS = [
    "test_add_bcast",
    "test_cast_FLOAT_to_BFLOAT16",
    "test_cast_FLOAT_to_INT4",
    "test_clip",
    "test_conv_with_strides_padding",
    "test_if",
    "test_loop11",
    "test_lstm_defaults",
    "test_nonzero_example",
    "test_reduce_sum_empty_set",
    "test_squeeze",
    "test_top_k",
]


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_a_session_answers_as_onnx_runtime_does(tmp_path):
    proto = parse(MODEL)
    onnx.helper.set_model_props(proto, {"labels": "a,b"})
    onnx.save(proto, tmp_path / "model.onnx")
    rlxc.compile(proto, tmp_path / "model.plan")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    providers = ["CPUExecutionProvider"]
    theirs = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers)
    for source in tmp_path / "model.onnx", proto.SerializeToString(), tmp_path / "model.plan":
        ours = pickle.loads(pickle.dumps(rlxc.InferenceSession(source, options, providers)))
        assert described(ours.get_inputs()) == described(theirs.get_inputs())
        assert described(ours.get_outputs()) == described(theirs.get_outputs())
        assert ours.get_providers() == theirs.get_providers()
        assert ours.get_modelmeta().custom_metadata_map == {"labels": "a,b"}
        for names in None, [], ["c", "y", "c"]:
            for got, wanted in zip(ours.run(names, INPUTS), theirs.run(names, INPUTS), strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)
    kept = rlxc.InferenceSession(proto, keep_inputs=["w"]).get_overridable_initializers()
    assert described(kept) == described(theirs.get_overridable_initializers())


def test_an_input_that_nothing_reads_is_an_ordinary_one():
    session = rlxc.InferenceSession(parse("g (float[2] x, float[2] idle) => (y) { y = Neg(x) }"))
    assert [argument.name for argument in session.get_inputs()] == ["x", "idle"]
    assert session.get_overridable_initializers() == []


def test_a_provider_that_cannot_be_used_is_passed_over():
    providers = ["OtherExecutionProvider", ("CUDAExecutionProvider", {"device_id": 999})]
    with pytest.warns(UserWarning) as caught:
        session = rlxc.InferenceSession(parse(NEGATE), providers=providers)
    assert "OtherExecutionProvider" in str(caught[0].message) and "CUDA" in str(caught[-1].message)
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.run(None, {"x": [1]}) == [-1]
    assert not rlxc.backend.supports_device("CUDA:999")
    assert compiled(NEGATE, target="cuda").target == "cuda"


def test_a_slice_of_the_node_tests():
    with warnings.catch_warnings(action="ignore"):
        cases = onnx.backend.test.BackendTest(rlxc.backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(f"{name}_cpu") for name in NODE_TESTS).run(result)
    assert result.errors + result.failures + result.skipped == []
    assert result.testsRun == len(NODE_TESTS)


def test_the_backend_runs_models_and_nodes():
    x = normal(4)
    for inputs in x, [x], {"x": x}:
        np.testing.assert_array_equal(rlxc.backend.run_model(parse(NEGATE), inputs)["y"], -x)
    clip = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(rlxc.backend.run_node(clip, [x, np.float32(0)])[0], x.clip(max=0))
    assert rlxc.backend.is_compatible(parse(NEGATE))
    assert not rlxc.backend.is_compatible(parse(NEGATE.replace("Neg", "Nope")))
    with pytest.raises(rlxc.InputError, match="2 inputs"):
        rlxc.backend.run_model(parse(NEGATE), [x, x])
