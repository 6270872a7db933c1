"""The two papers' baselines, which need no weights: FISTA and GAP-TV."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcs.layers.total_variation import Planes, ascend, divergence
from jcs.models.base import Solver, SolverConfig
from jcs.operators import CassiOperator, Operator
from jcs.operators.base import Readings, Signals, einsum, per_signal
from jcs.operators.block import from_blocks, to_blocks
from jcs.operators.cassi import safe_divide
from jcs.operators.matrices import dct_matrix
from jcs.unfolding import Iterate, fista_momentum, unfold

TRANSFORM_SIZE = 8


class FISTAConfig(SolverConfig, kind="fista"):
    iterations: int = 150
    first_threshold: float = 0.03
    last_threshold: float = 0.001
    """The threshold falls from the first to this, which converges far sooner than a fixed one."""


class FISTA(Solver):
    """Soft thresholds in 8x8 DCTs at four shifts, which form a tight frame."""

    config: FISTAConfig
    summary = "sparse recovery with any matrix"

    def solve(self, y: Readings, operator: Operator) -> Signals:
        y, operator = operator.orthonormalised(y)
        config, start = self.config, operator.rough_estimate(y)
        floor = 0.2 * per_signal(operator.noise, start)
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


class GapTVConfig(SolverConfig, kind="gap-tv"):
    iterations: int = 84
    weight: float = 0.15
    denoiser_steps: int = 4


class GapTV(Solver):
    """Accelerated generalised alternating projection (Yuan, 2016), with total variation band by band."""

    config: GapTVConfig
    summary = "the field's CASSI baseline, for any rig"

    def accept(self, y: np.ndarray, operator: Any) -> tuple[np.ndarray, Operator]:
        self.check_kind(operator, CassiOperator)
        return y, operator

    def solve(self, y: Readings, operator: CassiOperator) -> Signals:
        y = operator.drop_invalid(y)
        light, weight = operator.gram_diagonal(), self.config.weight

        def fit(_: None, at: Iterate) -> tuple[Planes, Readings]:
            residual = y - operator.forward_planes(at.current)
            owed = at.memory + residual  # the acceleration: what is still unexplained is added back
            return at.current + operator.adjoint_planes(safe_divide(owed + residual, light)), owed

        def denoise(band: Planes) -> Planes:
            """Chambolle's method. Without the barriers XLA recomputes each step for every neighbour that reads it."""
            flow, smooth = (jnp.zeros_like(band), jnp.zeros_like(band)), band
            for _ in range(self.config.denoiser_steps):
                flow = jax.lax.optimization_barrier(ascend(flow, smooth, 0.225 / weight))
                smooth = jax.lax.optimization_barrier(band + weight * divergence(flow))
            return smooth

        def prior(_: None, fitted: tuple[Planes, Readings], __: Readings) -> tuple[Planes, Readings]:
            x, owed = fitted
            bands = x.reshape(-1, 1, 1, *x.shape[2:])  # one at a time, which stays in cache
            return jax.lax.map(denoise, bands).reshape(x.shape), owed

        start = operator.adjoint_planes(safe_divide(y, light))
        return jnp.moveaxis(
            unfold(start, fit, prior, np.zeros(self.config.iterations), memory=jnp.zeros_like(y)), 1, -1
        )
