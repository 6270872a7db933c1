"""How much like a picture a block camera's values are, under each way of reading them."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jcs.instruments.block.matrices import natural_variances
from jcs.layers.blocks import cosines
from jcs.operators.noise_floor import falling_spectra, likeliest_noise

# The leading patterns and some of the blocks are enough to judge by.
MOST_PATTERNS, MOST_BLOCKS = 384, 1024
# Noise levels to allow for, as shares of the median variance that a picture gives the values.
NOISE_SHARES = (1e-3, 0.1, 1, 10)


class Explanation(NamedTuple):
    surprise: float  # the negative log-likelihood per value, in nats
    blocks: Float[np.ndarray, "count side side"]  # the likeliest ones


def explain(values: Float[np.ndarray, "blocks patterns"], matrix: np.ndarray) -> Explanation:
    """Under a photograph's falling spectrum, with the contrast and the noise that suit the values best."""
    side = math.isqrt(matrix.shape[1])
    values, basis, spread = values[:MOST_BLOCKS, :MOST_PATTERNS], cosines(side), natural_variances(side) ** 0.5
    shaped = (basis @ matrix[:MOST_PATTERNS].reshape(-1, side, side) @ basis.T * spread).reshape(values.shape[1], -1)
    shaped = shaped.astype(np.float64)
    powers, directions = np.linalg.eigh(shaped @ shaped.T)
    amounts = values @ directions
    typical = np.median(powers[powers > 1e-9 * powers[-1]])

    def surprise(variances: np.ndarray) -> float:
        return 0.5 * float(np.log(np.mean(amounts**2 / variances) + 1e-300) + np.log(variances).mean())

    variances = min((powers.clip(0) + share * typical for share in NOISE_SHARES), key=surprise)
    spectra = ((amounts / variances) @ directions.T @ shaped).reshape(-1, side, side) * spread
    return Explanation(surprise(variances), basis.T @ spectra @ basis)


def noise_floor(values: Float[np.ndarray, "blocks patterns"], matrix: np.ndarray) -> float:
    side = math.isqrt(matrix.shape[1])
    values, basis = values[:: -(-4 * len(values) // MOST_BLOCKS)], cosines(side)
    rows = (basis @ matrix.reshape(-1, side, side) @ basis.T).reshape(matrix.shape).astype(np.float64)
    covariances = (np.linalg.eigh(rows * spectrum.ravel() @ rows.T) for spectrum in falling_spectra(side, side))
    return likeliest_noise((values @ directions, powers) for powers, directions in covariances)


def seams(blocks: Float[np.ndarray, "rows columns side side"]) -> float:
    """The mean jump across the borders between blocks."""
    jumps = blocks[1:, :, 0] - blocks[:-1, :, -1], blocks[:, 1:, :, 0] - blocks[:, :-1, :, -1]
    return float(np.concatenate([np.abs(jump).ravel() for jump in jumps]).mean())
