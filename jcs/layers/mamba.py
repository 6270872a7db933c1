"""Mamba blocks over a grid of tokens."""

import math
from typing import Literal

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
    generator,
    normal,
    pad_to_multiple,
    space_to_depth,
)
from jcs.layers.orders import ScanOrders, Tokens, mean_over_orders, sum_on_grid, to_sequences
from jcs_kernels import depthwise_conv2d, selective_scan, ssd_scan

ScanKind = Literal["mamba", "mamba2"]
Sequences = Float[Array, "directions batch length channels"]

# Mamba-2's own width for a head.
HEAD_WIDTH = 64


class SelectiveScan(nnx.Module):
    """Predicts Δ, B and C from each token and scans, with separate weights for each direction.

    `memory` is the most tokens that a state remembers at the start of training.
    """

    def __init__(self, channels: int, rank: int, state: int, directions: int, rngs: nnx.Rngs, memory: float = 1000):
        rng = generator(rngs)
        step_bias = _step_bias((directions, channels), memory, rng)
        self.selection = normal((directions, channels, rank + 2 * state), (3 * channels) ** -0.5, rngs)
        self.step_weight = nnx.Param(np.float32(rng.uniform(-1, 1, (directions, rank, channels)) / rank**0.5))
        self.step_bias = step_bias
        self.A_log = nnx.Param(np.tile(np.log(np.arange(1, state + 1, dtype=np.float32)), (directions, channels, 1)))
        self.D = constant((directions, channels), 1)

    def __call__(self, u: Sequences) -> Sequences:
        rank, state = self.step_weight[...].shape[1], self.A_log[...].shape[2]
        selected = jnp.einsum("kble,ker->kblr", u, self.selection[...].astype(u.dtype))
        step, B, C = jnp.split(selected, (rank, rank + state), -1)
        step = jnp.einsum("kblr,kre->kble", step, self.step_weight[...].astype(u.dtype))
        delta = jax.nn.softplus(step + self.step_bias[...][:, None, None]).astype(u.dtype)
        return selective_scan(u, delta, -jnp.exp(self.A_log[...]), B, C, self.D[...])


class SSDScan(nnx.Module):
    """As `SelectiveScan`, with Mamba-2's scan: the channels form heads, and each head has one Δ, one A and one D."""

    def __init__(self, channels: int, state: int, directions: int, rngs: nnx.Rngs, memory: float = 1000):
        rng, heads = generator(rngs), count_heads(channels)
        self.step_bias = _step_bias((directions, heads), memory, rng)
        self.selection = normal((directions, channels, heads + 2 * state), (3 * channels) ** -0.5, rngs)
        self.A_log = nnx.Param(np.float32(np.log(rng.uniform(1, 16, (directions, heads)))))
        self.D = constant((directions, heads), 1)

    def __call__(self, u: Sequences) -> Sequences:
        heads = self.D[...].shape[1]
        selected = jnp.einsum("kble,ker->kblr", u, self.selection[...].astype(u.dtype))
        delta = jax.nn.softplus(selected[..., :heads] + self.step_bias[...][:, None, None])
        B, C = jnp.split(selected[..., None, heads:], 2, -1)
        y = ssd_scan(u.reshape(*delta.shape, -1), delta, -jnp.exp(self.A_log[...]), B, C, self.D[...])
        return y.reshape(u.shape)


def count_heads(channels: int) -> int:
    """The fewest equal heads that are at most HEAD_WIDTH wide."""
    return next(heads for heads in range(math.ceil(channels / HEAD_WIDTH), channels + 1) if channels % heads == 0)


def _step_bias(shape: tuple[int, int], memory: float, rng: np.random.Generator) -> nnx.Param:
    steps = np.exp(rng.uniform(np.log(1 / memory), np.log(min(1, 100 / memory)), shape))
    return nnx.Param(np.float32(np.log(np.expm1(steps))))  # softplus gives `steps` back


def _scan_layer(
    kind: ScanKind, width: int, channels: int, state: int, directions: int, rngs: nnx.Rngs, memory: float = 1000
) -> SelectiveScan | SSDScan:
    if kind == "mamba":
        return SelectiveScan(channels, math.ceil(width / 16), state, directions, rngs, memory)
    if kind == "mamba2":
        return SSDScan(channels, state, directions, rngs, memory)
    raise ValueError(f"unknown scan {kind!r}: use mamba or mamba2")


