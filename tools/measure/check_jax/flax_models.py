"""Networks as Flax's users write them."""

from typing import Any

import jax.numpy as jnp
from flax import linen as nn

VOCABULARY = 1000
LENGTH = 64


class Cnn(nn.Module):  # type: ignore[misc]
    """Residual blocks with batch norms, for images of 32x32x3."""

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any) -> Any:
        def normed(x: Any, channels: int, stride: int = 1) -> Any:
            x = nn.Conv(channels, (3, 3), stride, use_bias=False)(x)
            return nn.BatchNorm(use_running_average=True)(x)

        x = nn.max_pool(nn.relu(nn.Conv(32, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.relu(x + normed(nn.relu(normed(x, 32)), 32))
        x = nn.relu(normed(x, 64, stride=2))
        x = nn.relu(x + normed(nn.relu(normed(x, 64)), 64))
        x = nn.avg_pool(x, (2, 2), (2, 2)).reshape(x.shape[0], -1)
        return nn.log_softmax(nn.Dense(10)(nn.relu(nn.Dense(128)(x))))


class Transformer(nn.Module):  # type: ignore[misc]
    """A decoder of two layers, from tokens to logits."""

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, tokens: Any) -> Any:
        width = 128
        x = nn.Embed(VOCABULARY, width)(tokens) + nn.Embed(LENGTH, width)(jnp.arange(LENGTH))
        mask = nn.make_causal_mask(tokens)
        for _ in range(2):
            x += nn.MultiHeadDotProductAttention(num_heads=4)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(width)(nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(x))))
        return nn.Dense(VOCABULARY)(nn.LayerNorm()(x))


class Classifier(nn.Module):  # type: ignore[misc]
    """Small enough to train in a check, for images of 8x8x1."""

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any) -> Any:
        x = nn.max_pool(nn.relu(nn.Conv(8, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.gelu(nn.LayerNorm()(nn.Dense(32)(x.reshape(x.shape[0], -1))))
        return nn.Dense(10)(x)
