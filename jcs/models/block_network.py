"""What the networks for block sensing share: each is tied to its own matrix."""

import numpy as np

from jcs.errors import InputError
from jcs.instruments import BlockCamera, Instrument
from jcs.models.base import Model, ModelConfig
from jcs.operators import BlockOperator

# How far a row may be from the network's own, relative to its length. Rounding to 6 bits stays within it.
ROW_TOLERANCE = 0.05


class BlockNetwork(Model):
    instrument: BlockCamera

    def __init__(self, config: ModelConfig, instrument: Instrument):
        if not isinstance(instrument, BlockCamera):
            raise InputError(f"{config.kind} needs a block camera as its instrument, not {instrument.config.kind}")
        super().__init__(config, instrument)

    def accept(self, y: np.ndarray, operator: BlockOperator) -> tuple[np.ndarray, BlockOperator]:
        """Takes the network's matrix, also with rescaled or rounded rows, or as a mirror device's pairs."""
        self.check_kind(operator, BlockOperator)
        matrix = np.asarray(operator.matrix)
        own = self._own_rows(len(matrix))
        if own.shape == matrix.shape and np.abs(own - matrix).max() < 1e-6:
            return y, operator.replace(orthonormal=self.instrument.is_nested)
        candidates = [(y, matrix, 1.0)]
        if len(matrix) % 2 == 0:
            candidates.append((y[..., ::2] - y[..., 1::2], matrix[::2] - matrix[1::2], 2**0.5))
        for values, rows, noise_growth in candidates:
            own = self._own_rows(len(rows))
            if own.shape != rows.shape:
                continue
            scales = (rows * own).sum(1) / (own * own).sum(1)
            errors = np.linalg.norm(rows - scales[:, None] * own, axis=1)
            if (errors < ROW_TOLERANCE * np.linalg.norm(rows, axis=1)).all():
                noise = operator.noise * noise_growth * np.sqrt(np.mean(scales**-2))
                return values / scales, operator.replace(matrix=rows / scales[:, None], noise=noise, orthonormal=False)
        raise InputError(
            f"this {self.config.kind} model was trained for another matrix than the measurement's: leave "
            "--model out, or adapt it with jcs train --init MODEL --matrix FILE"
        )

    def _own_rows(self, count: int) -> np.ndarray:
        config = self.instrument.config
        if self.instrument.is_nested and config.training_rates:
            return self.instrument.leading_rows(min(count, config.block_size**2))
        return np.asarray(self.instrument.matrix)
