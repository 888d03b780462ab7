import numpy as np
import pytest

from harness import normal


def einsum(equation, shapes, element="float"):
    """Every extent has a name of its own."""
    inputs = [
        f"{element}[{', '.join(f'd{index}_{axis}' for axis in range(len(shape)))}] x{index}"
        for index, shape in enumerate(shapes)
    ]
    names = ", ".join(f"x{index}" for index in range(len(shapes)))
    call = f'Einsum<equation = "{equation}">({names})'
    return f"g ({', '.join(inputs)}) => ({element}[] y) {{ y = {call} }}"


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,kl,jk->li", [(2, 3), (4, 5), (3, 4)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iji->j", [(3, 2, 3)]),
        ("ii", [(4, 4)]),
        ("b,Za", [(3,), (2, 4)]),
        ("ijk,jl -> l", [(2, 3, 4), (1, 5)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(rlx, equation, shapes):
    inputs = {f"x{index}": normal(*shape, seed=index) for index, shape in enumerate(shapes)}
    expected = {"y": np.einsum(equation, *inputs.values())}
    rlx.check(einsum(equation, shapes), inputs, expected=expected)


def test_integer_einsum_is_exact(rlx):
    inputs = {"x0": np.int64([2**40 + 1, 3]), "x1": np.int64([2**20 + 1, 5])}
    expected = {"y": inputs["x0"] @ inputs["x1"]}
    rlx.check(einsum("i,i", [(2,), (2,)], "int64"), inputs, expected=expected)


@pytest.mark.parametrize("equation", ["ij,jk", "i", "ij->k", "ij->ii", "i.j"])
def test_bad_equation(rlx, equation):
    assert "Einsum" in rlx.compile_error(einsum(equation, [(2, 2)]))


def test_determinant(rlx):
    special = np.float32([[[0, 1], [1, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 3]]])
    rlx.check(
        "g (float[B, N, N] x) => (float[B] y) { y = Det(x) }",
        *({"x": x} for x in (normal(3, 7, 7), normal(2, 1, 1), normal(2, 0, 0), special)),
        expected=lambda inputs: {"y": np.linalg.det(inputs["x"])},
    )
