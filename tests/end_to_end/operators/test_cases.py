"""Every folder of tests/cases, with and without optional rewrites."""

import shlex

import pytest

from harness import ROOT, assert_outputs, load_arrays

CASES = sorted(model.parent for model in (ROOT / "tests" / "cases").glob("*/model.onnxtxt"))


@pytest.mark.parametrize("level", [["-O0"], []], ids=["O0", "optimized"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(rlx, case, level):
    flags = shlex.split((case / "flags").read_text()) if (case / "flags").exists() else []
    plan = rlx.compile(case / "model.onnxtxt", *flags, *level)
    data_sets = sorted(case.glob("*.inputs.npz"))
    assert data_sets
    for inputs in data_sets:
        expected = load_arrays(case / inputs.name.replace("inputs", "expected"))
        assert_outputs(plan.run(inputs), expected, rtol=1e-3, atol=1e-5)
