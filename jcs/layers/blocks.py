"""Square blocks of an image, and their cosine transform."""

import math

import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]
Blocks = Float[Array, "batch rows columns channels pixels"]


def to_blocks[AnyArray: (Array, np.ndarray)](x: AnyArray, size: int) -> AnyArray:
    """From (batch, height, width, channels) to (batch, rows, columns, channels, pixels)."""
    batch, height, width, channels = x.shape
    blocks = x.reshape(batch, height // size, size, width // size, size, channels).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(*blocks.shape[:4], size * size)


def from_blocks[AnyArray: (Array, np.ndarray)](blocks: AnyArray) -> AnyArray:
    batch, rows, columns, channels, pixels = blocks.shape
    size = math.isqrt(pixels)
    x = blocks.reshape(batch, rows, columns, channels, size, size).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, rows * size, columns * size, channels)


def cosines(size: int) -> Float[np.ndarray, "frequency position"]:
    """The orthonormal DCT-II."""
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def dct_matrix(block_size: int) -> Float[np.ndarray, "frequencies pixels"]:
    """The two-dimensional DCT. Its first row measures the mean."""
    return np.kron(cosines(block_size), cosines(block_size))
