"""Where the thunks of a CUDA plan run, how its loops are driven, and what a user is told."""

import shlex
import shutil
import subprocess

import numpy as np
import pytest
from cuda_harness import CUDA, RELU, check_on_device, compile_for_cuda, host_reasons, require_gpu
from in_process import run_in_process
from native import configured

from harness import BIN, ROOT, assert_outputs, load_arrays, normal, parse

CASES = sorted(model.parent for model in (ROOT / "tests" / "cases").glob("*/model.onnxtxt"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(rlx, case):
    flags = shlex.split((case / "flags").read_text()) if (case / "flags").exists() else []
    if case.name.startswith("string-"):
        assert "takes no strings" in rlx.compile_error(case / "model.onnxtxt", *CUDA)
        return
    plans = [compile_for_cuda(rlx, case / "model.onnxtxt", *flags)]
    require_gpu()
    if "loop" in case.name or "scan" in case.name or "lstm" in case.name:
        plans.append(
            compile_for_cuda(
                rlx, case / "model.onnxtxt", *flags, "--scan-on", "host", "--unroll", 0
            )
        )
    for inputs in sorted(case.glob("*.inputs.npz")):
        expected = load_arrays(case / inputs.name.replace("inputs", "expected"))
        for plan in plans:
            assert_outputs(plan.run(inputs), expected, rtol=1e-3, atol=1e-5)


def recurrent(width):
    text = f"""g (float[1,{width}] h0, float[T,1,{width}] x) => (float[] last, float[] all) {{
        last, all = Scan <num_scan_inputs = 1, body = step (float[] h, float[] row)
                => (float[] next, float[] kept) {{
            mixed = MatMul(h, u)
            sum = Add(mixed, row)
            next = Tanh(sum)
            kept = Softmax(next)
        }}> (h0, x)
    }}"""
    return parse(text, u=normal(width, width) / width), {
        "h0": normal(1, width),
        "x": normal(90, 1, width),
    }


def decay(extent, length):
    text = f"""g (float[{extent}] x) => (float[] y, int64 count)
            <float rate = {{0.9}}, float floor = {{0.01}}, bool go = {{1}}, int64 zero = {{0}}> {{
        y, count = Loop <body = step (int64 trip, bool going, float[] value, int64 total)
                => (bool again, float[] next, int64 raised) {{
            next = Mul(value, rate)
            raised = Add(total, trip)
            largest = ReduceMax <keepdims = 0> (next)
            again = Greater(largest, floor)
        }}> ("", go, x, zero)
    }}"""
    return text, {"x": normal(length)}


LINEAR = """g (float[N] h0, float[T,N] a) => (float[] last, float[] all) {
    last, all = Scan <num_scan_inputs = 1, body = step (float[] h, float[] row)
                => (float[] next, float[] kept) {
        scaled = Mul(h, row)
        next = Sin(scaled)
        kept = Add(next, row)
    }> (h0, a)
}"""
NOISY = """g (float[N] x) => (float[] y) <int64 trips = {70}, bool go = {1}> {
    y = Loop <body = step (int64 trip, bool going, float[] value) => (bool again, float[] next) {
        again = Identity(going)
        noise = RandomUniformLike(value)
        next = Add(value, noise)
    }> (trips, go, x)
}"""
NON_ZERO = "g (float[N] x) => (int64[] y) { kept = Relu(x) at = NonZero(kept) y = Add(at, at) }"

PROGRAMS = {
    "recurrence": (LINEAR, {"h0": normal(70), "a": normal(100, 70) / 3}),
    "small_scan": recurrent(48),
    "unrolled_scan": recurrent(400),
    "small_while": decay(100, 100),
    "while_node": decay("N", 5000),
    "random_loop": (NOISY, {"x": normal(9)}),
    "two_stages": (NON_ZERO, {"x": normal(50)}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(rlx, name):
    check_on_device(rlx, *PROGRAMS[name], host_thunks=int(name == "two_stages"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_replayed_graphs_follow_their_inputs(rlx, name):
    model, inputs = PROGRAMS[name]
    plan = compile_for_cuda(rlx, model)
    require_gpu()
    input_sets = [{key: array * (1 + run / 4) for key, array in inputs.items()} for run in range(7)]
    if name != "small_while":
        last = list(inputs)[-1]
        for run in (2, 4, 5):
            input_sets[run][last] = input_sets[run][last][:-3]
    expected = run_in_process(rlx.compile(model, "--target", "cpu"), input_sets)
    for got, want in zip(run_in_process(plan, input_sets), expected, strict=True):
        assert_outputs(got, want)


@pytest.mark.parametrize("extent", [16, "N"])
def test_endless_loop_times_out(rlx, extent):
    plan = compile_for_cuda(rlx, decay(extent, 16)[0])
    require_gpu()
    assert "timed out" in plan.run_error({"x": np.full(16, np.inf, np.float32)}, "--timeout", 0.2)


def test_host_fallback_is_announced(rlx):
    plan = compile_for_cuda(rlx, NON_ZERO)
    assert host_reasons(plan) == {"NonZero": "NonZero has no device kernel"}
    assert (
        "on the host: NonZero has no device kernel"
        in rlx.call("rlxc", rlx.save(NON_ZERO), "-o", "plan", *CUDA).stderr
    )


def test_scan_on_host(rlx):
    model, inputs = PROGRAMS["small_scan"]
    reasons = host_reasons(compile_for_cuda(rlx, model, "--scan-on", "host"))
    assert reasons["Loop"] == "--scan-on host was given"
    assert reasons["MatMul"] == "its loop runs there"
    plan = compile_for_cuda(rlx, model, "--scan-on", "host", "--precision", "fp16")
    require_gpu()
    assert_outputs(plan.run(inputs), rlx.compile(model, "--target", "cpu").run(inputs), 1e-2, 1e-2)


def test_light_loop_follows_its_host_thunk(rlx):
    model = """g (float[8] x) => (float[] y) <int64 trips = {100}, bool go = {1}> {
        y = Loop <body = step (int64 trip, bool going, float[] value)
                => (bool again, float[] next) {
            again = Identity(going)
            small = Cast <to = 7> (value)
            narrow = Cast <to = 5> (small)
            largest = ReduceMax(narrow)
            wide = Cast <to = 1> (largest)
            next = Sub(wide, value)
        }> (trips, go, x)
    }"""
    assert (
        host_reasons(compile_for_cuda(rlx, model))["Loop"]
        == "each trip needs the host for its Reduce"
    )
    on_device = compile_for_cuda(rlx, model, "--scan-on", "device")
    assert host_reasons(on_device) == {"Reduce": "no device kernel takes int16"}
    require_gpu()
    inputs = {"x": normal(8) * 9}
    assert_outputs(on_device.run(inputs), compile_for_cuda(rlx, model).run(inputs))


def test_missing_device_is_a_clear_error(rlx):
    plan = compile_for_cuda(rlx, RELU)
    result = rlx.call("rlx-bench", plan.path, status=1, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert "the plan is for CUDA, but" in result.stderr
    assert "--target cpu" in result.stderr


def test_a_plan_has_code_for_every_supported_gpu_by_default(rlx):
    compile_for_cuda(rlx, RELU)
    content = rlx.compile(RELU, "--target", "cuda").path.read_bytes()
    assert all(f"sm_{number}".encode() in content for number in (80, 90, 100, 120))


def test_wrong_architecture_is_a_clear_error(rlx):
    compile_for_cuda(rlx, RELU)
    plan = rlx.compile(RELU, "--target", "cuda", "--cuda-arch", "sm_121")
    require_gpu()
    assert "compile the model with --cuda-arch" in plan.run_error({"x": normal(2)})


def test_a_wheels_compiler_finds_the_nvrtc_of_pip(rlx):
    compiler = rlx.folder / "site-packages" / "rlxc" / "bin" / "rlxc"
    library = rlx.folder / "site-packages" / "nvidia" / "cu13" / "lib" / "libnvrtc.so.13"
    for file in (compiler, library):
        file.parent.mkdir(parents=True)
    shutil.copy(BIN / "rlxc", compiler)
    empty = [configured("CMAKE_C_COMPILER"), "-shared", "-x", "c", "/dev/null", "-o", library]
    subprocess.run(empty, check=True)
    message = rlx.call(compiler, rlx.save(RELU), "-o", "plan", *CUDA, status=1).stderr
    assert "the installed NVRTC has no nvrtc" in message


def test_too_little_device_memory_is_a_clear_error(rlx):
    plan = compile_for_cuda(rlx, "g (int64[1] n) => (float[] y) { y = ConstantOfShape(n) }")
    require_gpu()
    assert "the device has memory for" in plan.run_error({"n": np.array([1 << 39])})


@pytest.mark.parametrize(
    "flags", [["--precision", "fp16"], ["--cuda-arch", "sm_70"], ["--scan-on", "gpu"]]
)
def test_bad_usage(rlx, flags):
    assert flags[0] in rlx.call("rlxc", rlx.save(RELU), "-o", "plan", *flags, status=2).stderr
