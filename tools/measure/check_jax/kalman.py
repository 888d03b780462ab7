"""A Kalman filter as a Scan with a Cholesky factorization in each step, timed beside JAX's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from tools.measure.check_jax.case import Case, normal, parse
from tools.measure.check_jax.timing import Timing, time_beside_xla

_STEPS = 2048
_SIZES = [(4, 2), (12, 6), (32, 16)]

_GRAPH = """
kalman (float[{n},1] x0, float[{n},{n}] p0, float[T,{m},1] z, float[{n},{n}] F, float[{n},{n}] Q,
    float[{m},{n}] H, float[{m},{m}] R) => (last, covariance, states) {{
  last, covariance, states = Scan <num_scan_inputs = 1, body = step (x, p, zt)
      => (next_x, next_p, kept) {{
    predicted_x = MatMul(F, x)
    moved_p = MatMul(F, p)
    predicted_p = Gemm <transB = 1> (moved_p, F, Q)
    cross = MatMul(H, predicted_p)
    spread = Gemm <transB = 1> (cross, H, R)
    root = ai.rlx.Cholesky(spread)
    half = ai.rlx.TriangularSolve(root, cross)
    gain = ai.rlx.TriangularSolve <transpose_a = 1> (root, half)
    expected = MatMul(H, predicted_x)
    innovation = Sub(zt, expected)
    next_x = Gemm <transA = 1> (gain, innovation, predicted_x)
    shrink = Gemm <transA = 1> (gain, cross)
    next_p = Sub(predicted_p, shrink)
    kept = Identity(next_x)
  }}> (x0, p0, z)
}}"""


def _filter(x0: Any, p0: Any, z: Any, F: Any, Q: Any, H: Any, R: Any) -> Any:
    def step(state: Any, zt: Any) -> Any:
        x = F @ state[0]
        p = F @ state[1] @ F.T + Q
        cross = H @ p
        root = jnp.linalg.cholesky(cross @ H.T + R, symmetrize_input=False)
        gain = cho_solve((root, True), cross).T
        x = x + gain @ (zt - H @ x)
        return (x, p - gain @ cross), x

    return lax.scan(step, (x0, p0), z)


def _case(states: int, measurements: int) -> Case:
    identity = np.eye(states, dtype=np.float32)
    arguments = [
        normal(0, states, 1),
        identity,
        normal(1, _STEPS, measurements, 1),
        0.9 * np.linalg.qr(normal(2, states, states))[0],
        0.01 * identity,
        normal(3, measurements, states),
        0.5 * np.eye(measurements, dtype=np.float32),
    ]
    model = parse(_GRAPH.format(n=states, m=measurements))
    return Case(f"kalman {states}x{measurements}", model, _filter, [arguments])


def cases() -> list[Case]:
    return [_case(*sizes) for sizes in _SIZES]


def timings(case: Case, folder: Path) -> Iterator[Timing]:
    plan, arguments = case.compile(folder), case.argument_sets[0]
    yield time_beside_xla("", plan, case.save_inputs(folder, arguments), case.function, arguments)
