"""State and custom calls through the programs, with the examples of docs/host-calls.md."""

import numpy as np
import pytest
from native import build, example

from harness import normal

PAGE = "host-calls.md"
CACHE = """g (float[B,P] past, float[B,1] x) => (float[B,?] present, float[B,1] y)
    <int64[1] ax = {1}> {
  present = Concat<axis = 1>(past, x)
  y = ReduceSum(present, ax)
}"""


@pytest.fixture
def plugin(rlx):
    return build(rlx, example(PAGE, "c"), "c", "-shared", "-fPIC")


def test_custom_call(rlx, plugin):
    plan = rlx.compile(example(PAGE, "onnxtxt"))
    x = normal(5)
    np.testing.assert_array_equal(plan.run({"x": x}, "--plugin", plugin)["y"], 3 * x)
    assert '"scale", which nobody registered' in plan.run_error({"x": x})
    assert "can't be loaded" in plan.run_error({"x": x}, "--plugin", "missing.so")


def test_unknown_operator_becomes_a_custom_call(rlx, plugin):
    model = """<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (float[N] x) => (float[N] y) { e = Exp(x)  y = my.Scale<factor = 0.5>(e) }"""
    plan = rlx.compile(model, "--custom-call", "my.Scale=scale")
    x = normal(3)
    np.testing.assert_allclose(plan.run({"x": x}, "--plugin", plugin)["y"], np.exp(x) / 2, 1e-6)
    assert "no operator my.Other" in rlx.compile_error(model, "--custom-call", "my.Other=scale")


def test_failing_function_names_its_node(rlx, plugin):
    plan = rlx.compile(
        'g (float[2] x) => (float[2] y) { y = ai.rlx.CustomCall<name = "scale">(x) }'
    )
    message = plan.run_error({"x": normal(2)}, "--plugin", plugin)
    assert 'node "y"' in message
    assert "it needs a factor" in message


def test_programs_refuse_streams(rlx):
    plan = rlx.compile(example(PAGE, "onnxtxt", 1))
    assert 'the stream "in"' in plan.run_error({"start": normal(2)})


def test_state_grows_from_empty(rlx):
    plan = rlx.compile(CACHE, "--state", "present=past")
    assert [entry["name"] for entry in plan.inspect()["inputs"]] == ["x"]
    state = rlx.new_path(".state")
    steps = normal(3, 2, 1)
    for index, x in enumerate(steps):
        resume = ["--load-state", state] if index > 0 else []
        outputs = plan.run({"x": x}, *resume, "--save-state", state)
        assert list(outputs) == ["y"]
        np.testing.assert_allclose(outputs["y"], steps[: index + 1].sum(0), 1e-5)
    assert "--state" in plan.run_error({"x": steps[0], "past": steps[0]})
    other = rlx.compile(CACHE.replace("ReduceSum", "ReduceMax"), "--state", "present=past")
    assert "another plan" in other.run_error({"x": steps[0]}, "--load-state", state)


@pytest.mark.parametrize("pair", ["missing=past", "present=missing", "x=y"])
def test_state_must_name_tensors(rlx, pair):
    assert "--state" in rlx.compile_error(CACHE, "--state", pair)
