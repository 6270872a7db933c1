"""Rotations of a block's readings that make them sparse.

Each row of the sensing matrix blends many cosines, so that readings are all about as large as their neighbours, and
costly to code. Within the span of the leading rows we take the orthonormal basis that is nearest to as many cosines.
"""

import functools

import numpy as np
from jaxtyping import Float

from jcs.instruments.block.codec.tables import LAYOUT_ROWS, PIXELS, SIDE, SPLITS, split_index, tables
from jcs.instruments.block.matrices import Matrix, frozen_matrix
from jcs.layers.blocks import cosines

Blocks = Float[np.ndarray, "blocks pixels"]


def cosine_transform(blocks: Blocks, split: int) -> Blocks:
    """The DCT of each of split² squares, interleaved so that frequency grows down and across.

    The squares' means get a DCT of their own, so the first coefficient measures the block's mean.
    """
    basis, corner = _interleaved_cosines(split), cosines(split)
    spectra = basis @ (blocks.reshape(-1, SIDE) @ basis.T).reshape(-1, SIDE, SIDE)
    spectra[:, :split, :split] = corner @ spectra[:, :split, :split] @ corner.T
    return spectra.reshape(-1, PIXELS)


@functools.cache
def rotation(layout: int) -> Float[np.ndarray, "coefficients readings"]:
    """The orthogonal factor of the polar decomposition of (cosines · rowsᵀ), which unlike an eigenbasis is unique."""
    index, count = split_index(layout), LAYOUT_ROWS[layout]
    overlaps = cosine_transform(frozen_matrix()[:count], SPLITS[index])[:, tables().order[index, :count]].T
    if count == PIXELS:  # orthogonal as it is
        return np.ascontiguousarray(overlaps)
    overlaps = overlaps.astype(np.float64)
    squares, directions = np.linalg.eigh(overlaps.T @ overlaps)
    return (overlaps @ (directions / np.sqrt(squares)) @ directions.T).astype(np.float32)


@functools.cache
def rotated_rows(layout: int) -> Matrix:
    """Measures and rotates in one product."""
    return rotation(layout) @ frozen_matrix()[: LAYOUT_ROWS[layout]]


@functools.cache
def _interleaved_cosines(split: int) -> Float[np.ndarray, "frequency position"]:
    by_square = np.kron(np.eye(split, dtype=np.float32), cosines(SIDE // split))
    return by_square.reshape(split, -1, SIDE).swapaxes(0, 1).reshape(SIDE, SIDE)
