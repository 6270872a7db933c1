"""Running a model on one canonical signal, in tiles if it is large."""

import numpy as np

from jcs.models import Model
from jcs.operators import Operator
from jcs.operators.readings import PerSignal, Readings, Signals
from jcs.pipeline.programs import program
from jcs.pipeline.tiling import cover, even_sides, stock_sides
from jcs.progress import track


def solve_in_tiles(model: Model, y: Readings, operator: Operator, few_shapes: bool = False) -> np.ndarray:
    """All tiles share the whole scene's exposure."""
    gain, units, margin = np.float32(model.gain(y, operator)), operator.tile_units, model.tile_margin
    if few_shapes and units[0] and units[1]:
        sides = stock_sides(operator.shape, margin, (units[0], units[1]))
    else:
        sides = even_sides(operator.shape, model.largest_tile, margin, units)
    if sides == operator.shape[:2]:
        return np.asarray(solve(model, y, operator, gain))[0]
    x = np.empty(operator.shape, np.float32)
    for tile in track(cover(operator.shape, sides, margin, units), "tiles"):
        x[tile.core] = np.asarray(solve(model, *operator.crop(y, tile.context), gain))[0][tile.kept]
    return x


@program
def solve(model: Model, y: Readings, operator: Operator, gain: PerSignal) -> Signals:
    return model.solve_with_gain(y, operator, gain)
