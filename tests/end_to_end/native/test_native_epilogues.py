"""An epilogue's program as machine code has the bits of the interpreted one."""

import numpy as np
import pytest
from native_code import ALWAYS, NEVER, run_guarded

from harness import assert_outputs, normal, onnx_runtime, parse

PROGRAMS = {
    "alone": "y = Gelu(p)",
    "by the C library": "y = Atan(p)",
    "with a whole input": "s = Sigmoid(p) y = Mul(s, whole)",
    "with a column and a row": "t = Tanh(p) g = Mul(t, column) y = Where(row, g, t)",
    "into a part of y": "s = Softplus(p) y = Concat<axis = 1>(column, s)",
}


@pytest.mark.parametrize("columns", [1, 43, 600])
@pytest.mark.parametrize("nodes", PROGRAMS.values(), ids=PROGRAMS)
def test_code_and_interpreter_agree(rlx, nodes, columns):
    signature = (
        f"float[N, 20] x, float[N, {columns}] whole, float[N, 1] column, bool[{columns}] row"
    )
    model = parse(f"g ({signature}) => (y) {{ p = MatMul(x, w) {nodes} }}", w=normal(20, columns))
    plan = rlx.compile(model)
    inputs = {
        "x": normal(70, 20),
        "whole": normal(70, columns),
        "column": normal(70, 1),
        "row": normal(columns) < 0.5,
    }
    assert "Elementwise" not in [thunk["kind"] for thunk in plan.inspect()["schedule"]]
    assert plan.bench(inputs)["native_code"]
    outputs = run_guarded(plan, inputs, ALWAYS)
    assert_outputs(outputs, onnx_runtime(model, inputs), atol=1e-4)
    np.testing.assert_array_equal(outputs["y"], run_guarded(plan, inputs, NEVER)["y"])


def test_an_input_may_be_repeated_only_at_run_time(rlx):
    text = "g (float[N, 20] x, float[N, C] g) => (y) { p = MatMul(x, w) t = Tanh(p) y = Mul(t, g) }"
    inputs = [{"x": normal(9, 20), "g": normal(9, columns)} for columns in (1, 40)]
    rlx.check(parse(text, w=normal(20, 40)), *inputs, atol=1e-4)
