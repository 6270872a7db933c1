"""ssmnet-any: one network for any linear operator on images.

Each stage takes the likeliest step towards the measurement, for an error with a falling spectrum that lies where the
last stage expects it. Then it refines features at a quarter of the resolution, as `ssmnet-fast` does. All that it
knows of the operator is what such steps do to a probe.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jcs.instruments import Instrument
from jcs.layers.basic import Features, Linear, constant, depth_to_space, pad_to_multiple, space_to_depth
from jcs.layers.equivariant import ResidualBlock, ScanContext
from jcs.models.base import Model, ModelConfig
from jcs.models.ssmnet.data_step import BAND_CENTRES, PROBE_SIZES, DataStep, falling_spectrum, filtered
from jcs.models.ssmnet.fast import CELL, CONTEXT, CONTRAST, POOL
from jcs.operators import Operator
from jcs.operators.readings import PerSignal, Readings, Signals, per_signal
from jcs.unfolding import Iterate, stack, unfold

# A photograph's standard deviation, and the knee and the slope of its spectrum.
SCENE_SIZE, SCENE_KNEE, SCENE_SLOPE = 0.2, 0.04, 2.3
# The same for a stage's error, before training.
ERROR_SIZE, ERROR_KNEE, ERROR_SLOPE = 0.05, 0.17, 2.4
# Lets single numbers learn as fast as the layers do.
PACE = 5


class SSMNetAnyConfig(ModelConfig, kind="ssmnet-any"):
    stages: int = 12
    width: int = 96
    start_iterations: int = 8
    """Of the solve for the linear estimate that it starts from."""
    iterations: int = 2
    """Of each stage's solve."""

    def __post_init__(self) -> None:
        self.require_positive("stages", "width", "start_iterations", "iterations")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "SSMNetAny":
        return SSMNetAny(self, instrument, rngs)


class Memory(NamedTuple):
    features: Features  # of each channel as a grey image
    spread: Signals  # in proportion to the error's standard deviation


class Fitted(NamedTuple):
    x: Signals
    step: Signals  # all the way to the measurement
    rest: Signals  # the part of that which the error's covariance did not account for


class SSMNetAny(Model):
    config: SSMNetAnyConfig
    largest_tile = 640
    exposure = 0.8

    def __init__(self, config: SSMNetAnyConfig, instrument: Instrument, rngs: nnx.Rngs):
        super().__init__(config, instrument)
        self.stages = stack([Stage(config, rngs) for _ in range(config.stages)])
        self.last_noise_weight = constant(())

    def accept(self, y: Readings, operator: Operator) -> None:
        """Any operator will do."""

    def solve(self, y: Readings, operator: Operator) -> Signals:
        data = DataStep(y, operator)
        coverage, noise = data.describe()
        level, spectrum = data.level(), falling_spectrum(operator.shape, SCENE_KNEE, SCENE_SLOPE)
        start = level + data.correlated(
            data.residual(level), SCENE_SIZE, lambda x: filtered(x, spectrum), self.config.start_iterations
        )
        x = unfold(
            start=start,
            fit=lambda stage, at: stage.fit(data, at, noise, self.config.iterations),
            prior=lambda stage, fitted, memory: stage.refine(fitted, memory.features, coverage, noise),
            momentum=np.zeros(self.config.stages),
            stages=self.stages,
            memory=Memory(jnp.zeros((*_cells(start).shape[:3], self.config.width)), jnp.ones_like(start)),
        )
        return x + data.white(data.residual(x), 2 * ERROR_SIZE) * _trust(noise, self.last_noise_weight[...], x)


class Stage(nnx.Module):
    def __init__(self, config: SSMNetAnyConfig, rngs: nnx.Rngs):
        self.error = constant(3)  # changes to its size, knee and slope
        self.noise_weight = constant(())
        self.embed = Linear(3 * CELL**2 + 3, config.width, rngs, bias=False)
        self.context = ScanContext(config.width, CONTEXT, POOL, rngs)
        self.block = ResidualBlock(config.width, 1 + len(PROBE_SIZES) * len(BAND_CENTRES) + CONTEXT, rngs)
        self.output = Linear(config.width, CELL**2, rngs, bias=False, deviation=0)
        self.spread = Linear(config.width, CELL**2, rngs, bias=False, deviation=0)

    def fit(self, data: DataStep, at: Iterate, noise: PerSignal, iterations: int) -> Fitted:
        size, knee, slope = jnp.array([ERROR_SIZE, ERROR_KNEE, ERROR_SLOPE]) * jnp.exp(PACE * self.error[...])
        x, spread, spectrum = at.current, at.memory.spread, falling_spectrum(at.current.shape[1:], knee, slope)
        step = data.correlated(data.residual(x), size, lambda v: spread * filtered(spread * v, spectrum), iterations)
        rest = data.white(data.residual(x + step), 2 * ERROR_SIZE)
        return Fitted(x + step + rest * _trust(noise, self.noise_weight[...], x), step + rest, rest)

    def refine(
        self, fitted: Fitted, features: Features, coverage: Float[Array, "batch features"], noise: PerSignal
    ) -> tuple[Signals, Memory]:
        x, step, rest = map(_cells, fitted)
        mean = x.mean(-1, keepdims=True)

        def in_each_cell(values: Float[Array, "batch features"]) -> Features:
            by_channel = values.repeat(fitted.x.shape[3], 0)[:, None, None]
            return jnp.broadcast_to(by_channel, (*x.shape[:3], values.shape[1]))

        slopes = jnp.diff(mean, axis=1, append=mean[:, -1:]), jnp.diff(mean, axis=2, append=mean[:, :, -1:])
        inputs = [x - mean, 3 * step, *slopes, in_each_cell(noise[:, None]), 3 * rest]
        features += self.embed(jnp.concatenate(inputs, -1) / CONTRAST)
        conditions = [jnp.ones_like(mean), in_each_cell(2 * coverage - 1), self.context(features)]
        features = self.block(features, jnp.concatenate(conditions, -1))
        change = _pixels(self.output(features), fitted.x.shape)
        spread = _pixels(jax.nn.squareplus(self.spread(jnp.abs(features)), 2), fitted.x.shape) + 0.3
        return fitted.x + CONTRAST * change, Memory(features, spread.astype(jnp.float32))


def _trust(noise: PerSignal, weight: Array, like: Signals) -> Array:
    """How much to take of a step that may be mostly noise."""
    return per_signal(1 / (1 + jnp.exp(PACE * weight) * (noise / 0.01) ** 2), like)


def _cells(x: Signals) -> Features:
    """Each channel as a grey image."""
    planes = jnp.moveaxis(x, 3, 1).reshape(-1, *x.shape[1:3], 1)
    return space_to_depth(pad_to_multiple(planes, CELL * POOL, "edge"), CELL)


def _pixels(cells: Features, shape: tuple[int, ...]) -> Signals:
    batch, height, width, channels = shape
    planes = depth_to_space(cells, CELL)[:, :height, :width]
    return jnp.moveaxis(planes.reshape(batch, channels, height, width), 1, 3)
