"""A matrix as a lab keeps it: in a file, or as patterns for a mirror device."""

import math

import numpy as np

from jcs.config import Config
from jcs.errors import InputError
from jcs.instruments.block.operator import BlockOperator
from jcs.io.values import Values, read_values

MAX_BLOCK_SIZE = 128
# With fewer, a pattern strays further from a network's own than it accepts.
FEWEST_BITS = 6


class OwnMatrix(Config):
    matrix: Values = None
    """Your own matrix, with one row per pattern. It decides the rate and the block size, and is never learned."""


def read_matrix(source: Values) -> np.ndarray:
    """A matrix as (patterns, pixels), from that shape, its transpose, or a stack of square patterns."""
    matrix = read_values(source, (2, 3))
    if matrix.ndim == 3 and matrix.shape[1] == matrix.shape[2]:
        matrix = matrix.reshape(len(matrix), -1)
    elif matrix.ndim == 3 and matrix.shape[0] == matrix.shape[1]:
        matrix = matrix.reshape(-1, matrix.shape[2]).T
    elif matrix.ndim == 2 and is_square(len(matrix)):
        most_patterns = matrix.shape[1] * (2 if is_square(matrix.shape[1]) else 1)  # a pair for each pixel
        matrix = matrix.T if len(matrix) > most_patterns else matrix
    if matrix.ndim == 2 and matrix.shape[1] > MAX_BLOCK_SIZE**2:
        raise InputError(f"the matrix has {matrix.shape[1]} columns; the limit is {MAX_BLOCK_SIZE}² pixels per block")
    return BlockOperator.from_matrix(matrix, (1, 1, 1)).matrix


def is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def mirror_patterns(matrix: np.ndarray, bits: int = 8) -> np.ndarray:
    """(2 x rows, side, side) grey levels: each row's positive part, then its negative."""
    if not FEWEST_BITS <= bits <= 16:
        raise InputError(f"bits must be from {FEWEST_BITS} to 16, not {bits}")
    levels = np.round(matrix / np.abs(matrix).max(1, keepdims=True) * (2**bits - 1))
    side = math.isqrt(matrix.shape[1])
    return np.stack([levels, -levels], 1).clip(0).reshape(-1, side, side).astype(np.uint8 if bits <= 8 else np.uint16)
