"""Adaptive sensing: rows are given out in rounds, to the blocks where earlier readings say that they gain most."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Integer
from numpy.typing import ArrayLike

from jcs.errors import InputError
from jcs.instruments.block.components import Mixing, principal_components
from jcs.instruments.block.forecast import LEVELS, SIDE, Counts, GridReadings, forecast
from jcs.instruments.block.matrices import Matrix, frozen_matrix
from jcs.instruments.block.operator import BlockOperator
from jcs.io.checks import check_size, check_values
from jcs.measurement import Measurement
from jcs.operators.base import Shape

PIXELS = SIDE**2
# The share of all readings that has been taken after each round but the first.
ROUNDS = (0.32, 0.45, 0.6, 0.75, 0.88, 1.0)
# The first round's, for one channel. With fewer rows than these a block tells nothing of itself.
FIRST_SHARE, FEWEST_ROWS = 0.2, 4
# A forecast is trusted up to this many times the rows that it was made from.
GROWTH = 2.0
# Rows are given out in runs between these counts.
RUNS = np.unique(np.rint(np.geomspace(1, PIXELS, 100))).astype(int)
# A measurement keeps a multiple of this many rows of the matrix, so that few shapes are compiled.
ROW_UNIT = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """One round. Reading i is `matrix[pattern[i]]` applied to the block at `row[i]`, `column[i]`.

    With several channels, it is the sum of their readings weighted by `mixing[component[i]]`.
    """

    row: Integer[np.ndarray, " readings"]
    column: Integer[np.ndarray, " readings"]
    component: Integer[np.ndarray, " readings"]
    pattern: Integer[np.ndarray, " readings"]
    matrix: Matrix
    mixing: Mixing


Read = Callable[[Request], ArrayLike]


def measure_adaptively(
    read: Read, size: tuple[int, int], rate: float = 0.1, *, channels: int = 1, noise: float | None = None
) -> Measurement:
    """Run adaptive sensing's rounds on your own camera, with ssmnet-fast's patterns.

    Args:
        read: Takes the readings that a `Request` asks for, and returns them in its order, in any fixed units.
        size: The image's height and width. Patterns cover whole blocks of 32 x 32 pixels.
        rate: Readings per pixel and channel, over all the rounds.
        channels: How many colours or bands the camera tells apart.
        noise: A reading's standard deviation. Default: `reconstruct` estimates it.

    >>> blocks = np.eye(64).reshape(2, 32, 2, 32).swapaxes(1, 2).reshape(2, 2, 1024)
    >>> def read(request):
    ...     return (blocks[request.row, request.column] * request.matrix[request.pattern]).sum(1)
    >>> counts = measure_adaptively(read, (64, 64), rate=0.125).operator.rows_used
    >>> int(counts.sum()), bool(counts[0, 0] > counts[0, 1])
    (512, True)
    """
    if not 0 < rate <= 1:
        raise InputError(f"rate must be above 0 and at most 1, not {rate}")
    if len(size) != 2 or not all(isinstance(n, int | np.integer) and n > 0 for n in (*size, channels)):
        raise InputError(f"give a height, a width and a number of channels from 1 up, not {size} and {channels}")
    if noise is not None and not 0 <= noise < float("inf"):
        raise InputError(f"noise must be zero or more, not {noise}")
    check_size(shape := (int(size[0]), int(size[1]), int(channels)))
    y, operator = take_rounds(read, shape, max(1, int(rate * PIXELS + 1e-9)), frozen_matrix())
    return Measurement(
        y, operator.replace(variance=(noise or 0) ** 2, padding="constant"), noise_known=noise is not None
    )


def take_rounds(
    read: Read, shape: Shape, rows: int, matrix: Matrix, mixing: Mixing | None = None
) -> tuple[GridReadings, BlockOperator]:
    """Take `rows` readings per block and channel on average. Unless it is given, the first round sets the mixing."""
    operator = first_round(shape, rows, matrix)
    y, counts = np.zeros(operator.reading_shape, np.float32), operator.rows_used

    def take(before: Counts, after: Counts, mixing: Mixing) -> None:
        places = np.nonzero((before[..., None] <= np.arange(after.max())) & (np.arange(after.max()) < after[..., None]))
        if len(places[0]):
            y[places] = _checked(read(Request(*places, matrix, mixing)), len(places[0]))  # type: ignore[call-arg]

    take(0 * counts, counts, np.eye(shape[2], dtype=np.float32))
    first = y[..., : counts.max()]
    mixing = principal_components(detail_moments(first)) if mixing is None else mixing
    first[:] = mixing @ first
    for share in ROUNDS if rows >= FEWEST_ROWS else ():
        if (extra := round(share * rows * counts.size) - int(counts.sum())) > 0:
            before, counts = counts, _given_out(forecast(y, counts, matrix), counts, extra)
            take(before, counts, mixing)
    kept = -(-int(counts.max()) // ROW_UNIT) * ROW_UNIT
    operator = operator.replace(matrix=matrix[:kept], rows_used=counts, mixing=mixing if shape[2] > 1 else None)
    return np.ascontiguousarray(y[..., :kept]), operator


def first_round(shape: Shape, rows: int, matrix: Matrix) -> BlockOperator:
    """Every block alike. More channels get fewer rows each, as most of their components will need no more."""
    operator = BlockOperator(matrix=matrix, shape=shape, orthonormal=True)
    count = min(rows, max(FEWEST_ROWS, round(FIRST_SHARE * rows / shape[2] ** 0.5)))
    return operator.replace(rows_used=np.full(operator.reading_shape[:3], count, np.int16))


def detail_moments(y: GridReadings) -> Float[np.ndarray, "channels channels"]:
    """Of the readings past the mean. Later ones are smaller, and are weighted up as they tell more of fine detail."""
    samples = (y * np.sqrt(np.arange(y.shape[3]))).swapaxes(2, 3).reshape(-1, y.shape[2])
    return samples.T @ samples


def _given_out(log_errors: Float[np.ndarray, "rows columns channels levels"], counts: Counts, extra: int) -> Counts:
    """The counts after `extra` more rows have gone to the runs that lower the error most per row."""
    between = np.array([np.interp(np.log(RUNS), np.log(LEVELS), level) for level in np.eye(len(LEVELS))])
    errors = np.exp(log_errors.reshape(-1, len(LEVELS)) @ between) * (PIXELS - RUNS)
    # Made to fall, so that a block's runs are taken in order.
    gains = np.maximum.accumulate((-np.diff(errors) / np.diff(RUNS))[:, ::-1], 1)[:, ::-1]
    have = counts.reshape(-1, 1)
    gains = np.where(RUNS[1:] <= GROWTH * have + FEWEST_ROWS, gains, gains * 1e-4)
    lengths = (RUNS[1:] - np.maximum(RUNS[:-1], have)).clip(0)
    blocks, runs = np.nonzero(lengths)
    best = np.lexsort((runs, -gains[blocks, runs]))
    taken = np.diff(np.minimum(np.cumsum(lengths[blocks, runs][best]), extra), prepend=0)
    return counts + np.bincount(blocks[best], taken, counts.size).astype(np.int16).reshape(counts.shape)


def _checked(values: ArrayLike, count: int) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (count,):
        raise InputError(f"{count} readings were asked for, and read returned shape {values.shape}: give one for each")
    check_values(values)
    return values
