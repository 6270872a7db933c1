"""ssmnet-fast: one small network for every rate and noise level.

Each stage projects onto the measurement, then refines features that live at a quarter of the resolution
and carry over to the next stage. It sees only differences between pixels, so a flat field is left alone.
"""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jcs.instruments import BlockOperator, Instrument
from jcs.layers.basic import Features, Linear, constant, depth_to_space, pad_to_multiple, space_to_depth
from jcs.layers.equivariant import ResidualBlock, ScanContext
from jcs.models.base import ModelConfig
from jcs.models.ssmnet.base import BlockNetwork
from jcs.operators.readings import Readings, Signals, per_signal
from jcs.unfolding import Iterate, stack, unfold

CELL = 4  # pixels on each side of one feature vector
POOL = 4  # cells on each side of one token of the scan
RATE_WAVES = 6
CONTEXT = 16
# Differences between pixels are about this small; features are about 1.
CONTRAST = 0.05


class SSMNetFastConfig(ModelConfig, kind="ssmnet-fast"):
    stages: int = 5
    width: int = 96
    blocks: int = 2
    """Residual blocks per stage."""
    scan: bool = True
    """Let a selective scan at a sixteenth of the resolution steer the convolutions."""

    renamed_weights = {"caution": "noise_weight", "last_caution": "last_noise_weight"}

    def __post_init__(self) -> None:
        self.require_positive("stages", "width", "blocks")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "SSMNetFast":
        return SSMNetFast(self, instrument, rngs)


class SSMNetFast(BlockNetwork):
    config: SSMNetFastConfig
    largest_tile = 640
    exposure = 0.8

    def __init__(self, config: SSMNetFastConfig, instrument: Instrument, rngs: nnx.Rngs):
        super().__init__(config, instrument)
        self.stages = stack([Stage(config, rngs) for _ in range(config.stages)])
        self.last_noise_weight = constant((), 1.0)

    def solve(self, y: Readings, operator: BlockOperator) -> Signals:
        y, operator = operator.orthonormalised(y)
        start = operator.rough_estimate(y)
        rows = len(operator.matrix) if operator.rows_used is None else jnp.maximum(operator.rows_used[..., None], 1)
        rows = rows * jnp.ones_like(y[..., :1])
        variance = (operator.variances(y) * jnp.ones_like(y)).mean(-1, keepdims=True)  # in each block
        noise = per_signal(jnp.sqrt(operator.mean_variance(y) + 1e-20), y)
        cells = _cells(start).shape[:3]
        conditions = _conditions(rows[..., 0] / operator.block_size**2, cells, operator.block_size)

        def corrections(x: Signals, noise_weight: Array) -> tuple[Signals, Signals]:
            """The step that explains y, and that step cut back in blocks where it is mostly noise."""
            residual = y - operator.forward(x)
            power = (residual**2).sum(-1, keepdims=True) / rows + 1e-12
            trust = power / (power + jnp.exp(3 * noise_weight) * variance)
            step = operator.adjoint(residual)
            size = operator.block_size
            return step, step * trust[..., 0].repeat(size, 1).repeat(size, 2)

        def fit(stage: Stage, at: Iterate) -> tuple[Signals, Signals]:
            step, trusted = corrections(at.current, stage.noise_weight[...])
            return at.current + trusted, step

        x = unfold(
            start=start,
            fit=fit,
            prior=lambda stage, fitted, features: stage(*fitted, features, noise[..., 0], conditions),
            momentum=np.zeros(self.config.stages),
            stages=self.stages,
            memory=jnp.zeros((*cells, self.config.width)),
        )
        return x + corrections(x, self.last_noise_weight[...])[1]


class Stage(nnx.Module):
    def __init__(self, config: SSMNetFastConfig, rngs: nnx.Rngs):
        conditions = RATE_WAVES + 4 + CONTEXT * config.scan
        self.noise_weight = constant((), 0.3)
        self.embed = Linear(2 * CELL**2 + 3, config.width, rngs, bias=False)
        self.context = ScanContext(config.width, CONTEXT, POOL, rngs) if config.scan else None
        self.blocks = nnx.List([ResidualBlock(config.width, conditions, rngs) for _ in range(config.blocks)])
        self.output = Linear(config.width, CELL**2, rngs, bias=False, deviation=0)

    def __call__(
        self, x: Signals, step: Signals, features: Features, noise: Array, conditions: Features
    ) -> tuple[Signals, Features]:
        cells = _cells(x)
        mean = cells.mean(-1, keepdims=True)
        down, across = jnp.diff(mean, axis=1, append=mean[:, -1:]), jnp.diff(mean, axis=2, append=mean[:, :, -1:])
        inputs = [cells - mean, 3 * _cells(step), down, across, jnp.broadcast_to(noise, mean.shape)]
        features += self.embed(jnp.concatenate(inputs, -1) / CONTRAST)
        if self.context is not None:
            conditions = jnp.concatenate([conditions, self.context(features)], -1)
        for block in self.blocks:
            features = block(features, conditions)
        change = depth_to_space(self.output(features), CELL)[:, : x.shape[1], : x.shape[2]]
        return x + CONTRAST * change, features


def _cells(x: Signals) -> Features:
    return space_to_depth(pad_to_multiple(x, CELL * POOL, "edge"), CELL)


def _conditions(rate: Float[Array, "batch rows columns 1"], cells: tuple[int, ...], block_size: int) -> Features:
    """Waves over the rate of each cell's block, and over its place in that block."""
    rate_waves = jnp.cos(jnp.pi * np.arange(RATE_WAVES) * jnp.sqrt(jnp.clip(rate, 0.005, 0.6) / 0.6))
    for axis in (1, 2):
        rate_waves = rate_waves.take(CELL * np.arange(cells[axis]) // block_size, axis, mode="clip")
    phases = 2 * np.pi * CELL * (jnp.moveaxis(jnp.indices(cells[1:]), 0, -1) + 0.5) / block_size
    parts = rate_waves, jnp.cos(phases), jnp.sin(phases)
    return jnp.concatenate([jnp.broadcast_to(part, (*cells, part.shape[-1])) for part in parts], -1)
