"""The reader for each kind of instrument, and a plain one for a kind that has none of its own."""

from typing import Any

import numpy as np

from jcs.config import Config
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


def reader_options(kind: type[InstrumentConfig]) -> dict[str, type[Config]]:
    """The options for reading this kind's bare captures, each with the config that has the field."""
    if kind.reader is not None:
        return dict.fromkeys(kind.reader.field_types(), kind.reader)
    plain = (name for name in PlainReader.field_types() if name != "instrument")
    return dict.fromkeys(kind.simulation_fields(), kind) | dict.fromkeys(plain, PlainReader)


def reader_for(kind: type[InstrumentConfig], settings: dict[str, Any]) -> Reader:
    if kind.reader is not None:
        return kind.reader(**settings)
    owners = reader_options(kind)
    plain, own = ({k: v for k, v in settings.items() if owners[k] is owner} for owner in (PlainReader, kind))
    if "mask" in plain and "mask" in kind.field_types():
        own["mask"] = plain["mask"]
    return PlainReader(instrument=kind(**own), **plain)
