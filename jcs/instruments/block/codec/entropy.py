"""A tile's integers to bytes and back.

Every probability comes from the frozen tables by integer arithmetic, so a file decodes alike on every machine.
"""

import functools
from typing import Any, NamedTuple

import constriction
import numpy as np
from jaxtyping import Float, Integer

from jcs.instruments.block.codec.tables import (
    CLASS_BITS,
    CLASS_STARTS,
    LAYOUT_ROWS,
    LAYOUTS,
    PIXELS,
    ROW_COUNTS,
    SPLITS,
    split_index,
    tables,
)

Grid = Integer[np.ndarray, "rows columns components"]
Coefficients = Integer[np.ndarray, "coefficients blocks"]

CATEGORICAL, UNIFORM = constriction.stream.model.Categorical(perfect=False), constriction.stream.model.Uniform()
# What a class counts for when it foretells others. The limit keeps weighted sums within 16 bits.
SIZES = np.minimum(CLASS_STARTS, 512).astype(np.uint16)
# Symbols go to the coder in runs whose probabilities stay in the cache.
RUN = 2**13


class Integers(NamedTuple):
    layouts: Grid
    means: Grid  # each block's first coefficient
    values: dict[int, Coefficients]  # for each layout in use, its blocks in the grid's order; the first row is zero


def encode(integers: Integers) -> bytes:
    coder, layouts = constriction.stream.queue.RangeEncoder(), integers.layouts
    _put(coder, layouts, "layout_counts", layouts_above(layouts))
    changes = mean_changes(integers.means)
    _put(coder, mean_classes := classes_of(changes), "mean_counts", layouts)
    _put_details(coder, changes, mean_classes)
    for index in range(len(SPLITS)):
        members = [(layout, integers.values[layout]) for layout in _longest_first(layouts, index)]
        classes = [classes_of(values) for _, values in members]
        if members:
            found = [contexts(layout, own) for (layout, _), own in zip(members, classes, strict=True)]
            _put(coder, _by_coefficient(classes), "value_counts", _by_coefficient(found))
        for (_, values), own in zip(members, classes, strict=True):
            _put_details(coder, values, own)
    return coder.get_compressed().astype("<u4").tobytes()


def decode(data: bytes, grid: tuple[int, int, int]) -> Integers:
    coder = constriction.stream.queue.RangeDecoder(np.frombuffer(data, "<u4").astype(np.uint32))
    layouts, above = np.empty(grid, np.int32), np.full(grid[1:], LAYOUTS)
    for row in layouts:
        row[:] = above = _get(coder, "layout_counts", above)
    changes = _get_details(coder, _get(coder, "mean_counts", layouts)).astype(np.int64)
    changes[:, 0] = changes[:, 0].cumsum(0)
    values = {}
    for index in range(len(SPLITS)):
        members = _longest_first(layouts, index)
        counts = [np.count_nonzero(layouts == layout) for layout in members]
        classes = _get_classes(coder, index, np.repeat(np.array(members, int), counts))
        for layout, count, end in zip(members, counts, np.cumsum(counts), strict=True):
            values[layout] = _get_details(coder, classes[: LAYOUT_ROWS[layout], end - count : end])
    return Integers(layouts, changes.cumsum(1), values)


def layouts_above(layouts: Grid) -> Grid:
    return np.concatenate([np.full_like(layouts[:1], LAYOUTS), layouts[:-1]])


def mean_changes(means: Grid) -> Grid:
    """From the block on the left, or in the first column from the one above."""
    changes = np.diff(means, axis=1, prepend=0)
    changes[:, 0] = np.diff(means[:, 0], axis=0, prepend=0)
    return changes


def classes_of(values: Integer[np.ndarray, "*shape"]) -> Integer[np.ndarray, "*shape"]:
    return _lookup(tuple(CLASS_STARTS)).take(np.abs(values), mode="clip")


