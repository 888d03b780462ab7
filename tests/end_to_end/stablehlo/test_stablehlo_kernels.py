"""What JAX and Flax spell out reaches its kernel, and what only resembles it does not."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from stablehlo_programs import assert_like_jax, exported

from harness import normal


def flax_norm(x, scale, centers=True):
    mean = x.mean(-1) if centers else jnp.zeros(x.shape[:-1])
    variance = lax.square(x).mean(-1)
    if centers:
        variance = jnp.maximum(0.0, variance - lax.square(mean))
    factor = lax.rsqrt(variance[..., None] + 1e-6) * scale.reshape(1, 1, -1)
    return (x - mean[..., None]) * factor + scale.reshape(1, 1, -1)


def plain_norm(x, scale):
    deviation = jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (x - x.mean(-1, keepdims=True)) / deviation * scale


def heads(x):
    return x.reshape(*x.shape[:2], 2, 4)


def flax_attention(x, _):
    q, k, v = heads(x), heads(x * x), heads(-x)
    scores = jnp.einsum("...qhd,...khd->...hqk", q / jnp.sqrt(4.0), k)
    scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, jnp.finfo(np.float32).min)
    return jnp.einsum("...hqk,...khd->...qhd", nn.softmax(scores), v)


def jax_attention(x, _):
    return nn.dot_product_attention(heads(x), heads(x * x), heads(-x), is_causal=True)


def grouped_attention(x, _):
    q = heads(x).repeat(3, 2) * jnp.arange(6)[:, None]
    bias = jnp.arange(6.0)[:, None, None] * x[:, None, :, :6]
    return nn.dot_product_attention(q, heads(x * x), heads(-x), bias, is_causal=True)


def turned_attention(x, axis):
    scores = jnp.einsum("bqhd,bkhd->bqhk", heads(x), heads(-x)) + x[:, :, None, :6]
    return jnp.einsum("bqhk,bkhd->bqhd", nn.softmax(scores, axis), heads(x))


def scanned(x, _):
    rows = x.reshape(x.shape[0], -1).T
    return lax.scan(lambda total, row: (jnp.sin(total) + row, total), rows[0], rows, reverse=True)


def pooled(x, _):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 1), (1, 2, 1), "VALID")


def shifted_powers(x, axis):
    powers = jnp.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def off_center(x, _):
    variance = lax.square(x).mean(-1, keepdims=True) - lax.square(x.mean(-1, keepdims=True))
    return x * lax.rsqrt(variance + 1e-6)


# The function, what its IR must have, and what it must not.
CASES = {
    "softmax": (lambda x, _: nn.softmax(x, 1), "softmax", "exp"),
    "log_softmax": (lambda x, _: nn.log_softmax(x), "softmax", "exp"),
    "layer norm": (flax_norm, "norm", "sqrt|add"),
    "rms norm": (lambda x, s: flax_norm(x, s, centers=False), "norm", "sqrt|add"),
    "norm by var": (plain_norm, "norm", "sqrt"),
    "gelu": (lambda x, _: nn.gelu(x), "gelu_tanh", "tanh"),
    "exact gelu": (lambda x, _: nn.gelu(x, approximate=False), "gelu", "exp"),
    "silu": (lambda x, _: nn.silu(x), "silu", "exp"),
    "softplus": (lambda x, _: nn.softplus(x), "softplus", "exp"),
    "erf": (lambda x, _: lax.erf(x), "erf", "multiply"),
    "flax attention": (flax_attention, "attention", "matmul"),
    "jax attention": (jax_attention, "attention", "matmul"),
    "grouped heads": (grouped_attention, "attention", "matmul"),
    "rows in another order": (lambda x, _: turned_attention(x, -1), "attention", "matmul"),
    "not attention": (lambda x, _: turned_attention(x, 1), "matmul", "attention"),
    "running": (lambda x, _: lax.cummax(x.cumsum(1).cumprod(2), 0), "cumulative", "pad"),
    "argmin": (lambda x, _: x.argmin(1), "arg_reduce", "select"),
    "top_k": (lambda x, _: lax.top_k(x, 3), "top_k", "slice|loop"),
    "sort": (lambda x, _: jnp.sort(x), "top_k", "loop|bitcast"),
    "scan of symbolic rows": (scanned, "loop", "read_dims|dynamic_slice|dynamic_update_slice"),
    "threefry": (lambda x, s: jax.random.bits(jax.random.key(s.argmax()), (9,)), "xor", "loop"),
    "scatter in place": (lambda x, s: x.at[:, s[:2].astype(int)].set(1.0), "scatter_tuples", "pad"),
    "pool": (pooled, "pool", "slice"),
    "not softmax": (lambda x, _: shifted_powers(x, 1), "exp", "softmax"),
    "not a norm": (off_center, "sqrt", "norm"),
    "not gelu": (lambda x, _: 0.5 * x * lax.erfc(-0.7 * x), "exp", "gelu"),
}


@pytest.mark.parametrize("name", CASES)
def test_reaches_its_kernel(rlx, name):
    function, present, absent = CASES[name]
    arguments = normal(3, 6, 8), normal(8)
    model = exported(rlx, function, *arguments, shapes=["batch, 6, 8", None])
    ir = re.sub(r"#.*|\".*\"", "", rlx.print_ir(model))
    assert re.search(rf"\b({present})\b", ir), ir
    assert not re.search(rf"\b({absent})\b", ir), ir
    assert_like_jax(rlx.compile(model), function, *arguments)
