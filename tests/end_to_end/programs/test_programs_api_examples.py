"""The examples of docs/api.md build against the public headers alone, and run."""

import shutil
import subprocess

import pytest
from native import build, example, example_file


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_example(rlx, language):
    program = build(rlx, example("api.md", language), language)

    without_plan = subprocess.run([program], cwd=rlx.folder, capture_output=True, text=True)
    assert without_plan.returncode == 1
    assert "model.plan" in without_plan.stderr

    plan = rlx.compile("g (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }")
    shutil.copy(plan.path, rlx.folder / "model.plan")
    assert subprocess.check_output([program], cwd=rlx.folder).split() == [b"1", b"0", b"3", b"0"]


def test_host_calls_example(rlx):
    program = build(rlx, example_file("host_calls/relay.cc"), "cpp")
    shutil.copy(
        rlx.compile(example_file("host_calls/relay.onnxtxt")).path, rlx.folder / "model.plan"
    )
    assert subprocess.check_output([program], cwd=rlx.folder).split() == [b"2", b"6"]
