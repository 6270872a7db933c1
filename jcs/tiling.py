"""Covering a scene with overlapping tiles of one size, and blending their results."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from jcs.operators.base import Window


def cover(size: Sequence[int], tile: Sequence[int], overlap: int, unit: int = 1) -> list[Window]:
    """Evenly spread windows that start at multiples of `unit`. A tile larger than the scene overhangs it."""

    def spans(length: int, side: int) -> list[slice]:
        spare = max(0, length - side) // unit
        stride = max(1, (side - min(overlap, side // 2)) // unit)
        starts = np.linspace(0, spare, -(-spare // stride) + 1).round().astype(int) * unit
        return [slice(start, start + side) for start in starts.tolist()]

    return [(rows, columns) for rows in spans(size[0], tile[0]) for columns in spans(size[1], tile[1])]


def blend(
    tiles: Iterable[Float[np.ndarray, "rows columns channels"]],
    windows: Sequence[Window],
    shape: Sequence[int],
    overlap: int,
) -> Float[np.ndarray, "height width channels"]:
    """A weighted mean in which each tile fades out towards its edges, where it is least sure."""

    def fade(side: int) -> np.ndarray:
        distance = np.minimum(np.arange(side), np.arange(side)[::-1]) + 0.5
        return np.minimum(distance / overlap, 1).astype(np.float32) ** 3

    total, weights = np.zeros(shape, np.float32), np.zeros((*shape[:2], 1), np.float32)
    for tile, window in zip(tiles, windows, strict=True):
        inside = tuple(map(slice, total[window].shape[:2]))
        weight = np.outer(fade(tile.shape[0]), fade(tile.shape[1]))[inside][..., None]
        total[window] += tile[inside] * weight
        weights[window] += weight
    return np.divide(total, weights, out=total)
