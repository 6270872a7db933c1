"""What real rigs do and the operator leaves unsaid, drawn at random for one training signal."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Planes = Float[Array, "planes height width"]
Capture = Float[Array, "height width"]


def misaligned(mask: Planes, key: PRNGKeyArray, amount: float) -> Planes:
    """Out by up to `amount` of a pixel, and duller."""
    down, across, haze = amount * jax.random.uniform(key, (3,), minval=-1)
    for axis, shift in ((1, down), (2, across)):
        neighbour = jnp.where(shift > 0, jnp.roll(mask, 1, axis), jnp.roll(mask, -1, axis))
        mask += jnp.abs(shift) * (neighbour - mask)
    return mask + 0.5 * jnp.abs(haze) * (mask.mean() - mask)


def imaged(mask: Planes, key: PRNGKeyArray, bands: int) -> Planes:
    """Each band's own mask: known only roughly, and softer away from the band that is in focus."""
    amount_key, error_key = jax.random.split(key)
    error, focus, softness, smear = jax.random.uniform(amount_key, (4,))
    mask = (mask + 0.15 * error * jax.random.normal(error_key, mask.shape[1:]) * mask.mean()).clip(0)
    blur = 0.3 * softness * jnp.abs(np.linspace(0, 1, bands) - focus)[:, None, None]
    # Light between two bands' centres lands between them too, which softens the mask along the dispersion.
    for axis, amount in ((1, blur), (2, jnp.minimum(blur + 0.2 * smear, 0.33))):
        mask += amount * (jnp.roll(mask, 1, axis) + jnp.roll(mask, -1, axis) - 2 * mask)
    return mask


def with_stray_light(y: Capture, light: Capture, key: PRNGKeyArray) -> Capture:
    """Some of the light misses the code, and some is scattered over the whole sensor."""
    halo, veil = jax.random.uniform(key, (2,)) ** 2
    return y + 0.2 * halo * (light - y) + 0.03 * veil * (y.mean() - y)


def left_out(y: Capture, key: PRNGKeyArray) -> Bool[Array, "height width"]:
    """Now and then, saturated highlights, or dead pixels and columns."""
    amount_key, pixel_key, column_key = jax.random.split(key, 3)
    saturates, limit, is_worn, wear = jax.random.uniform(amount_key, (4,))
    dead = jax.random.uniform(pixel_key, y.shape) < 0.08 * wear**2
    dead |= jax.random.uniform(column_key, y.shape[1:]) < 0.01 * wear
    saturated = y > jnp.maximum((0.55 + 0.45 * limit) * y.max(), 1.3 * y.mean())
    return (saturates < 0.12) & saturated | (is_worn < 0.12) & dead
