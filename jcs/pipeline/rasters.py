"""Block sensing of rasters larger than memory, from file to file."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_size, check_values, reading
from jcs.io.geotiff import open_raster, with_nodata, write_raster
from jcs.io.paths import TIFF_SUFFIXES
from jcs.io.scene import Scene
from jcs.io.write import fitted_to_format, write_scene
from jcs.measurement import Measurement, SceneInfo
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators.base import Operator, Window
from jcs.pipeline import measurement_file
from jcs.pipeline.reconstruction import choose_model, reconstruct
from jcs.pipeline.simulation import choose_instrument
from jcs.pipeline.tiling import Tile, cover, round_up
from jcs.progress import track

TILE = 512


def simulate_raster(
    path: str | Path, output: str | Path, model: Model | str | Path | None = None, *, seed: int = 0, **settings: Any
) -> Operator:
    """As `simulate`, streamed from a georeferenced raster to a measurement file. Each band is a grey image.

    Args:
        path: A GeoTIFF, or another image that GDAL georeferences.
        output: The .h5 file, which is replaced if it exists.
        model, seed, settings: As for `simulate`.

    >>> write_scene("scene.tif", Scene.from_array(np.eye(64)))
    >>> simulate_raster("scene.tif", "scene.h5", rate=0.25).rate
    0.25
    >>> reconstruct_raster("scene.h5", "restored.tif", "tv")[0]
    'tv'
    """
    camera = choose_instrument(Scene(np.zeros((1, 1), np.float32)), model, **settings)
    if (side := camera.operator((1, 1, camera.config.channels)).stream_unit) is None:
        raise InputError(
            f"{path}: a raster is measured in blocks, not with {camera.config.kind}: leave its options out"
        )
    with open_raster(Path(path)) as raster:
        operator = camera.operator(raster.shape).replace(variance=camera.config.noise**2)
        height, width, _ = raster.shape
        # Windows follow the file's own layout, so that each part of it is decoded about once.
        columns = round_up(width if raster.striped else 2 * TILE, side)
        tiles = cover(raster.shape, (round_up(4 * TILE**2 // columns or 1, side), columns), 0, (side, side))
        source = SceneInfo(raster.dtype, raster.scale, metadata={"raster": raster.description()})
        with measurement_file.create(output, operator, source) as file:
            y, chunks = (
                file.create_dataset("y", operator.reading_shape, np.float32),
                (min(height, 128), min(width, TILE), 1),
            )
            gaps = file.create_dataset("nodata", raster.shape, bool, chunks=chunks, compression="gzip")
            for index, (_, window) in enumerate(track(tiles, "tiles")):
                stored, valid = raster.read(window)
                values = np.where(valid, stored, 0).astype(np.float32) / np.float32(raster.scale)
                if not valid.all():
                    gaps[window], values = ~valid, _fill_gaps(values, valid, side)
                y[_in_blocks(window, side)] = camera.capture(Scene(values), seed * 65537 + index).y
    return operator


def reconstruct_raster(
    path: str | Path, output: str | Path, model: Model | str | Path | None = None
) -> tuple[str, float]:
    """From `simulate_raster`'s file to a GeoTIFF like its source. Returns the model's name and the residual.

    Args:
        path: The .h5 file.
        output: A .tif file. Other formats have no georeferencing, and are put together in memory.
        model: As for `reconstruct`.
    """
    operator, source = measurement_file.read_header(path)
    if (side := operator.stream_unit) is None or "raster" not in source.metadata:
        raise InputError(f"{path}: this is not a raster's measurement: use reconstruct")
    if model is None:
        one_block = operator.replace(shape=(1, 1, 1))
        _, model = choose_model(Measurement(np.zeros(one_block.reading_shape), one_block))
    model, description, energies = load(model), source.metadata["raster"], np.zeros(2)
    longest = round_up(TILE, side) + 2 * round_up(model.tile_margin, side)
    sides = [min(longest, round_up(length, side)) for length in operator.shape[:2]]
    tiles = cover(operator.shape, sides, model.tile_margin, (side, side), regular=True)

    def solved(y: h5py.Dataset, tile: Tile) -> np.ndarray:
        """Adds the squares of the residual and of y to `energies`."""
        check_values(part := y[_in_blocks(tile.context, side)])
        local = operator.replace(shape=(sides[0], sides[1], operator.shape[2]))
        x = np.atleast_3d(reconstruct(Measurement(part, local), model))
        energies[:] += [np.square(a, dtype=np.float64).sum() for a in (local.measure(x) - part, part)]
        return x[tile.kept]

    def pieces() -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
        with h5py.File(path) as file:
            for tile in track(tiles, "tiles"):
                with reading(Path(path)):
                    valid = ~file["nodata"][tile.core]
                    values = solved(file["y"], tile) if valid.any() else np.zeros(valid.shape, np.float32)
                yield tile.core, source.scene(values).stored_values(), valid

    if Path(output).suffix.lower() in TIFF_SUFFIXES:
        with write_raster(Path(output), operator.shape, source.dtype, description) as write:
            for piece in pieces():
                write(*piece)
    else:
        check_size(operator.shape)
        whole, is_data = np.empty(operator.shape, np.float32), np.empty(operator.shape, bool)
        for window, stored, is_data[window] in pieces():
            whole[window] = with_nodata(stored, is_data[window], description["nodata"]) / source.scale
        write_scene(
            output, fitted_to_format(dataclasses.replace(source, metadata={}).scene(whole), output, is_data=is_data)
        )
    return model.config.kind, math.sqrt(energies[0] / max(energies[1], 1e-60))


def _fill_gaps(values: np.ndarray, valid: np.ndarray, side: int) -> np.ndarray:
    """Nodata takes its block's mean, as an edge down to zero would ring into the data beside it."""
    height, width, _ = values.shape
    totals, counts = (
        np.add.reduceat(np.add.reduceat(a, range(0, height, side), 0, np.float32), range(0, width, side), 1)
        for a in (values, valid)
    )
    overall = totals.sum((0, 1)) / np.maximum(counts.sum((0, 1)), 1)
    means = np.where(counts > 0, totals / np.maximum(counts, 1), overall)
    return np.where(valid, values, means.repeat(side, 0).repeat(side, 1)[:height, :width])


def _in_blocks(window: Window, side: int) -> tuple[slice, ...]:
    return tuple(slice(span.start // side, -(-span.stop // side)) for span in window)
