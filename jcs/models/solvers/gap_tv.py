"""`gap-tv`: accelerated generalised alternating projection (Yuan, 2016), with total variation band by band."""

import jax
import jax.numpy as jnp
import numpy as np

from jcs.layers.total_variation import Planes, ascend, divergence
from jcs.models.solvers.base import Solver, SolverConfig
from jcs.operators import Operator
from jcs.operators.readings import Readings, Signals, add, batch_size, subtract
from jcs.unfolding import Iterate, unfold


class GapTVConfig(SolverConfig, kind="gap-tv"):
    iterations: int = 84
    weight: float = 0.15
    denoiser_steps: int = 4


class GapTV(Solver):
    config: GapTVConfig
    summary = "the field's baseline for snapshot cameras, with any operator"
    usual_instrument = "cassi"
    reads_noise = False

    def solve(self, y: Readings, operator: Operator) -> Signals:
        (y, operator), weight = operator.orthonormalised(y), self.config.weight

        def fit(_: None, at: Iterate) -> tuple[Planes, Readings]:
            x = jnp.moveaxis(at.current, 1, -1)
            # The acceleration: the residuals so far are added back to the measurement.
            residual_sum = add(at.memory, subtract(y, operator.forward(x)))
            return jnp.moveaxis(operator.project(x, add(y, residual_sum)), -1, 1), residual_sum

        def denoise(band: Planes) -> Planes:
            """Chambolle's method. Without the barriers XLA recomputes each step for every neighbour that reads it."""
            flow, smooth = (jnp.zeros_like(band), jnp.zeros_like(band)), band
            for _ in range(self.config.denoiser_steps):
                flow = jax.lax.optimization_barrier(ascend(flow, smooth, 0.225 / weight))
                smooth = jax.lax.optimization_barrier(band + weight * divergence(flow))
            return smooth

        def prior(_: None, fitted: tuple[Planes, Readings], __: Readings) -> tuple[Planes, Readings]:
            x, residual_sum = fitted
            bands = x.reshape(-1, 1, 1, *x.shape[2:])  # one at a time, which stays in cache
            return jax.lax.map(denoise, bands).reshape(x.shape), residual_sum

        start = jnp.moveaxis(operator.project(jnp.zeros((batch_size(y), *operator.shape)), y), -1, 1)
        x = unfold(start, fit, prior, np.zeros(self.config.iterations), memory=jax.tree.map(jnp.zeros_like, y))
        return jnp.moveaxis(x, 1, -1)
