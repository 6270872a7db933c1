"""The instrument that `ssmnet-any` is trained with: every family of operators at once, or your own alone."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.instruments.base import Instrument, InstrumentConfig, split_each
from jcs.instruments.block.operator import BlockOperator
from jcs.instruments.block.patterns import OwnMatrix, read_matrix
from jcs.instruments.mixture.families import draw_operator
from jcs.instruments.single_pixel.bases import Basis
from jcs.instruments.single_pixel.camera import SinglePixelConfig
from jcs.io.values import Values
from jcs.operators import Operator, readings
from jcs.operators.base import Shape
from jcs.operators.readings import Readings, Signals

# If the noise varies, this share of the patches has some, evenly spread in its logarithm down to a hundredth.
NOISY_SHARE, LEAST_NOISE = 0.35, 0.01
VALIDATION_BLOCK_SIZE = 32


class MixtureConfig(InstrumentConfig, OwnMatrix, kind="mixture"):
    """Its `noise` in training is that of orthonormal rows."""

    basis: Basis | None = None
    """Train for a single-pixel camera with these patterns alone."""
    order: str = "cake"
    """Their order."""
    rate: float = 0.1
    """Their rate; or else that of the ±1 blocks that validate."""

    pattern_options = ("matrix",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.rate <= 1, "rate", "above 0 and at most 1")
        self.require(self.matrix is None or self.basis is None, "basis", "left out if there is a matrix")

    @property
    def is_stand_in(self) -> bool:
        return self.matrix is None and self.basis is None

    def read_pattern(self, source: Values, scene_size: Sequence[int] | None = None) -> np.ndarray:
        return read_matrix(source)

    def keeps_pattern_of(self, other: InstrumentConfig) -> bool:
        return False

    def build(self, pattern: np.ndarray | None) -> "Mixture":
        return Mixture(self, pattern)


class Mixture(Instrument):
    config: MixtureConfig

    def operator(self, shape: Shape) -> Operator:
        config = self.config
        if self.pattern is not None:
            return BlockOperator.from_matrix(self.pattern.get_value(), shape)
        if config.basis is not None:
            return (
                SinglePixelConfig(basis=config.basis, order=config.order, rate=config.rate).build(None).operator(shape)
            )
        pixels = VALIDATION_BLOCK_SIZE**2
        signs = np.random.default_rng(0).choice([-1, 1], (max(1, int(config.rate * pixels)), pixels))
        return BlockOperator.from_matrix(signs, shape)

    def variants(self) -> list[Instrument]:
        """A copy, whose matrix is known while the step compiles."""
        return [self.changed()]

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> Operator:
        with jax.ensure_compile_time_eval():  # so that rows are made orthonormal once, not in every step
            operator = self.operator(shape)
            y, operator, _ = operator.canonical(np.zeros((1, *operator.reading_shape), np.float32))
            return operator.orthonormalised(y)[1].replace(shape=shape)

    def training_truth(self, x: Signals) -> Signals:
        if self.config.basis != "hadamard":
            return x
        height, width = (2 ** (length.bit_length() - 1) for length in x.shape[1:3])
        return x[:, :height, :width]

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[Readings, Operator]:
        operator_keys, level_keys, noise_keys = split_each(keys, 3)
        place = jax.vmap(jax.random.uniform)(level_keys) / NOISY_SHARE
        share = jnp.where(place < 1, LEAST_NOISE**place, 0) if self.config.vary_noise else jnp.ones(len(x))
        level = self.config.noise * share
        if self.config.is_stand_in:
            operator: Operator = draw_operator(x, operator_keys, level)
            y = operator.forward(x)
        else:
            operator = self.training_operator((x.shape[1], x.shape[2], x.shape[3]), operator_keys)
            y = operator.forward(x)
            operator = operator.with_variances(readings.per_signal(level**2, y))
        noise = jax.vmap(lambda key: jax.random.normal(key, y.shape[1:]))(noise_keys)
        return operator.drop_left_out(y + noise * jnp.sqrt(operator.drop_left_out(operator.variance))), operator
