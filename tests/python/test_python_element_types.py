"""An array's values arrive as they are, or are refused."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from python_harness import compiled

import rlxc

NARROW = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4, np.uint8]


def widening(dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Cast", ["x"], ["y"], to=1)],
        "g",
        [helper.make_tensor_value_info("x", element, [2])],
        [helper.make_empty_tensor_value_info("y")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("declared", NARROW)
@pytest.mark.parametrize("given", NARROW)
def test_a_constant_must_have_its_inputs_type(declared, given):
    constants = {"x": np.array([1, 3]).astype(given)}
    if declared is given:
        assert rlxc.compile(widening(declared), constants=constants).run()["y"].tolist() == [1, 3]
        return
    with pytest.raises(rlxc.CompileError, match=f"gives is {np.dtype(given).name}"):
        rlxc.compile(widening(declared), constants=constants)


@pytest.mark.parametrize("dtype", [*NARROW, ml_dtypes.bfloat16, np.float16, np.float32])
def test_a_pickled_array_is_as_good_as_its_original(dtype):
    x = pickle.loads(pickle.dumps(np.array([1, 3]).astype(dtype)))
    assert rlxc.compile(widening(dtype)).run({"x": x})["y"].tolist() == [1, 3]
    assert rlxc.compile(widening(dtype), constants={"x": x}).run()["y"].tolist() == [1, 3]


def test_a_number_that_its_type_cannot_hold():
    model = compiled("g (float16[2] x) => (y) { y = Neg(x) }")
    assert model.run({"x": [np.inf, 1]})["y"].tolist() == [-np.inf, -1]
    with pytest.raises(rlxc.InputError, match="out of the range of float16"):
        model.run({"x": [1, 70000]})
