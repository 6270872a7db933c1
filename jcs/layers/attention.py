"""Attention: MiJUN's GLAM and its gated form, and a plain Transformer block for SSM-Net's ablation."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jcs.layers.basic import (
    Depthwise,
    Features,
    LayerNorm,
    Linear,
    constant,
    depth_to_space,
    gelu,
    normal,
    pad_to_multiple,
    space_to_depth,
)

WINDOW = 8

Tokens = Float[Array, "batch tokens channels"]


def attend(query: Tokens, key: Tokens, value: Tokens, heads: int, bias: Array | float = 0.0) -> Tokens:
    def by_head(x: Tokens) -> Array:
        return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

    query, key, value = map(by_head, (query, key, value))
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    weights = jax.nn.softmax(scores.astype(jnp.float32) + bias).astype(value.dtype)
    return (weights @ value).swapaxes(1, 2).reshape(len(query), query.shape[2], -1)


class GLAM(nnx.Module):
    """Attention within 8x8 windows, plus what one global token gathers from the whole image."""

    def __init__(self, width: int, heads: int, rngs: nnx.Rngs, *, global_token: bool, deviation: float | None):
        self.heads = heads
        self.qkv = Linear(width, 3 * width, rngs, bias=False, deviation=deviation)
        self.position_bias = normal(((2 * WINDOW - 1) ** 2, heads), 0.02, rngs)
        self.token = constant(width) if global_token else None
        # Pixels then attend to that token alone, with weight 1, so it needs a value and no key.
        self.token_value = Linear(width, width, rngs, bias=False, deviation=deviation) if global_token else None
        self.project = Linear(width, width, rngs, deviation=deviation)

    def __call__(self, x: Features) -> Features:
        batch, height, width, channels = x.shape
        windows = space_to_depth(pad_to_multiple(x, WINDOW), WINDOW)
        query, key, value = jnp.split(self.qkv(windows.reshape(-1, WINDOW**2, channels)), 3, -1)
        bias = jnp.moveaxis(self.position_bias[...][_relative_positions()], -1, 0)
        y = attend(query, key, value, self.heads, bias).reshape(batch, -1, channels)
        if self.token is not None and self.token_value is not None:
            query = jnp.broadcast_to(self.qkv(self.token[...])[:channels], (batch, 1, channels))
            outside = space_to_depth(pad_to_multiple(jnp.ones((1, height, width, 1)), WINDOW), WINDOW).ravel() == 0
            gathered = attend(query, key.reshape(y.shape), value.reshape(y.shape), self.heads, -1e30 * outside)
            y += self.token_value(gathered)
        return depth_to_space(self.project(y).reshape(windows.shape), WINDOW)[:, :height, :width]


class MambaInspiredAttention(nnx.Module):
    """GLAM where a Mamba block has its scan: Linear(SiLU(Linear v) · GLAM(SiLU(conv(Linear v))))."""

    def __init__(self, width: int, heads: int, rngs: nnx.Rngs, *, gate: bool, deviation: float | None):
        self.norm = LayerNorm(width)
        self.embed = Linear(width, width, rngs, deviation=deviation)
        self.local = Depthwise(width, rngs, deviation=deviation or 1 / 3)
        self.glam = GLAM(width, heads, rngs, global_token=True, deviation=deviation)
        self.gate = Linear(width, width, rngs, deviation=deviation) if gate else None
        self.project = Linear(width, width, rngs, deviation=deviation) if gate else None

    def __call__(self, x: Features) -> Features:
        x = self.norm(x)
        y = self.glam(jax.nn.silu(self.local(self.embed(x))))
        if self.gate is None or self.project is None:
            return y
        return self.project(y * jax.nn.silu(self.gate(x)))


class Transformer(nnx.Module):
    """Attention over all tokens, then an MLP. Returns the change to x, which starts at zero."""

    def __init__(self, width: int, heads: int, rngs: nnx.Rngs):
        self.heads = heads
        self.position = Depthwise(width, rngs)  # a convolution tells positions apart at any image size
        self.qkv = Linear(width, 3 * width, rngs)
        self.project = Linear(width, width, rngs, deviation=0)
        self.mlp = nnx.Sequential(
            LayerNorm(width), Linear(width, 4 * width, rngs), gelu, Linear(4 * width, width, rngs, deviation=0)
        )

    def __call__(self, x: Features) -> Features:
        tokens = (x + self.position(x)).reshape(len(x), -1, x.shape[-1])
        query, key, value = jnp.split(self.qkv(tokens), 3, -1)
        attended = self.project(attend(query, key, value, self.heads)).reshape(x.shape)
        return attended + self.mlp(x + attended)


def _relative_positions() -> np.ndarray:
    """For each pair of pixels in a window, the index of their displacement."""
    row, column = np.divmod(np.arange(WINDOW**2), WINDOW)
    return (row[:, None] - row + WINDOW - 1) * (2 * WINDOW - 1) + column[:, None] - column + WINDOW - 1
