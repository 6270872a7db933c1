"""Instruments: the hardware behind an operator, described by a config, for scenes of any size."""

from jcs.instruments.base import Instrument, InstrumentConfig
from jcs.instruments.block import BlockCamera, BlockCameraConfig
from jcs.instruments.cassi import Cassi, CassiConfig

__all__ = ["BlockCamera", "BlockCameraConfig", "Cassi", "CassiConfig", "Instrument", "InstrumentConfig"]
