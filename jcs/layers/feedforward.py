"""Feed-forward layers with a depthwise convolution in the middle."""

import jax.numpy as jnp
from flax import nnx

from jcs.layers.basic import Depthwise, Features, Linear, gelu


class GatedFeedForward(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs, *, deviation: float | None):
        hidden = int(2.66 * width)
        self.expand = Linear(width, 2 * hidden, rngs, bias=False, deviation=deviation)
        self.local = Depthwise(2 * hidden, rngs, deviation=deviation or 1 / 3)
        self.reduce = Linear(hidden, width, rngs, bias=False, deviation=deviation)

    def __call__(self, x: Features) -> Features:
        gate, value = jnp.split(self.local(self.expand(x)), 2, -1)
        return self.reduce(gelu(gate) * value)


class FeedForward(nnx.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, rngs: nnx.Rngs, *, deviation: float | None):
        self.expand = Linear(inputs, hidden, rngs, deviation=deviation)
        self.local = Depthwise(hidden, rngs, deviation=deviation or 1 / 3)
        self.reduce = Linear(hidden, outputs, rngs, bias=False, deviation=deviation)

    def __call__(self, x: Features) -> Features:
        return self.reduce(gelu(self.local(gelu(self.expand(x)))))
