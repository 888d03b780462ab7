"""What the CUDA tests share. Without a GPU, a test compiles its plan and then skips."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import pytest

from harness import Programs, assert_outputs, cuda_architecture

CUDA = ["--target", "cuda", "--cuda-arch", cuda_architecture()]
RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


@functools.cache
def obstacles():
    """Why a CUDA plan can't be compiled here, and why it can't be run; empty where it can."""
    with tempfile.TemporaryDirectory() as folder:
        rlx = Programs(Path(folder))
        compiling = rlx.call("rlxc", rlx.save(RELU), "-o", "relu.plan", *CUDA, status=None)
        if "needs NVRTC" in compiling.stderr:
            return "no NVRTC", "no NVRTC"
        running = rlx.call("rlx-bench", "relu.plan", "--seconds", "0.001", status=None)
        return "", "no GPU" if "the plan is for CUDA, but" in running.stderr else ""


def compile_for_cuda(rlx, model, *flags):
    if obstacles()[0]:
        pytest.skip(obstacles()[0])
    return rlx.compile(model, *(CUDA[:2] if "--cuda-arch" in flags else CUDA), *flags)


def require_gpu():
    if obstacles()[1]:
        pytest.skip(f"{obstacles()[1]}: the plan was only compiled")


def host_reasons(plan):
    thunks = plan.inspect()["schedule"]
    return {thunk["kind"]: thunk["host_reason"] for thunk in thunks if "host_reason" in thunk}


def check_on_device(rlx, model, *input_sets, flags=(), host_thunks=0, rtol=1e-4, atol=1e-5):
    """The device must give the answers of the CPU."""
    plan = compile_for_cuda(rlx, model, *flags)
    assert plan.inspect()["host_thunk_count"] == host_thunks
    require_gpu()
    reference = rlx.compile(model, "--target", "cpu")
    for inputs in input_sets:
        assert_outputs(
            plan.run(inputs, "--seed", 5), reference.run(inputs, "--seed", 5), rtol, atol
        )
    return plan


def relative_error(got, want):
    return np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want)
