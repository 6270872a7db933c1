"""Block sensing of rasters larger than memory, from file to file."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import jcs.measurement_file as measurement_file
from jcs.errors import InputError
from jcs.instruments import BlockCamera
from jcs.io.checks import check_size, check_values, reading
from jcs.io.geotiff import Window, open_raster, with_nodata, write_raster
from jcs.io.paths import TIFF_SUFFIXES
from jcs.io.scene import Scene, full_range
from jcs.io.write import write_scene
from jcs.measurement import Measurement, SceneInfo
from jcs.models import Model
from jcs.models.loading import load
from jcs.operators import BlockOperator
from jcs.reconstruction import choose_model, reconstruct
from jcs.simulation import capture, choose_instrument

# Called with the fraction of the work that is done.
OnProgress = Callable[[float], None]

TILE = 512
MARGIN = 32  # pixels of context around each tile, reconstructed and thrown away


def simulate_raster(
    path: str | Path,
    output: str | Path,
    model: Model | str | Path | None = None,
    *,
    seed: int = 0,
    on_progress: OnProgress = lambda fraction: None,
    **settings: Any,
) -> BlockOperator:
    """As `simulate`, from a GeoTIFF to a measurement file. Each band is measured as a grey image."""
    camera = choose_instrument(Scene(np.zeros((1, 1), np.float32)), model, **settings)
    if not isinstance(camera, BlockCamera):
        raise InputError(f"{path}: a GeoTIFF is measured in blocks: leave the CASSI options out")
    with open_raster(Path(path)) as raster:
        operator = camera.operator(raster.shape).replace(noise=camera.config.noise)
        height, width, _ = raster.shape
        side, scale = (
            operator.block_size,
            full_range(np.zeros(1, raster.dtype)) if np.dtype(raster.dtype).itemsize < 4 else 1.0,
        )
        # Windows follow the file's own layout, so that each part of it is decoded about once.
        columns = width + side if raster.striped else 2 * TILE
        windows = _grid((height, width), (4 * TILE**2 // columns, columns), side)
        source = SceneInfo(raster.dtype, scale, metadata={"raster": raster.description()}, bounds=(None, None))
        with measurement_file.create(output, operator, source) as file:
            chunks = (min(height, 128), min(width, TILE), 1)
            gaps = file.create_dataset("nodata", raster.shape, bool, chunks=chunks, compression="gzip")
            for index, window in enumerate(windows):
                stored, valid = raster.read(window)
                values = np.where(valid, stored, 0).astype(np.float32) / np.float32(scale)
                if not valid.all():
                    gaps[window], values = ~valid, _fill_gaps(values, valid, side)
                file["y"][_in_blocks(window, side)] = capture(Scene(values), camera, seed * 65537 + index).y
                on_progress((index + 1) / len(windows))
    return operator


def reconstruct_raster(
    path: str | Path,
    output: str | Path,
    model: Model | str | Path | None = None,
    *,
    on_progress: OnProgress = lambda fraction: None,
) -> tuple[str, float]:
    """From `simulate_raster`'s file to a GeoTIFF like its source. Returns the model's name and the residual.

    Other formats have no georeferencing, and are put together in memory.
    """
    operator, source = measurement_file.read_header(path)
    assert isinstance(operator, BlockOperator)
    if model is None:
        one_block = operator.replace(shape=(1, 1, 1))
        _, model = choose_model(Measurement(np.zeros(one_block.reading_shape), one_block))
    model, description, energies = load(model), source.metadata["raster"], np.zeros(2)

    def tiles() -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
        windows = _grid(operator.shape[:2], (TILE, TILE), operator.block_size)
        with h5py.File(path) as file:
            for index, window in enumerate(windows):
                with reading(Path(path)):
                    valid = ~file["nodata"][window]
                    values = _reconstruct_tile(file["y"], operator, model, window, valid, energies)
                yield window, source.scene(values).stored_values(), valid
                on_progress((index + 1) / len(windows))

    if Path(output).suffix.lower() in TIFF_SUFFIXES:
        with write_raster(Path(output), operator.shape, source.dtype, description) as write:
            for tile in tiles():
                write(*tile)
    else:
        check_size(operator.shape)
        whole = np.empty(operator.shape, np.float32)
        for window, stored, valid in tiles():
            whole[window] = with_nodata(stored, valid, description["nodata"]) / source.scale
        write_scene(output, dataclasses.replace(source, metadata={}).scene(whole))
    return model.config.kind, math.sqrt(energies[0] / max(energies[1], 1e-60))


def _reconstruct_tile(
    y: h5py.Dataset, operator: BlockOperator, model: Model, window: Window, valid: np.ndarray, energies: np.ndarray
) -> np.ndarray:
    """Adds the squares of the residual and of y to `energies`."""
    if not valid.any():
        return np.zeros(valid.shape, np.float32)
    side = operator.block_size
    margin = -(-MARGIN // side)
    context = []
    for span, count in zip(_in_blocks(window, side), y.shape, strict=False):
        # At the edges the context slides inwards, so that every tile has one shape and compiles once.
        length = min(count, max(1, TILE // side) + 2 * margin)
        start = int(np.clip(span.start - margin, 0, count - length))
        context.append(slice(start, start + length))
    part = y[tuple(context)]
    check_values(part)
    local = operator.replace(shape=(part.shape[0] * side, part.shape[1] * side, part.shape[2]))
    x = np.atleast_3d(reconstruct(Measurement(part, local), model, clip=False))
    energies += [np.square(a, dtype=np.float64).sum() for a in (local.measure(x) - part, part)]
    top, left = (span.start - around.start * side for span, around in zip(window, context, strict=True))
    return x[top : top + valid.shape[0], left : left + valid.shape[1]]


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


def _grid(size: tuple[int, ...], tile: tuple[int, int], side: int) -> list[Window]:
    """Windows of whole blocks that do not overlap, cut off at the edges."""

    def spans(length: int, step: int) -> list[slice]:
        step = max(1, step // side) * side
        return [slice(start, min(start + step, length)) for start in range(0, length, step)]

    return [(rows, columns) for rows in spans(size[0], tile[0]) for columns in spans(size[1], tile[1])]


def _in_blocks(window: Window, side: int) -> tuple[slice, ...]:
    return tuple(slice(span.start // side, -(-span.stop // side)) for span in window)
