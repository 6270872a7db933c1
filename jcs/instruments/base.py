"""What every instrument offers. A new one needs only `operator`."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, PRNGKeyArray

from jcs.config import Config
from jcs.operators import Operator
from jcs.operators.base import Readings, Signals, per_signal

Shape = tuple[int, int, int]
# Called with a count and a size, gives that many square training patches.
Examples = Callable[[int, int], np.ndarray]


class InstrumentConfig(Config):
    noise: float = 0.0
    """Standard deviation of Gaussian noise on the measurement."""
    vary_noise: bool = False
    """Train on every noise level up to the one set, and on none half of the time."""

    def __post_init__(self) -> None:
        self.require(0 <= self.noise < float("inf"), "noise", "zero or more")

    @property
    def band_centres(self) -> tuple[float, ...] | None:
        """The wavelengths in nm that scenes are resampled to. None: it trains on grey images."""
        return None

    @property
    def is_noisy(self) -> bool:
        return self != self.without_noise()

    def without_noise(self) -> Self:
        return self.replace(noise=0.0, vary_noise=False)

    def initial_pattern(self, examples: Examples | None = None, seed: int = 0) -> np.ndarray | None:
        """The matrix or mask to build with, if there is one that a model file would have to keep."""
        return None

    def keeps_pattern_of(self, other: "InstrumentConfig") -> bool:
        """Whether training that starts from a model with the `other` instrument keeps its matrix or mask."""
        return self.kind == other.kind

    def build(self, pattern: np.ndarray | None) -> "Instrument":
        raise NotImplementedError


class Instrument(nnx.Module):
    def __init__(self, config: Any, pattern: np.ndarray | None = None, learned: bool = False):
        self.config = config
        variable = nnx.Param if learned else nnx.Variable
        self.pattern = None if pattern is None else variable(np.asarray(pattern, np.float32))

    @property
    def stored_pattern(self) -> np.ndarray | None:
        return None if self.pattern is None else np.asarray(self.pattern[...])

    def operator(self, shape: Shape) -> Operator:
        """The operator for scenes of this height, width and number of channels."""
        raise NotImplementedError

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> Operator:
        """An operator that may differ at random between the signals of a batch, which have a key each."""
        return self.operator(shape)

    def as_built(self, operator: Any, keys: PRNGKeyArray) -> Operator:
        """What really measures in training, if that differs from the operator that the model is told of."""
        return operator

    def changed(self, pattern: np.ndarray | None = None, **settings: Any) -> "Instrument":
        """This instrument with another matrix or mask, or with other values for its config's fields."""
        return self.config.replace(**settings).build(self.stored_pattern if pattern is None else pattern)

    def add_noise(self, y: Array, key: PRNGKeyArray) -> tuple[Array, Array | float]:
        """One signal's noisy measurement, and the noise's standard deviation."""
        return y + self.config.noise * jax.random.normal(key, y.shape), self.config.noise

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[Readings, Operator]:
        """A key for each signal keeps the result the same however a batch is split over devices."""
        operator_keys, flaw_keys, level_keys, noise_keys = jax.vmap(lambda key: jax.random.split(key, 4), out_axes=1)(
            keys
        )
        operator = self.training_operator((x.shape[1], x.shape[2], x.shape[3]), operator_keys)
        y = operator.forward(x)
        flawed = self.as_built(operator, flaw_keys).forward(x)
        noisy, deviation = jax.vmap(self.add_noise)(flawed, noise_keys)
        misfit = jax.lax.stop_gradient((flawed - y) ** 2).reshape(len(y), -1).mean(1)
        deviation = jnp.sqrt(jax.lax.stop_gradient(deviation) ** 2 + misfit)
        if not self.config.vary_noise:
            return noisy, operator.replace(noise=deviation)
        level = jnp.maximum(2 * jax.vmap(jax.random.uniform)(level_keys) - 1, 0) ** 2
        return y + per_signal(level, y) * (noisy - y), operator.replace(noise=level * deviation)
