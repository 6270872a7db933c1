"""Block compressed sensing: one matrix Φ measures every square block of every channel."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.operators.base import AnyArray, Operator, Signals, Window, einsum, static
from jcs.operators.matrices import cosines, natural_variances

BlockReadings = Float[Array, "batch rows columns channels measurements"]


class BlockOperator(Operator, kind="block"):
    """y = Φ x for each block x, read row by row. Padding at the bottom and right completes the blocks.

    >>> operator = BlockOperator.from_matrix(np.ones((1, 4)), (2, 4, 1))
    >>> operator.forward(jnp.ones((1, 2, 4, 1))).ravel().tolist()
    [4.0, 4.0]
    """

    matrix: Any  # (measurements, block_size²)
    rows_used: Any = None  # (batch,): how many leading rows measure each signal, to train at mixed rates
    padding: str = static(default="edge")  # or "constant", for zeros
    orthonormal: bool = static(default=False)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, shape: tuple[int, int, int], **fields: Any) -> Self:
        matrix = np.asarray(matrix, np.float32)
        if matrix.ndim != 2 or math.isqrt(matrix.shape[1]) ** 2 != matrix.shape[1]:
            raise InputError(f"a sensing matrix needs one column a pixel of a square block, not {matrix.shape}")
        if not matrix.any():
            raise InputError("the sensing matrix is all zeros")
        return cls(matrix=matrix, shape=shape, **fields)

    @property
    def block_size(self) -> int:
        return math.isqrt(self.matrix.shape[1])

    @property
    def rate(self) -> float:
        return self.matrix.shape[0] / self.matrix.shape[1]

    @property
    def summary(self) -> str:
        return f"{super().summary}, rate {self.rate:.3g}"

    @property
    def reading_shape(self) -> tuple[int, ...]:
        height, width, channels = self.shape
        return -(-height // self.block_size), -(-width // self.block_size), channels, len(self.matrix)

    def forward(self, x: Signals) -> BlockReadings:
        return self._used(einsum("...n,mn->...m", self._blocks(x, jnp.pad), self.matrix))

    def _used(self, y: BlockReadings) -> BlockReadings:
        if self.rows_used is None:
            return y
        return y * (jnp.arange(y.shape[-1]) < self.rows_used[:, None, None, None, None])

    def measure(self, scene: np.ndarray) -> np.ndarray:
        """In NumPy, so that a folder of mixed sizes compiles nothing."""
        blocks = self._blocks(np.atleast_3d(np.asarray(scene, np.float32))[None], np.pad)[0]
        return np.tensordot(blocks, np.asarray(self.matrix), (3, 1))

    def _blocks(self, x: Any, pad: Callable[..., Any]) -> Any:
        size = self.block_size
        margins = ((0, 0), (0, -x.shape[1] % size), (0, -x.shape[2] % size), (0, 0))
        return to_blocks(pad(x, margins, self.padding), size)

    def decode(self, y: BlockReadings, decoder: Float[Array, "measurements pixels"]) -> Signals:
        """A linear reconstruction of each block alone."""
        return from_blocks(einsum("...m,mn->...n", y, decoder))[:, : self.shape[0], : self.shape[1]]

    def project(self, x: Signals, y: BlockReadings, damping: Array | float = 0.0) -> Signals:
        if self.orthonormal and self.shape[0] % self.block_size == self.shape[1] % self.block_size == 0:
            return self.gradient_step(x, y, 1 / (1 + damping))
        return super().project(x, y, damping)

    def rough_estimate(self, y: BlockReadings) -> Signals:
        """The best linear estimate for blocks with a photograph's falling spectrum."""
        y, operator = self.orthonormalised(y)
        whiten, decoder = _linear_decoder(operator.matrix)
        return self.decode(self._used(einsum("...m,km->...k", y, whiten)), decoder)

    def brightness(self, y: np.ndarray) -> float:
        response = np.asarray(self.matrix).sum(1)  # to a flat block of ones
        if np.linalg.norm(response) < 1e-3 * np.linalg.norm(self.matrix):
            return float(np.linalg.norm(y, axis=-1).max() / np.linalg.norm(self.matrix))  # blind to the mean
        return float(np.abs(np.asarray(y) @ response).max() / (response @ response))

    def canonical(self, y: AnyArray) -> tuple[AnyArray, Self, Callable[[AnyArray], AnyArray]]:
        """Grey images of whole blocks: channels join the batch, and the padding is solved for too."""
        batch, rows, columns, channels, count = y.shape
        height, width, _ = self.shape

        def restore(x: AnyArray) -> AnyArray:
            return x[:, :height, :width].reshape(batch, channels, height, width).transpose(0, 2, 3, 1)

        planes = y.transpose(0, 3, 1, 2, 4).reshape(-1, rows, columns, 1, count)
        shape = (rows * self.block_size, columns * self.block_size, 1)
        return planes, self.replace(shape=shape, padding="edge"), restore

    def orthonormalised(self, y: BlockReadings) -> tuple[BlockReadings, Self]:
        if self.orthonormal:
            return y, self
        left, singular, right = jnp.linalg.svd(self.matrix, full_matrices=False)
        kept = singular > 1e-5 * singular[0]  # repeated rows, such as mirror pairs, add no direction
        inverse = jnp.where(kept, 1 / singular, 0)
        noise = self.noise * jnp.sqrt((inverse**2).sum() / kept.sum())
        y = einsum("...m,mk->...k", y, left * inverse)
        return y, self.replace(matrix=right * kept[:, None], noise=noise, orthonormal=True)

    @property
    def tile_unit(self) -> int:
        return self.block_size

    def split(self, y: BlockReadings, windows: Sequence[Window]) -> Iterator[tuple[BlockReadings, Self]]:
        size = self.block_size
        for rows, columns in windows:
            # A window that reaches past the scene repeats its last blocks.
            down, across = (np.arange(span.start // size, span.stop // size) for span in (rows, columns))
            part = y[:, down.clip(max=y.shape[1] - 1)[:, None], across.clip(max=y.shape[2] - 1)]
            yield part, self.replace(shape=(part.shape[1] * size, part.shape[2] * size, self.shape[2]))


def _linear_decoder(matrix: Any) -> tuple[Array, Array]:
    """S Φᵀ (Φ S Φᵀ)⁻¹ in two factors. The first is triangular, so it serves any number of leading rows."""
    size = math.isqrt(matrix.shape[1])
    basis, patterns = cosines(size), matrix.reshape(-1, size, size)
    # A fixed matrix's factors are worked out once, not in every training step.
    with jax.ensure_compile_time_eval() if isinstance(matrix, np.ndarray) else contextlib.nullcontext():
        weighted = einsum("ui,mij,vj->muv", basis, patterns, basis) * natural_variances(size)
        blurred = einsum("ui,muv,vj->mij", basis, weighted, basis).reshape(matrix.shape)
        identity = jnp.eye(len(matrix))
        factor = jnp.linalg.cholesky(einsum("mn,kn->mk", matrix, blurred) + 1e-5 * identity)
        whiten = jax.scipy.linalg.solve_triangular(factor, identity, lower=True)
        return whiten, einsum("km,mn->kn", whiten, blurred)


def to_blocks(x: Signals, size: int) -> Float[Array, "batch rows columns channels pixels"]:
    batch, height, width, channels = x.shape
    blocks = x.reshape(batch, height // size, size, width // size, size, channels).transpose(0, 1, 3, 5, 2, 4)
    return blocks.reshape(*blocks.shape[:4], size * size)


def from_blocks(blocks: Float[Array, "batch rows columns channels pixels"]) -> Signals:
    batch, rows, columns, channels, pixels = blocks.shape
    size = math.isqrt(pixels)
    x = blocks.reshape(batch, rows, columns, channels, size, size).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, rows * size, columns * size, channels)
