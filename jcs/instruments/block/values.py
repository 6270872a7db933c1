"""A block camera's bare values, as a measurement."""

import functools

import numpy as np

from jcs.errors import InputError, announce, warn
from jcs.instruments.block.operator import BlockOperator
from jcs.instruments.block.patterns import OwnMatrix, as_matrix, as_stack, is_square
from jcs.instruments.block.plausibility import MOST_BLOCKS, explain, seams
from jcs.instruments.reader import Reader
from jcs.instruments.single_pixel.recognition import Recognised, recognise
from jcs.io.values import Values, read_values
from jcs.measurement import Measurement, SceneInfo

# One way of reading the values is clearly likelier than another if it saves this many nats per value.
CLEARLY_LIKELIER = 0.1
# Fewer values, or fewer blocks, tell too little.
FEWEST_VALUES, FEWEST_BLOCKS = 200, 9


class BlockValues(Reader, OwnMatrix):
    size: tuple[int, int] | None = None
    """The image's height and width. Default: one block, or the grid of blocks that the values have."""
    column_major: bool = False
    """Pixels in a block, and blocks in the image, run column by column, as in MATLAB."""

    def measurement(self, values: Values) -> Measurement:
        y = read_values(values, (1, 2, 3, 4), "--variable").astype(np.float64)
        if (whole := self._whole_image) and self._is_one_image(y, pages := len(whole.pages)):
            return whole.measurement(self._less_dark(y, pages).reshape(pages, -1), self.noise)
        y = self._less_dark(y, len(self._matrix))
        operator = BlockOperator.from_matrix(self._matrix, (1, 1, 1))
        size = self.size or _implied_size(y, operator)
        if min(size) < 1:
            raise InputError(f"the size must be positive, not {size}")
        rows, columns = (-(-length // operator.block_size) for length in size)
        y = _on_grid(y, rows, columns, len(operator.matrix), self.column_major)

        matrix = _oriented(operator.matrix, y)
        if self.column_major:
            matrix = matrix.reshape(len(matrix), operator.block_size, -1).mT.reshape(matrix.shape)
        shape, variance = (size[0], size[1], y.shape[2]), (self.noise or 0) ** 2
        operator = BlockOperator.from_matrix(matrix, shape, variance=variance, padding="constant")
        _check_plausible(y, operator)
        # Signed patterns may as well have measured a signed scene.
        is_light = matrix.min() >= 0 and y.min() >= -0.1 * y.max()
        source = SceneInfo(bounds=(0 if is_light else None, None))
        return Measurement(y.astype(np.float32), operator, source, noise_known=self.noise is not None)

    @functools.cached_property
    def _stored(self) -> np.ndarray:
        if self.matrix is None:
            raise InputError("bare values need their patterns: pass --matrix or --basis")
        return read_values(self.matrix, (2, 3))

    @functools.cached_property
    def _matrix(self) -> np.ndarray:
        return as_matrix(self._stored)

    @functools.cached_property
    def _whole_image(self) -> Recognised | None:
        """The patterns as a single-pixel camera's, if they are."""
        step = -1 if self.column_major else 1
        stack = as_stack(self._stored, None if self.size is None else tuple(self.size)[::step])  # type: ignore[arg-type]
        return None if stack is None else recognise(stack.mT if self.column_major else stack)

    def _is_one_image(self, y: np.ndarray, pages: int) -> bool:
        """Without a size, a table's columns could be blocks as well as channels."""
        return y.size == pages or self.size is not None and y.ndim == 2 and len(y) == pages

    def _less_dark(self, y: np.ndarray, patterns: int) -> np.ndarray:
        """The dark may also be one value per pattern, for every block."""
        if self.dark is not None and y.size > patterns:
            dark = read_values(self.dark, (1, 2, 3, 4, 5))
            if dark.shape == (patterns,):
                if y.ndim == 1:
                    return y - np.resize(dark, y.shape)
                return y - (dark if y.shape[-1] == len(dark) else dark[:, None])
        return y - self.dark_frame(y.shape)


def block_measurement(
    values: Values,
    matrix: Values,
    size: tuple[int, int] | None = None,
    *,
    noise: float | None = None,
    dark: Values = None,
    column_major: bool = False,
) -> Measurement:
    """A block camera's bare values as a measurement, in their own units.

    Args:
        values: A file or an array: (block rows, block columns, [channels,] patterns), (blocks, patterns), its
            transpose, or flat.
        matrix: A file or an array: (patterns, pixels), its transpose, or a stack of square patterns.
        size: The image's height and width. Whatever lay outside the image must have been dark or unlit.
        noise: The values' standard deviation. Default: `reconstruct` estimates it.
        dark: What the detector reads with no light: one level, one value per pattern, or one per value.
        column_major: Pixels in a block, and blocks in the image, run column by column.

    >>> block_measurement(np.ones((2, 3)), np.eye(4)[:3], size=(2, 4)).operator.shape
    (2, 4, 1)
    """
    return BlockValues(matrix=matrix, size=size, noise=noise, dark=dark, column_major=column_major).measurement(values)


def _implied_size(y: np.ndarray, operator: BlockOperator) -> tuple[int, int]:
    side, patterns = operator.block_size, len(operator.matrix)
    if y.ndim < 3 and y.size != patterns:
        raise InputError(f"these {y.size} values are not one block of {patterns} patterns: pass --size HEIGHT WIDTH")
    return (y.shape[0] * side, y.shape[1] * side) if y.ndim >= 3 else (side, side)


def _oriented(matrix: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A square matrix's shape cannot tell whether its rows or its columns are the patterns. The values can."""
    if matrix.shape[0] != matrix.shape[1] or not is_square(len(matrix)) or np.array_equal(matrix, matrix.T):
        return matrix
    values = y.reshape(-1, len(matrix))
    if explain(values, matrix.T).surprise < explain(values, matrix).surprise - CLEARLY_LIKELIER:
        announce("the values fit the matrix only when it is transposed, so its columns are taken as the patterns")
        return np.ascontiguousarray(matrix.T)
    return matrix


def _check_plausible(y: np.ndarray, operator: BlockOperator) -> None:
    """Any values can be explained by some image, so the residual would not show a wrong matrix or order."""
    planes, operator, _ = operator.canonical(y[None])
    grid = planes[0, :, :, 0]
    grid = grid[:, : MOST_BLOCKS // 4]
    grid = grid[: MOST_BLOCKS // grid.shape[1]]
    values = grid.reshape(-1, grid.shape[2])
    if values.size < FEWEST_VALUES or not np.ptp(values):
        return
    found = explain(values, operator.matrix)
    shuffled = explain(np.random.default_rng(0).permutation(values, axis=1), operator.matrix)
    if found.surprise > shuffled.surprise - CLEARLY_LIKELIER / 2:
        warn(
            "the values look like noise to this matrix: check that it is the right one, is not transposed, and has "
            "its patterns in the values' order"
        )
    elif len(values) >= FEWEST_BLOCKS:
        blocks = found.blocks.reshape(*grid.shape[:2], *found.blocks.shape[1:])
        others = [blocks.mT, blocks.reshape(grid.shape[1], -1, *blocks.shape[2:]).swapaxes(0, 1).mT]
        if min(map(seams, others)) < 0.8 * seams(blocks):
            warn("the blocks would join better with their pixels in the other order: check --column-major")


def _on_grid(y: np.ndarray, rows: int, columns: int, patterns: int, column_major: bool) -> np.ndarray:
    blocks = rows * columns
    if y.shape == (blocks, patterns) == (patterns, blocks):
        raise InputError(
            f"there are {blocks} blocks and as many patterns, so a row could be either: save the values as "
            "one column, block after block"
        )
    if y.shape == (patterns, blocks):
        y = y.T
    if y.shape in ((blocks * patterns,), (blocks, patterns)):
        y = y.reshape(columns, rows, -1).swapaxes(0, 1) if column_major else y.reshape(rows, columns, -1)
    if y.ndim < 3 or (*y.shape[:2], y.shape[-1]) != (rows, columns, patterns):
        raise InputError(
            f"the values have shape {y.shape}, but {rows} x {columns} blocks of {patterns} patterns give "
            f"({blocks}, {patterns}): check --size and --matrix"
        )
    return y.reshape(rows, columns, -1, patterns)
