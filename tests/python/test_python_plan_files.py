"""Plans that are damaged, and files that change while they are in use."""

import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from python_harness import weighted

import rlxc
from harness import Plan, Programs, normal, parse

SMALL, MAPPED = 8, 9 * 1024  # Rows of 1 KiB.
EACH_SIZE = pytest.mark.parametrize("rows", [SMALL, MAPPED])


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Two plans of each size, which differ in their weights."""
    folder = tmp_path_factory.mktemp("plans")
    for rows in SMALL, MAPPED:
        for value in 1, 2:
            rlxc.compile(weighted(rows, value), folder / f"{rows}-{value}", cache=False)
    return lambda rows, value=1: folder / f"{rows}-{value}"


@pytest.fixture
def path(originals, tmp_path, rows):
    return shutil.copy2(originals(rows), tmp_path / "model.plan")


def flip(path, position):
    with path.open("r+b") as file:
        file.seek(position, os.SEEK_END)
        (byte,) = file.read(1)
        file.seek(position, os.SEEK_END)
        file.write(bytes([byte ^ 1]))


def answer(model):
    return model.run({"x": normal(1, model.inputs[0].shape[1])})["y"].tolist()


@EACH_SIZE
@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_a_flipped_weight_is_refused_unless_that_is_waived(path, rows, place):
    flip(path, -9 - int(place * (rows * 1024 - 1)))
    for source in path, path.read_bytes():
        with pytest.raises(rlxc.Error, match="weights don't match their checksum"):
            rlxc.load(source)
    answer(pickle.loads(pickle.dumps(rlxc.load(path, verify_weights=False))))
    plan, inputs = Plan(Programs(path.parent), path), {"x": normal(1, rows)}
    assert "damaged" in plan.run_error(inputs)
    plan.run(inputs, "--no-verify-weights")


def copy_over(path, other):
    shutil.copyfile(other, path)


def copy_over_keeping_the_time(path, other):
    status = path.stat()
    shutil.copyfile(other, path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "copy": copy_over,
    "copy with the same time": copy_over_keeping_the_time,
    "flip": lambda path, _: flip(path, -5000),
    "truncate": lambda path, _: os.truncate(path, 0),
}
HARMLESS = {
    "rename": lambda path, other: os.replace(shutil.copy(other, path.with_suffix(".new")), path),
    "move": lambda path, _: path.rename(path.with_suffix(".old")),
    "delete": lambda path, _: path.unlink(),
    "chmod": lambda path, _: path.chmod(0o400),
    "link": lambda path, _: os.link(path, path.with_suffix(".link")),
    "touch": lambda path, _: os.utime(path),
}


@pytest.mark.parametrize(
    ("rows", "change"),
    [*((SMALL, name) for name in DAMAGE), *((MAPPED, name) for name in HARMLESS)],
)
def test_a_change_that_leaves_the_answers(originals, path, rows, change):
    model = rlxc.load(path)
    before = answer(model)
    (DAMAGE | HARMLESS)[change](path, originals(rows, 2))
    assert answer(model) == answer(rlxc.load(model)) == before
    assert bytes(model) == originals(rows).read_bytes()


@pytest.mark.parametrize("rows", [MAPPED])
@pytest.mark.parametrize("change", DAMAGE)
def test_a_run_notices_that_a_mapped_file_changed(originals, path, rows, change):
    model = rlxc.load(path)
    answer(model)
    DAMAGE[change](path, originals(rows, 2))
    for use in answer, answer, bytes:
        with pytest.raises(rlxc.Error, match=r"model\.plan: .* changed or truncated while in use"):
            use(model)


@pytest.mark.parametrize("change", ["flip", "truncate", "chmod"])
def test_a_change_during_a_run(tmp_path, change):
    text = f"""g (float[1, {MAPPED}] x) => (float[1, 256] y) {{
      early, goes_on = ai.rlx.Hook <name = "early"> (x)
      product = MatMul(early, w)
      y, still = ai.rlx.Hook <name = "late"> (product) }}"""
    path, shown = tmp_path / "model.plan", []
    model = rlxc.compile(parse(text, w=normal(MAPPED, 256)), path, cache=False)
    before = answer(model)
    model.set_hook("early", lambda _: (DAMAGE | HARMLESS)[change](path, None))
    model.set_hook("late", shown.append)
    if change in HARMLESS:
        assert answer(model) == before
        return
    with pytest.raises(rlxc.Error, match="changed or truncated while in use"):
        answer(model)
    assert shown == []


def test_a_bus_error_elsewhere_still_ends_the_process(originals, tmp_path):
    np.zeros(8192, np.uint8).tofile(tmp_path / "other")
    code = """import mmap, rlxc, sys
model = rlxc.load(sys.argv[1])
file = open(sys.argv[2], "r+b")
memory = mmap.mmap(file.fileno(), 0)
file.truncate(0)
memory[5000]"""
    command = [sys.executable, "-c", code, originals(MAPPED), tmp_path / "other"]
    assert subprocess.run(command, cwd=tmp_path, timeout=60).returncode == -signal.SIGBUS
