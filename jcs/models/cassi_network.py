"""What the networks for CASSI share: any mask will do, but only the dispersion they were trained for."""

import numpy as np

from jcs.errors import InputError
from jcs.instruments import Cassi, Instrument
from jcs.jit import jit
from jcs.models.base import Model, ModelConfig
from jcs.models.tv import TV, TVConfig
from jcs.operators import CassiOperator
from jcs.operators.cassi import Captures

# How far, in pixels, a band may lie from where it did in training.
OFFSET_TOLERANCE = 0.5
# Rows are measured apart, so only the strips that have holes need solving for them.
STRIP_ROWS = 32
HOLE_SOLVER = TV(TVConfig(cube_iterations=80, rank=8, decay=1.3, cube_softness=2e-3))


class CassiNetwork(Model):
    instrument: Cassi
    tile_overlap = 96

    def __init__(self, config: ModelConfig, instrument: Instrument):
        if not isinstance(instrument, Cassi):
            raise InputError(f"{config.kind} needs a CASSI rig as its instrument, not {instrument.config.kind}")
        super().__init__(config, instrument)

    def accept(self, y: np.ndarray, operator: CassiOperator) -> tuple[np.ndarray, CassiOperator]:
        self.check_kind(operator, CassiOperator)
        own, given = (np.abs(np.subtract(o, o[0])) for o in (self.instrument.config.band_offsets, operator.offsets))
        if len(own) != len(given) or np.abs(own - given).max() > OFFSET_TOLERANCE:
            raise InputError(
                f"this {self.config.kind} model was trained for {len(own)} bands spread over {own.max():g} pixels, and "
                f"the capture has {len(given)} over {given.max():g}: leave --model out, or train for your rig"
            )
        return y, operator

    def complete(self, y: np.ndarray, operator: CassiOperator) -> tuple[np.ndarray, CassiOperator]:
        """A few holes cost a network 10 dB. Filled with what a short `tv` solve predicts, they cost a tenth of one."""
        if operator.valid is None:
            return y, operator
        y, (height, width, bands) = operator.fill_holes(y), operator.shape
        side, gain = min(STRIP_ROWS, height), np.float32(HOLE_SOLVER.gain(y, operator))
        for top in range(0, height, side):
            rows = slice(min(top, height - side), top + side)
            if not (valid := operator.valid[rows]).all():
                noise = np.float32(operator.noise) / gain
                strip = operator.replace(
                    mask=operator.mask[:, rows], valid=valid, shape=(side, width, bands), noise=noise
                )
                y[:, rows] = np.where(valid, y[:, rows], gain * np.asarray(_predict(y[:, rows] / gain, strip)))
        return y, operator.replace(valid=None)


@jit
def _predict(y: Captures, operator: CassiOperator) -> Captures:
    return operator.replace(valid=None).forward(HOLE_SOLVER.solve(y, operator))
