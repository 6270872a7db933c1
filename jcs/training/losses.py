"""The training loss: a weighted sum of the two papers' terms."""

import jax.numpy as jnp
from jaxtyping import Array

from jcs.config import Config
from jcs.evaluation.metrics import ssim_maps
from jcs.operators.readings import Signals


class Loss(Config, kind="loss"):
    mse: float = 0.0
    ssim: float = 0.0
    """Weight of 1 - SSIM."""
    edge: float = 0.0
    """Weight of the error's mean absolute horizontal and vertical differences."""
    charbonnier: float = 0.0
    """Weight of mean √(error² + 1e-6)."""
    rmse: float = 0.0
    """Weight of each patch's root mean square error, which stops hard patches from drowning easy ones."""

    def __post_init__(self) -> None:
        weights = (self.mse, self.ssim, self.edge, self.charbonnier, self.rmse)
        self.require(min(weights) >= 0 < max(weights), "mse", "positive unless another weight is, and none negative")

    def __call__(self, estimate: Signals, truth: Signals) -> Array:
        error = estimate - truth
        loss = self.mse * jnp.mean(error**2)
        if self.ssim:
            luminance, structure = ssim_maps(estimate, truth)
            loss += self.ssim * (1 - jnp.mean(luminance * structure))
        if self.edge:
            loss += self.edge * sum(jnp.abs(jnp.diff(error, axis=axis)).mean() for axis in (1, 2))
        if self.charbonnier:
            loss += self.charbonnier * jnp.sqrt(error**2 + 1e-6).mean()
        if self.rmse:
            loss += self.rmse * jnp.sqrt(jnp.mean(error**2, (1, 2, 3)) + 1e-6).mean()
        return loss
