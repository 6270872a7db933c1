"""A lab's block or single-pixel camera: bare measured values in, and patterns for a mirror device out."""

from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.instruments import BlockCamera
from jcs.instruments.block import read_matrix
from jcs.lab.values import Values, read_values
from jcs.measurement import Measurement, SceneInfo
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import BlockOperator

# With fewer, a pattern strays further from the network's own than `BlockNetwork.accept` allows.
FEWEST_BITS = 6


def block_measurement(
    values: Values,
    matrix: str | Path | np.ndarray,
    size: tuple[int, int] | None = None,
    *,
    noise: float = 0.0,
    column_major: bool = False,
) -> Measurement:
    """Values as (block rows, block columns, [channels,] patterns), (blocks, patterns), its transpose, or flat.

    `size` is the image's height and width. Pixels in a block, and blocks in the image, run row by row, or
    column by column with `column_major`. Whatever lay outside the image must have been dark or unlit.
    """
    operator = BlockOperator.from_matrix(read_matrix(matrix), (1, 1, 1), noise=noise, padding="constant")
    side, patterns = operator.block_size, len(operator.matrix)
    y = read_values(values, (1, 2, 3, 4), "--variable").astype(np.float32)
    if size is None:
        if y.ndim < 3 and y.size != patterns:
            raise InputError(
                f"these {y.size} values are not one block of {patterns} patterns: pass --size HEIGHT WIDTH"
            )
        size = (y.shape[0] * side, y.shape[1] * side) if y.ndim >= 3 else (side, side)
    if min(size) < 1 or not 0 <= noise < np.inf:
        raise InputError(f"the size must be positive and the noise zero or more, not {size} and {noise}")
    rows, columns = -(-size[0] // side), -(-size[1] // side)
    y = _on_grid(y, rows, columns, patterns, column_major)
    operator = operator.replace(shape=(*size, y.shape[2]))
    if column_major:
        operator = operator.replace(matrix=operator.matrix.reshape(-1, side, side).mT.reshape(patterns, -1))
    return Measurement(y, operator, SceneInfo(bounds=(0, 1 if operator.brightness(y) < 1.1 else None)))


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


def mirror_patterns(model: Model | str | Path = "ssmnet-fast", rate: float | None = None, bits: int = 8) -> np.ndarray:
    """A network's matrix as (2 x rows, side, side) grey levels: each row's positive part, then its negative."""
    model = load(model)
    if not isinstance(model.instrument, BlockCamera):
        raise InputError(f"{model.config.kind} has no sensing matrix: name a block network, such as ssmnet-fast")
    if not FEWEST_BITS <= bits <= 16:
        raise InputError(f"bits must be from {FEWEST_BITS} to 16, not {bits}")
    camera = model.instrument if rate is None else model.instrument.changed(rate=rate)
    operator = camera.operator((1, 1, 1))
    assert isinstance(operator, BlockOperator)
    matrix = np.asarray(operator.matrix)
    levels = np.round(matrix / np.abs(matrix).max(1, keepdims=True) * (2**bits - 1))
    pairs = np.stack([levels, -levels], 1).clip(0).reshape(-1, operator.block_size, operator.block_size)
    return pairs.astype(np.uint8 if bits <= 8 else np.uint16)
