"""Shot noise on one signal's measurement."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

QUANTUM_EFFICIENCY = 0.4


def shot_noise(y: Array, key: PRNGKeyArray, bits: int, full_scale: Array | float) -> Array:
    """Photon counting on a sensor that reads `full_scale` as 2**bits electrons. The mean stays y."""
    electrons = 2**bits / full_scale
    photons = jnp.floor(jnp.maximum(y, 0) * electrons / QUANTUM_EFFICIENCY)
    return jax.random.binomial(key, photons, QUANTUM_EFFICIENCY, dtype=y.dtype) / electrons


def shot_variance(light: Array, bits: int, full_scale: Array | float) -> Array:
    """The variance of `shot_noise` where the mean reading is `light`."""
    return (1 - QUANTUM_EFFICIENCY) * light * full_scale / 2**bits
