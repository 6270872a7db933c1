"""The one tiler: tiles of one shape, each solved with a margin of context that is then thrown away."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jcs.operators.base import Window

Units = Sequence[int | None]

# The sides that serve a folder of mixed sizes. Largest first, as it wins a tie with fewer seams.
STOCK_SIDES = (544, 352, 160)
# A scene that goes from file to file is solved in tiles of this side, or of fewer values than this.
STREAMED_SIDE, STREAMED_VALUES = 512, 2**24


class Tile(NamedTuple):
    context: Window  # what is solved; it reaches past a scene that is smaller than a tile
    core: Window  # the part of the scene that this tile gives

    @property
    def kept(self) -> Window:
        """The core, within the context."""
        rows, columns = (
            slice(core.start - context.start, core.stop - context.start)
            for core, context in zip(self.core, self.context, strict=True)
        )
        return rows, columns


def cover(size: Sequence[int], sides: Sequence[int], margin: int, units: Units, *, regular: bool = False) -> list[Tile]:
    """Tiles with these sides, which start at multiples of `units`. Their cores cover the scene once.

    At the scene's edges a core needs no margin. If `regular`, cores lie on an even grid all the same, as files like.
    """
    rows, columns = (
        _spans(length, side, round_up(margin, unit or 1), unit or 1, regular)
        for length, side, unit in zip(size, sides, units, strict=False)
    )
    return [
        Tile((down, across), (core_down, core_across)) for down, core_down in rows for across, core_across in columns
    ]


def streamed_tiles(shape: Sequence[int], margin: int, unit: int) -> list[Tile]:
    """For a scene in blocks of side `unit`, whose cores are written one by one."""
    core = min(STREAMED_SIDE, math.isqrt(STREAMED_VALUES // shape[2]))
    longest = round_up(core, unit) + 2 * round_up(margin, unit)
    sides = [min(longest, round_up(length, unit)) for length in shape[:2]]
    return cover(shape, sides, margin, (unit, unit), regular=True)


def even_sides(size: Sequence[int], largest: int, margin: int, units: Units) -> tuple[int, int]:
    """The smallest tiles of about `largest`² pixels that cover the scene with no more of them than need be."""
    height, width = size[:2]
    if height * width <= largest**2:
        return height, width

    def side(length: int, unit: int | None, longest: int) -> int:
        if unit is None:
            return length
        overlap = 2 * round_up(margin, unit)
        step = max(longest - overlap, 2 * overlap) // unit * unit
        count = max(1, -(-(length - overlap) // step))
        return min(length, round_up(-(-(length + (count - 1) * overlap) // count), unit))

    columns = side(width, units[1], largest if units[0] else largest**2 // height)
    return side(height, units[0], largest**2 // columns), columns


def stock_sides(size: Sequence[int], margin: int, units: Sequence[int]) -> tuple[int, int]:
    """Whichever of the stock sides cover the scene with the least work."""

    def side(length: int, unit: int) -> int:
        sides = (max(round_up(side, unit), 2 * round_up(margin, unit) + unit) for side in STOCK_SIDES)
        return min(sides, key=lambda side: side * len(_spans(length, side, round_up(margin, unit), unit, False)))

    return side(size[0], units[0]), side(size[1], units[1])


def round_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def _spans(length: int, side: int, margin: int, unit: int, regular: bool) -> list[tuple[slice, slice]]:
    if length <= side:
        return [(slice(0, side), slice(0, length))]
    step, lead = side - 2 * margin, 0 if regular else margin
    cuts = [0, *range(lead + step, length - lead, step), length]
    starts = (min(max(cut - margin, 0), round_up(length, unit) - side) for cut in cuts)
    return [(slice(start, start + side), slice(a, b)) for start, a, b in zip(starts, cuts, cuts[1:], strict=False)]
