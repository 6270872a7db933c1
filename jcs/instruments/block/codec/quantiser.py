"""From a tile's components to integers, with each block's rows chosen from the block itself; and back to readings."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Integer

from jcs.instruments.block.codec.entropy import Grid, Integers, classes_of, contexts
from jcs.instruments.block.codec.rotations import Blocks, cosine_transform, rotated_rows, rotation
from jcs.instruments.block.codec.tables import CLASS_BITS, LAYOUT_ROWS, PIXELS, ROW_COUNTS, SIDE, SPLITS, tables
from jcs.operators.base import Window

# Errors are in squared steps. These constants steer the encoder alone, and were tuned on validation photographs.
# A kept coefficient t costs about COST · log(1 + t² / COST) + ZERO_COST in error and bits, and a dropped one t².
COST, KNEE, ZERO_COST = 0.2, 0.2, 0.01
KEEP = 0.75
# The error that one bit is worth.
BIT_WORTH = 0.09
# A first guess rounds magnitudes up from this fraction.
ROUNDING = 0.62
# No coefficient is more steps than this, so that differences between means still have a class.
LARGEST = 2**21
# Blocks are judged this many at a time, which stay in the cache.
RUN = 64
# The standard deviation, in steps, of the noise that a model is told of.
NOISE = 0.13


class Quantised(NamedTuple):
    step: float
    integers: Integers

    def readings(self, blocks: Window) -> tuple[Float[np.ndarray, "rows columns components 1024"], Grid]:
        """Those of a part of the grid, by the frozen matrix, and how many each block has."""
        layouts, means, values = self.integers
        wanted = np.zeros(layouts.shape, bool)
        wanted[blocks] = True
        y = np.zeros((*layouts[blocks].shape, PIXELS), np.float32)
        for layout in np.unique(layouts[blocks]).tolist():
            own = values[layout][:, wanted[layouts == layout]].T.astype(np.float32)
            y[layouts[blocks] == layout, : own.shape[1]] = own @ rotation(layout)
        y[..., 0] = means[blocks]
        return y * np.float32(self.step), LAYOUT_ROWS[layouts[blocks]]


def quantise(
    components: Float[np.ndarray, "rows columns components 1024"],
    step: float,
    shares: Float[np.ndarray, "..."] | float = 1.0,
) -> Quantised:
    """Trailing components that come out as zero are left out.

    `shares` says how much of each block lies within the scene: errors in padding do not count.
    """
    grid, blocks = components.shape[:3], components.reshape(-1, PIXELS)
    step = float(np.float32(max(step, SIDE * max(blocks.max(), -blocks.min()) / LARGEST)))
    blocks = blocks * np.float32(1 / step)
    means = np.rint(blocks @ np.full(PIXELS, 1 / SIDE, np.float32)).astype(np.int32).reshape(grid)
    layouts = _choose_layouts(blocks, np.broadcast_to(shares, grid).astype(np.float32).ravel()).reshape(grid)
    count = 1 + np.flatnonzero(means.any((0, 1)) | layouts.any((0, 1))).max(initial=0)
    layouts[..., count:] = -1
    values = {
        layout: _rounded(layout, rotated_rows(layout) @ blocks[layouts.ravel() == layout].T)
        for layout in np.unique(layouts[..., :count]).tolist()
    }
    return Quantised(step, Integers(layouts[..., :count], means[..., :count], values))


def _choose_layouts(blocks: Blocks, shares: Float[np.ndarray, " blocks"]) -> Integer[np.ndarray, " blocks"]:
    """Cosines stand in for the rotated rows, as they are far quicker to take."""
    layouts = np.empty(len(blocks), np.int32)
    for start in range(0, len(blocks), RUN):
        run, costs = slice(start, start + RUN), []
        for index, split in enumerate(SPLITS):
            energy = np.square(cosine_transform(blocks[run], split))
            kept = _kept(index)
            coded = np.log(1 + energy * np.float32(1 / KNEE)) @ kept
            costs.append(COST * coded + ZERO_COST * kept.sum(0) + KEEP * shares[run, None] * (energy @ _dropped(index)))
        layouts[run] = np.hstack(costs).argmin(1)
    return np.where(LAYOUT_ROWS[layouts] == 1, 0, layouts)


def _rounded(layout: int, coefficients: Float[np.ndarray, "coefficients blocks"]) -> Integer[np.ndarray, "..."]:
    """Rounds up only where the smaller error is worth the bits, as a first guess of the neighbours has them."""
    coefficients[0] = 0
    sizes = np.abs(coefficients)
    guess = (sizes + np.float32(1 - ROUNDING)).astype(np.int32)
    if BIT_WORTH:
        guess *= sizes > _thresholds().take(contexts(layout, classes_of(guess)))
    return np.copysign(guess, coefficients).astype(np.int32)


@functools.cache
def _thresholds() -> Float[np.ndarray, " contexts"]:
    """The magnitude from which 1 is better than 0."""
    counts = tables().value_counts.reshape(-1, len(CLASS_BITS))
    return np.minimum(0.5 + BIT_WORTH / 2 * (1 + np.log2(counts[:, 0] / counts[:, 1])), 1.5).astype(np.float32)


@functools.cache
def _kept(index: int) -> Float[np.ndarray, "cosines row_counts"]:
    """1 where that many rows keep the cosine. The mean is always kept, so it does not count."""
    places = np.argsort(tables().order[index])[:, None]
    return ((places > 0) & (places < np.array(ROW_COUNTS))).astype(np.float32)


@functools.cache
def _dropped(index: int) -> Float[np.ndarray, "cosines row_counts"]:
    return _kept(index)[:, -1:] - _kept(index)
