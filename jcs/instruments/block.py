"""A block or single-pixel camera."""

import math
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jcs.errors import InputError
from jcs.instruments.base import Examples, Instrument, InstrumentConfig, Shape
from jcs.io.read import read_array
from jcs.operators import BlockOperator
from jcs.operators.matrices import (
    differentiable_nested_matrix,
    gaussian_matrix,
    graded_matrix,
    nested_matrix,
    pca_matrix,
)

MAX_BLOCK_SIZE = 128


class BlockCameraConfig(InstrumentConfig, kind="block"):
    rate: float = 0.1
    """Measurements a pixel."""
    block_size: int = 32
    start: Literal["gaussian", "pca", "graded"] = "gaussian"
    """Where the matrix comes from: the paper's random start, the training blocks' PCA, or coarse to fine."""
    learn: bool = True
    """Train the matrix with the network."""
    matrix: str | None = None
    """A file with your own matrix, a row a pattern. It is kept fixed, and decides the rate and block size."""
    training_rates: tuple[float, float] | None = None
    """Train on every rate in this range at once, by using the leading rows of one matrix, which starts graded."""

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
        return self.pattern[...]

    def leading_rows(self, count: int) -> np.ndarray:
        """Of a nested matrix, which is the graded one unless a pattern was learned."""
        pattern = self.stored_pattern
        return graded_matrix(count, self.config.block_size) if pattern is None else nested_matrix(count, pattern)

    def serves(self, rate: float) -> bool:
        return self.is_nested or abs(rate * self.matrix.shape[1] - len(self.matrix)) < 1

    def operator(self, shape: Shape) -> BlockOperator:
        return BlockOperator(matrix=self.matrix, shape=shape, orthonormal=self.is_nested)

    def training_operator(self, shape: Shape, keys: PRNGKeyArray) -> BlockOperator:
        if not self.is_nested or self.config.training_rates is None:
            return self.operator(shape)
        low, high = self.config.training_rates
        # Even in the rate's square root, which favours the low rates, where a row more or less matters.
        roots = jax.vmap(lambda key: jax.random.uniform(key, minval=low**0.5, maxval=high**0.5))(keys)
        if self.pattern is None:
            matrix: Any = self.leading_rows(self.config.rows(high))
        else:
            matrix = differentiable_nested_matrix(self.pattern[...])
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


def read_matrix(source: str | Path | np.ndarray) -> np.ndarray:
    """A matrix as (patterns, pixels), from that shape, its transpose, or a stack of square patterns."""
    matrix = np.asarray(source if isinstance(source, np.ndarray) else read_array(source, option="FILE:NAME"))
    if matrix.ndim == 3 and matrix.shape[1] == matrix.shape[2]:
        matrix = matrix.reshape(len(matrix), -1)
    elif matrix.ndim == 3 and matrix.shape[0] == matrix.shape[1]:
        matrix = matrix.reshape(-1, matrix.shape[2]).T
    elif matrix.ndim == 2 and _is_square(len(matrix)):
        most_patterns = matrix.shape[1] * (2 if _is_square(matrix.shape[1]) else 1)  # a pair for each pixel
        matrix = matrix.T if len(matrix) > most_patterns else matrix
    if matrix.ndim == 2 and matrix.shape[1] > MAX_BLOCK_SIZE**2:
        raise InputError(f"the matrix has {matrix.shape[1]} columns; the limit is {MAX_BLOCK_SIZE}² pixels a block")
    return BlockOperator.from_matrix(matrix, (1, 1, 1)).matrix


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count
