"""Long and wide models give plans in proportion to their size, whatever their shapes' formulas."""

import functools

import numpy as np
import pytest

from harness import assert_outputs, normal, parse


def declared(count, shape):
    return ", ".join(f"float[{shape}] x{index}" for index in range(count))


def squeeze_if(source, result):
    """x.squeeze(1) as PyTorch exports it."""
    return f"""{result}_s = Shape<start = 1, end = 2>({source}) {result}_c = Equal({result}_s, one)
        {result} = If({result}_c) <then_branch = a () => (u) {{ u = Squeeze({source}, one) }},
                                   else_branch = b () => (v) {{ v = Identity({source}) }}> """


@pytest.mark.parametrize("squeeze", [squeeze_if, lambda x, y: f"{y} = Squeeze({x}) "])
def test_independent_ranks_are_not_nested(rlx, squeeze):
    count = 40
    nodes = "".join(squeeze(f"x{i}", f"q{i}") for i in range(count))
    nodes += "".join(f"w{i} = Tanh(q{i}) " for i in range(count))
    nodes += "".join(f"r{i} = ReduceSum<keepdims = 0>(w{i}) " for i in range(count))
    nodes += f"y = Sum({', '.join(f'r{i}' for i in range(count))})"
    model = parse(f"g ({declared(count, '2, ?')}) => (float y) {{ {nodes} }}", one=[1])
    inputs = {f"x{i}": normal(2, 1 + i % 3, seed=i) for i in range(count)}
    expected = np.float32(sum(np.tanh(x).sum() for x in inputs.values()))
    plan = rlx.check(model, inputs, expected={"y": expected})
    assert plan.inspect()["thunk_count"] < 12 * count


def test_a_sunk_node_takes_along_what_it_needs(rlx):
    nodes = f"""{squeeze_if("x0", "p")} apart = Neg(x2) {squeeze_if("x1", "q")} late = Exp(x2)
        both = Add(p, q) size = Size(p) scaled = Mul(both, late) y = ReduceSum<keepdims = 0>(scaled)
        z = Add(apart, late)"""
    text = f"""g (float[2, ?] x0, float[2, ?] x1, float x2) => (float y, float z, int64 size) {{
        {nodes} }}"""
    sets = [
        {"x0": normal(2, a), "x1": normal(2, b, seed=1), "x2": normal()}
        for a in (1, 2)
        for b in (1, 2)
    ]
    rlx.check(parse(text, one=[1]), *sets)


@pytest.mark.parametrize("is_chain", [False, True])
def test_a_sum_of_thousands_of_unnamed_sizes(rlx, is_chain):
    count = 2500
    nodes = f"y = Sum({', '.join(f'x{i}' for i in range(count))})"
    if is_chain:
        steps = (f"s{i} = Add(s{i - 1}, x{i})" for i in range(1, count))
        nodes = f"s0 = Identity(x0) {' '.join(steps)} y = Identity(s{count - 1})"
    plan = rlx.compile(f"g ({declared(count, '?')}) => (float[?] y) {{ {nodes} }}")
    inputs = {f"x{i}": np.full(3 if i % 100 == 77 else 1, i, np.float32) for i in range(count)}
    assert_outputs(plan.run(inputs), {"y": functools.reduce(np.add, inputs.values())})
    assert plan.path.stat().st_size < 2000 * count
    assert "broadcast" in plan.run_error(inputs | {"x2000": normal(2)})


def test_a_concat_of_thousands_of_unnamed_sizes(rlx):
    count = 3000
    names = ", ".join(f"x{i}" for i in range(count))
    text = f"g ({declared(count, '2, ?')}) => (float[2, ?] y) {{ y = Concat<axis = 1>({names}) }}"
    plan = rlx.compile(text)
    inputs = {f"x{i}": np.full((2, i % 3), i, np.float32) for i in range(count)}
    assert_outputs(plan.run(inputs), {"y": np.concatenate(list(inputs.values()), 1)})
    assert plan.path.stat().st_size < 2000 * count


def test_a_long_chain_of_slices(rlx):
    count = 600
    nodes = " ".join(f"x{i + 1} = Slice(x{i}, one, last)" for i in range(count))
    model = parse(f"g (float[N] x0) => (float[?] x{count}) {{ {nodes} }}", one=[1], last=[-1])
    rlx.check(
        model,
        *({"x0": normal(size)} for size in (0, 700, 1205)),
        expected=lambda inputs: {f"x{count}": inputs["x0"][count:-count]},
    )
