"""Fourier filters over the last two axes."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array


def padded(length: int) -> int:
    """A length whose Fourier transform is quick."""
    return -(-length // 32) * 32


def filtered(planes: Array, response: Array) -> Array:
    """Zero-padded. A response of one row filters along the rows alone."""
    height, width = planes.shape[-2:]
    size = (padded(width),) if response.shape[-2] == 1 else (padded(height), padded(width))
    axes = range(-len(size), 0)
    return jnp.fft.irfftn(jnp.fft.rfftn(planes, size, axes) * response, size, axes)[..., :height, :width]


def local_mean(planes: Array, kept: Array) -> Array:
    """The mean of the kept pixels within a few of each. Its long tail reaches across wide gaps."""
    height, width = planes.shape[-2:]
    # Room for the nearest pixels not to wrap around.
    both = jnp.pad(jnp.stack([planes * kept, 1.0 * kept]), [(0, 0)] * (planes.ndim - 1) + [(0, 8), (0, 8)])
    down, across = (np.fft.fftfreq(padded(length), 1 / padded(length)) for length in both.shape[-2:])
    kernel = 1 / (1 + jnp.add(down[:, None] ** 2, across**2) / 4) ** 2
    total, weight = filtered(both, jnp.fft.rfft2(kernel).real)[..., :height, :width]
    return total / jnp.maximum(weight, 1e-4)
