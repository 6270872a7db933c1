"""A block camera: its config, and its matrix for simulation and training."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.errors import InputError
from jcs.instruments.base import Examples, Instrument, InstrumentConfig, split_each
from jcs.instruments.block import adaptive, practice
from jcs.instruments.block.components import Mixing, principal_components
from jcs.instruments.block.matrices import (
    differentiable_nested_matrix,
    frozen_matrix,
    gaussian_matrix,
    graded_matrix,
    nested_matrix,
    pca_matrix,
)
from jcs.instruments.block.operator import BlockOperator, BlockReadings
from jcs.instruments.block.patterns import MAX_BLOCK_SIZE, OwnMatrix, read_matrix
from jcs.instruments.block.values import BlockValues
from jcs.io.scene import Scene
from jcs.io.values import Values
from jcs.jit import is_traced
from jcs.measurement import Measurement
from jcs.operators.base import Shape
from jcs.operators.readings import Signals, per_signal


class BlockCameraConfig(InstrumentConfig, OwnMatrix, kind="block"):
    """Block compressed sensing."""

    rate: float = 0.1
    """Measurements per pixel."""
    adaptive: bool = False
    """Give out the measurements in rounds, to the blocks and colours that earlier ones show to need them."""
    block_size: int = 32
    """The side of a block, in pixels."""
    start: Literal["gaussian", "pca", "graded"] = "gaussian"
    """Where the matrix comes from: the paper's random start, the training blocks' PCA, or coarse to fine."""
    learn: bool = True
    """Train the matrix with the network."""
    training_rates: tuple[float, float] | None = None
    """Train on every rate in this range at once, by using the leading rows of one matrix, which starts graded."""
    mixed_share: float = 0.0
    """With a range of rates, the share of patches whose blocks differ in their rows, up to all of them."""
    quantised_share: float = 0.0
    """With ssmnet-fast's own matrix, the share of patches that are quantised as jcs compress does it."""

    default_models = ("ssmnet-fast", "ssmnet", "ssmnet-any")
    pattern_options = ("matrix",)
    training_fields = (
        *InstrumentConfig.training_fields,
        "start",
        "learn",
        "training_rates",
        "mixed_share",
        "quantised_share",
    )
    reader = BlockValues

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.rate <= 1, "rate", "above 0 and at most 1")
        self.require(1 < self.block_size <= MAX_BLOCK_SIZE, "block_size", f"from 2 to {MAX_BLOCK_SIZE}")
        self.require(self.block_size == adaptive.SIDE or not self.adaptive, "block_size", "32 for adaptive sensing")
        for share in ("mixed_share", "quantised_share"):
            self.require(0 <= getattr(self, share) <= 1, share, "from 0 to 1")
        if self.training_rates:
            low, high = self.training_rates
            valid = 0 < low <= high <= 1 and self.start == "graded"
            self.require(valid, "training_rates", "a range within (0, 1], with the graded start")

    def rows(self, rate: float) -> int:
        return max(1, math.floor(rate * self.block_size**2 + 1e-9))

    @classmethod
    def default(cls) -> Self:
        return cls(learn=False)

    @classmethod
    def borrows_pattern(cls, settings: dict[str, Any]) -> bool:
        return settings.keys() <= {"rate", "noise", "adaptive"}

    def lends_pattern(self, settings: dict[str, Any]) -> bool:
        wanted = self.replace(rate=settings.get("rate", BlockCameraConfig.rate))
        return self.training_rates is not None or self.rows(self.rate) == self.rows(wanted.rate)

    def read_pattern(self, source: Values, scene_size: Sequence[int] | None = None) -> np.ndarray:
        return read_matrix(source)

    def initial_pattern(self, examples: Examples | None = None, seed: int = 0) -> np.ndarray | None:
        if self.matrix is not None:
            return read_matrix(self.matrix)
        rows, size = self.rows(self.rate), self.block_size
        if self.start == "graded":
            most = self.rows(self.training_rates[1]) if self.training_rates else rows
            return graded_matrix(most, size) if self.learn else None
        if self.adaptive:
            return None
        if self.start == "gaussian":
            return gaussian_matrix(rows, size, seed)
        if examples is None:
            raise InputError("a PCA matrix is made from training data: choose the gaussian or graded start")
        return pca_matrix(rows, examples(32 * size**2, size).reshape(-1, size**2))

    def keeps_pattern_of(self, other: InstrumentConfig) -> bool:
        if not isinstance(other, BlockCameraConfig) or self.matrix or other.matrix:
            return False
        if self.training_rates or other.training_rates:
            return bool(self.training_rates and other.training_rates) and self.block_size == other.block_size
        return (self.rate, self.block_size) == (other.rate, other.block_size) and (
            self.learn or self.start == other.start
        )

    def build(self, pattern: np.ndarray | None) -> "BlockCamera":
        is_compact = pattern is not None and pattern.dtype == np.int8  # from `compact_pattern`
        if pattern is not None and is_compact and self.training_rates and self.matrix is None:
            pattern = pattern / np.linalg.norm(pattern, axis=1, keepdims=True)
        return (AdaptiveCamera if self.adaptive else BlockCamera)(
            self, pattern, learned=self.learn and self.matrix is None
        )


