"""MiJUN: accelerated half-quadratic splitting, with a U of Mamba-inspired Transformers as its prior."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array

from jcs.errors import InputError
from jcs.instruments import CassiOperator, Instrument
from jcs.layers.attention import GLAM, MambaInspiredAttention
from jcs.layers.basic import Conv, Features, LayerNorm, Linear, Upsample, pad_to_multiple
from jcs.layers.feedforward import FeedForward, GatedFeedForward
from jcs.layers.mamba import ModeKMamba, ScanKind
from jcs.models.base import ModelConfig
from jcs.models.mijun.base import CassiNetwork
from jcs.operators.readings import PerSignal, Readings, Signals, safe_divide
from jcs.unfolding import Iterate, unfold

# The standard deviation that the authors' linear and convolution weights start with.
START = 0.02
LEVELS = 3
# Mamba layers with more values than this are recomputed once more in training, which saves gigabytes.
RECOMPUTE_ABOVE = 2**20
# So are whole stages, if their iterates add up to more values than this. Below it they take about 2 GB.
RECOMPUTE_STAGES_ABOVE = 2**21
# How far, in pixels, a band may lie from where it did in training.
OFFSET_TOLERANCE = 0.5


class MiJUNConfig(ModelConfig, kind="mijun"):
    stages: int = 5
    width: int = 28
    """Channels at the denoiser's top level; they double at each of the two below."""
    tile: int = 256
    """The side of the windows that the mode-k weights fit. The paper has one window, the whole scene."""
    state: int = 16
    scan: ScanKind = "mamba"
    """The Mamba layers' recurrence: the paper's, or Mamba-2's, which has one decay for each head of channels."""
    momentum: float = 0.5
    """The paper's β. 0 is its ablation without acceleration."""
    attention: Literal["local", "glam", "mamba-inspired"] = "mamba-inspired"
    mamba: Literal["none", "channels", "mode-k"] = "mode-k"
    directions: Literal[1, 4] = 4
    """Scans per mode. The paper has 4 and its code 1."""
    gate: bool = True
    """Use the Mamba-inspired Transformer's gate and last linear. The paper does and its code does not."""
    step_from: Literal["extrapolated", "current"] = "extrapolated"
    """The data step's leading term: ẑ in the paper, z in its code."""
    start: Literal["fusion", "smooth"] = "fusion"
    """The paper's learned first estimate; or, for short runs, that added to a smooth linear one."""
    match_exposure: bool = False
    """Scale each capture to the brightness of training data first, as real captures need."""

    def __post_init__(self) -> None:
        self.require_positive("stages", "width", "state")
        self.require(self.tile > 0 and self.tile % 16 == 0, "tile", "a multiple of 16")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "MiJUN":
        return MiJUN(self, instrument, rngs)


class MiJUN(CassiNetwork):
    """The iterates live on the sensor's grid, each band shifted. All stages share their weights."""

    config: MiJUNConfig
    largest_tile = 512
    exposure = 0.5
    reads_noise = False

    def __init__(self, config: MiJUNConfig, instrument: Instrument, rngs: nnx.Rngs):
        super().__init__(config, instrument)
        bands = self.instrument.config.channels
        self.fusion = Linear(2 * bands, bands, rngs, deviation=START * (config.start == "fusion"))
        self.degradation = DADN(bands, rngs)
        self.denoiser = Denoiser(config, bands, rngs)

    def accept(self, y: Readings, operator: Any) -> None:
        self.check_kind(operator, "cassi")
        if not isinstance(operator, CassiOperator):
            raise InputError("mijun takes one shot and no side camera: leave --model out")
        own, given = (np.abs(np.subtract(o, o[0])) for o in (self.instrument.config.geometry.offsets, operator.offsets))
        if len(own) != len(given) or np.abs(own - given).max() > OFFSET_TOLERANCE:
            raise InputError(
                f"this mijun model was trained for {len(own)} bands spread over {own.max():g} pixels, and the "
                f"capture has {len(given)} over {given.max():g}: leave --model out, or train for your rig"
            )

    def solve(self, y: Readings, operator: CassiOperator) -> Signals:
        y, operator = operator.completed(y)
        config, y = self.config, y[..., None]
        windows = operator.shift(jnp.ones((1, *operator.shape))) > 0
        mask = jnp.broadcast_to(operator.shifted_mask(), (len(y), *windows.shape[1:]))

        def fit(_: None, at: Iterate) -> tuple[Signals, Array]:
            corrected, mu, sigma = self.degradation(at.current, mask)
            gram = (corrected**2).sum(-1, keepdims=True)
            residual = y - (corrected * at.extrapolated).sum(-1, keepdims=True)
            step = corrected * safe_divide(residual, mu + jnp.where(gram == 0, 1, gram))
            return getattr(at, config.step_from) + step, sigma

        def prior(_: None, fitted: tuple[Signals, Array], memory: None) -> tuple[Signals, None]:
            return operator.shift(self.denoiser(operator.unshift(fitted[0]), fitted[1])), memory

        start = self.fusion(jnp.concatenate([y * windows, mask], -1)).astype(jnp.float32)
        if config.start == "smooth":
            start += operator.shift(operator.rough_estimate(y[..., 0]))
        momentum = np.full(config.stages, config.momentum)
        large = start.size * config.stages > RECOMPUTE_STAGES_ABOVE
        return operator.unshift(unfold(start, fit, prior, momentum, rematerialise=large))

    def suits_as_it_is(self, brightness: PerSignal) -> Any:
        """A capture in camera counts, or a very dark one, is far from anything seen in training."""
        familiar = (brightness > 0.03) & (brightness < 1.2) & (not self.config.match_exposure)
        return super().suits_as_it_is(brightness) | familiar


