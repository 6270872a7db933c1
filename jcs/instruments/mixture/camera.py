"""The instrument that `ssmnet-any` is trained with."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.instruments.base import Instrument, InstrumentConfig, split_each
from jcs.instruments.block.operator import BlockOperator
from jcs.instruments.mixture.families import draw_operator
from jcs.operators import Operator
from jcs.operators.base import Shape
from jcs.operators.readings import Readings, Signals

NOISY_SHARE = 0.35
# The least noise, as a share of the most.
LEAST_NOISE = 0.01


class MixtureConfig(InstrumentConfig, kind="mixture"):
    rate: float = 0.1

    def build(self, pattern: np.ndarray | None) -> Instrument:
        return Mixture(self)


class Mixture(Instrument):
    config: MixtureConfig

    def operator(self, shape: Shape) -> Operator:
        """For validation: ±1 blocks, which training never draws."""
        signs = np.random.default_rng(0).choice([-1, 1], (max(1, int(self.config.rate * 32**2)), 32**2))
        return BlockOperator.from_matrix(signs, shape)

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[Readings, Operator]:
        operator_keys, level_keys, noise_keys = split_each(keys, 3)
        place = jax.vmap(jax.random.uniform)(level_keys) / NOISY_SHARE
        level = jnp.where(place < 1, LEAST_NOISE**place, 0) if self.config.vary_noise else jnp.ones(len(x))
        operator = draw_operator(x, operator_keys, self.config.noise * level)
        y = operator.forward(x)
        noise = jax.vmap(lambda key: jax.random.normal(key, y.shape[1:]))(noise_keys)
        return operator.drop_left_out(y + noise * jnp.sqrt(operator.drop_left_out(operator.variance))), operator
