"""Sensing matrices, one row per measurement, over square blocks read row by row."""

import functools
import math
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8
from safetensors import safe_open

from jcs.layers.blocks import cosines

Matrix = Float[np.ndarray, "rows pixels"]


def gaussian_matrix(rows: int, block_size: int, seed: int = 0) -> Matrix:
    """SSM-Net's start: rows of about unit norm."""
    return np.random.default_rng(seed).standard_normal((rows, block_size**2), np.float32) / block_size


def pca_matrix(rows: int, blocks: Float[np.ndarray, "count pixels"]) -> Matrix:
    """The leading principal directions of these blocks: the best matrix for a linear decoder."""
    _, directions = np.linalg.eigh(blocks.T.astype(np.float64) @ blocks)
    return directions[:, ::-1][:, :rows].T.astype(np.float32)


@functools.lru_cache(8)
def graded_matrix(rows: int, block_size: int) -> Matrix:
    """Orthonormal rows from coarse to fine, so that the leading ones suit any rate. The first is the mean.

    Each row is a random blend of the slowest cosines that earlier rows left over. That costs a linear decoder
    a little against the plain DCT, and lets a network recover detail beyond the cut-off. Model files depend on
    these exact values: NumPy has frozen RandomState's stream.
    """
    count, speeds = block_size**2 - 1, np.arange(block_size) ** 1.25
    order = np.argsort(np.add.outer(speeds, speeds).ravel().round(9), kind="stable")
    blends = np.random.RandomState(0).standard_normal((rows - 1, count)) * np.arange(1, count + 1) ** -2.5
    amounts = np.zeros((rows, count + 1))
    amounts[0, 0], amounts[1:, order[1:]] = 1, _orthonormal_in_order(blends)
    basis = cosines(block_size).astype(np.float64)
    matrix = (basis.T @ amounts.reshape(rows, block_size, block_size) @ basis).reshape(rows, -1).astype(np.float32)
    matrix.flags.writeable = False
    return matrix


def nested_matrix(rows: int, pattern: Matrix) -> Matrix:
    """The leading rows of a learned pattern, made orthonormal in order. The first is the mean; graded ones follow."""
    return _nested_matrix(rows, math.isqrt(pattern.shape[1]), np.asarray(pattern[1:rows], np.float32).tobytes())


@functools.lru_cache(8)
def _nested_matrix(rows: int, block_size: int, learned: bytes) -> Matrix:
    given = np.frombuffer(learned, np.float32).reshape(-1, block_size**2)
    rest = graded_matrix(rows, block_size)[1 + len(given) :] if rows > 1 + len(given) else given[:0]
    matrix = _orthonormal_in_order(np.vstack([np.ones(block_size**2), given, rest])).astype(np.float32, order="C")
    matrix.flags.writeable = False
    return matrix


@functools.cache
def frozen_matrix() -> Matrix:
    """All the rows of ssmnet-fast's matrix, which never changes."""
    pattern = _frozen_pattern()
    return nested_matrix(pattern.shape[1], pattern / np.linalg.norm(pattern, axis=1, keepdims=True))


def frozen_matrix_checksum() -> int:
    return zlib.crc32(_frozen_pattern().tobytes())


@functools.cache
def _frozen_pattern() -> Int8[np.ndarray, "rows pixels"]:
    with safe_open(Path(__file__).parents[2] / "weights" / "ssmnet-fast.safetensors", "numpy") as file:
        return file.get_tensor("instrument.pattern")


def differentiable_nested_matrix(pattern: Float[Array, "rows pixels"]) -> Float[Array, "rows pixels"]:
    """All of `nested_matrix`'s learned rows, inside jit. Cholesky's gradient is much cheaper than QR's."""
    rows = pattern.at[0].set(1)
    factor = jnp.linalg.cholesky(jnp.matmul(rows, rows.T, precision="highest"))
    return jax.scipy.linalg.solve_triangular(factor, rows, lower=True)


def _orthonormal_in_order(rows: Matrix) -> Matrix:
    directions, triangle = np.linalg.qr(rows.T)
    return (directions * np.sign(np.diag(triangle))).T


def natural_variances(block_size: int) -> Float[np.ndarray, "down across"]:
    """How strong each pair of cosines is in photographs, relative to the others."""
    squared = np.add.outer(np.arange(block_size) ** 2, np.arange(block_size) ** 2)
    return np.where(squared > 0, np.maximum(squared, 1) ** -1.2, 16).astype(np.float32)
