"""ai.rlx.Launch through the programs, with examples/launch."""

import re
import runpy
import subprocess

import numpy as np
import onnx
import pytest
from cuda_harness import CUDA, compile_for_cuda, require_gpu
from native import example_file
from toolkit import toolkit_program

from harness import BIN, normal, parse

AXPY = example_file("launch/axpy.onnxtxt")
PTX = example_file("launch/axpy.ptx")
IN_LOOP = """g (float[4] x, float[4] y) => (float[4] z)
    <float a = {2}, int64 one = {1}, int64 n = {4}, int64 trips = {50}, bool go = {1}> {
  z = Loop <body = step (int64 trip, bool going, float[4] sum) => (bool again, float[4] next) {
    again = Identity(going)
    next = ai.rlx.Launch <entry = "axpy", image_file = "axpy.ptx", block = [4],
                          arguments = ["float32", "input", "update", "int32"]> (one, a, x, sum, n)
  }> (trips, go, y)
}"""
# It passes a number through the last word of 64 KB of shared memory.
SHARING = """g (int64[1] n) => (int32[1] y) <int64[1] one = {1}> {
  y = ai.rlx.Launch <entry = "share", block = [1], shared_bytes = 65536, types = [6],
      shape_inputs = 1, arguments = ["int32", "output"], image = "
    .version 8.0
    .target sm_80
    .address_size 64
    .extern .shared .align 4 .b8 room[];
    // .entry share(.param .u64 commented_out) {}
    .visible .entry share(.param .u32 n, .param .u64 .ptr .global .align 1 y)
        .pragma \\"nounroll\\"; .reqntid 1 {
      .reg .u32 word;
      .reg .u64 target;
      ld.param.u32 word, [n];
      st.volatile.shared.u32 [room + 65532], word;
      ld.volatile.shared.u32 word, [room + 65532];
      ld.param.u64 target, [y];
      st.u32 [target], word;
      ret;
    }"> (one, n, one)
}"""


@pytest.fixture(autouse=True)
def ptx_file(rlx):
    path = rlx.folder / "axpy.ptx"
    path.write_text(PTX)
    return path


def assemble(rlx, ptx, architecture="sm_90"):
    source, cubin = rlx.new_path(".ptx"), rlx.new_path(".cubin")
    source.write_text(ptx)
    command = [toolkit_program("ptxas"), f"-arch={architecture}", source, "-o", cubin]
    subprocess.run(command, check=True)
    return cubin.read_bytes()


def axpy_with(**attributes):
    """The example, with attributes of its Launch replaced, or removed by None."""
    model = parse(AXPY)
    node = model.graph.node[-1]
    kept = [attribute for attribute in node.attribute if attribute.name not in attributes]
    kept += [
        onnx.helper.make_attribute(*item) for item in attributes.items() if item[1] is not None
    ]
    node.ClearField("attribute")
    node.attribute.extend(kept)
    return model


def check_axpy(plan, factor=2, lengths=(0, 1, 1000)):
    assert plan.inspect()["host_thunk_count"] == 0
    assert "Launch" in [thunk["kind"] for thunk in plan.inspect()["schedule"]]
    require_gpu()
    for length in lengths:
        x, y = normal(length), normal(length, seed=1)
        np.testing.assert_allclose(plan.run({"x": x, "y": y})["z"], factor * x + y, 1e-4, 1e-4)


def test_example(rlx, ptx_file):
    plan = compile_for_cuda(rlx, AXPY, "--verify-ir")
    ptx_file.unlink()
    assert PTX.encode() + b"\0" in plan.path.read_bytes()
    check_axpy(plan)


def test_cubin_from_onnx_helper(rlx):
    cubin = assemble(rlx, PTX)
    plan = compile_for_cuda(rlx, axpy_with(image=cubin, image_file=None))
    assert cubin in plan.path.read_bytes()
    require_gpu()
    inputs = {"x": normal(3), "y": normal(3)}
    wrong = compile_for_cuda(rlx, axpy_with(image=assemble(rlx, PTX, "sm_121"), image_file=None))
    assert "compiled for another GPU" in wrong.run_error(inputs)
    if "another GPU" in rlx.call("rlx-bench", plan.path, "--dim", "N=1", status=None).stderr:
        pytest.skip("the cubin is for sm_90")
    check_axpy(plan)


def test_ptx_that_is_newer_than_the_driver_has_a_remedy(rlx):
    newer = re.sub(r"\.version \S+", ".version 99.0", PTX)
    plan = compile_for_cuda(rlx, axpy_with(image=newer, image_file=None))
    require_gpu()
    assert "driver is older" in plan.run_error({"x": normal(3), "y": normal(3)})


def test_in_a_loop(rlx):
    plan = compile_for_cuda(rlx, IN_LOOP)
    assert plan.path.read_bytes().count(PTX.encode()) == 1
    assert "drop --scan-on host" in rlx.compile_error(IN_LOOP, *CUDA, "--scan-on", "host")
    check_axpy(plan, factor=100, lengths=[4])


