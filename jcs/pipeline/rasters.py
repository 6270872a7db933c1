"""Block sensing of rasters larger than memory, from file to file."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_values, reading
from jcs.io.scene import Scene
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators.base import Operator, Window
from jcs.pipeline import measurement_file
from jcs.pipeline.reconstruction import choose_model, reconstruct
from jcs.pipeline.simulation import choose_instrument
from jcs.pipeline.streaming import Piece, in_blocks, raster_stream, write_pieces
from jcs.pipeline.tiling import STREAMED_SIDE, Tile, cover, round_up, streamed_tiles
from jcs.progress import track

# The side of the windows that are measured. With adaptive sensing, each has its own budget.
WINDOW = 1024


def simulate_raster(
    path: str | Path, output: str | Path, model: Model | str | Path | None = None, *, seed: int = 0, **settings: Any
) -> Operator:
    """As `simulate`, streamed from a georeferenced raster to a measurement file. Each band is a grey image.

    Args:
        path: A GeoTIFF, or another image that GDAL georeferences.
        output: The .h5 file, which is replaced if it exists.
        model, seed, settings: As for `simulate`.

    >>> import jcs
    >>> jcs.write_scene("scene.tif", Scene.from_array(np.eye(64)))
    >>> simulate_raster("scene.tif", "scene.h5", rate=0.25).rate
    0.25
    """
    camera = choose_instrument(Scene(np.zeros((1, 1), np.float32)), model, **settings)
    if (side := camera.operator((1, 1, camera.config.channels)).stream_unit) is None:
        raise InputError(
            f"{path}: a raster is measured in blocks, not with {camera.config.kind}: leave its options out"
        )
    with raster_stream(Path(path), side) as raster:
        height, width, _ = raster.shape
        # Windows follow the file's own layout, so that each part of it is decoded about once.
        columns = round_up(width if raster.striped else WINDOW, side)
        tiles = cover(raster.shape, (round_up(WINDOW**2 // columns or 1, side), columns), 0, (side, side))
        seeds = range(seed * 65537, seed * 65537 + len(tiles))
        camera = camera.prepared_for(zip((Scene(raster.read(tile.core).values) for tile in tiles), seeds, strict=True))
        operator = camera.operator(raster.shape).replace(variance=camera.config.noise**2)
        with measurement_file.create(output, operator, raster.source) as file:
            # If blocks differ in their rows, most of y is zeros.
            blocks = (*np.minimum(operator.reading_shape[:2], 4), 1, operator.reading_shape[3])
            packing = {"chunks": blocks, "compression": "lzf"} if operator.block_maps else {}
            y = file.create_dataset("y", operator.reading_shape, np.float32, **packing)
            chunks = (min(height, 128), min(width, STREAMED_SIDE), 1)
            gaps = file.create_dataset("nodata", raster.shape, bool, chunks=chunks, compression="gzip")
            for tile, own_seed in zip(track(tiles, "tiles"), seeds, strict=True):
                window, values, is_data = raster.read(tile.core)
                if not is_data.all():
                    gaps[window] = ~is_data
                part, blocks = camera.capture(Scene(values), own_seed), in_blocks(window, side)
                y[*blocks, :, : part.y.shape[3]] = part.y
                for name, own in part.operator.block_maps.items():
                    file["operator"][name][blocks] = operator.block_maps[name][blocks] = own
    return operator


def reconstruct_raster(
    path: str | Path, output: str | Path, model: Model | str | Path | None = None
) -> tuple[str, float]:
    """From `simulate_raster`'s file to a GeoTIFF like its source. Returns the model's name and the residual.

    Args:
        path: The .h5 file.
        output: A .tif file. Other formats have no georeferencing, and are put together in memory.
        model: As for `reconstruct`.

    >>> import jcs
    >>> jcs.write_scene("scene.tif", Scene.from_array(np.eye(64)))
    >>> _ = simulate_raster("scene.tif", "scene.h5")
    >>> reconstruct_raster("scene.h5", "restored.tif", "tv")[0]
    'tv'
    """
    operator, source = measurement_file.read_header(path)
    if (side := operator.stream_unit) is None or "raster" not in source.metadata:
        raise InputError(f"{path}: this is not a raster's measurement: use reconstruct")
    if model is None:
        one_block = _part_of(operator, np.s_[0:1, 0:1], side)
        _, model = choose_model(Measurement(np.zeros(one_block.reading_shape), one_block))
    model, energies = load(model), np.zeros(2)

    def solved(y: h5py.Dataset, tile: Tile) -> np.ndarray:
        """Adds the squares of the residual and of y to `energies`."""
        blocks = in_blocks(tile.context, side)
        check_values(part := y[blocks])
        local = _part_of(operator, blocks, side)
        x = np.atleast_3d(reconstruct(Measurement(part, local), model))
        energies[:] += [np.square(a, dtype=np.float64).sum() for a in (local.measure(x) - part, part)]
        return x[tile.kept]

    def pieces() -> Iterator[Piece]:
        with h5py.File(path) as file:
            for tile in track(streamed_tiles(operator.shape, model.tile_margin, side), "tiles"):
                with reading(Path(path)):
                    is_data = ~file["nodata"][tile.core]
                    values = solved(file["y"], tile) if is_data.any() else np.zeros(is_data.shape, np.float32)
                yield Piece(tile.core, values, is_data)

    write_pieces(Path(output), operator.shape, source, pieces())
    return model.config.kind, math.sqrt(energies[0] / max(energies[1], 1e-60))


def _part_of(operator: Operator, blocks: Window, side: int) -> Operator:
    height, width = (side * (span.stop - span.start) for span in blocks)
    maps = {name: whole[blocks] for name, whole in operator.block_maps.items()}
    return operator.replace(shape=(height, width, operator.shape[2]), **maps)