class DADN(nnx.Module):
    """The degradation-aware network: a corrected mask, the data step's μ and the denoiser's σ."""

    def __init__(self, bands: int, rngs: nnx.Rngs):
        wide = 2 * bands
        self.correction = nnx.Sequential(
            FeedForward(wide, 64, wide, rngs, deviation=START), FeedForward(wide, 64, bands, rngs, deviation=START)
        )
        self.down = Conv(bands, wide, rngs, stride=2, deviation=START)
        self.head = nnx.List([Linear(wide, outputs, rngs, deviation=START) for outputs in (wide, wide, 2)])

    def __call__(self, z: Features, mask: Features) -> tuple[Features, Array, Array]:
        correction = self.correction(jnp.concatenate([mask, z], -1))
        summary = self.down(jax.nn.relu(correction)).mean((1, 2), keepdims=True)
        for layer in self.head[:-1]:
            summary = jax.nn.relu(layer(summary))
        mu, sigma = jnp.split(jax.nn.softplus(self.head[-1](summary)) + 1e-6, 2, -1)
        return mask + correction, mu, sigma


class Denoiser(nnx.Module):
    """The paper's MMB."""

    def __init__(self, config: MiJUNConfig, bands: int, rngs: nnx.Rngs):
        widths = [config.width * 2**level for level in range(LEVELS - 1)]
        self.embed = Conv(bands + 1, config.width, rngs, bias=False, deviation=START)
        self.encoders = nnx.List([MMIT(config, level, rngs) for level in range(LEVELS - 1)])
        self.downs = nnx.List([Conv(w, 2 * w, rngs, size=4, stride=2, bias=False, deviation=START) for w in widths])
        self.bottom = MMIT(config, LEVELS - 1, rngs)
        self.ups = nnx.List([Upsample(2 * w, w, rngs) for w in reversed(widths)])
        self.joins = nnx.List([Linear(2 * w, w, rngs, bias=False, deviation=START) for w in reversed(widths)])
        self.decoders = nnx.List([MMIT(config, level, rngs) for level in reversed(range(LEVELS - 1))])
        self.output = Conv(config.width, bands, rngs, bias=False, deviation=START * (config.start == "fusion"))

    def __call__(self, x: Features, sigma: Array) -> Features:
        features = jnp.concatenate([jnp.broadcast_to(sigma, (*x.shape[:3], 1)), x], -1)
        features, skips = self.embed(pad_to_multiple(features, 16, "reflect")), []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(features))
            features = down(skips[-1])
        features = self.bottom(features)
        for up, join, decoder in zip(self.ups, self.joins, self.decoders, strict=True):
            features = decoder(join(jnp.concatenate([up(features), skips.pop()], -1)))
        return x + self.output(features)[:, : x.shape[1], : x.shape[2]]


class MMIT(nnx.Module):
    """Attention, Mamba and a feed-forward layer, each a residual step behind a normalisation."""

    def __init__(self, config: MiJUNConfig, level: int, rngs: nnx.Rngs):
        width, heads = config.width * 2**level, 2**level
        attention: nnx.Module
        if config.attention == "mamba-inspired":
            attention = MambaInspiredAttention(width, heads, rngs, gate=config.gate, deviation=START)
        else:
            attention = GLAM(width, heads, rngs, global_token=config.attention == "glam", deviation=START)
        steps: list[nnx.Module] = [attention]
        if config.mamba != "none":
            size = config.tile // 2**level if config.mamba == "mode-k" else None
            orders: Literal["rows", "two-way"] = "rows" if config.directions == 1 else "two-way"
            steps.append(ModeKMamba(width, size, orders, rngs, state=config.state, deviation=START, scan=config.scan))
        steps.append(GatedFeedForward(width, rngs, deviation=START))
        self.norms = nnx.List([LayerNorm(width) for _ in steps])
        self.steps = nnx.List(steps)

    def __call__(self, x: Features) -> Features:
        for norm, step in zip(self.norms, self.steps, strict=True):
            large = isinstance(step, ModeKMamba) and x[0].size > RECOMPUTE_ABOVE
            x += (jax.checkpoint(_apply) if large else _apply)(step, norm(x))
        return x


def _apply(step: Any, x: Features) -> Features:
    return step(x)
