"""The loop and reduction workloads, written in JAX. XLA takes its threads from the CPU affinity.

A function's parameters are named after the graph's inputs and initializers.
"""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax

from models.cache import Arrays, ModelFolder
from tools.measure.compare.accuracy import require_match


def _scan_linear(h0: Any, a: Any, b: Any) -> Any:
    def step(h: Any, row: Any) -> Any:
        h = row[0] * h + row[1]
        return h, h

    return lax.scan(step, h0, (a, b))


def _scan_rnn(h0: Any, x: Any, W: Any, U: Any) -> Any:
    def step(h: Any, xt: Any) -> Any:
        h = jnp.tanh(xt @ W + h @ U)
        return h, h

    return lax.scan(step, h0, x)


def _while_decay(x: Any) -> Any:
    return lax.while_loop(lambda value: value.max() > 1e-4, lambda value: value * 0.999, x)


def _scan_state_space(h0: Any, delta: Any, u: Any, b: Any, c: Any, A: Any) -> Any:
    def step(h: Any, row: Any) -> Any:
        dt, ut, bt, ct = row
        h = jnp.exp(dt * A) * h + dt * ut * bt
        return h, (h * ct).sum(1)

    return lax.scan(step, h0, (delta, u, b, c))


def _scan_viterbi(start: Any, emissions: Any, transitions: Any) -> Any:
    def step(score: Any, emission: Any) -> Any:
        paths = score[:, None] + transitions
        return paths.max(0) + emission, paths.argmax(0)

    return lax.scan(step, start, emissions)


def _scan_kalman(x0: Any, p0: Any, z: Any, F: Any, Q: Any, H: Any, R: Any) -> Any:
    def step(state: Any, zt: Any) -> Any:
        x = F @ state[0]
        p = F @ state[1] @ F.T + Q
        cross = p @ H.T
        gain = cross / (H @ cross + R)
        x = x + gain * (zt - H @ x)
        return (x, p - gain @ (H @ p)), x

    return lax.scan(step, (x0, p0), z)


_WORKLOADS: dict[str, Callable[..., Any]] = {
    "scan_linear": _scan_linear,
    "scan_rnn": _scan_rnn,
    "while_decay": _while_decay,
    "softmax_rows": lambda x: jax.nn.softmax(x, -1),
    "softmax_channels": lambda x: jax.nn.softmax(x, 1),
    "topk": lambda x: lax.top_k(x, 50),
    "cumsum": lambda x: jnp.cumsum(x, 1),
    "reduce_split": lambda x: x.mean((0, 2, 3)),
    "scan_state_space": _scan_state_space,
    "scan_viterbi": _scan_viterbi,
    "scan_kalman": _scan_kalman,
}


def load(folder: ModelFolder, inputs: Arrays, expected: Arrays) -> Callable[[], object] | None:
    """The compiled function, once it has given the expected outputs; None for other workloads."""
    function = _WORKLOADS.get(folder.path.name)
    if function is None:
        return None
    initializers = onnx.load(folder.model).graph.initializer
    values = {**inputs, **{item.name: onnx.numpy_helper.to_array(item) for item in initializers}}
    arguments = [jax.device_put(values[name]) for name in inspect.signature(function).parameters]
    compiled = jax.jit(function)

    # JAX's indices are int32.
    results = zip(expected, jax.tree.leaves(compiled(*arguments)), strict=True)
    require_match({name: np.asarray(got, expected[name].dtype) for name, got in results}, expected)
    return lambda: jax.block_until_ready(compiled(*arguments))
