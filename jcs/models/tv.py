"""`tv`: total variation for any operator, by Chambolle and Pock's primal-dual method.

It minimises TV(x) + |Ax - y|² / (2 · softness). For CASSI, x is a few spectral components that share their
edges, and the dual step is preconditioned: together worth about 7 dB over GAP-TV.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jcs.layers.total_variation import Flow, Planes, ascend, divergence
from jcs.models.base import Solver, SolverConfig
from jcs.operators import CassiOperator, Operator
from jcs.operators.base import Readings, Signals, per_signal
from jcs.operators.gaussian_prior import Prior, dispersion, filtered, posterior_mean
from jcs.operators.spectral_basis import InBasis, smooth_spectra
from jcs.unfolding import Iterate, unfold


class TVConfig(SolverConfig, kind="tv"):
    iterations: int = 200
    step: float = 0.01
    cube_iterations: int = 500
    cube_step: float = 0.3
    rank: int = 12
    """Spectral components of a cube."""
    decay: float = 1.5
    """Component k is expected to be k^-decay as strong as the first."""
    cube_softness: float = 5e-4
    noise_weight: float = 0.25
    """Softness a unit of the noise's deviation. A cube takes twice this."""


class Problem(NamedTuple):
    start: Planes
    y: Readings
    forward: Callable[[Planes], Readings]
    adjoint: Callable[[Readings], Planes]
    # Given v, a and b: about (a · AAᵀ + b)⁻¹ v.
    precondition: Callable[[Readings, Any, Any], Readings]
    signal: Callable[[Planes], Signals]
    softness: Array
    step: float
    iterations: int


class TV(Solver):
    config: TVConfig
    summary = "total variation for any matrix or rig"

    @property
    def spectral_rank(self) -> int:
        return self.config.rank

    def solve(self, y: Readings, operator: Operator) -> Signals:
        problem = self._cube(y, operator) if isinstance(operator, CassiOperator) else self._image(y, operator)
        # The data term and TV each get half of the step that keeps the method stable.
        stiffness = 2 * problem.step * _largest_gain(problem)

        def fit(_: None, at: Iterate) -> tuple[Planes, Planes, Readings]:
            misfit = problem.forward(at.extrapolated) - problem.y - problem.softness * at.memory[0]
            dual = at.memory[0] + problem.precondition(misfit, stiffness, problem.softness)
            return at.current - problem.step * problem.adjoint(dual), at.extrapolated, dual

        def prior(_: None, fitted: tuple, memory: tuple[Readings, Flow]) -> tuple[Planes, tuple]:
            x, extrapolated, dual = fitted
            flow = ascend(memory[1], extrapolated, 1 / (16 * problem.step))
            return x + problem.step * divergence(flow), (dual, flow)

        memory = (jnp.zeros_like(problem.y), (jnp.zeros_like(problem.start), jnp.zeros_like(problem.start)))
        return problem.signal(unfold(problem.start, fit, prior, np.ones(problem.iterations), memory=memory))

    def _image(self, y: Readings, operator: Operator) -> Problem:
        y, operator = operator.orthonormalised(y)
        return Problem(
            start=jnp.moveaxis(operator.rough_estimate(y), -1, 1),
            y=y,
            forward=lambda x: operator.forward(jnp.moveaxis(x, 1, -1)),
            adjoint=lambda v: jnp.moveaxis(operator.adjoint(v), -1, 1),
            precondition=lambda v, a, b: v / (a + b),
            signal=lambda x: jnp.moveaxis(x, 1, -1),
            softness=self.config.noise_weight * per_signal(operator.noise, y),
            step=self.config.step,
            iterations=self.config.iterations,
        )

    def _cube(self, y: Readings, operator: CassiOperator) -> Problem:
        config, spectra = self.config, smooth_spectra(operator.shape[2], self.config.rank)
        strengths = np.array((1 + np.arange(len(spectra))) ** -config.decay, np.float32)
        weighted = InBasis(operator, spectra * strengths[:, None])
        light = (operator.mask**2).mean()
        gram = light * (dispersion(weighted).sum(-3) + 0.003)
        start = posterior_mean(InBasis(operator, spectra), y, Prior.natural(len(spectra)), 20)
        return Problem(
            start=start / strengths[:, None, None],
            y=operator.drop_invalid(y),
            forward=weighted.forward,
            adjoint=weighted.adjoint,
            precondition=lambda v, a, b: filtered(v, 1 / (a * gram + b)),
            signal=weighted.cube,
            softness=config.cube_softness * light
            + 2 * config.noise_weight * per_signal(operator.noise, y) * light**0.5,
            step=config.cube_step,
            iterations=config.cube_iterations,
        )


def _largest_gain(problem: Problem) -> Array:
    """The largest eigenvalue of the preconditioned AAᵀ, by power iteration."""

    def multiply(_: int, v: Readings) -> Readings:
        return problem.precondition(problem.forward(problem.adjoint(v / jnp.linalg.norm(v.ravel()))), 1.0, 0.0)

    probe = jnp.sin(jnp.arange(problem.y.size, dtype=jnp.float32) ** 1.5).reshape(problem.y.shape) + 0.1
    return 1.05 * jnp.linalg.norm(jax.lax.fori_loop(0, 15, multiply, probe).ravel())
