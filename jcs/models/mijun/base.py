"""What the networks for CASSI share: any mask will do."""

from jcs.errors import InputError
from jcs.instruments import Cassi, Instrument
from jcs.models.base import Model, ModelConfig


class CassiNetwork(Model):
    instrument: Cassi

    def __init__(self, config: ModelConfig, instrument: Instrument):
        if not isinstance(instrument, Cassi):
            raise InputError(f"{config.kind} needs a CASSI rig as its instrument, not {instrument.config.kind}")
        super().__init__(config, instrument)
