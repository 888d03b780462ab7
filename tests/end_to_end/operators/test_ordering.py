"""ArgMax, TopK, Sort and Histogram."""

import numpy as np
import pytest

from harness import normal


def with_ties(*shape, dtype=np.float32):
    return np.round(normal(*shape) * 3).astype(dtype)


@pytest.mark.parametrize("axis", [0, -1])
def test_arg_reductions(rlx, axis):
    model = f"""g (float[M, N] x) => (int64[?] first, int64[?, ?] last) {{
        first = ArgMax<axis = {axis}, keepdims = 0>(x)
        last = ArgMin<axis = {axis}, select_last_index = 1>(x) }}"""
    plan = rlx.check(model, {"x": with_ties(40, 70)}, {"x": with_ties(3, 2)})
    empty = np.zeros((0, 2) if axis == 0 else (2, 0), np.float32)
    assert "empty axis" in plan.run_error({"x": empty})


def test_top_k_with_a_run_time_k(rlx):
    model = """g (float[3, N] x, int64[1] k) => (float[3, ?] values, int64[3, ?] indices)
        { values, indices = TopK(x, k) }"""
    x = with_ties(3, 500)
    plan = rlx.check(model, *({"x": x, "k": np.array([k])} for k in [0, 1, 20, 500]))
    for k in [-1, 501]:
        assert f"K is {k}" in plan.run_error({"x": x, "k": np.array([k])})


def test_top_k_as_an_attribute(rlx):
    model = """<ir_version: 8, opset_import: ["" : 9]>
        g (float[9, 4] x) => (float[2, 4] v, int64[2, 4] i) { v, i = TopK<k = 2, axis = 0>(x) }"""
    rlx.check(model, {"x": normal(9, 4)})


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int16", np.int16)])
@pytest.mark.parametrize("descending", [0, 1])
def test_sort_is_stable(rlx, name, dtype, descending):
    model = f"""g ({name}[N, 2] x) => ({name}[N, 2] values, int64[N, 2] indices)
        {{ values, indices = ai.rlx.Sort<axis = 0, descending = {descending}>(x) }}"""

    def expected(inputs):
        x = inputs["x"]
        indices = np.argsort(-x if descending else x, axis=0, kind="stable")
        return {"values": np.take_along_axis(x, indices, 0), "indices": indices}

    rlx.check(model, *({"x": with_ties(n, 2, dtype=dtype)} for n in [0, 9, 700]), expected=expected)


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", np.float32), ("double", np.float64), ("int32", np.int32)]
)
def test_histogram_matches_numpy_on_its_edges(rlx, name, dtype):
    model = f"""g ({name}[N] x) => (int64[30] counts)
        {{ counts = ai.rlx.Histogram<bins = 30, min = -1.0, max = 2.0>(x) }}"""
    x = np.round(normal(20000, dtype=np.float64) * 2, 1).astype(dtype)
    rlx.check(model, {"x": x}, expected={"counts": np.histogram(x, 30, (-1.0, 2.0))[0]})


def test_a_histogram_needs_bins_and_a_range(rlx):
    model = "g (float[N] x) => (int64[?] y) {{ y = ai.rlx.Histogram<{}>(x) }}"
    assert "0 bins" in rlx.compile_error(model.format("bins = 0, min = 0.0, max = 1.0"))
    assert "range" in rlx.compile_error(model.format("bins = 2, min = 1.0, max = 0.0"))
