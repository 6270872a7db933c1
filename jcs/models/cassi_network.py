"""What the networks for CASSI share: any mask will do, but only the dispersion they were trained for."""

import numpy as np

from jcs.errors import InputError
from jcs.instruments import Cassi, Instrument
from jcs.models.base import Model, ModelConfig
from jcs.operators import CassiOperator

# How far, in pixels, a band may lie from where it did in training.
OFFSET_TOLERANCE = 0.5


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
