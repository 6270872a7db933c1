"""Sensing matrices, one row a measurement, over square blocks read row by row."""

import functools

import numpy as np
from jaxtyping import Float

Matrix = Float[np.ndarray, "rows pixels"]


def gaussian_matrix(rows: int, block_size: int, seed: int = 0) -> Matrix:
    """SSM-Net's start: rows of about unit norm."""
    return np.random.default_rng(seed).standard_normal((rows, block_size**2), np.float32) / block_size


def pca_matrix(rows: int, blocks: Float[np.ndarray, "count pixels"]) -> Matrix:
    """The leading principal directions of these blocks: the best matrix for a linear decoder."""
    _, directions = np.linalg.eigh(blocks.T.astype(np.float64) @ blocks)
    return directions[:, ::-1][:, :rows].T.astype(np.float32)


def cosines(size: int) -> Float[np.ndarray, "frequency position"]:
    """The orthonormal DCT-II."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


@functools.cache
def dct_matrix(block_size: int) -> Matrix:
    """The two-dimensional DCT, slowest patterns first, so that its first rows suit any rate."""
    basis = cosines(block_size)
    matrix = np.kron(basis, basis)[np.argsort(_squared_frequencies(block_size), kind="stable")]
    matrix.flags.writeable = False
    return matrix


def natural_deviations(block_size: int) -> Float[np.ndarray, " pixels"]:
    """How strong each row of `dct_matrix` is in photographs, relative to the others: about 1 / frequency."""
    squared = np.sort(_squared_frequencies(block_size))
    return np.where(squared > 0, np.maximum(squared, 1) ** -0.6, 8).astype(np.float32)


def _squared_frequencies(block_size: int) -> np.ndarray:
    return np.add.outer(np.arange(block_size) ** 2, np.arange(block_size) ** 2).ravel()
