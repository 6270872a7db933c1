"""From a measurement back to an image or cube."""

import functools
from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.jit import jit
from jcs.lighting import reconsider
from jcs.measurement import Measurement
from jcs.models import Model
from jcs.models.loading import SHIPPED, load
from jcs.operators import BlockOperator, CassiOperator, Operator
from jcs.operators.base import Readings, Signals
from jcs.tiling import blend, cover

# Largest first, as it wins a tie with fewer seams.
STOCK_SIDES = (320, 128)


def reconstruct(
    measurement: Measurement, model: Model | str | Path | None = None, *, clip: bool = True, few_shapes: bool = False
) -> np.ndarray:
    """The scene as float32, (height, width) or (height, width, channels), on a scale of 0..1.

    With no model, `choose_model` picks one. The model is compiled once for each shape; with `few_shapes`,
    block measurements of any size are covered with tiles of four shapes, which suits a folder of mixed sizes.
    """
    model = choose_model(measurement)[1] if model is None else load(model)
    y, operator, restore = measurement.operator.canonical(np.asarray(measurement.y, np.float32)[None])
    y, operator = model.complete(*model.accept(y, operator))
    x = restore(np.stack([_solve_signal(model, signal[None], operator, few_shapes) for signal in y]))[0]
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
    return float(np.linalg.norm(measurement.operator.measure(x) - y)) / max(float(np.linalg.norm(y)), 1e-30)


def _solve_signal(model: Model, y: np.ndarray, operator: Operator, few_shapes: bool) -> np.ndarray:
    solve = functools.partial(_solve_in_tiles, model, y, few_shapes=few_shapes)
    x = solve(operator)
    if isinstance(operator, CassiOperator) and model.spectral_rank and np.isfinite(x.sum()):
        return reconsider(x, y[0], operator, model.spectral_rank, solve)
    return x


def _solve_in_tiles(model: Model, y: np.ndarray, operator: Operator, few_shapes: bool) -> np.ndarray:
    gain = np.float32(model.gain(y, operator))
    y, operator = y / gain, operator.replace(noise=np.float32(operator.noise) / gain)
    size, overlap, unit = operator.shape[:2], model.tile_overlap, operator.tile_unit or 1
    if few_shapes and isinstance(operator, BlockOperator) and not model.fixed_tile:
        overlap //= 2
        tile = _stock_side(size[0], overlap, unit), _stock_side(size[1], overlap, unit)
    else:
        tile = _tile_size(model, operator)
    if tile == size:
        return gain * np.asarray(_solve(model, y, operator))[0]
    windows = cover(size, tile, overlap, unit)
    tiles = (np.asarray(_solve(model, *part))[0] for part in operator.split(y, windows))
    return gain * blend(tiles, windows, operator.shape, overlap)


def _stock_side(length: int, overlap: int, unit: int) -> int:
    """Whichever of the stock sides covers this length with the least work."""
    sides = (-(-side // unit) * unit for side in STOCK_SIDES)
    return min(sides, key=lambda side: side * len(cover((length, side), (side, side), overlap, unit)))


def _tile_size(model: Model, operator: Operator) -> tuple[int, int]:
    height, width, _ = operator.shape
    unit = operator.tile_unit
    if model.fixed_tile:
        return model.fixed_tile, model.fixed_tile
    if unit is None:
        return height, width
    largest = max(1, model.largest_tile // unit) * unit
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
