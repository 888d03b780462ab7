"""Machine code runs only from a plan that its user treats as a program."""

import ctypes
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from in_process import Session, call

from harness import BIN, Plan, assert_outputs, normal

MODEL = "g (double[N] x) => (y) { e = Exp(x) y = ReduceSum(e) }"
INPUTS = {"x": normal(100, dtype=np.float64)}
EXPECTED = {"y": np.exp(INPUTS["x"]).sum(keepdims=True)}


def downloaded(rlx, plan):
    return Plan(rlx, shutil.copyfile(plan.path, rlx.new_path(".plan")))


def test_only_a_plan_with_code_is_executable(rlx):
    plan = rlx.compile(MODEL)
    assert os.access(plan.path, os.X_OK)
    assert plan.bench(INPUTS)["native_code"]
    plan.path.chmod(0o700)
    rlx.call("rlxc", rlx.save(MODEL), "-o", plan.path, "--no-native-code")
    assert plan.path.stat().st_mode & 0o777 == 0o600
    assert plan.inspect()["native_code_bytes"] == 0
    rlx.call("rlxc", rlx.save(MODEL), "-o", plan.path)
    assert plan.path.stat().st_mode & 0o777 == 0o700


def test_a_downloaded_plan_runs_on_its_thunks_and_says_so_once(rlx):
    plan = downloaded(rlx, rlx.compile(MODEL))
    assert not plan.bench(INPUTS)["native_code"]
    assert_outputs(plan.run(INPUTS), EXPECTED)
    flags = [plan.path, "--dim", "N=5", "--seconds", 0.01]
    assert rlx.call("rlx-bench", *flags).stderr.count("chmod +x") == 1
    assert rlx.call("rlx-bench", *flags, "--native-code", "never").stderr == ""


def test_an_option_overrules_the_file(rlx):
    plan = rlx.compile(MODEL)
    assert not plan.bench(INPUTS, "--native-code", "never")["native_code"]
    assert downloaded(rlx, plan).bench(INPUTS, "--native-code", "always")["native_code"]
    assert "always|never" in rlx.call("rlx-run", plan.path, "--native-code", "1", status=2).stderr


class Stats(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("earlier", ctypes.c_int64 * 5),
        ("native_code", ctypes.c_int),
        ("has_run_native_code", ctypes.c_int),
    )


@pytest.mark.parametrize(("policy", "state", "has_run"), [(0, 2, 0), (1, 1, 1), (2, 2, 0)])
def test_bytes_are_data_unless_the_caller_says_otherwise(rlx, policy, state, has_run):
    content = np.fromfile(rlx.compile(MODEL).path, np.uint8)
    room = np.empty(len(content) + 64, np.uint8)
    aligned = room[-room.ctypes.data % 64 :][: len(content)]
    aligned[:] = content
    plan = ctypes.c_void_p()
    place = ctypes.c_void_p(aligned.ctypes.data), ctypes.c_size_t(len(aligned))
    call("rlx_plan_from_memory", *place, ctypes.byref(plan))
    with Session(plan, native_code=policy) as session:
        assert_outputs({"y": session.run(INPUTS)}, EXPECTED)
        stats = Stats(ctypes.sizeof(Stats))
        call("rlx_session_describe", session.handle, ctypes.byref(stats))
    assert (stats.native_code, stats.has_run_native_code) == (state, has_run)


def test_a_system_that_gives_no_executable_memory_gets_the_thunks(rlx):
    # PR_SET_MDWE with PR_MDWE_REFUSE_EXEC_GAIN, which systemd's MemoryDenyWriteExecute sets.
    launcher = (
        "import ctypes, os, sys\n"
        "if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))): sys.exit(77)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [BIN / "rlx-bench", rlx.compile(MODEL).path, "--dim", "N=5", "--seconds", "0.01"]
    result = subprocess.run(
        [sys.executable, "-c", launcher, *command], capture_output=True, text=True
    )
    if result.returncode == 77:
        pytest.skip("this kernel can't refuse executable memory")
    assert (result.returncode, "refused by the system" in result.stdout) == (0, True)


def test_a_compiler_without_its_module_says_so(rlx):
    compiler = shutil.copy(BIN / "rlxc", rlx.folder)
    plan = Plan(rlx, rlx.new_path(".plan"))
    message = rlx.call(compiler, rlx.save(MODEL), "-o", plan.path).stderr
    assert "no machine code" in message
    assert "librlx_llvm.so" in message
    assert not os.access(plan.path, os.X_OK)
    assert_outputs(plan.run(INPUTS), EXPECTED)


def test_the_bytes_depend_on_the_model_alone(rlx):
    model, plan = rlx.save(MODEL), rlx.new_path(".plan")
    rlx.call("rlxc", model, "-o", plan, environment={"RLX_ISA": "baseline"})
    assert plan.read_bytes() == rlx.compile(model).path.read_bytes()
