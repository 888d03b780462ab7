"""rlxc's flags, and what it prints."""

import contextlib
import os
import pty
import subprocess

import numpy as np
import pytest

from harness import BIN, assert_outputs, normal, parse

SUM = """g (float[batch, width] a, float[batch, width] b) => (float[batch, width] y) {
    total = Add(a, b)
    y = Relu(total)
}"""
RELU = "g (float[?, ?, ?] x) => (float[?, ?, ?] y) { y = Relu(x) }"


def test_summary(rlx):
    result = rlx.call("rlxc", rlx.save(SUM), "-o", "sum.plan", "--dim", "width=4", "--timings")
    for part in ["sum.plan", "float32[batch, 4]", "thunk", "weights", "arena", "pack and write"]:
        assert part in result.stdout
    assert result.stderr == ""


def test_the_ir_has_standard_output_to_itself(rlx):
    result = rlx.call("rlxc", rlx.save(SUM), "-o", "sum.plan", "--print-ir")
    assert result.stdout
    assert "sum.plan" not in result.stdout
    assert "sum.plan" in result.stderr


def test_optimization_flags_keep_the_result(rlx):
    a, b = normal(2, 3), normal(2, 3, seed=1)
    for flags in (["-O0"], ["-O2", "--unroll", "0", "--no-winograd", "--verify-ir"]):
        assert_outputs(rlx.compile(SUM, *flags).run({"a": a, "b": b}), {"y": np.maximum(a + b, 0)})


def test_bounds_are_enforced(rlx):
    plan = rlx.compile(SUM, "--dim", "batch=1..12", "--dim", "width=3")
    message = plan.run_error({"a": normal(13, 3), "b": normal(13, 3)})
    assert "13" in message
    assert "12" in message
    assert "bacth" in rlx.compile_error(SUM, "--dim", "bacth=1")


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("1x3x224", [1, 3, 224]),
        ("batchx3xheight", ["batch", 3, "height"]),
        ("indexx2xmax_len", ["index", 2, "max_len"]),
        ("1,context,4", [1, "context", 4]),
        ("[1, context, 4]", [1, "context", 4]),
    ],
)
def test_shape(rlx, text, shape):
    assert rlx.compile(RELU, "--shape", f"x={text}").inspect()["inputs"][0]["shape"] == shape


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_const_and_output(rlx, dtype):
    a, b = normal(2, 3), normal(2, 3, seed=1)
    np.save(rlx.folder / "b=1.npy", np.asfortranarray(b.astype(dtype)))
    plan = rlx.compile(SUM, "--const", "b=b=1.npy", "--output", "total")
    assert_outputs(plan.run({"a": a}), {"total": a + b})
    assert "--const" in plan.run_error({"a": a, "b": b})


def test_keep_input(rlx):
    a, b, default = normal(2), normal(2, seed=1), normal(2, seed=2)
    model = parse("g (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }", b=default)
    assert "--keep-input" in rlx.compile(model).run_error({"a": a, "b": b})
    plan = rlx.compile(model, "--keep-input", "b")
    assert_outputs(plan.run({"a": a}), {"y": a + default})
    assert_outputs(plan.run({"a": a, "b": b}), {"y": a + b})
    assert list(plan.bench()["input_shapes"]) == ["a"]


def test_progress_on_a_terminal(rlx):
    count = 5_000_000
    text = f"g (float[{count}] x) => (float[{count}] y) {{ y = Add(x, w) }}"
    command = [BIN / "rlxc", rlx.save(parse(text, w=normal(count))), "-o", rlx.new_path(".plan")]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that its last writer has gone.
            while block := os.read(screen, 4096):
                shown += block
    os.close(screen)
    assert process.returncode == 0
    assert b"100%" in shown
    assert shown.endswith(b"\r\x1b[K")