class BlockCamera(Instrument):
    config: BlockCameraConfig

    @property
    def is_nested(self) -> bool:
        """Whether it measures at any rate, with the leading rows of one orthonormal matrix."""
        return self.pattern is None or (self.config.training_rates is not None and self.config.matrix is None)

    @property
    def matrix(self) -> Any:
        if self.pattern is None or self.is_nested:
            return self.leading_rows(self.config.rows(self.config.rate))
        return self.pattern.get_value()

    @property
    def compact_pattern(self) -> np.ndarray | None:
        """A nested matrix gets 8 bits. No scale is kept, as its rows are normalised before use."""
        pattern = self.stored_pattern
        if pattern is None or not self.is_nested:
            return pattern
        return np.rint(127 * pattern / np.abs(pattern).max(1)[:, None]).astype(np.int8)

    def leading_rows(self, count: int) -> Any:
        """Of a nested matrix, which is the graded one unless a pattern was learned."""
        if self.pattern is not None and is_traced(self.pattern):
            return differentiable_nested_matrix(self.pattern[...])[:count]
        pattern = self.stored_pattern
        return graded_matrix(count, self.config.block_size) if pattern is None else nested_matrix(count, pattern)

    def serves(self, rate: float) -> bool:
        return self.is_nested or abs(rate * self.matrix.shape[1] - len(self.matrix)) < 1

    def operator(self, shape: Shape) -> BlockOperator:
        if self.is_nested or is_traced(self.pattern):
            return BlockOperator(matrix=self.matrix, shape=shape, orthonormal=self.is_nested)
        return BlockOperator.from_matrix(self.matrix, shape)

    def variants(self) -> list[Instrument]:
        """A copy of a fixed nested matrix is a constant of the step, so all its rows are worked out only once."""
        return [self.changed() if self.is_nested and not self.config.learn else self]

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> BlockOperator:
        """With every row that `measure_for_training` may keep."""
        config = self.config
        if not self.is_nested or config.training_rates is None:
            return self.operator(shape)
        most = config.rows(1 if config.mixed_share or config.quantised_share else config.training_rates[1])
        return BlockOperator(matrix=self.leading_rows(most), shape=shape, orthonormal=True)

    def measure_for_training(self, x: Signals, keys: PRNGKeyArray) -> tuple[BlockReadings, BlockOperator]:
        config = self.config
        y, operator = super().measure_for_training(x, keys)
        assert isinstance(operator, BlockOperator)
        if not self.is_nested or config.training_rates is None:
            return y, operator
        count_keys, choice_keys, step_keys = split_each(keys, 7)[4:]  # the first four made the noise
        fewest, most = (rate * config.block_size**2 for rate in config.training_rates)
        counts = jax.vmap(practice.random_counts, (0, 0, None, None))(y, count_keys, (fewest, most), config.mixed_share)
        found: tuple[Any, ...] = (y, counts, operator.variance)
        if config.quantised_share and not is_traced(operator.matrix) and _is_frozen(operator.matrix):
            chosen = jax.vmap(jax.random.uniform)(choice_keys) < config.quantised_share
            y, counts, variance = practice.quantised(operator.blocks(x), step_keys, chosen)
            pairs = zip((y, counts, per_signal(variance, y)), found, strict=True)
            found = tuple(jnp.where(per_signal(chosen, new), new, old) for new, old in pairs)
        operator = operator.replace(rows_used=found[1], variance=found[2])
        return operator.used(found[0]), operator

    def changed(self, pattern: np.ndarray | None = None, **settings: Any) -> Instrument:
        if pattern is not None:
            settings["training_rates"] = None  # a given matrix is used as it is
        camera = super().changed(pattern, **settings)
        assert isinstance(camera, BlockCamera)
        if "rate" in settings and not camera.serves(settings["rate"]):
            raise InputError(
                f"this matrix measures at rate {camera.operator((1, 1, 1)).rate:.3g}, not {settings['rate']:g}: "
                "leave --rate out, or use a model made for that rate"
            )
        return camera


class AdaptiveCamera(BlockCamera):
    # Set for a raster, whose parts must share their components.
    mixing: tuple[tuple[float, ...], ...] | None = None

    def operator(self, shape: Shape) -> BlockOperator:
        """That of the first round. `capture` gives the one that all the rounds lead to."""
        operator = adaptive.first_round(shape, self.config.rows(self.config.rate), self._all_rows.matrix)
        return operator.replace(mixing=self._mixing)

    def capture(self, scene: Scene, seed: int = 0) -> Measurement:
        """Every reading is simulated, and the rounds see only those that they ask for."""
        whole = self._all_rows.capture(scene, seed)

        def read(request: adaptive.Request) -> np.ndarray:
            return (request.mixing @ whole.y)[request.row, request.column, request.component, request.pattern]

        rows, shape = self.config.rows(self.config.rate), whole.operator.shape
        y, operator = adaptive.take_rounds(read, shape, rows, self._all_rows.matrix, self._mixing)
        return whole.replace(y=y, operator=operator.replace(variance=whole.operator.variance))

    def prepared_for(self, parts: Iterable[tuple[Scene, int]]) -> Instrument:
        """With the components of the first round over the whole scene."""
        moments = np.zeros(())
        for scene, seed in parts:
            if scene.channels == 1:
                return self
            count = self.operator((1, 1, scene.channels)).rows_used.max()
            moments = moments + adaptive.detail_moments(self._all_rows.capture(scene, seed).y[..., :count])
        camera = AdaptiveCamera(self.config, self.stored_pattern)
        camera.mixing = tuple(map(tuple, principal_components(moments).tolist()))
        return camera

    @property
    def _mixing(self) -> Mixing | None:
        return None if self.mixing is None else np.array(self.mixing, np.float32)

    @property
    def _all_rows(self) -> BlockCamera:
        if not self.is_nested:
            raise InputError("adaptive sensing needs a matrix for every rate: use ssmnet-fast, with no --matrix")
        return BlockCamera(self.config.replace(adaptive=False, rate=1.0), self.stored_pattern)


def _is_frozen(matrix: np.ndarray) -> bool:
    return matrix.shape == frozen_matrix().shape and np.allclose(matrix, frozen_matrix(), atol=1e-5)