class Mamba(nnx.Module):
    """The Mamba block. Its directions share all weights and are averaged."""

    def __init__(
        self,
        width: int,
        orders: ScanOrders,
        rngs: nnx.Rngs,
        *,
        state: int = 16,
        deviation: float | None = None,
        scan: ScanKind = "mamba",
    ):
        inner = 2 * width
        self.orders = orders
        self.expand = Linear(width, 2 * inner, rngs, bias=False, deviation=deviation)
        self.taps = normal((1, 4, inner), 12**-0.5, rngs)
        self.taps_bias = constant(inner)
        self.scan = _scan_layer(scan, width, inner, state, 1, rngs)
        self.reduce = Linear(inner, width, rngs, bias=False, deviation=deviation)

    def __call__(self, x: Features) -> Features:
        if jax.default_backend() == "cpu":  # one grid at a time stays in cache
            return jax.lax.map(self._mix, x[:, None])[:, 0]
        return self._mix(x)

    def _mix(self, x: Features) -> Features:
        u, gate = jnp.split(self.expand(x), 2, -1)
        return self.reduce(mean_over_orders(self._convolve_and_scan, u, self.orders) * jax.nn.silu(gate))

    def _convolve_and_scan(self, u: Tokens) -> Tokens:
        causal = depthwise_conv2d(u[None], self.taps[...].astype(u.dtype), ((0, 0), (3, 0)))
        return self.scan(jax.nn.silu(causal + self.taps_bias[...].astype(u.dtype)))[0]


class SS2D(nnx.Module):
    """VMamba's block: four directions, each with its own scan weights. Its output starts at zero."""

    def __init__(
        self,
        width: int,
        orders: ScanOrders,
        rngs: nnx.Rngs,
        *,
        state: int = 16,
        expansion: float = 2,
        memory: float = 1000,
        scan: ScanKind = "mamba",
    ):
        inner = int(expansion * width)
        self.orders = orders
        self.expand = Linear(width, 2 * inner, rngs, bias=False)
        self.local = Depthwise(inner, rngs)
        self.scan = _scan_layer(scan, width, inner, state, 1 if orders == "rows" else 4, rngs, memory)
        self.norm = LayerNorm(inner)
        self.reduce = Linear(inner, width, rngs, bias=False, deviation=0)

    def __call__(self, x: Features) -> Features:
        u, gate = jnp.split(self.expand(x), 2, -1)
        y = self.scan(to_sequences(jax.nn.silu(self.local(u)), self.orders))
        return self.reduce(self.norm(sum_on_grid(y, x.shape[1], x.shape[2], self.orders)) * jax.nn.silu(gate))


class ModeKMamba(nnx.Module):
    """MiJUN's mode-k Mamba: each axis of the (height, width, channels) tensor takes a turn as the features.

    Height and width share one Mamba, whose weights fit `size` x `size` inputs only, so those two modes run on
    each window of that size. With `size` None, only the channel mode runs.
    """

    def __init__(
        self,
        channels: int,
        size: int | None,
        orders: ScanOrders,
        rngs: nnx.Rngs,
        *,
        state: int,
        deviation: float | None,
        scan: ScanKind = "mamba",
    ):
        def normalised_mamba(width: int) -> nnx.Sequential:
            return nnx.Sequential(
                LayerNorm(width), Mamba(width, orders, rngs, state=state, deviation=deviation, scan=scan)
            )

        self.size = size
        self.channel_mode = normalised_mamba(channels)
        self.spatial_mode = None if size is None else normalised_mamba(size)

    def __call__(self, x: Features) -> Features:
        if self.spatial_mode is None or self.size is None:
            return self.channel_mode(x)
        grid = space_to_depth(pad_to_multiple(x, self.size, "reflect"), self.size)
        windows = grid.reshape(-1, self.size, self.size, x.shape[-1])
        unfoldings = jnp.concatenate([windows.transpose(0, 3, 2, 1), windows.transpose(0, 3, 1, 2)])
        by_height, by_width = jnp.split(self.spatial_mode(unfoldings), 2)
        spatial = by_height.transpose(0, 3, 2, 1) + by_width.transpose(0, 2, 3, 1)
        spatial = depth_to_space(spatial.reshape(grid.shape), self.size)[:, : x.shape[1], : x.shape[2]]
        return (self.channel_mode(x) + spatial) / 3
