"""`fista`: SSM-Net's baseline, with soft thresholds in 8x8 DCTs at four shifts, which form a tight frame."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcs.layers.blocks import dct_matrix, from_blocks, to_blocks
from jcs.models.solvers.base import Solver, SolverConfig
from jcs.operators import Operator
from jcs.operators.base import einsum
from jcs.operators.readings import Readings, Signals, per_signal
from jcs.unfolding import fista_momentum, unfold

TRANSFORM_SIZE = 8


class FISTAConfig(SolverConfig, kind="fista"):
    iterations: int = 150
    first_threshold: float = 0.03
    last_threshold: float = 0.001
    """The threshold falls from the first to this, which converges far sooner than a fixed one."""


class FISTA(Solver):
    config: FISTAConfig
    summary = "sparse recovery, with any operator"

    def solve(self, y: Readings, operator: Operator) -> Signals:
        y, operator = operator.orthonormalised(y)
        config, start = self.config, operator.rough_estimate(y)
        floor = 0.2 * per_signal(jnp.sqrt(operator.mean_variance(y) / operator.row_power(y) + 1e-20), start)
        return unfold(
            start=start,
            fit=lambda _, at: operator.project(at.extrapolated, y),
            prior=lambda threshold, x, _: (_shrink(x, jnp.maximum(threshold, floor)), None),
            momentum=fista_momentum(config.iterations),
            stages=np.geomspace(config.first_threshold, config.last_threshold, config.iterations, dtype=np.float32),
        )


def _shrink(x: Signals, threshold: Array) -> Signals:
    size, (_, height, width, _) = TRANSFORM_SIZE, x.shape
    bounds = threshold[..., None] * (np.arange(size**2) > 0)  # a block's mean is never shrunk

    def removed(shift: int) -> Signals:
        margins = [(shift, -(length + shift) % size) for length in (height, width)]
        blocks = to_blocks(jnp.pad(x, [(0, 0), *margins, (0, 0)], "edge"), size)
        small = jnp.clip(einsum("...n,kn->...k", blocks, dct_matrix(size)), -bounds, bounds)
        return from_blocks(einsum("...k,kn->...n", small, dct_matrix(size)))[:, shift:, shift:][:, :height, :width]

    return x - sum(map(removed, range(0, size, 2))) / (size // 2)
