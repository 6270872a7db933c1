"""From a measurement back to an image or cube."""

from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.jit import jit
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import SHIPPED, load
from jcs.operators import Operator
from jcs.operators.base import Readings, Signals
from jcs.tiling import blend, cover


def reconstruct(
    measurement: Measurement, model: Model | str | Path | None = None, *, clip: bool = True, few_shapes: bool = False
) -> np.ndarray:
    """The scene as float32, (height, width) or (height, width, channels), on a scale of 0..1.

    With no model, `choose_model` picks one. The model is compiled once for each shape; with `few_shapes`,
    scenes of any size are covered with square tiles of a few sizes, which suits a folder of mixed sizes.
    """
    model = choose_model(measurement)[1] if model is None else load(model)
    y, operator, restore = measurement.operator.canonical(np.asarray(measurement.y, np.float32)[None])
    y, operator = model.complete(*model.accept(y, operator))
    x = restore(np.stack([_solve_in_tiles(model, signal[None], operator, few_shapes) for signal in y]))[0]
    if not np.isfinite(x).all():
        raise InputError(f"{model.config.kind} gave values that are not finite: check the measurement's scale")
    if clip:
        x = np.clip(x, *measurement.source.bounds)
    return np.ascontiguousarray(x[..., 0] if x.shape[2] == 1 else x)


def choose_model(measurement: Measurement) -> tuple[str, Model]:
    """The best shipped model that fits the measurement's operator, or else `tv`, with its name."""
    y, operator, _ = measurement.operator.canonical(np.asarray(measurement.y)[None])
    for name in SHIPPED:
        try:
            model = load(name)
            model.accept(y, operator)
        except InputError:
            continue
        return name, model
    return "tv", load("tv")


def residual(measurement: Measurement, x: np.ndarray) -> float:
    """|Ax - y| / |y|: the one check on a reconstruction that needs no ground truth."""
    y = np.asarray(measurement.y)
    return float(np.linalg.norm(measurement.operator.measure(x) - y) / max(np.linalg.norm(y), 1e-30))


def _solve_in_tiles(model: Model, y: np.ndarray, operator: Operator, few_shapes: bool) -> np.ndarray:
    gain = np.float32(model.gain(y, operator))
    y, operator = y / gain, operator.replace(noise=np.float32(operator.noise) / gain)
    size = operator.shape[:2]
    tile = _tile_size(model, operator, few_shapes)
    if tile == size:
        return gain * np.asarray(_solve(model, y, operator))[0]
    windows = cover(size, tile, model.tile_overlap, operator.tile_unit or 1)
    tiles = (np.asarray(_solve(model, *part))[0] for part in operator.split(y, windows))
    return gain * blend(tiles, windows, operator.shape, model.tile_overlap)


def _tile_size(model: Model, operator: Operator, few_shapes: bool) -> tuple[int, int]:
    height, width, _ = operator.shape
    unit = operator.tile_unit
    if model.fixed_tile:
        return model.fixed_tile, model.fixed_tile
    if unit is None:
        return height, width
    largest = max(1, model.largest_tile // unit) * unit
    if few_shapes:
        side = unit * 2 ** int(np.log2(min(height, width, largest, max(256, unit)) // unit))
        return side, side
    if height * width <= largest**2:
        return height, width

    def even_side(length: int) -> int:
        """The shortest side that needs no more tiles than the largest would."""
        overlap = min(model.tile_overlap, largest // 2)
        count = max(1, -(-(length - overlap) // (largest - overlap)))
        return min(length, -(-(length + (count - 1) * overlap) // (count * unit)) * unit)

    return even_side(height), even_side(width)


@jit
def _solve(model: Model, y: Readings, operator: Operator) -> Signals:
    return model.solve(y, operator)
