"""The fast models' layers. They have no biases, so scaling their input scales their output.

What they need to know beside the features, such as the rate or the scene at large, comes in as a gain.
"""

import jax
import jax.numpy as jnp
from flax import nnx

from jcs.layers.basic import Conv, Features, Linear
from jcs.layers.mamba import SS2D


class ResidualBlock(nnx.Module):
    """x + conv(ReLU(conv x) · gain), where the gain is 1 plus a linear map of each pixel's conditions.

    Before training, the second term is about `start` times as large as x.
    """

    def __init__(self, width: int, conditions: int, rngs: nnx.Rngs, start: float = 0.3):
        self.first = Conv(width, width, rngs, bias=False)
        self.gain = Linear(conditions, width, rngs, bias=False, deviation=0) if conditions else None
        self.second = Conv(width, width, rngs, bias=False, deviation=start * (9 * width) ** -0.5)

    def __call__(self, x: Features, conditions: Features | None = None) -> Features:
        hidden = jax.nn.relu(self.first(x))
        if self.gain is not None and conditions is not None:
            hidden *= 1 + self.gain(conditions)
        return x + self.second(hidden)


class ScanContext(nnx.Module):
    """Conditions from the scene at large: a selective scan over pooled features, blind to their scale."""

    def __init__(self, width: int, outputs: int, pool: int, rngs: nnx.Rngs):
        self.pool = pool
        self.embed = Linear(width, outputs, rngs, bias=False)
        # A short memory lets what is learned on small patches hold on large images.
        self.scan = SS2D(outputs, "two-way", rngs, state=4, expansion=1, memory=10)

    def __call__(self, x: Features) -> Features:
        tokens = average_pool(jnp.abs(self.embed(x)), self.pool).astype(jnp.float32)
        tokens /= tokens.mean(-1, keepdims=True) + 1e-3
        return repeat_pixels(self.scan(tokens - 1), self.pool)


def average_pool(x: Features, size: int) -> Features:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // size, size, width // size, size, channels).mean((2, 4))


def repeat_pixels(x: Features, size: int) -> Features:
    return jnp.repeat(jnp.repeat(x, size, 1), size, 2)
