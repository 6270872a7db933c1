"""Scenes that are read and written a window at a time, so that a raster need not fit in memory."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from jcs.data.signals import Signal
from jcs.io.checks import check_size
from jcs.io.geotiff import open_raster, with_nodata, write_raster
from jcs.io.paths import TIFF_SUFFIXES
from jcs.io.scene import Scene
from jcs.io.write import fitted_to_format, write_scene
from jcs.measurement import SceneInfo
from jcs.operators.base import Shape, Window

IsData = Bool[np.ndarray, "height width channels"]


class Piece(NamedTuple):
    window: Window
    values: Signal  # as a Scene's are
    is_data: IsData


class Stream(NamedTuple):
    shape: Shape
    source: SceneInfo
    read: Callable[[Window], Piece]
    striped: bool = False  # whether the file holds whole rows, so that wide windows are quickest


def scene_stream(scene: Scene) -> Stream:
    values = np.atleast_3d(scene.values)
    is_data = np.broadcast_to(True, values.shape)
    return Stream(values.shape, SceneInfo.of(scene), lambda window: Piece(window, values[window], is_data[window]))


@contextlib.contextmanager
def raster_stream(path: Path, block_size: int) -> Iterator[Stream]:
    """Nodata takes its block's mean, as an edge down to zero would ring into the data beside it."""
    with open_raster(path) as raster:

        def read(window: Window) -> Piece:
            stored, is_data = raster.read(window)
            if is_data.all():
                return Piece(window, np.divide(stored, raster.scale, dtype=np.float32), is_data)
            values = np.divide(np.where(is_data, stored, 0), raster.scale, dtype=np.float32)
            return Piece(window, _filled(values, is_data, block_size), is_data)

        source = SceneInfo(raster.dtype, raster.scale, metadata={"raster": raster.description()})
        yield Stream(raster.shape, source, read, raster.striped)


def write_pieces(output: Path, shape: Shape, source: SceneInfo, pieces: Iterable[Piece]) -> None:
    """A raster is streamed to a .tif. Other formats have no georeferencing, and are put together in memory."""
    if "raster" in source.metadata and output.suffix.lower() in TIFF_SUFFIXES:
        with write_raster(output, shape, source.dtype, source.metadata["raster"]) as write:
            for window, values, is_data in pieces:
                write(window, source.scene(values).stored_values(), is_data)
    else:
        scene, is_data = assembled(shape, source, pieces)
        write_scene(output, fitted_to_format(scene, output, from_0_to_1=source.bounds == (0, 1), is_data=is_data))


def assembled(shape: Shape, source: SceneInfo, pieces: Iterable[Piece]) -> tuple[Scene, IsData]:
    check_size(shape)
    whole, is_data, raster = np.empty(shape, np.float32), np.empty(shape, bool), source.metadata.get("raster")
    for window, values, is_data[window] in pieces:
        if raster is not None:
            values = with_nodata(source.scene(values).stored_values(), is_data[window], raster["nodata"]) / source.scale
        whole[window] = values
    source = source if raster is None else dataclasses.replace(source, metadata={})
    return source.scene(whole[..., 0] if shape[2] == 1 else whole), is_data


def in_blocks(window: Window, block_size: int) -> Window:
    """The blocks that a window touches."""
    rows, columns = (slice(span.start // block_size, -(-span.stop // block_size)) for span in window)
    return rows, columns


def _filled(values: Signal, is_data: IsData, side: int) -> Signal:
    height, width, _ = values.shape
    totals, counts = (
        np.add.reduceat(np.add.reduceat(a, range(0, height, side), 0, np.float32), range(0, width, side), 1)
        for a in (values, is_data)
    )
    overall = totals.sum((0, 1)) / np.maximum(counts.sum((0, 1)), 1)
    means = np.where(counts > 0, totals / np.maximum(counts, 1), overall)
    return np.where(is_data, values, means.repeat(side, 0).repeat(side, 1)[:height, :width])
