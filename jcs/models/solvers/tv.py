"""`tv`: total variation for any operator, by Chambolle and Pock's primal-dual method.

It minimises TV(x) + |Ax - y|² / (2 · softness). For CASSI, x is a few spectral components that share their
edges, and the dual step is preconditioned: together worth about 7 dB over GAP-TV.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jcs.instruments.cassi.filters import filtered
from jcs.instruments.cassi.gaussian_prior import MaskStatistics, Prior, posterior_mean
from jcs.instruments.cassi.illumination import illumination
from jcs.instruments.cassi.spectral_basis import InBasis, smooth_spectra
from jcs.instruments.cassi.views import Views
from jcs.layers.total_variation import Flow, Planes, ascend, divergence
from jcs.models.solvers.base import Solver, SolverConfig
from jcs.operators import Operator, readings
from jcs.operators.readings import PerSignal, Readings, Signals, per_signal, safe_divide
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
    """Softness per unit of the noise's standard deviation. A cube takes twice this."""


class Problem(NamedTuple):
    start: Planes
    y: Readings
    forward: Callable[[Planes], Readings]
    adjoint: Callable[[Readings], Planes]
    # Given v, a and b: about (a · AAᵀ + b)⁻¹ v, with zeros for readings that are left out.
    precondition: Callable[[Readings, PerSignal, Readings], Readings]
    signal: Callable[[Planes], Signals]
    softness: Readings
    step: float
    iterations: int


class TV(Solver):
    config: TVConfig
    summary = "total variation, with any operator"

    def solve(self, y: Readings, operator: Operator) -> Signals:
        problem = self._cube(Views.of(y, operator)) if Views.can_hold(operator) else self._image(y, operator)
        # The data term and TV each get half of the step that keeps the method stable.
        stiffness = 2 * problem.step * _largest_gain(problem)

        def fit(_: None, at: Iterate) -> tuple[Planes, Planes, Readings]:
            target = readings.add(problem.y, readings.multiply(problem.softness, at.memory[0]))
            misfit = readings.subtract(problem.forward(at.extrapolated), target)
            dual = readings.add(at.memory[0], problem.precondition(misfit, stiffness, problem.softness))
            return at.current - problem.step * problem.adjoint(dual), at.extrapolated, dual

        def prior(_: None, fitted: tuple, memory: tuple[Readings, Flow]) -> tuple[Planes, tuple]:
            x, extrapolated, dual = fitted
            flow = ascend(memory[1], extrapolated, 1 / (16 * problem.step))
            return x + problem.step * divergence(flow), (dual, flow)

        memory = jax.tree.map(jnp.zeros_like, (problem.y, (problem.start, problem.start)))
        return problem.signal(unfold(problem.start, fit, prior, np.ones(problem.iterations), memory=memory))

    def _image(self, y: Readings, operator: Operator) -> Problem:
        y, operator = operator.orthonormalised(y)
        power, variances = operator.row_power(y), operator.drop_left_out(operator.variances(y))
        # In proportion to each reading's variance, and on average to the standard deviation.
        weight = self.config.noise_weight * jnp.sqrt(power / (operator.mean_variance(y) + 1e-20))

        def precondition(v: Readings, a: PerSignal, b: Readings) -> Readings:
            return operator.drop_left_out(jax.tree.map(lambda v, b: v / (per_signal(a * power, v) + b), v, b))

        return Problem(
            start=jnp.moveaxis(operator.rough_estimate(y), -1, 1),
            y=y,
            forward=lambda x: operator.forward(jnp.moveaxis(x, 1, -1)),
            adjoint=lambda v: jnp.moveaxis(operator.adjoint(v), -1, 1),
            precondition=precondition,
            signal=lambda x: jnp.moveaxis(x, 1, -1),
            softness=jax.tree.map(lambda leaf, variance: per_signal(weight, leaf) * variance, y, variances),
            step=self.config.step,
            iterations=self.config.iterations,
        )

    def _cube(self, views: Views) -> Problem:
        config, shots = self.config, views.shots
        light = illumination(views.y[:, 0], shots[0], config.rank)[:, None]
        spectra = smooth_spectra(shots[0].shape[2], config.rank) * light
        strengths = np.array((1 + np.arange(spectra.shape[1])) ** -config.decay, np.float32)
        weighted = InBasis.of(shots, spectra * strengths[:, None])
        masks, light_power = MaskStatistics.of(weighted), (light**2).mean(2)[..., None, None]
        gram, power = (
            masks.power * (masks.transfer.sum(1, keepdims=True) + 0.003 * light_power),
            masks.power * light_power,
        )
        noise = jnp.sqrt(views.variance.mean((1, 2, 3), keepdims=True) + 1e-20)
        kept = 1.0 if views.left_out is None else ~views.left_out
        start = posterior_mean(InBasis.of(shots, spectra), views.y, Prior.natural(len(strengths)), 20)
        return Problem(
            start=start / strengths[:, None, None],
            y=views.y,
            forward=weighted.forward,
            adjoint=weighted.adjoint,
            precondition=lambda v, a, b: kept * filtered(kept * v, 1 / (per_signal(a, v) * gram + b)),
            signal=weighted.cube,
            softness=config.cube_softness * power + 2 * config.noise_weight * noise * power**0.5,
            step=config.cube_step,
            iterations=config.cube_iterations,
        )


def _largest_gain(problem: Problem) -> PerSignal:
    """The largest eigenvalue of the preconditioned AAᵀ, by power iteration."""
    no_softness = jax.tree.map(lambda _: 0.0, problem.y)

    def length(v: Readings) -> PerSignal:
        return jnp.sqrt(readings.dot(v, v))

    def multiply(_: int, v: Readings) -> Readings:
        unit = readings.scale(v, safe_divide(1, length(v)))
        return problem.precondition(problem.forward(problem.adjoint(unit)), jnp.ones(1), no_softness)

    def probe(like: Any) -> Any:
        wiggle = jnp.sin(jnp.arange(like[0].size, dtype=jnp.float32) ** 1.5) + 0.1
        return jnp.broadcast_to(wiggle.reshape(like.shape[1:]), like.shape)

    return 1.05 * length(jax.lax.fori_loop(0, 15, multiply, jax.tree.map(probe, problem.y)))
