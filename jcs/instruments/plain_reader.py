"""Bare readings for an instrument that has no reader of its own."""

import numpy as np

from jcs.errors import InputError
from jcs.instruments.base import InstrumentConfig
from jcs.instruments.reader import Reader
from jcs.io.values import Values, read_values
from jcs.measurement import Measurement


class PlainReader(Reader):
    instrument: InstrumentConfig
    mask: Values = None
    """The instrument's mask or matrix."""
    shape: tuple[int, int, int] | None = None
    """The scene's height, width and channels. Default: those of the readings, with the mask's channels."""

    def measurement(self, values: Values) -> Measurement:
        y, config = read_values(values, (1, 2, 3, 4), "--variable"), self.instrument
        pattern = config.initial_pattern() if self.mask is None else config.read_pattern(self.mask)
        if self.shape is None and y.ndim not in (2, 3):
            raise InputError(f"readings of shape {y.shape} do not tell the scene's size: pass --shape")
        height, width, channels = np.atleast_3d(y).shape[:3]
        if pattern is not None and pattern.ndim == 3 and pattern.shape[:2] == (height, width):
            channels = pattern.shape[2]
        operator = config.build(pattern).operator(self.shape or (height, width, max(channels, config.channels)))
        y = np.asarray(y - self.dark_frame(y.shape), np.float32)
        return Measurement(y, operator.replace(variance=(self.noise or 0) ** 2), noise_known=self.noise is not None)
