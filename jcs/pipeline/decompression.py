"""From a compressed file back to a scene or a raster."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jcs.instruments import BlockOperator
from jcs.instruments.block.codec.container import CompressedFile
from jcs.instruments.block.codec.quantiser import NOISE
from jcs.instruments.block.codec.tables import PIXELS, SIDE
from jcs.instruments.block.matrices import frozen_matrix
from jcs.io.scene import Scene
from jcs.layers.blocks import from_blocks
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators.base import Window
from jcs.pipeline.solving import solve
from jcs.pipeline.streaming import Piece, assembled, in_blocks, write_pieces
from jcs.pipeline.tiling import Tile, streamed_tiles
from jcs.progress import track

DEFAULT_MODEL = "ssmnet-fast"
# A component is scaled so that its quantiser's step is this, which is typical of the network's training.
USUAL_STEP = 0.07
# The file's tiles that stay decoded, for the windows that overlap them, could hold this many values.
CACHED_VALUES = 2**27


def decompress(path: str | Path, model: Model | str | Path | None = None, *, clip: bool = True) -> Scene:
    """Reconstruct a compressed file in memory. `jcs reconstruct` streams it to a GeoTIFF instead.

    Args:
        path: A .jcs file.
        model: Any that takes block measurements. Default: ssmnet-fast.
        clip: Keep the result within what is known of the scene's range.

    >>> import jcs
    >>> _ = jcs.compress(np.full((40, 40), 200, np.uint8), "grey.jcs", psnr=50)
    >>> int(decompress("grey.jcs").stored_values().mean())
    200
    """
    file = CompressedFile(path)
    return assembled(file.header.shape, file.header.source, _Decoder(file, model, clip).pieces())[0]


def decompress_to(file: CompressedFile, output: Path, model: Model | str | Path | None, clip: bool = True) -> None:
    write_pieces(output, file.header.shape, file.header.source, _Decoder(file, model, clip).pieces())


class _Decoder:
    def __init__(self, file: CompressedFile, model: Model | str | Path | None, clip: bool):
        self.file, self.header, self.model = file, file.header, load(model or DEFAULT_MODEL)
        self.bounds = file.header.source.bounds if clip else (None, None)
        (height, width), channels = self.header.tile, self.header.shape[2]
        self.tile = functools.lru_cache(min(CACHED_VALUES // (height * width * channels), 64))(file.tile)
        # Later components hold too little for a network to be worth its time.
        self.leading = 3 if channels == 3 else 2 + channels // 16

    def pieces(self) -> Iterator[Piece]:
        for tile in track(streamed_tiles(self.header.shape, self.model.tile_margin, SIDE), "tiles"):
            yield self._piece(tile)

    def _piece(self, tile: Tile) -> Piece:
        header, blocks = self.header, in_blocks(tile.context, SIDE)
        grid = (*(span.stop - span.start for span in blocks), len(header.mixing))
        y, counts = np.zeros((*grid, PIXELS), np.float32), np.ones(grid, np.int16)
        steps, used = np.zeros(grid[:2], np.float32), 1
        for index, there, here in self._overlaps(blocks, SIDE):
            quantised = self.tile(index)[0]
            components = slice(quantised.integers.layouts.shape[2])
            y[(*here, components)], counts[(*here, components)] = quantised.readings(there)
            steps[here], used = quantised.step, max(used, components.stop)

        is_data = np.empty((*(span.stop - span.start for span in tile.core), header.shape[2]), bool)
        for index, there, here in self._overlaps(tile.core, 1):
            is_data[here] = ~self.file.gaps(index, self.tile(index)[1])[there]
        leading = self.leading if is_data.any() else 0
        planes = [
            (self._solved(y[:, :, k], counts[:, :, k], steps) if k < leading else _linear(y[:, :, k], counts[:, :, k]))
            for k in range(used)
        ]
        kept = [plane[tile.kept] for plane in planes]  # inlined, NumPy's overloads take mypy many minutes
        values = np.tensordot(np.stack(kept), header.mixing[:used], (0, 0))
        values += header.offsets
        return Piece(tile.core, np.clip(values, *self.bounds), is_data)

    def _solved(self, y: np.ndarray, counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if not y.any():
            return _linear(y, counts)
        gain = steps.mean() / np.float32(USUAL_STEP)
        operator = BlockOperator(
            matrix=frozen_matrix(),
            rows_used=counts[None, :, :, None],
            variance=(NOISE * steps[None, :, :, None, None] / gain) ** 2,
            shape=(SIDE * len(y), SIDE * y.shape[1], 1),
            orthonormal=True,
        )
        self.model.accept(y := y[None, :, :, None] / gain, operator)
        return gain * np.asarray(solve(self.model, y, operator, np.ones(1, np.float32)))[0, ..., 0]

    def _overlaps(self, window: Window, unit: int) -> Iterator[tuple[int, Window, Window]]:
        """Each tile of the file that a window touches, with their overlap within that tile and within the window."""

        def along(span: slice, side: int) -> Iterator[tuple[int, slice, slice]]:
            for place in range(span.start // side, -(-span.stop // side)):
                start, stop = max(span.start, place * side), min(span.stop, (place + 1) * side)
                there, here = (slice(start - origin, stop - origin) for origin in (place * side, span.start))
                yield place, there, here

        for down, across in itertools.product(*map(along, window, (side // unit for side in self.header.tile))):
            yield down[0] * self.header.tile_counts[1] + across[0], (down[1], across[1]), (down[2], across[2])


def _linear(y: np.ndarray, counts: np.ndarray) -> np.ndarray:
    rows = counts.max()
    return from_blocks(np.tensordot(y[None, :, :, None, :rows], frozen_matrix()[:rows], 1))[0, ..., 0]
