"""Machine code, the thunks beside it and a plan made with -O0 agree on random programs.

For a long run, give the seeds, as in RLX_KERNEL_SEEDS=0:2000.
"""

import os

import jax
import pytest
from native_code import assert_like_thunks, in_order, native_kinds
from random_kernels import RandomKernel
from stablehlo_programs import exported

from harness import assert_outputs

FIRST, END = map(int, os.environ.get("RLX_KERNEL_SEEDS", "0:40").split(":"))
# Its code fills an array out of order, which LLVM's sroa pass gets wrong.
STORES_OUT_OF_ORDER = 264


@pytest.mark.parametrize("seed", sorted({*range(FIRST, END), STORES_OUT_OF_ORDER}))
def test_random_kernel(rlx, seed):
    kernel = RandomKernel(seed)
    with jax.enable_x64():
        program = exported(rlx, kernel.function, *kernel.arguments)
    plan = rlx.compile(program, "--verify-ir", *["--native-everywhere"] * (seed % 4 < 2))
    inputs = in_order(plan, kernel.arguments)
    outputs = assert_like_thunks(plan, inputs, 0) if native_kinds(plan) else plan.run(inputs)
    assert_outputs(outputs, rlx.compile(program, "-O0").run(inputs), 0, 0)
