"""Optimized plans, -O0 plans and ONNX Runtime agree on random graphs.

For a long run, give the seeds, as in RLX_RANDOM_SEEDS=0:20000.
"""

import os

import pytest
from random_graphs import RandomModel

FIRST, END = map(int, os.environ.get("RLX_RANDOM_SEEDS", "0:150").split(":"))


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_random_graph(rlx, seed):
    model = RandomModel(seed)
    inputs = [model.new_inputs() for _ in range(2)]
    rlx.check(model.proto, *inputs, flags=["--verify-ir"], rtol=1e-3, atol=1e-4)
