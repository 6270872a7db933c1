"""mijun-fast: a small network for any mask and any scene size.

The cube is held as a few spectral components. Each stage explains the residual with a short Gaussian solve,
whose prior is learned and follows the scene, and then one shared U-Net cleans the result.
"""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jcs.instruments import Instrument
from jcs.layers.basic import Features, Linear, Upsample, constant, depth_to_space, pad_to_multiple, space_to_depth
from jcs.layers.equivariant import ResidualBlock, ScanContext, repeat_pixels
from jcs.models.base import ModelConfig
from jcs.models.cassi_network import CassiNetwork
from jcs.operators import CassiOperator
from jcs.operators.base import Readings, Signals, einsum, per_signal
from jcs.operators.gaussian_prior import Prior, posterior_mean
from jcs.operators.spectral_basis import Components, InBasis, smooth_spectra
from jcs.unfolding import Iterate, stack, unfold

CONTEXT = 16
# A few numbers steer each solve. This factor lets them move far at the layers' learning rate.
AGILITY = 5.0


class MiJUNFastConfig(ModelConfig, kind="mijun-fast"):
    stages: int = 8
    solver_steps: int = 3
    """Steps of the Gaussian solve a stage."""
    rank: int = 8
    width: int = 64
    scan: bool = True
    """Let a selective scan at a sixteenth of the resolution steer the deepest convolutions."""

    def __post_init__(self) -> None:
        self.require_positive("stages", "solver_steps", "rank", "width")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "MiJUNFast":
        return MiJUNFast(self, instrument, rngs)


class MiJUNFast(CassiNetwork):
    config: MiJUNFastConfig
    largest_tile = 768
    exposure = 0.5

    def __init__(self, config: MiJUNFastConfig, instrument: Instrument, rngs: nnx.Rngs):
        super().__init__(config, instrument)
        bands = self.instrument.config.bands
        config.require(config.rank <= bands, "rank", f"at most the {bands} bands")
        self.stages = stack([Stage(config, index) for index in range(config.stages)])
        self.denoiser = Denoiser(config, rngs)
        self.uncertainty = Linear(config.width, 1, rngs, bias=False, deviation=0.02)
        # The finer ripples of a spectrum follow, in part, from its first components.
        self.ripples = constant((config.rank, bands))

    @property
    def spectral_rank(self) -> int:
        return self.config.rank

    def solve(self, y: Readings, operator: CassiOperator) -> Signals:
        height, width, bands = operator.shape
        problem = InBasis(operator, smooth_spectra(bands, self.config.rank))
        noise = per_signal(operator.noise, y) * jnp.ones((len(y), 1, 1))
        noise_share = noise**2 / ((y**2).mean((1, 2), keepdims=True) + 1e-12)

        def fit(stage: Stage, at: Iterate) -> tuple[Components, Components]:
            spread = 1 + jnp.abs(self.uncertainty(at.memory).astype(jnp.float32))
            deviations = repeat_pixels(spread, 2)[:, None, :height, :width, 0]
            residual = y - problem.forward(at.current)
            step = posterior_mean(problem, residual, stage.prior(noise_share), self.config.solver_steps, deviations)
            return at.current + step, step

        start = jnp.zeros((len(y), self.config.rank, height, width))
        z = unfold(
            start=start,
            fit=fit,
            prior=lambda stage, fitted, features: self.denoiser(
                fitted[0], fitted[1], features, noise, stage.place[...]
            ),
            momentum=np.zeros(self.config.stages),
            stages=self.stages,
            memory=jnp.zeros((*_cells(start).shape[:3], self.config.width)),
        )
        return einsum("kb,nkhw->nhwb", problem.basis + 0.1 * self.ripples[...], z)


class Stage(nnx.Module):
    """What differs between stages: the solve's prior, as changes to a natural one."""

    def __init__(self, config: MiJUNFastConfig, index: int):
        self.peaks, self.cutoffs = constant(config.rank), constant(config.rank, 0.06)
        self.noise, self.caution = constant(()), constant((), np.log(300 * (1 + index)) / AGILITY)
        self.place = nnx.Variable(np.eye(config.stages, dtype=np.float32)[index])

    def prior(self, noise_share: Array) -> Prior:
        changes = self.peaks, self.cutoffs, self.noise, self.caution
        peaks, cutoffs, noise, caution = (jnp.exp(AGILITY * change[...]) for change in changes)
        natural = Prior.natural(len(peaks))
        return Prior(natural.peaks * peaks, natural.cutoffs * cutoffs, natural.noise * noise + caution * noise_share)


class Denoiser(nnx.Module):
    """A U-Net from a half to an eighth of the resolution, whose top features carry over between stages."""

    def __init__(self, config: MiJUNFastConfig, rngs: nnx.Rngs):
        width, stages = config.width, config.stages

        def blocks(count: int, conditions: int) -> nnx.List:
            return nnx.List([ResidualBlock(width, conditions, rngs) for _ in range(count)])

        self.embed = Linear(8 * config.rank + 1, width, rngs, bias=False)
        self.downs = nnx.List([Linear(4 * width, width, rngs, bias=False) for _ in range(2)])
        self.context = ScanContext(width, CONTEXT, 2, rngs) if config.scan else None
        self.deep = blocks(2, stages + CONTEXT * config.scan)
        self.ups = nnx.List([Upsample(width, width, rngs, bias=False) for _ in range(2)])
        self.middle, self.top = blocks(2, stages), blocks(1, stages)
        self.output = Linear(width, 4 * config.rank, rngs, bias=False, deviation=0)

    def __call__(
        self, z: Components, step: Components, features: Features, noise: Array, place: Array
    ) -> tuple[Components, Features]:
        _, rank, height, width = z.shape
        typical = np.array(1 / (1 + np.arange(rank)), np.float32)[:, None, None]  # evens the components out
        noise = jnp.broadcast_to(noise[..., None], (*features.shape[:3], 1))
        inputs = [_cells(z / typical), _cells(8 * step / typical), 10 * noise]
        top = 0.5 * features + self.embed(jnp.concatenate(inputs, -1))
        middle = self.middle[0](self.downs[0](space_to_depth(top, 2)), place)
        deep = self.downs[1](space_to_depth(middle, 2))
        conditions = jnp.broadcast_to(place, (*deep.shape[:3], len(place)))
        if self.context is not None:
            conditions = jnp.concatenate([conditions, self.context(deep)], -1)
        for block in self.deep:
            deep = block(deep, conditions)
        middle = self.middle[1](middle + self.ups[0](deep), place)
        top = self.top[0](top + self.ups[1](middle), place)
        change = jnp.moveaxis(depth_to_space(self.output(top), 2)[:, :height, :width], -1, 1)
        return z + 0.15 * typical * change, top


def _cells(z: Components) -> Features:
    return space_to_depth(pad_to_multiple(jnp.moveaxis(z, 1, -1), 16, "edge"), 2)