@pytest.mark.parametrize("flags", [[], ["--unroll", 0], ["--precision", "fp16"]])
def test_the_trip_number_as_an_argument(rlx, flags):
    model = IN_LOOP.replace("{50}", "{4}").replace("sum, n)", "sum, trip)")
    plan = compile_for_cuda(rlx, model, "--verify-ir", *flags)
    assert plan.path.read_bytes().count(PTX.encode()) == 1
    require_gpu()
    ones = np.ones(4, np.float32)
    assert plan.run({"x": ones, "y": ones})["z"].tolist() == [7, 5, 3, 1]


def test_it_has_no_gradient(rlx):
    model = AXPY.replace("(float[N] z)", "(float loss)").replace(
        "n)\n}", "n) loss = ReduceSum(z) }"
    )
    assert "ai.rlx.Launch" in rlx.compile_error(model, *CUDA, "--grad", "loss", "--wrt", "x")


def test_shared_memory_above_48_kilobytes(rlx):
    assemble(rlx, onnx.helper.get_node_attr_value(parse(SHARING).graph.node[0], "image").decode())
    plan = compile_for_cuda(rlx, SHARING)
    assert "compiled for the block [1, 1, 1], not [2, 1, 1]" in rlx.compile_error(
        SHARING.replace("block = [1]", "block = [2]"), *CUDA
    )
    require_gpu()
    assert plan.run({"n": np.array([77])})["y"].tolist() == [77]
    greedy = compile_for_cuda(rlx, SHARING.replace("65536", "9000000"))
    assert "bytes of shared memory" in greedy.run_error({"n": np.array([77])})


@pytest.mark.parametrize("form", ["cubin", "ptx"])
def test_triton(rlx, form, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(rlx.folder))
    script = rlx.new_path(".py")
    script.write_text(example_file("launch/from_triton.py").replace('"cubin"', f'"{form}"'))
    model = parse(AXPY.replace("{128}", "{1024}").replace("{127}", "{1023}"))
    model.graph.node[-1].CopyFrom(runpy.run_path(script)["node"])
    check_axpy(compile_for_cuda(rlx, model), factor=1)


def test_the_cpu_refuses_it(rlx):
    message = rlx.compile_error(AXPY, "--target", "cpu")
    assert 'node "z" (ai.rlx.Launch): it launches a CUDA kernel' in message
    assert "--target cuda" in message


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"entry": "saxpy"}, 'no kernel "saxpy"; it has: "axpy"'),
        ({"image": PTX}, "and not both"),
        ({"image_file": None}, 'one of the attributes "image" and "image_file"'),
        ({"image_file": "other.ptx"}, "is missing"),
        ({"image_file": "../axpy.ptx"}, "outside the model's folder"),
        ({"image_file": "/axpy.ptx"}, "an absolute path"),
        ({"image_file": None, "image": ""}, "is empty"),
        ({"image_file": None, "image": "__global__ void axpy() {}"}, "neither PTX nor a cubin"),
        ({"image_file": None, "image": PTX[:-20]}, "truncated"),
        (
            {"arguments": ["float32", "input", "update"]},
            "has 4 parameters, but `arguments` lists 3",
        ),
        ({"arguments": ["float32", "input", "update", "int64"]}, "parameter 3 of the kernel"),
        ({"arguments": ["float", "input", "update", "int32"]}, 'argument 0 is "float"'),
        ({"arguments": ["float32", "input", "input", "int32"]}, "but its arguments give 0"),
        ({"arguments": ["float32", "null", "update", "int32"]}, "it has 5 inputs, but takes 4"),
        ({"block": [1, 1, 1, 1]}, "4 extents"),
        ({"block": [0]}, "not from 1 to 1024"),
        ({"block": [64, 64]}, "4096 threads"),
        ({"shared_bytes": -1}, "shared memory"),
    ],
)
def test_bad_attribute(rlx, attributes, cause):
    message = rlx.compile_error(axpy_with(**attributes), *CUDA)
    assert 'node "z" (ai.rlx.Launch)' in message
    assert cause in message


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("(a, a, x, y, n)", "its grid is float32"),
        ("(grid, x, x, y, n)", "--const x="),
        ("(grid, a, x, y, a)", "float32"),
    ],
)
def test_bad_input(rlx, inputs, cause):
    message = rlx.compile_error(AXPY.replace("(grid, a, x, y, n)", inputs), *CUDA)
    assert 'node "z" (ai.rlx.Launch)' in message
    assert cause in message


def test_bad_cubin(rlx):
    def refusal(image, **attributes):
        return rlx.compile_error(axpy_with(image=image, image_file=None, **attributes), *CUDA)

    cubin = assemble(rlx, PTX)
    assert 'no kernel "saxpy"; it has: "axpy"' in refusal(cubin, entry="saxpy")
    for size in [4, 64, len(cubin) // 2, len(cubin) - 1]:
        assert "truncated" in refusal(cubin[:size])
    with (BIN / "rlxc").open("rb") as program:
        assert "but not a cubin" in refusal(program.read(4096))
