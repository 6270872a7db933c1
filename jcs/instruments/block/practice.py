"""Random rows and quantised values for training, like those of adaptive sensing and of compressed files."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jcs.instruments.block.codec.quantiser import NOISE, quantise
from jcs.instruments.block.codec.tables import PIXELS

# Steps that give photographs about 3 down to 0.1 bits per pixel.
STEPS = (0.015, 0.3)

Readings = Float[Array, "rows columns channels measurements"]
Counts = Float[Array, "rows columns channels"]


def random_counts(y: Readings, key: PRNGKeyArray, rows: tuple[float, float], mixed_share: float) -> Counts:
    """One signal's rows per block. If they are mixed, busier blocks get more, up to all that there are."""
    rate_key, mixed_key, power_key, spread_key = jax.random.split(key, 4)
    # Even in the rate's square root, which favours the low rates, where a row more or less matters.
    mean = jax.random.uniform(rate_key, minval=rows[0] ** 0.5, maxval=rows[1] ** 0.5) ** 2
    places = jnp.arange(y.shape[-1])
    detail = (y**2 * ((places >= mean / 2) & (places <= mean + 1))).sum(-1) + 1e-9
    shares = detail ** jax.random.uniform(power_key, minval=0.3, maxval=0.7)
    shares *= jnp.exp(0.25 * jax.random.normal(spread_key, detail.shape))
    shares = jnp.where(jax.random.bernoulli(mixed_key, mixed_share), shares / shares.mean(), 1)
    return jax.lax.stop_gradient(jnp.clip(jnp.ceil(mean * shares), 1, y.shape[-1]))


def quantised(
    blocks: Float[Array, "batch rows columns channels 1024"], keys: PRNGKeyArray, chosen: Bool[Array, " batch"]
) -> tuple[Array, Array, Array]:
    """What a compressed file keeps of each chosen signal: its readings, its counts and their variance.

    The encoder itself does this, on the host. It is called once for the batch, as each call stalls an accelerator.
    """

    def encode(*arguments: Array) -> tuple[np.ndarray, np.ndarray]:
        blocks, steps, chosen = map(np.asarray, arguments)
        y, counts = np.zeros_like(blocks), np.zeros_like(blocks[..., 0])
        for index in np.flatnonzero(chosen):
            kept = quantise(blocks[index].reshape(1, -1, 1, PIXELS), float(steps[index])).readings(np.s_[:, :])
            y[index].flat, counts[index].flat = kept
        return y, counts

    steps = STEPS[0] * (STEPS[1] / STEPS[0]) ** jax.vmap(jax.random.uniform)(keys)
    y, counts = jax.pure_callback(encode, (blocks, blocks[..., 0]), blocks, steps, chosen)
    return y, counts, (NOISE * steps) ** 2
