"""Small models, and fresh interpreters, for the tests of the package."""

import subprocess
import sys
import textwrap

import numpy as np

import rlxc
from harness import TIMEOUT_SECONDS, parse, with_header

NEGATE = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
ACCUMULATE = """g (float[2] x, float[2] sum) => (float[2] y, float[2] next) {
  next = Add(sum, x)
  y = Identity(next)
}"""
# It makes `trips` trips, and shows the first to a hook.
SPIN = """g (int64 trips) => (float y) <bool go = {1}, float one = {1}> {
  start, goes_on = ai.rlx.Hook <name = "start"> (one)
  y = Loop <body = step (int64 trip, bool going, float x) => (bool again, float next) {
    again = Identity(going)
    next = Cos(x)
  }> (trips, go, start)
}"""
ENDLESS = {"trips": 2**62}


def compiled(text, **options):
    return rlxc.compile(parse(text), **options)


def accumulator(**options):
    return compiled(ACCUMULATE, state={"next": "sum"}, **options)


def weighted(rows, value=1.0):
    """A model with a matrix of that many rows of 1 KiB."""
    text = f"g (float[N, {rows}] x) => (float[N, 256] y) {{ y = MatMul(x, w) }}"
    weights = np.random.default_rng(0).standard_normal((rows, 256)) * value
    return parse(text, w=weights.astype(np.float32))


def saved(text, folder, name="model.onnxtxt"):
    (folder / name).write_text(with_header(text))
    return folder / name


def run_script(code, *arguments, folder=None):
    """The standard output of a new interpreter, which must succeed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
