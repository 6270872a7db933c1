"""A canonical CASSI measurement, taken apart as the models need it."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.instruments.cassi.filters import local_mean
from jcs.instruments.cassi.gaussian_prior import MaskStatistics, Prior, posterior_mean
from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.side_camera import Pictures, SideCamera
from jcs.instruments.cassi.spectral_basis import Components, InBasis, Shots, dispersion_matrix, gather, smooth_spectra
from jcs.operators import Operator, Stacked
from jcs.operators.base import einsum
from jcs.operators.readings import Readings, Signals, per_signal
from jcs.unfolding import Iterate, fista_momentum, unfold

# With a side camera, a cube is refined this often, in this many smooth spectra, with noise weighted so.
GUIDED_ROUNDS, GUIDED_RANK, NOISE_WEIGHT = 4, 16, 100.0


@dataclasses.dataclass(frozen=True)
class Views:
    shots: list[CassiOperator]
    y: Shots  # with a rough filling where pixels are left out
    variance: Shots  # finite; one number per signal if it is even
    left_out: Array | None
    side: tuple[Pictures, SideCamera] | None

    @staticmethod
    def can_hold(operator: Operator) -> bool:
        """Shots through one disperser, and perhaps a side camera last."""
        parts = operator.parts if isinstance(operator, Stacked) else (operator,)
        parts = parts[:-1] if isinstance(parts[-1], SideCamera) else parts
        shots = [part for part in parts if isinstance(part, CassiOperator)]
        return len(shots) == len(parts) and len({(shot.offsets, shot.axis, shot.mask.shape) for shot in shots}) == 1

    @classmethod
    def of(cls, y: Readings, operator: Operator) -> Self:
        stack: Any = operator.with_variances(operator.variances(y))
        shots, ys = (list(stack.parts), list(y)) if isinstance(operator, Stacked) else ([stack], [y])
        side = (ys.pop(), shots.pop()) if isinstance(shots[-1], SideCamera) else None
        filled = jnp.stack([shot.roughly_completed(own) for shot, own in zip(shots, ys, strict=True)], 1)
        mean = per_signal(Stacked.of(*shots).mean_variance(tuple(ys)), filled)
        if not any(shot.varies(own) for shot, own in zip(shots, ys, strict=True)):
            return cls(shots, filled, mean, None, side)
        variance = jnp.stack([jnp.broadcast_to(shot.variance, ys[0].shape) for shot in shots], 1)
        left_out = jnp.isinf(variance)
        # With the sensor's mean noise, a gap in a highlight would be trusted far more than the readings around it.
        nearby = local_mean(jnp.where(left_out, 0, variance), ~left_out).clip(0)
        return cls(shots, filled, jnp.where(left_out, nearby, variance), left_out, side)

    def guided(self, x: Signals, light: Float[Array, "batch 1 bands"]) -> Signals:
        """A cube, made to follow the side camera's picture and to explain the shots, in turn."""
        if self.side is None:
            return x
        (picture, camera), spectra = self.side, smooth_spectra(x.shape[3], GUIDED_RANK)
        problem = InBasis.of(self.shots, spectra * light)
        guide, statistics = camera.guide(picture, problem.basis), MaskStatistics.of(problem)
        noise_share = self.variance / ((self.y**2).mean((1, 2, 3), keepdims=True) + 1e-12)
        prior = Prior.natural(problem.rank)
        prior = prior._replace(noise=(light**2).mean(2)[..., None, None] * (prior.noise + NOISE_WEIGHT * noise_share))

        def fit(_: None, at: Iterate) -> Components:
            residual = self.y - problem.forward(at.extrapolated)
            return at.extrapolated + posterior_mean(problem, residual, prior, 2, 1.0, statistics, self.left_out)

        start = guide(einsum("nkb,nhwb->nkhw", spectra / light, x))
        return problem.cube(unfold(start, fit, lambda _, z, __: (guide(z), None), fista_momentum(GUIDED_ROUNDS)))

    def on_scene_grid(self, values: Any) -> Float[Array, "batch 1 height width"]:
        """For each pixel of the scene, the mean of `values` over the sensor's pixels that its light reaches."""
        height, width, _ = self.shots[0].shape
        if np.shape(values) != self.y.shape:
            return values * jnp.ones((len(self.y), 1, height, width))
        line = jnp.asarray(self.shots[0].taps.mean(0), jnp.float32)[None, None]
        return gather(jnp.mean(values, 1, jnp.float32, keepdims=True), dispersion_matrix(line), width)[:, 0]
