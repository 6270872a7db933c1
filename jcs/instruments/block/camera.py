"""A block camera: its config, and its matrix for simulation and training."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.errors import InputError
from jcs.instruments.base import Examples, Instrument, InstrumentConfig
from jcs.instruments.block.matrices import (
    differentiable_nested_matrix,
    gaussian_matrix,
    graded_matrix,
    nested_matrix,
    pca_matrix,
)
from jcs.instruments.block.operator import BlockOperator
from jcs.instruments.block.patterns import MAX_BLOCK_SIZE, OwnMatrix, read_matrix
from jcs.instruments.block.values import BlockValues
from jcs.io.values import Values
from jcs.jit import is_traced
from jcs.operators.base import Shape


class BlockCameraConfig(InstrumentConfig, OwnMatrix, kind="block"):
    """Block compressed sensing."""

    rate: float = 0.1
    """Measurements per pixel."""
    block_size: int = 32
    """The side of a block, in pixels."""
    start: Literal["gaussian", "pca", "graded"] = "gaussian"
    """Where the matrix comes from: the paper's random start, the training blocks' PCA, or coarse to fine."""
    learn: bool = True
    """Train the matrix with the network."""
    training_rates: tuple[float, float] | None = None
    """Train on every rate in this range at once, by using the leading rows of one matrix, which starts graded."""

    default_models = ("ssmnet-fast", "ssmnet", "ssmnet-any")
    pattern_options = ("matrix",)
    training_fields = (*InstrumentConfig.training_fields, "start", "learn", "training_rates")
    reader = BlockValues

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.rate <= 1, "rate", "above 0 and at most 1")
        self.require(1 < self.block_size <= MAX_BLOCK_SIZE, "block_size", f"from 2 to {MAX_BLOCK_SIZE}")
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
        return settings.keys() <= {"rate", "noise"}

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
        if (
            self.training_rates and self.matrix is None and pattern is not None and pattern.dtype == np.int8
        ):  # from `compact_pattern`
            pattern = pattern / np.linalg.norm(pattern, axis=1, keepdims=True)
        return BlockCamera(self, pattern, learned=self.learn and self.matrix is None)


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

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> BlockOperator:
        if not self.is_nested or self.config.training_rates is None:
            return self.operator(shape)
        low, high = self.config.training_rates
        # Even in the rate's square root, which favours the low rates, where a row more or less matters.
        roots = jax.vmap(lambda key: jax.random.uniform(key, minval=low**0.5, maxval=high**0.5))(keys)
        matrix = self.leading_rows(self.config.rows(high) if self.pattern is None else len(self.pattern))
        rows_used = jnp.minimum(jnp.ceil(roots**2 * self.config.block_size**2), len(matrix))
        return BlockOperator(matrix=matrix, shape=shape, orthonormal=True, rows_used=rows_used)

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
