"""What the networks for block sensing share: each is tied to its own matrix."""

import numpy as np

from jcs.errors import InputError
from jcs.instruments import BlockCamera, BlockOperator, Instrument
from jcs.jit import is_traced
from jcs.models.base import Model, ModelConfig
from jcs.operators.readings import Readings

# How far a row may be from the network's own, relative to its length. Rounding to 6 bits stays within it.
ROW_TOLERANCE = 0.05


class BlockNetwork(Model):
    instrument: BlockCamera

    def __init__(self, config: ModelConfig, instrument: Instrument):
        if not isinstance(instrument, BlockCamera):
            raise InputError(f"{config.kind} needs a block camera as its instrument, not {instrument.config.kind}")
        super().__init__(config, instrument)

    def accept(self, y: Readings, operator: BlockOperator) -> None:
        """Takes the network's matrix, also with rescaled or rounded rows."""
        self.check_kind(operator, "block")
        if not isinstance(operator, BlockOperator):
            raise InputError(f"{self.config.kind} takes one block camera, not a stack: leave --model out")
        if is_traced(operator.matrix, self.instrument):
            return
        rows = np.asarray(operator.matrix)
        own = self._own_rows(len(rows))
        if own.shape == rows.shape:
            scales = (rows * own).sum(1) / (own * own).sum(1)
            errors = np.linalg.norm(rows - scales[:, None] * own, axis=1)
            if (errors < ROW_TOLERANCE * np.linalg.norm(rows, axis=1)).all():
                return
        raise InputError(
            f"this {self.config.kind} model was trained for another matrix than the measurement's: leave "
            "--model out, or adapt it with jcs train --init MODEL --matrix FILE"
        )

    def _own_rows(self, count: int) -> np.ndarray:
        config = self.instrument.config
        if self.instrument.is_nested and config.training_rates:
            return self.instrument.leading_rows(min(count, config.block_size**2))
        return np.asarray(self.instrument.matrix)
