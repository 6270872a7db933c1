"""A single-pixel camera, for simulation and training."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.instruments.base import Instrument, InstrumentConfig
from jcs.instruments.single_pixel.bases import Basis
from jcs.instruments.single_pixel.operator import Readout, SinglePixelOperator
from jcs.instruments.single_pixel.orders import is_named, pattern_numbers
from jcs.instruments.single_pixel.values import SinglePixelValues, check_first_pattern
from jcs.operators.base import Shape

USUAL_RATE = 0.1
# From this many photons on, their count is as good as normal, and JAX's Poisson sampler runs out of precision.
MANY_PHOTONS = 1000


class SinglePixelConfig(InstrumentConfig, kind="single-pixel"):
    """A mirror device and one detector, with patterns over the whole image."""

    basis: Basis = "hadamard"
    """The patterns of a single-pixel camera."""
    order: str = "cake"
    """cake, zigzag, variable, sequency, natural, or a file that lists the patterns."""
    rate: float | None = None
    """Measurements per pixel. Default: the model's, or 0.1."""
    readout: Readout = "pairs"
    """For each pattern: a positive and a negative page; their difference; or only the positive page."""
    photons: float | None = None
    """Add shot noise: the detector counts this many photons from a white pixel during one page."""

    default_models = ("ssmnet-any",)
    pattern_options = ()
    reader = SinglePixelValues

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.rate is None or 0 < self.rate <= 1, "rate", "above 0 and at most 1")
        self.require_positive("photons")
        self.require(self.photons is None or self.readout != "signed", "readout", "pairs or positive to count photons")

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise or self.photons)

    def without_noise(self) -> Self:
        return super().without_noise().replace(photons=None)

    def build(self, pattern: np.ndarray | None) -> "SinglePixelCamera":
        return SinglePixelCamera(self)


class SinglePixelCamera(Instrument):
    config: SinglePixelConfig

    def operator(self, shape: Shape) -> SinglePixelOperator:
        config = self.config
        rate = USUAL_RATE if config.rate is None and is_named(config.order) else config.rate
        numbers = pattern_numbers(config.basis, config.order, shape[:2], rate)
        check_first_pattern(numbers, config.readout)
        return SinglePixelOperator(numbers=numbers, shape=shape, basis=config.basis, readout=config.readout)

    def add_noise(self, y: Any, key: PRNGKeyArray) -> tuple[Any, Any]:
        if (photons := self.config.photons) is None:
            return super().add_noise(y, key)
        few_key, many_key, read_key = jax.random.split(key, 3)
        mean = jnp.maximum(y, 0) * photons
        few = jax.random.poisson(few_key, jnp.minimum(mean, MANY_PHOTONS))
        counts = jnp.where(mean < MANY_PHOTONS, few, mean + mean**0.5 * jax.random.normal(many_key, y.shape))
        y, variance = super().add_noise(counts / photons, read_key)
        # Every page passes about half of the light. As a lab would, this takes the level from the noisy values.
        return y, variance + counts.mean(0, keepdims=True) / photons**2
