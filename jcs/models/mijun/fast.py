"""mijun-fast: a small network for any CASSI rig and any scene size.

The cube is held as a few spectral components. Each stage explains the residual with a short Gaussian solve,
whose prior is learned and follows the scene, and then one shared U-Net cleans the result.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jcs.data.signals import resampling_matrix
from jcs.errors import InputError
from jcs.instruments import Instrument
from jcs.instruments.cassi.gaussian_prior import MaskStatistics, Prior, posterior_mean
from jcs.instruments.cassi.illumination import illumination
from jcs.instruments.cassi.spectral_basis import Components, InBasis, smooth_spectra
from jcs.instruments.cassi.views import Views
from jcs.layers.basic import Features, Linear, Upsample, constant, depth_to_space, pad_to_multiple, space_to_depth
from jcs.layers.equivariant import ResidualBlock, ScanContext, repeat_pixels
from jcs.models.base import ModelConfig
from jcs.models.mijun.base import CassiNetwork
from jcs.operators import Operator
from jcs.operators.base import einsum
from jcs.operators.readings import Readings, Signals
from jcs.unfolding import Iterate, stack, unfold

CONTEXT = 16
# The prior's few numbers are learned as logarithms over this, so that they move far at the layers' learning rate.
PRIOR_LEARNING_FACTOR = 5.0
FEWEST_BANDS = 8


class MiJUNFastConfig(ModelConfig, kind="mijun-fast"):
    stages: int = 8
    solver_steps: int = 3
    """Steps of the Gaussian solve per stage."""
    rank: int = 8
    width: int = 64
    scan: bool = True
    """Let a selective scan at a sixteenth of the resolution steer the deepest convolutions."""
    deeper: bool = False
    """Five more residual blocks. They start as the identity, so a run from --init can add them."""
    bands: int | None = None
    """Its spectra are stored at this many bands, and resampled for any other rig. Default: the instrument's."""

    renamed_weights = {"ripples": "fine_spectra", "caution": "noise_weight"}

    def __post_init__(self) -> None:
        self.require_positive("stages", "solver_steps", "rank", "width", "bands")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "MiJUNFast":
        return MiJUNFast(self, instrument, rngs)


class MiJUNFast(CassiNetwork):
    config: MiJUNFastConfig
    largest_tile = 768
    exposure = 0.5
    optional_weights = ("denoiser.rig.", "denoiser.gaps.", "denoiser.more_")

    def __init__(self, config: MiJUNFastConfig, instrument: Instrument, rngs: nnx.Rngs):
        bands = config.bands or instrument.config.channels
        super().__init__(config.replace(bands=bands), instrument)
        config.require(config.rank <= bands, "rank", f"at most the {bands} bands")
        self.stages = stack([Stage(config, index) for index in range(config.stages)])
        self.denoiser = Denoiser(config, rngs)
        self.uncertainty = Linear(config.width, 1, rngs, bias=False, deviation=0.02)
        # The finer detail of a spectrum follows, in part, from its first components.
        self.fine_spectra = constant((config.rank, bands))

    def accept(self, y: Readings, operator: Any) -> None:
        self.check_kind(operator, "cassi")
        if not Views.can_hold(operator):
            raise InputError("mijun-fast needs shots that share one disperser: leave --model out")
        fewest = min(max(FEWEST_BANDS, self.config.rank), self.instrument.config.channels)
        if operator.shape[2] < fewest:
            raise InputError(f"mijun-fast needs at least {fewest} bands, not {operator.shape[2]}: leave --model out")

    def solve(self, y: Readings, operator: Operator) -> Signals:
        views, (height, width, bands) = Views.of(y, operator), operator.shape
        smooth, fine = self._spectra(bands)
        light = illumination(views.y[:, 0], views.shots[0], self.config.rank)[:, None]
        problem = InBasis.of(views.shots, smooth * light)
        statistics = MaskStatistics.of(problem)
        # A spiky light puts more power on the sensor than its mean would.
        noise_unit = (light**2).mean(2)[..., None, None]
        noise_share = views.variance / ((views.y**2).mean((1, 2, 3), keepdims=True) + 1e-12)
        conditions = self._conditions(views)

        def fit(stage: Stage, at: Iterate) -> tuple[Components, Components]:
            uncertainty = 1 + jnp.abs(self.uncertainty(at.memory).astype(jnp.float32))
            uncertainty = repeat_pixels(uncertainty, 2)[:, None, :height, :width, 0]
            residual = views.y - problem.forward(at.current)
            # The first stage reads the gaps' rough filling, so that it starts with no holes.
            left_out = None if views.left_out is None else views.left_out & (stage.place[0] == 0)
            prior, steps = stage.prior(noise_share, noise_unit), self.config.solver_steps
            step = posterior_mean(problem, residual, prior, steps, uncertainty, statistics, left_out)
            return at.current + step, step

        def denoise(stage: Stage, fitted: tuple, features: Features) -> tuple[Components, Features]:
            return self.denoiser(fitted[0], fitted[1], features, stage.place[...], *conditions)

        start = jnp.zeros((len(views.y), self.config.rank, height, width))
        features = jnp.zeros((*_cells(start).shape[:3], self.config.width))
        z = unfold(start, fit, denoise, np.zeros(self.config.stages), self.stages, features)
        return views.guided(einsum("nkb,nkhw->nhwb", (smooth + 0.1 * fine) * light, z), light)

    def _spectra(self, bands: int) -> tuple[np.ndarray, Array]:
        """Scaled so that a scene has the same components whatever its number of bands."""
        rank, own = self.fine_spectra.shape
        smooth = np.zeros((rank, bands), np.float32)
        smooth[:bands] = smooth_spectra(bands, rank) * (bands / own) ** 0.5
        return smooth, self.fine_spectra[...] @ resampling_matrix(np.linspace(0, 1, own), np.linspace(0, 1, bands))

    def _conditions(self, views: Views) -> tuple[Features, Features, Array]:
        """For each cell, the noise's standard deviation and the share of gaps; and how unusual the rig is."""
        operator, own = views.shots[0], self.fine_spectra.shape[1]
        per_band = own / operator.shape[2]
        variance = views.on_scene_grid(views.variance) / len(views.shots)
        noise = per_band * jnp.sqrt(variance + (variance == 0)) * (variance > 0)  # with a finite gradient at zero
        gaps = views.on_scene_grid(0.0 if views.left_out is None else views.left_out)
        rig = np.log([[(operator.spread + 2) / (2 * own), per_band]], dtype=np.float32)
        return _cells(noise).mean(-1, keepdims=True), _cells(gaps).mean(-1, keepdims=True), jnp.tanh(rig)


