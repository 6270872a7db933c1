"""A canonical CASSI measurement, taken apart as the models need it."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.instruments.cassi.operator import CassiOperator
from jcs.instruments.cassi.spectral_basis import Shots, dispersion_matrix, gather
from jcs.operators import Operator, Stacked
from jcs.operators.readings import Readings, per_signal


@dataclasses.dataclass(frozen=True)
class Views:
    shots: list[CassiOperator]
    y: Shots  # with a rough filling where pixels are left out
    variance: Shots  # finite; one number per signal if it is even
    left_out: Array | None

    @staticmethod
    def can_hold(operator: Operator) -> bool:
        """Shots through one disperser."""
        parts = operator.parts if isinstance(operator, Stacked) else (operator,)
        shots = [part for part in parts if isinstance(part, CassiOperator)]
        return len(shots) == len(parts) and len({(shot.offsets, shot.axis, shot.mask.shape) for shot in shots}) == 1

    @classmethod
    def of(cls, y: Readings, operator: Operator) -> Self:
        stack: Any = operator.with_variances(operator.variances(y))
        shots, ys = (list(stack.parts), y) if isinstance(operator, Stacked) else ([stack], (y,))
        filled = jnp.stack([shot.roughly_completed(own) for shot, own in zip(shots, ys, strict=True)], 1)
        mean = per_signal(Stacked.of(*shots).mean_variance(tuple(ys)), filled)
        if not any(shot.varies(own) for shot, own in zip(shots, ys, strict=True)):
            return cls(shots, filled, mean, None)
        variance = jnp.stack([jnp.broadcast_to(shot.variance, ys[0].shape) for shot in shots], 1)
        return cls(shots, filled, jnp.where(jnp.isinf(variance), mean, variance), jnp.isinf(variance))

    def on_scene_grid(self, values: Any) -> Float[Array, "batch 1 height width"]:
        """For each pixel of the scene, the mean of `values` over the sensor's pixels that its light reaches."""
        height, width, _ = self.shots[0].shape
        if np.shape(values) != self.y.shape:
            return values * jnp.ones((len(self.y), 1, height, width))
        line = jnp.asarray(self.shots[0].taps.mean(0), jnp.float32)[None, None]
        return gather(jnp.mean(values, 1, jnp.float32, keepdims=True), dispersion_matrix(line), width)[:, 0]
