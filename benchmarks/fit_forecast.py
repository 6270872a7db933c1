"""Fit the forecast that adaptive sensing gives out rows by, to ssmnet-fast's errors. It takes about six CPU minutes.

python benchmarks/fit_forecast.py PHOTOS adaptive-rows.safetensors
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from scipy.ndimage import gaussian_filter

import jcs
from jcs.data.patches import Patches
from jcs.data.pipeline import ScenePool, draw_batch
from jcs.data.signals import as_grey
from jcs.data.sources import open_source
from jcs.instruments import BlockOperator
from jcs.instruments.block.forecast import LEVELS, SIDE, features, perceptron
from jcs.instruments.block.matrices import frozen_matrix
from jcs.layers.blocks import to_blocks

CROPS, DRAWS, WIDTH, STEPS, BATCH = 190, 10, 48, 4000, 512


def block_errors(crop: np.ndarray) -> np.ndarray:
    """(rows, columns, levels)."""
    estimates = [jcs.reconstruct(jcs.simulate(crop, rate=rows / SIDE**2), clip=False) for rows in LEVELS]
    return (to_blocks(np.stack(estimates, -1)[None] - crop[..., None], SIDE)[0] ** 2).sum(-1)


def examples(crops: np.ndarray, errors: np.ndarray) -> list[np.ndarray]:
    """Features, the errors to forecast, and how much each of those matters, at random numbers of rows."""
    rng, matrix, found = np.random.default_rng(0), frozen_matrix(), []
    for crop, error in zip(crops, errors, strict=True):
        y = BlockOperator(matrix=matrix, shape=(*crop.shape, 1)).measure(crop)
        for usual in np.exp(rng.uniform(np.log(5), np.log(700), DRAWS)):
            spread = gaussian_filter(rng.standard_normal(y.shape[:3]), 0.6) * rng.random()
            counts = (usual * np.exp(spread)).clip(4, 1000).astype(int)
            inputs, scale = features(y, counts, matrix)
            targets = np.log(error / (SIDE**2 - LEVELS) / np.abs(y).max() ** 2 + 1e-12) - scale[:, :, 0]
            # Levels near the rows taken decide the next round, and a flat block gets no more rows anyway.
            weights = np.exp(-(np.log(LEVELS / (1.4 * counts)) ** 2) / 3) * error / (error + 0.02)
            found.append([part.reshape(counts.size, -1) for part in (inputs, targets, weights)])
    return [np.concatenate(parts, dtype=np.float32) for parts in zip(*found, strict=True)]


def fit(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    rng, sizes = np.random.default_rng(0), (inputs.shape[1], WIDTH, WIDTH, len(LEVELS))
    network, optimiser = {}, optax.adamw(optax.cosine_decay_schedule(6e-3, STEPS), weight_decay=0.1)
    for layer, shape in enumerate(zip(sizes, sizes[1:], strict=False)):
        network[f"{layer}.kernel"] = np.float32(rng.standard_normal(shape) / shape[0] ** 0.5)
        network[f"{layer}.bias"] = np.zeros(shape[1], np.float32)
    network["2.bias"] += np.average(targets, 0, weights)
    mean, spread = inputs.mean(0), inputs.std(0)
    data = jax.device_put(((inputs - mean) / spread, targets, weights))

    def loss(network: dict, inputs: jax.Array, targets: jax.Array, weights: jax.Array) -> jax.Array:
        """Least at the mean error, and not at the mean of its logarithm. The slope decides, so it counts again."""
        miss = targets - perceptron(network, inputs)
        slopes = weights[:, 1:] * jnp.diff(miss) ** 2
        return (weights * (jnp.exp(jnp.minimum(miss, 4)) - miss)).mean() + 0.5 * slopes.mean()

    def step(state: tuple, chosen: jax.Array) -> tuple[tuple, None]:
        network, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(network, *(a[chosen] for a in data)), moments, network)
        return (optax.apply_updates(network, updates), moments), None

    batches = rng.integers(len(inputs), size=(STEPS, BATCH))
    network = jax.tree.map(np.array, jax.lax.scan(step, (network, optimiser.init(network)), batches)[0][0])
    network["0.kernel"] /= spread[:, None]
    network["0.bias"] -= mean @ network["0.kernel"]
    return network


def main(photos: str, output: str) -> None:
    pool = ScenePool(open_source(photos, "train"), as_grey, True, 0, 0.5)
    crops = draw_batch([pool], Patches(size=256, zoom=0.25), CROPS, 0, 0)[..., 0]
    safetensors.numpy.save_file(fit(*examples(crops, np.stack([block_errors(crop) for crop in crops]))), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
