"""Whether a lab's own stack of patterns is Hadamard or cosine, so that it can take the fast transform."""

from typing import NamedTuple, get_args

import numpy as np
from jaxtyping import Float, Int

from jcs.instruments.single_pixel.bases import MAX_SIDE, Basis, allows, waves
from jcs.instruments.single_pixel.operator import Readout, SinglePixelOperator
from jcs.instruments.single_pixel.values import page_measurement
from jcs.measurement import Measurement

Stack = Float[np.ndarray, "pages height width"]

# How far a pixel may be from a pattern's, relative to its peak. Rounding to 8 bits stays within it.
TOLERANCE = 0.01


class Recognised(NamedTuple):
    operator: SinglePixelOperator
    pages: Int[np.ndarray, " pages"]  # where the operator's pages are in the stack
    gains: Float[np.ndarray, " pages"]  # how many times stronger they are there

    def measurement(self, y: Float[np.ndarray, "pages channels"], noise: float | None) -> Measurement:
        gains, operator = self.gains[:, None], self.operator.replace(shape=(*self.operator.shape[:2], y.shape[1]))
        return page_measurement(y[self.pages] / gains, operator, None if noise is None else (noise / gains) ** 2)


def recognise(stack: Stack) -> Recognised | None:
    """The patterns may come in any order and at any scale: signed, positive, or in pairs side by side or in halves."""
    count, height, width = stack.shape
    in_turn = np.arange(count)
    layouts: list[tuple[Readout, np.ndarray]] = [("signed", in_turn), ("positive", in_turn)]
    if count % 2 == 0:
        layouts += [("pairs", in_turn), ("pairs", in_turn.reshape(2, -1).T.ravel())]
    for basis in get_args(Basis):
        if allows(basis, (height, width)) and height * width <= MAX_SIDE**2 and max(height, width) <= 4 * MAX_SIDE:
            for readout, pages in layouts:
                if found := _match(stack, basis, readout, pages):
                    return found
    return None


def _match(stack: Stack, basis: Basis, readout: Readout, pages: np.ndarray) -> Recognised | None:
    down, across = (waves(basis, side) for side in stack.shape[1:])
    gains: dict[int, float] = {}
    for group in pages.reshape(-1, 2 if readout == "pairs" else 1):
        pattern = stack[group[0]].astype(np.float32)
        if readout != "signed":
            both = np.float32(stack[group[1] if readout == "pairs" else 0]) + pattern * (readout == "pairs")
            pattern = 2 * pattern - both
        # No wave is zero at its first sample, so the first column and row tell which two they are.
        row, column = (
            int(np.abs(along @ edge).argmax()) for along, edge in ((down, pattern[:, 0]), (across, pattern[0]))
        )
        number, ideal = row * len(across) + column, np.outer(down[row], across[column])
        gain = np.vdot(pattern, ideal) / np.vdot(ideal, ideal)
        error = np.abs(pattern - gain * ideal).max()
        if readout != "signed":
            error = max(error, np.abs(both - gain).max())
        if number in gains or not error < TOLERANCE * abs(gain):
            return None
        gains[number] = gain
    numbers, shape = np.array(list(gains), np.int32), (stack.shape[1], stack.shape[2], 1)
    operator = SinglePixelOperator(numbers=numbers, shape=shape, basis=basis, readout=readout)
    return Recognised(operator, pages, np.repeat(list(gains.values()), len(pages) // len(gains)))
