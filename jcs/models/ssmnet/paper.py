"""SSM-Net: FISTA unfolded, with convolutions and a four-direction selective scan as its prior."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from jcs.instruments import BlockOperator, Instrument
from jcs.layers.attention import Transformer
from jcs.layers.basic import Conv, Features, LayerNorm, SensingParam, constant, depth_to_space, space_to_depth
from jcs.layers.blocks import from_blocks, to_blocks
from jcs.layers.mamba import SS2D, ScanKind
from jcs.models.base import ModelConfig
from jcs.models.ssmnet.base import BlockNetwork
from jcs.operators.readings import PerSignal, Readings, Signals
from jcs.unfolding import fista_momentum, stack, unfold

# Normalised features are near 1 and the corrections to an image near 0.01. Without this factor the first
# steps of training throw away a good start. It could be folded into the last layers' weights.
RESIDUAL_SCALE = 0.03


class SSMNetConfig(ModelConfig, kind="ssmnet"):
    stages: int = 6
    width: int = 32
    """Channels of f_pre and f_post."""
    pre_layers: int = 3
    """Convolutions between f_pre's first and last."""
    post_layers: int = 4
    mixer: Literal["mamba", "transformer", "none"] = "mamba"
    """What mixes distant patches. The last two are the paper's ablations."""
    mixer_blocks: int = 3
    patch: int = 8
    """A token is a square of this many pixels on each side."""
    state: int = 16
    scan: ScanKind = "mamba"
    """The Mamba layers' recurrence: the paper's, or Mamba-2's, which has one decay for each head of channels."""
    orders: Literal["diagonal", "two-way"] = "diagonal"
    """Rows, columns and both diagonals, as in the paper; or rows and columns both ways, as in VMamba."""
    momentum: bool = True
    """FISTA's extrapolation. Off is the paper's ablation."""

    def __post_init__(self) -> None:
        self.require_positive("stages", "width", "mixer_blocks", "patch", "state")

    def build(self, instrument: Instrument, rngs: nnx.Rngs) -> "SSMNet":
        return SSMNet(self, instrument, rngs)


class SSMNet(BlockNetwork):
    config: SSMNetConfig
    largest_tile = 512
    exposure = 0.8
    reads_noise = False
    tied_to_pattern = ("decoder", "step_unit")

    def __init__(self, config: SSMNetConfig, instrument: Instrument, rngs: nnx.Rngs):
        super().__init__(config, instrument)
        matrix = np.asarray(self.instrument.matrix)
        block_size = round(matrix.shape[1] ** 0.5)
        config.require(block_size % config.patch == 0, "patch", f"a divisor of the block size, {block_size}")
        # The paper's Q = Φᵀ suits rows of unit norm; a user's matrix may have any.
        own_matrix = self.instrument.config.matrix is not None
        self.decoder = SensingParam(_linear_decoder(matrix, block_size) if own_matrix else matrix.copy())
        # Steps are learned as multiples of 1 / |Φ|², the longest that is sure to be stable.
        self.step_unit = nnx.Variable(np.asarray(1 / np.linalg.eigvalsh(matrix @ matrix.T)[-1], np.float32))
        self.stages = stack([Stage(config, rngs) for _ in range(config.stages)])

    def solve(self, y: Readings, operator: BlockOperator) -> Signals:
        y, operator = operator.completed(y)
        # The weights suit one length of each row, which a camera need not have kept.
        own, unit = self.instrument.matrix, self.step_unit[...]
        scales = jax.lax.stop_gradient((operator.matrix * own).sum(1) / (own * own).sum(1))
        y, operator = y / scales, operator.replace(matrix=operator.matrix / scales[:, None])
        return unfold(
            start=operator.decode(y, self.decoder[...]),
            fit=lambda stage, at: operator.gradient_step(at.extrapolated, y, stage.step[...] * unit),
            prior=lambda stage, z, _: (stage(z, operator.block_size), None),
            momentum=fista_momentum(self.config.stages) * self.config.momentum,
            stages=self.stages,
        )

    def suits_as_it_is(self, brightness: PerSignal) -> Any:
        return super().suits_as_it_is(brightness) | (brightness > 0.4) & (brightness < 1.1)


def _linear_decoder(matrix: np.ndarray, block_size: int) -> np.ndarray:
    """Each row is the rough estimate for a reading of 1 from one pattern."""
    operator = BlockOperator.from_matrix(matrix, (block_size, block_size, 1))
    return np.asarray(operator.rough_estimate(jnp.eye(len(matrix))[:, None, None, None])).reshape(matrix.shape)


class Stage(nnx.Module):
    def __init__(self, config: SSMNetConfig, rngs: nnx.Rngs):
        def mixer() -> nnx.Module:
            width = config.patch**2
            if config.mixer == "transformer":
                return nnx.Sequential(LayerNorm(width), Transformer(width, config.patch, rngs))
            return nnx.Sequential(
                LayerNorm(width), SS2D(width, config.orders, rngs, state=config.state, scan=config.scan)
            )

        self.patch = config.patch
        self.step = constant((), 1)
        self.pre = convolutions(config.width, config.pre_layers, rngs)
        self.mixers = nnx.List([mixer() for _ in range(config.mixer_blocks * (config.mixer != "none"))])
        self.post = convolutions(config.width, config.post_layers, rngs)

    def __call__(self, z: Features, block_size: int) -> Features:
        blocks = to_blocks(z, block_size)
        z -= from_blocks(self.pre(blocks.reshape(-1, block_size, block_size, 1)).reshape(blocks.shape))
        tokens = space_to_depth(z, self.patch)
        for mixer in self.mixers:
            tokens += RESIDUAL_SCALE * mixer(tokens)
        z = depth_to_space(tokens, self.patch)
        return z - self.post(z)


def convolutions(width: int, inner_layers: int, rngs: nnx.Rngs) -> nnx.Sequential:
    """f_pre and f_post, whose output starts at zero."""
    layers: list = []
    for inputs in [1] + [width] * inner_layers:
        layers += [Conv(inputs, width, rngs, bias=False), nnx.BatchNorm(width, momentum=0.95, rngs=rngs), _elu]
    return nnx.Sequential(*layers, Conv(width, 1, rngs, bias=False, deviation=0), _scale_residual)


def _scale_residual(x: Features) -> Features:
    return RESIDUAL_SCALE * x


@jax.custom_jvp
def _elu(x: Features) -> Features:
    """ELU with its slope taken from its output, which saves an exponential and an array a layer."""
    return jnp.where(x > 0, x, jnp.exp(x) - 1)


_elu.defjvps(lambda tangent, output, x: tangent * jnp.minimum(output + 1, 1))