def contexts(layout: int, classes: Coefficients) -> Coefficients:
    """Each coefficient's row of `value_counts`, from the coefficients before it."""
    index, count, sizes, known = split_index(layout), len(classes), SIZES.take(classes), tables()
    sums = np.zeros_like(sizes)
    for taps, weights in zip(known.taps[index, :count].T, known.weights[index, :count].T, strict=True):
        sums += sizes[taps] * weights[:, None]
    return _lookup(tuple(known.level_starts)).take(sums, mode="clip") + _first_contexts()[layout, :count, None]


def _get_classes(coder: Any, index: int, layouts: Integer[np.ndarray, " blocks"]) -> Coefficients:
    """`contexts` one coefficient at a time, for all the blocks of one split."""
    known, first_contexts = tables(), _first_contexts().T
    levels, classes = _lookup(tuple(known.level_starts)), np.zeros((PIXELS, len(layouts)), np.uint8)
    sizes, rows = np.zeros(classes.shape, np.uint16), LAYOUT_ROWS[layouts]
    for place in range(1, rows.max(initial=0)):
        count = np.count_nonzero(rows > place)
        sums = known.weights[index, place] @ sizes[known.taps[index, place], :count]
        found = levels.take(sums, mode="clip") + first_contexts[place].take(layouts[:count])
        classes[place, :count] = _get(coder, "value_counts", found)
        sizes[place, :count] = SIZES.take(classes[place, :count])
    return classes


def _longest_first(layouts: Grid, index: int) -> list[int]:
    return [layout for layout in np.unique(layouts)[::-1].tolist() if split_index(layout) == index]


def _by_coefficient(members: list[Coefficients]) -> Integer[np.ndarray, " values"]:
    """Coefficient 1 of every block, then coefficient 2, and so on."""
    spans = zip(ROW_COUNTS, ROW_COUNTS[1:], strict=False)
    parts = ([member[start:end] for member in members if len(member) >= end] for start, end in spans)
    return np.concatenate([members[0][:0].ravel(), *(np.hstack(part).ravel() for part in parts if part)])


def _put(coder: Any, symbols: np.ndarray, table: str, rows: np.ndarray) -> None:
    symbols, rows = symbols.ravel().astype(np.int32), rows.ravel()
    for start in range(0, len(symbols), RUN):
        coder.encode(symbols[start : start + RUN], CATEGORICAL, _shares(table).take(rows[start : start + RUN], 0))


def _get(coder: Any, table: str, rows: np.ndarray) -> np.ndarray:
    return coder.decode(CATEGORICAL, _shares(table).take(rows.ravel(), 0)).reshape(rows.shape)


def _put_details(coder: Any, values: np.ndarray, classes: np.ndarray) -> None:
    """The place within its class and the sign of each value but zero."""
    places = np.flatnonzero(classes > 0)
    values, classes = values.take(places), classes.take(places)
    details = 2 * (np.abs(values) - CLASS_STARTS.take(classes)) + (values < 0)
    coder.encode(details.astype(np.int32), UNIFORM, 2 << CLASS_BITS.take(classes))


def _get_details(coder: Any, classes: np.ndarray) -> np.ndarray:
    values, places = np.zeros(classes.shape, np.int32), np.flatnonzero(classes > 0)
    classes = classes.take(places)
    details = coder.decode(UNIFORM, 2 << CLASS_BITS.take(classes))
    values.put(places, (CLASS_STARTS.take(classes) + (details >> 1)) * (1 - 2 * (details & 1)))
    return values


@functools.cache
def _shares(table: str) -> Float[np.ndarray, "contexts symbols"]:
    """constriction scales these to 2²⁴ less their number, then adds 1 to each. The scale is 1, so nothing rounds."""
    counts = getattr(tables(), table).astype(np.int32)
    return (256 * counts - 1).reshape(-1, counts.shape[-1]).astype(np.float32)


@functools.cache
def _first_contexts() -> Integer[np.ndarray, "layouts coefficients"]:
    return tables().zones.astype(np.uint16) * np.uint16(len(tables().level_starts))


@functools.cache
def _lookup(starts: tuple[int, ...]) -> Integer[np.ndarray, " values"]:
    """For each whole number up to the last start, the span that it lies in."""
    return np.arange(len(starts), dtype=np.uint8).repeat(np.diff(starts, append=starts[-1] + 1))
