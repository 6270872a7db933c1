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
    return as_matrix(read_values(source, (2, 3)))


def as_stack(stored: np.ndarray, size: tuple[int, int] | None) -> np.ndarray | None:
    """As (pages, height, width), if the patterns can cover a whole image of this size, or a square one."""
    if stored.ndim == 3:
        is_square_last = stored.shape[0] == stored.shape[1] != stored.shape[2]
        stack = (
            np.moveaxis(stored, 2, 0)
            if size == stored.shape[:2] != stored.shape[1:] or not size and is_square_last
            else stored
        )
        return stack if size in (None, stack.shape[1:]) else _without_enlargement(stack, size)  # type: ignore[arg-type]
    for matrix in (stored, stored.T):
        height, width = size or (math.isqrt(matrix.shape[1]),) * 2
        if min(height, width) > 0 and height * width == matrix.shape[1] >= len(matrix) / 2:
            return matrix.reshape(-1, height, width)
    return None


def _without_enlargement(stack: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
    """Pages that give each pixel a square of mirrors, with one of each."""
    scale = stack.shape[1] // max(size[0], 1)
    if not scale or stack.shape[1:] != (scale * size[0], scale * size[1]):
        return None
    small = stack[:, ::scale, ::scale]
    is_even = (
        np.array_equal(few.repeat(scale, 0).repeat(scale, 1), all_) for few, all_ in zip(small, stack, strict=True)
    )
    return small if all(is_even) else None


def as_matrix(matrix: np.ndarray) -> np.ndarray:
    if matrix.ndim == 3 and matrix.shape[1] == matrix.shape[2]:
        matrix = matrix.reshape(len(matrix), -1)
    elif matrix.ndim == 3 and matrix.shape[0] == matrix.shape[1]:
        matrix = matrix.reshape(-1, matrix.shape[2]).T
    elif matrix.ndim == 2 and is_square(len(matrix)):
        most_patterns = matrix.shape[1] * (2 if is_square(matrix.shape[1]) else 1)  # a pair for each pixel
        matrix = matrix.T if len(matrix) > most_patterns else matrix
    if matrix.ndim == 2 and matrix.shape[1] > MAX_BLOCK_SIZE**2:
        raise InputError(
            f"the matrix has {matrix.shape[1]} columns; the limit is {MAX_BLOCK_SIZE}² pixels per block, except for "
            "Hadamard or cosine patterns over the whole image: see --basis"
        )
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
