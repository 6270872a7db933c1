"""Block compressed sensing: one matrix Φ measures every square block of every channel."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.instruments.block.matrices import natural_variances
from jcs.instruments.block.plausibility import MOST_PATTERNS, noise_floor
from jcs.instruments.block.whitening import LARGE_MATRIX, whitened
from jcs.layers.blocks import cosines, dct_matrix, from_blocks, to_blocks
from jcs.operators.base import Operator, Shape, Window, einsum, static
from jcs.operators.readings import PerSignal, Signals, array_module, safe_divide

BlockReadings = Float[Any, "batch rows columns channels measurements"]
Pairs = Literal["none", "adjacent", "halves"]


class BlockOperator(Operator, kind="block"):
    """y = Φ x for each block x, read row by row. Padding at the bottom and right completes the blocks.

    >>> operator = BlockOperator.from_matrix(np.ones((1, 4)), (2, 4, 1))
    >>> operator.forward(jnp.ones((1, 2, 4, 1))).ravel().tolist()
    [4.0, 4.0]
    """

    matrix: Any  # (measurements, block_size²)
    rows_used: Any = None  # ([batch,] rows, columns, channels): how many leading rows measure each block
    mixing: Any = None  # (channels, channels), orthonormal: each row blends the channels into one that is measured
    padding: str = static(default="edge")  # or "constant", for zeros
    orthonormal: bool = static(default=False)
    pairs: Pairs = static(default="none")  # where each pattern's negative part or complement is

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, shape: Shape, **fields: Any) -> Self:
        matrix = np.asarray(matrix, np.float32)
        if matrix.ndim != 2 or math.isqrt(matrix.shape[1]) ** 2 != matrix.shape[1]:
            raise InputError(f"a sensing matrix needs one column per pixel of a square block, not {matrix.shape}")
        if not matrix.any():
            raise InputError("the sensing matrix is all zeros")
        return cls(matrix=matrix, shape=shape, pairs=find_pairs(matrix), **fields)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return super().migrate(fields) | {"pairs": find_pairs(fields["matrix"])}

    @property
    def block_size(self) -> int:
        return math.isqrt(self.matrix.shape[1])

    @property
    def rate(self) -> float:
        return float(len(self.matrix) if self.rows_used is None else np.mean(self.rows_used)) / self.matrix.shape[1]

    @property
    def summary(self) -> str:
        notes = ", adaptive" * (self.rows_used is not None) + ", with pairs subtracted" * (self.pairs != "none")
        return f"{super().summary}, rate {self.rate:.3g}{notes}"

    @property
    def reading_shape(self) -> tuple[int, ...]:
        height, width, channels = self.shape
        return -(-height // self.block_size), -(-width // self.block_size), channels, len(self.matrix)

    def forward(self, x: Signals) -> BlockReadings:
        x = x if self.mixing is None else einsum("...c,kc->...k", x, self.mixing)
        return self.used(einsum("...n,mn->...m", self.blocks(x), self.matrix))

    def used(self, y: BlockReadings) -> BlockReadings:
        """With zeros past each block's last row."""
        return y if self.rows_used is None else y * (np.arange(y.shape[-1]) < self.rows_used[..., None])

    def drop_left_out(self, y: BlockReadings) -> BlockReadings:
        return self.used(super().drop_left_out(y))

    def measure(self, scene: np.ndarray) -> np.ndarray:
        """In NumPy, so that a folder of mixed sizes compiles nothing."""
        x = np.atleast_3d(np.asarray(scene, np.float32))[None]
        blocks = self.blocks(x if self.mixing is None else np.tensordot(x, self.mixing, (3, 1)))
        return self.used(np.tensordot(blocks, np.asarray(self.matrix), (4, 1)))[0]

    def blocks(self, x: Any) -> Any:
        size = self.block_size
        margins = ((0, 0), (0, -x.shape[1] % size), (0, -x.shape[2] % size), (0, 0))
        return to_blocks(array_module(x).pad(x, margins, self.padding), size)

    def decode(self, y: BlockReadings, decoder: Float[Array, "measurements pixels"]) -> Signals:
        """A linear reconstruction of each block alone."""
        x = from_blocks(einsum("...m,mn->...n", y, decoder))[:, : self.shape[0], : self.shape[1]]
        return x if self.mixing is None else einsum("...k,kc->...c", x, self.mixing)

    def row_power(self, y: BlockReadings) -> PerSignal:
        return (self.matrix**2).sum(1).mean() * array_module(y).ones(len(y), np.float32)

    def noise_floor(self, y: BlockReadings) -> float | None:
        """From the leading rows, of blocks that have them all."""
        kept = np.asarray(self.drop_left_out(np.ones_like(y)), bool).reshape(-1, y.shape[-1])
        count = min(int(np.median(kept.sum(1))), MOST_PATTERNS)
        values = np.reshape(y, kept.shape)[kept[:, :count].all(1), :count]
        return noise_floor(values, np.asarray(self.matrix[:count])) if values.size else None

    def project(self, x: Signals, y: BlockReadings, damping: Any = 0.0, steps: int = 10) -> Signals:
        if self.orthonormal and self.shape[0] % self.block_size == self.shape[1] % self.block_size == 0:
            return self.gradient_step(x, y, 1 / (1 + damping))
        return super().project(x, y, damping, steps)

    def rough_estimate(self, y: BlockReadings) -> Signals:
        """The best linear estimate for blocks with a photograph's falling spectrum."""
        y, operator = self.orthonormalised(y)
        whiten, decoder = linear_decoder(operator.matrix)
        return self.decode(self.used(einsum("...m,km->...k", y, whiten)), decoder)

    def gap_estimate(self, y: BlockReadings) -> Signals:
        """As `rough_estimate`, by iteration, as each block may lack other readings."""
        size = self.block_size
        shaping = dct_matrix(size) * natural_variances(size).reshape(-1, 1) ** 0.5
        shaped = self.replace(matrix=einsum("mn,kn->mk", self.matrix, shaping), orthonormal=False, mixing=None)
        amounts = shaped.project(jnp.zeros((len(y), *self.shape)), y, steps=60)
        return self.decode(self.blocks(amounts), shaping)

    def brightness(self, y: BlockReadings) -> PerSignal:
        xp, y = array_module(y, self.matrix), self.drop_left_out(y)
        response, strength = self.matrix.sum(1), (self.matrix**2).sum()  # the first is to a flat block of ones
        mean = safe_divide(abs(xp.einsum("...m,m->...", y, response)).max((1, 2, 3)), (response**2).sum())
        contrast = xp.sqrt((y**2).sum(-1).max((1, 2, 3)) / strength + 1e-37)
        return xp.where((response**2).sum() < 1e-6 * strength, contrast, mean)

    def canonical(self, y: BlockReadings) -> tuple[BlockReadings, Self, Callable[[Any], Any]]:
        """Grey images of whole blocks, with pairs subtracted: channels join the batch, and padding is solved for."""
        batch, rows, columns, channels, _ = y.shape
        height, width, _ = self.shape
        xp, matrix, variance = array_module(y, self.variance, self.rows_used), self.matrix, self._variance_by_axis()

        def as_planes(values: Any) -> Any:
            values = xp.broadcast_to(values, (batch, *values.shape[1:3], channels, values.shape[4]))
            return values.transpose(0, 3, 1, 2, 4).reshape(batch * channels, *values.shape[1:3], 1, -1)

        def restore(x: Any) -> Any:
            x = x[:, :height, :width].reshape(batch, channels, height, width).transpose(0, 2, 3, 1)
            if self.mixing is None:
                return x
            return x @ self.mixing if isinstance(x, np.ndarray) else einsum("...k,kc->...c", x, self.mixing)

        if self.pairs != "none":
            positive, negative = _halves(self.pairs, len(matrix))
            y, matrix = y[..., positive] - y[..., negative], matrix[positive] - matrix[negative]
            variance = 2 * variance if variance.shape[4] == 1 else variance[..., positive] + variance[..., negative]
        shape = (rows * self.block_size, columns * self.block_size, 1)
        planes = self.replace(matrix=matrix, variance=as_planes(variance), shape=shape, padding="edge", pairs="none")
        rows_used = None if self.rows_used is None else as_planes(self._rows_by_axis())[..., 0]
        return as_planes(y), planes.replace(rows_used=rows_used, mixing=None), restore

    def select(self, y: BlockReadings, index: int) -> tuple[BlockReadings, Self]:
        y, operator = super().select(y, index)
        if self.rows_used is None or len(self._rows_by_axis()) == 1:
            return y, operator
        return y, operator.replace(rows_used=self.rows_used[index, None])

    def orthonormalised(self, y: BlockReadings) -> tuple[BlockReadings, Self]:
        y, operator = self.completed(y)
        if self.orthonormal:
            return y, operator
        if self.matrix.size > LARGE_MATRIX:
            y, rows, growth = whitened(y, self.matrix)
            variance = operator._variance_by_axis().mean(-1, keepdims=True) * growth
            return y, self.replace(matrix=rows, variance=variance, orthonormal=True, pairs="none")
        left, singular, right = jnp.linalg.svd(self.matrix, full_matrices=False)
        kept = singular > 1e-5 * singular[0]  # repeated rows add no direction
        inverse = jnp.where(kept, 1 / singular, 0)
        variance = operator._variance_by_axis().mean(-1, keepdims=True) * (inverse**2).sum() / kept.sum()
        y = einsum("...m,mk->...k", y, left * inverse)
        return y, self.replace(matrix=right * kept[:, None], variance=variance, orthonormal=True, pairs="none")

    @property
    def tile_units(self) -> tuple[int, int]:
        return self.block_size, self.block_size

    @property
    def stream_unit(self) -> int:
        return self.block_size

    @property
    def block_maps(self) -> dict[str, Any]:
        return {} if self.rows_used is None else {"rows_used": self.rows_used}

    def crop(self, y: BlockReadings, window: Window) -> tuple[BlockReadings, Self]:
        """A window that reaches past the scene repeats its last blocks."""
        size = self.block_size
        down, across = (np.arange(span.start // size, span.stop // size) for span in window)

        def cut(values: Any) -> Any:
            for axis, blocks in ((1, down), (2, across)):
                values = values.take(blocks, axis, mode="clip")
            return values

        variance = cut(self._variance_by_axis()) if self.varies(y) else self.variance
        rows_used = None if self.rows_used is None else cut(self._rows_by_axis())[..., 0]
        shape = (len(down) * size, len(across) * size, self.shape[2])
        return cut(y), self.replace(shape=shape, variance=variance, rows_used=rows_used)

    def _rows_by_axis(self) -> Any:
        return self.rows_used.reshape((1,) * (4 - self.rows_used.ndim) + self.rows_used.shape + (1,))

    def _variance_by_axis(self) -> Any:
        """With all five axes of a batch of readings."""
        variance = array_module(self.variance).asarray(self.variance, np.float32)
        return variance.reshape((1,) * (5 - variance.ndim) + variance.shape)


def find_pairs(matrix: np.ndarray) -> Pairs:
    """Whether a mirror device's patterns come in pairs, whose differences cancel steady ambient light."""
    if len(matrix) % 2 or matrix.min() < 0:
        return "none"
    layouts: tuple[Pairs, ...] = ("adjacent", "halves")
    for layout in layouts:
        first, second = (matrix[half] for half in _halves(layout, len(matrix)))
        both = first + second
        # A row's positive and negative parts; or a pattern and its complement.
        parts = not np.minimum(first, second).any() and np.mean(both > 0) > 0.75
        complements = np.ptp(both, axis=1).max() <= 0.02 * both.max()
        # If the differences are blind to a block's mean, it is only in the sums, and an offset is part of it.
        if (parts or complements) and np.abs(first.sum(1) - second.sum(1)).max() > 1e-3 * both.sum(1).max():
            return layout
    return "none"


def _halves(pairs: Pairs, count: int) -> tuple[slice, slice]:
    if pairs == "adjacent":
        return slice(0, None, 2), slice(1, None, 2)
    return slice(0, count // 2), slice(count // 2, None)


def linear_decoder(matrix: Any) -> tuple[Array, Array]:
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
