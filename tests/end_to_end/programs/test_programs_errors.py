"""Exit statuses, bad files, and conditions that must not end a program by a signal."""

import os
import resource
import subprocess

import numpy as np
import pytest

from harness import BIN, normal, parse

PROGRAMS = ["rlxc", "rlx-run", "rlx-bench", "rlx-inspect"]
RELU = "g (float[N] x) => (float[N] y) { y = Relu(x) }"
ENDLESS = """g (bool go, float[1] x) => (float[1] y) {
    y = Loop("", go, x) <body = step (int64 trip, bool on, float[1] a) => (bool still, float[1] b) {
        still = Identity(on)
        b = Neg(a)
    }>
}"""


def limited(rlx, limit, amount, program, *arguments):
    return subprocess.run(
        [BIN / program, *arguments],
        cwd=rlx.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(limit, (amount, amount)),
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_version_and_usage(rlx, program):
    assert "EXAMPLES" in rlx.call(program, "--help").stdout
    assert rlx.call(program, "--version").stdout.startswith(f"{program} ")
    assert "--help" in rlx.call(program, status=2).stderr
    assert "--frobnicate" in rlx.call(program, "file", "--frobnicate", status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "rlxc m",
        "rlxc m -o p --target tpu",
        "rlxc m -o p --dim batch",
        "rlxc m -o p --dim batch=-1",
        "rlxc m -o p --dim batch=9..3",
        "rlxc m -o p --shape x=1x-3",
        "rlxc m -o p --const x",
        "rlxc m -o p --unroll many",
        "rlx-run p extra",
        "rlx-run p --threads -1",
        "rlx-run p --seed 1.5",
        "rlx-run p --timeout soon",
        "rlx-bench p --seconds nan",
        "rlx-bench p --dim N=1..4",
        "rlx-inspect p --html",
    ],
)
def test_bad_usage(rlx, command):
    assert rlx.call(*command.split(), status=2).stderr


@pytest.mark.parametrize("role", ["model", "plan", "bench", "inspect", "npz", "npy", "const"])
def test_bad_files(rlx, role):
    model = rlx.save(parse("g (float[N] x) => (float[N] y) { y = Add(x, w) }", w=normal(999)))
    plan = rlx.compile(model).path
    npz, npy = rlx.folder / "x.npz", rlx.folder / "x.npy"
    np.savez(npz, x=normal(999))
    np.save(npy, normal(999))
    good, other_kind, command = {
        "model": (model, plan, "rlxc {} -o out"),
        "plan": (plan, model, "rlx-run {} -i x.npz -o out"),
        "bench": (plan, npy, "rlx-bench {}"),
        "inspect": (plan, npz, "rlx-inspect {} --html out"),
        "npz": (npz, model, f"rlx-run {plan.name} -i {{}} -o out"),
        "npy": (npy, plan, f"rlx-run {plan.name} -i x={{}} -o out"),
        "const": (npy, plan, f"rlxc {model.name} --const x={{}} -o out"),
    }[role]
    (rlx.folder / "out").write_text("old")
    content = good.read_bytes()
    contents = {"empty": b"", "truncated": content[: len(content) // 2]}
    contents["not a"] = other_kind.read_bytes()
    for cause in ["missing", "directory", *contents]:
        path = rlx.new_path(good.suffix)
        if cause == "directory":
            path.mkdir()
        elif cause in contents:
            path.write_bytes(contents[cause])
        message = rlx.call(*command.format(path.name).split(), status=1).stderr
        assert cause in message
        assert message.count(f"{path.name}:") == 1
        assert (rlx.folder / "out").read_text() == "old"


def test_outputs_that_cannot_be_written(rlx):
    model = rlx.save(RELU)
    assert "overwrite" in rlx.call("rlxc", model, "-o", model, status=1).stderr
    assert "missing" in rlx.call("rlxc", model, "-o", "no/such.plan", status=1).stderr
    plan = rlx.compile(model)
    assert "directory" in plan.run_error({"x": normal(3)}, "-o", ".")
    assert "No space" in plan.run_error({"x": normal(3)}, "-o", "/dev/full")


def test_a_write_that_fails_midway_leaves_the_old_file(rlx):
    plan = rlx.compile(RELU)
    np.save(rlx.folder / "x.npy", normal(10_000))
    (rlx.folder / "out").write_text("old")
    before = set(rlx.folder.iterdir())
    arguments = [plan.path, "-i", "x.npy", "-o", "out"]
    result = limited(rlx, resource.RLIMIT_FSIZE, 4096, "rlx-run", *arguments)
    assert result.returncode == 1
    assert "too large" in result.stderr
    assert (rlx.folder / "out").read_text() == "old"
    assert set(rlx.folder.iterdir()) == before


def test_a_closed_pipe_is_not_a_signal(rlx):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([BIN / "rlx-inspect", rlx.compile(RELU).path], stdout=writer)
    os.close(writer)
    assert result.returncode == 1


def test_sizes_beyond_memory(rlx):
    plan = rlx.compile(RELU).path
    assert "memory" in rlx.call("rlx-bench", plan, "--dim", f"N={2**45}", status=1).stderr
    assert "too large" in rlx.call("rlx-bench", plan, "--dim", f"N={2**62}", status=1).stderr


def test_timeout(rlx):
    inputs = {"go": np.array(True), "x": normal(1)}
    plan = rlx.compile(ENDLESS)
    assert "timed out" in plan.run_error(inputs, "--timeout", "0.05", "-o", "out.npz")
    assert not (rlx.folder / "out.npz").exists()
    assert "timed out" in rlx.call("rlx-bench", plan.path, "--timeout", "0.05", status=1).stderr