class Stage(nnx.Module):
    """What differs between stages: the solve's prior, as changes to a natural one."""

    def __init__(self, config: MiJUNFastConfig, index: int):
        self.peaks, self.cutoffs = constant(config.rank), constant(config.rank, 0.06)
        self.noise, self.noise_weight = constant(()), constant((), np.log(300 * (1 + index)) / PRIOR_LEARNING_FACTOR)
        self.place = nnx.Variable(np.eye(config.stages, dtype=np.float32)[index])

    def prior(self, noise_share: Array, noise_unit: Array) -> Prior:
        changes = self.peaks, self.cutoffs, self.noise, self.noise_weight
        peaks, cutoffs, floor, weight = (jnp.exp(PRIOR_LEARNING_FACTOR * change[...]) for change in changes)
        natural = Prior.natural(len(peaks))
        noise = noise_unit * (natural.noise * floor + weight * noise_share)
        return Prior(natural.peaks * peaks, natural.cutoffs * cutoffs, noise)


class Denoiser(nnx.Module):
    """A U-Net from a half to an eighth of the resolution, whose top features carry over between stages."""

    def __init__(self, config: MiJUNFastConfig, rngs: nnx.Rngs):
        width, stages = config.width, config.stages

        def blocks(count: int, conditions: int, **start: float) -> nnx.List:
            return nnx.List([ResidualBlock(width, conditions, rngs, **start) for _ in range(count)])

        self.embed = Linear(8 * config.rank + 1, width, rngs, bias=False)
        self.gaps = Linear(1, width, rngs, bias=False, deviation=0)
        self.rig = Linear(2, width, rngs, bias=False, deviation=0)
        self.downs = nnx.List([Linear(4 * width, width, rngs, bias=False) for _ in range(2)])
        self.context = ScanContext(width, CONTEXT, 2, rngs) if config.scan else None
        self.deep = blocks(2, stages + CONTEXT * config.scan)
        self.ups = nnx.List([Upsample(width, width, rngs, bias=False) for _ in range(2)])
        self.middle, self.top = blocks(2, stages), blocks(1, stages)
        self.output = Linear(width, 4 * config.rank, rngs, bias=False, deviation=0)
        self.more_deep = blocks(4 * config.deeper, stages + CONTEXT * config.scan, start=0)
        self.more_middle = blocks(config.deeper, stages, start=0)

    def __call__(
        self,
        z: Components,
        step: Components,
        features: Features,
        place: Float[Array, " stages"],
        noise: Features,
        gaps: Features,
        rig: Float[Array, "1 2"],
    ) -> tuple[Components, Features]:
        _, rank, height, width = z.shape
        typical = np.array(1 / (1 + np.arange(rank)), np.float32)[:, None, None]  # evens the components out
        inputs = [_cells(z / typical), _cells(8 * step / typical), 10 * noise]
        top = 0.5 * features + self.embed(jnp.concatenate(inputs, -1)) * (1 + self.gaps(gaps) + self.rig(rig))
        middle = self.middle[0](self.downs[0](space_to_depth(top, 2)), place)
        deep = self.downs[1](space_to_depth(middle, 2))
        conditions = jnp.broadcast_to(place, (*deep.shape[:3], len(place)))
        if self.context is not None:
            conditions = jnp.concatenate([conditions, self.context(deep)], -1)
        for block in (*self.deep, *self.more_deep):
            deep = block(deep, conditions)
        middle = middle + self.ups[0](deep)
        for block in (self.middle[1], *self.more_middle):
            middle = block(middle, place)
        top = self.top[0](top + self.ups[1](middle), place)
        change = jnp.moveaxis(depth_to_space(self.output(top), 2)[:, :height, :width], -1, 1)
        return z + 0.15 * typical * change, top


def _cells(z: Components) -> Features:
    return space_to_depth(pad_to_multiple(jnp.moveaxis(z, 1, -1), 16, "edge"), 2)
