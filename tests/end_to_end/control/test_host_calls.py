"""State and custom calls through the programs, with the files of examples/host_calls."""

import subprocess

import numpy as np
import pytest
from cuda_harness import CUDA, compile_for_cuda, host_reasons, require_gpu
from native import build, configured, example_file
from toolkit import toolkit_program

from harness import ROOT, normal

CUSTOM = example_file("host_calls/custom.onnxtxt")
TOTALS = example_file("host_calls/totals.onnxtxt")
CACHE = """g (float[B,P] past, float[B,1] x) => (float[B,?] present, float[B,1] y)
    <int64[1] ax = {1}> {
  present = Concat<axis = 1>(past, x)
  y = ReduceSum(present, ax)
}"""
CALLS_IN_LOOP = """g (float[N] x) => (float[N] y) <int64 trips = {100}, bool go = {1}> {
  y = Loop <body = step (int64 trip, bool going, float[N] value) => (bool again, float[N] next) {
    scaled = ai.rlx.CustomCall <name = "scale", config = "factor=-1"> (value)
    next = Add(scaled, x)
    seen, again = ai.rlx.Hook <name = "next"> (next)
  }> (trips, go, x)
}"""


@pytest.fixture
def plugin(rlx):
    return build(rlx, example_file("host_calls/scale.c"), "c", "-shared", "-fPIC")


def test_custom_call(rlx, plugin):
    plan = rlx.compile(CUSTOM)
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
    plan = rlx.compile(TOTALS)
    assert 'the stream "in"' in plan.run_error({"start": normal(2)})


def test_streams_from_c(rlx):
    program = build(rlx, example_file("host_calls/totals.c"), "c")
    plan = rlx.compile(TOTALS)
    printed = subprocess.run([program, plan.path], capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == ["sum 2", "sum 2", "out 2", "out 2"]


def test_streams_draw_a_light_loop_to_the_host(rlx):
    reasons = host_reasons(compile_for_cuda(rlx, TOTALS))
    assert reasons["Loop"] == "each trip needs the host for its Infeed"
    assert reasons["Hook"] == "its loop runs there"


def test_calls_say_when_they_leave_the_device(rlx, plugin):
    plan = compile_for_cuda(rlx, CALLS_IN_LOOP)
    assert host_reasons(plan) == {
        "CustomCall": "unless its function is registered with on_device",
        "Hook": "only while a callback is set for it",
    }
    assert plan.inspect()["host_thunk_count"] == 2
    notices = rlx.call("rlxc", rlx.save(CALLS_IN_LOOP), "-o", "plan", *CUDA).stderr
    assert '"scaled" (ai.rlx.CustomCall) runs on the host: unless its function' in notices
    moved = compile_for_cuda(rlx, CALLS_IN_LOOP, "--scan-on", "host")
    assert host_reasons(moved)["CustomCall"] == "its loop runs there"
    require_gpu()
    x = normal(5)
    np.testing.assert_array_equal(plan.run({"x": x}, "--plugin", plugin)["y"], x)


def test_device_function(rlx):
    source = rlx.new_path(".cu")
    source.write_text(example_file("host_calls/scale.cu"))
    plugin = rlx.new_path(".so")
    flags = ["-shared", "-Xcompiler", "-fPIC", f"-I{ROOT}/runtime/include"]
    flags += ["-ccbin", configured("CMAKE_CXX_COMPILER")]
    subprocess.run([toolkit_program("nvcc"), *flags, source, "-o", plugin], check=True)
    x = normal(300)
    on_cpu = rlx.compile(CALLS_IN_LOOP, "--target", "cpu")
    assert "but the plan is for the CPU" in on_cpu.run_error({"x": x}, "--plugin", plugin)
    plan = compile_for_cuda(rlx, CALLS_IN_LOOP)
    require_gpu()
    np.testing.assert_array_equal(plan.run({"x": x}, "--plugin", plugin)["y"], x)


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
