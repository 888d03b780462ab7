"""Optimized plans, -O0 plans and NumPy agree on random graphs.

For a long run, give the seeds, as in RLX_RANDOM_SEEDS=0:20000.
"""

import os

import numpy as np
import pytest
from numpy_reference import evaluate
from random_graphs import RandomModel
from random_layers import RandomLayers

FIRST, END = map(int, os.environ.get("RLX_RANDOM_SEEDS", "0:150").split(":"))


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_random_graph(rlx, seed):
    model = RandomModel(seed)
    rlx.check(
        model.proto,
        *(model.new_inputs() for _ in range(2)),
        expected=lambda inputs: evaluate(model.proto, inputs),
        flags=["--verify-ir", *["--native-everywhere"] * (seed % 2)],
        rtol=1e-3,
        atol=1e-4,
    )


@pytest.mark.parametrize("seed", range(FIRST, (FIRST + END + 1) // 2))
def test_rewrites_keep_extreme_numbers_where_they_are(rlx, seed):
    """An element counts where the graph as written is sound: finite, and near its float64 value."""
    model = RandomLayers(seed)
    x = model.new_input()
    written = rlx.compile(model.proto, "-O0").run({"x": x})["y"]
    actual = rlx.compile(model.proto, "--verify-ir").run({"x": x})["y"]
    precise = rlx.compile(RandomLayers(seed, np.float64).proto, "-O0")
    with np.errstate(all="ignore"):
        nudges = 1 + 1e-6 * model.numbers.standard_normal((3, *x.shape))
        exact, *nudged = (
            precise.run({"x": x * nudge})["y"] for nudge in [np.ones(x.shape), *nudges]
        )
        # How far the element moves with its inputs tells how much rounding it may bear.
        allowed = 1e-3 * abs(exact) + 100 * np.max(abs(np.array(nudged) - exact), axis=0) + 1e-36
        allowed += 1e-5 * np.median(abs(exact), axis=-1, keepdims=True)
        counts = abs(written - exact) <= allowed / 10
        is_wrong = counts & ~(abs(actual - exact) <= allowed)
    assert not is_wrong.any(), (np.argwhere(is_wrong)[0], actual[is_wrong], written[is_wrong])
