"""No program's output replaces a file that it reads, under any name."""

import json

import numpy as np
import onnx
import pytest

from harness import normal, parse

ACCUMULATE = """g (float[2] x, float[2] sum) => (float[2] y, float[2] next) {
  next = Add(sum, x)  y = Neg(next) }"""


@pytest.fixture(params=["same", "symbolic", "hard"])
def refused(request, rlx):
    """Checks a command whose last argument, which it writes, is one more name of `file`."""

    def check(file, *command):
        path, other = rlx.folder / file, rlx.new_path(".npz")
        if request.param != "same":
            other.symlink_to(path) if request.param == "symbolic" else other.hardlink_to(path)
        before = path.read_bytes()
        result = rlx.call(*command, file if request.param == "same" else other, status=1)
        assert "would overwrite the input" in result.stderr
        assert path.read_bytes() == before

    return check


def test_running_timing_and_inspecting(rlx, refused):
    plan = rlx.compile(ACCUMULATE, "--state", "next=sum")
    np.savez(rlx.folder / "in.npz", x=normal(2))
    np.save(rlx.folder / "x.npy", normal(2))
    rlx.call("rlx-run", plan.path, "-i", "in.npz", "--save-state", "state")
    for program, flag in ("rlx-run", "-o"), ("rlx-run", "--save-state"), ("rlx-bench", "--trace"):
        refused("in.npz", program, plan.path, "-i", "in.npz", flag)
        refused("x.npy", program, plan.path, "-i", "x=x.npy", flag)
        refused(plan.path, program, plan.path, "-i", "in.npz", flag)
        refused("x.npy", program, plan.path, "-i", "in.npz", "--plugin", "./x.npy", flag)
    refused("state", "rlx-run", plan.path, "-i", "in.npz", "--load-state", "state", "-o")
    (rlx.folder / "times").write_text(json.dumps(plan.bench(None, "--profile")))
    refused("times", "rlx-inspect", plan.path, "--profile", "times", "--html")


def test_two_outputs_in_one_file(rlx):
    plan = rlx.compile(ACCUMULATE, "--state", "next=sum")
    assert "two outputs" in plan.run_error({"x": normal(2)}, "-o", "a", "--save-state", "./a")


def test_compiling(rlx, refused):
    text = "g (float[2] x, float[2] k) => (y, z) { t = Mul(x, w)  y = Add(t, k)  z = Mul(x, v) }"
    model = parse(text, w=normal(2), v=normal(2, seed=1))
    separate = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, rlx.folder / "m.onnx", save_as_external_data=True, **separate)
    np.save(rlx.folder / "k.npy", normal(2))
    # Nothing reads v for this output.
    command = ["rlxc", "m.onnx", "--const", "k=k.npy", "--output", "y"]
    for file in "m.onnx", "w", "v", "k.npy":
        refused(file, *command, "-o")
        refused(file, *command, "-o", "plan", "--manifest")
    rlx.call(*command, "-o", "plan", "--manifest", "list")
    manifest = json.loads((rlx.folder / "list").read_text())
    assert manifest["data_files"] == manifest["initializers"] == ["v", "w"]
    assert (list(manifest["data_files_read"]), manifest["constant_files"]) == (["w"], ["k.npy"])
