"""Errors and warnings name Python's keywords, where the programs name flags."""

import numpy as np
import pytest
from python_harness import NEGATE, compiled

import rlxc
from rlxc._keywords import in_keywords


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("it: --const a=a.npy --const b/c=b/c.npy", 'it: constants={"a": array, "b/c": array}'),
        ("as in --shape x=Nx3x224", 'as in shapes={"x": ["N", 3, 224]}'),
        ("with --shape x=... and", 'with shapes={"x": ...} and'),
        ("--dim n: no input", 'dims["n"]: no input'),
        ("with --dim, --shape or --const", "with dims=, shapes= or constants="),
        ("so --shape needs --keep-input w", 'so shapes= needs keep_inputs=["w"]'),
        ("--target cuda needs it", 'target="cuda" needs it'),
        ("give --max-length 8 or less", "give max_length=8 or less"),
        ("--generate needs --max-length", "generate=True needs max_length="),
        ("--weights: not one", "weights: not one"),
        ("try -O0", "try optimize=False"),
        ('input "a --dim b" of a--dim', 'input "a --dim b" of a--dim'),
    ],
)
def test_rewording(message, expected):
    assert in_keywords(message) == expected


def test_messages_of_the_compiler_and_of_the_runtime():
    with pytest.raises(rlxc.CompileError, match=r'constants=\{"axes": array\}'):
        compiled("g (float[1, 2] x, int64[N] axes) => (y) { y = Squeeze(x, axes) }")
    with pytest.raises(rlxc.CompileError, match=r'dims\["M"\]: no input'):
        compiled(NEGATE, dims={"M": 1})
    with pytest.raises(rlxc.CompileError, match="--dim M: no input"):
        compiled(NEGATE, flags=["--dim", "M=1"])
    with pytest.warns(rlxc.CompileWarning, match=r'wrt=\["x"\]: no gradient'):
        compiled("g (float[2] x) => (y) { y = Floor(x) }", grad="y", wrt=["x"])
    model = compiled("g (float[1] w) => (y) <float[1] w = {1}> { y = Neg(w) }")
    with pytest.raises(rlxc.InputError, match=r'keep_inputs=\["w"\]'):
        model.run({"w": np.float32([2])})
