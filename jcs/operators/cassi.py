"""Coded-aperture snapshot spectral imaging: each band is masked, shifted by a disperser, and summed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.jit import jit
from jcs.operators.base import AnyArray, Operator, Signals, Window, static
from jcs.operators.gaussian_prior import smooth_estimate

Planes = Float[Array, "batch bands height width"]
Captures = Float[Array, "batch sensor_height sensor_width"]


class CassiOperator(Operator, kind="cassi"):
    """y = Σ_b shift(mask_b · x_b, offsets[b]). A fractional offset is shared between two sensor pixels.

    >>> operator = CassiOperator.from_mask(np.ones((1, 2)), offsets=(0, 1))
    >>> operator.forward(jnp.ones((1, 1, 2, 2))).tolist()
    [[[1.0, 2.0, 1.0]]]
    """

    mask: Any  # (1 or bands, height, width) on the scene's grid; training adds a leading batch axis
    valid: Any = None  # on the sensor's grid: 0 where a pixel is left out, 1 elsewhere
    offsets: tuple[float, ...] = static()  # pixels, one a band; the least is under 1
    axis: int = static(default=1)  # 1: the disperser shifts along rows, to other columns

    @classmethod
    def from_mask(cls, mask: np.ndarray, offsets: Sequence[float], axis: int = 1, **fields: Any) -> Self:
        """`mask` is (height, width), or (height, width, bands) with every band on the scene's grid."""
        mask = np.atleast_3d(np.asarray(mask, np.float32))
        if mask.ndim != 3 or mask.shape[2] not in (1, len(offsets)):
            raise InputError(f"a mask of shape {mask.shape} does not fit {len(offsets)} bands")
        if not mask.any():
            raise InputError("the mask is all zeros")
        first = math.floor(min(offsets))
        return cls(
            mask=np.ascontiguousarray(mask.transpose(2, 0, 1)),
            offsets=tuple(round(float(offset - first), 6) for offset in offsets),
            axis=axis,
            shape=(mask.shape[0], mask.shape[1], len(offsets)),
            **fields,
        )

    @property
    def spread(self) -> int:
        """How much longer the capture is than the scene."""
        return math.ceil(max(self.offsets))

    @property
    def taps(self) -> Float[np.ndarray, "bands shifts"]:
        """The share of each band that falls at each whole shift."""
        return np.maximum(1 - np.abs(np.subtract.outer(self.offsets, np.arange(self.spread + 1))), 0)

    @property
    def summary(self) -> str:
        step = (self.offsets[-1] - self.offsets[0]) / (len(self.offsets) - 1)
        return f"{super().summary}, step {step:.3g} along axis {self.axis}"

    @property
    def reading_shape(self) -> tuple[int, ...]:
        height, width, _ = self.shape
        return (height, width + self.spread) if self.axis == 1 else (height + self.spread, width)

    def forward(self, x: Signals) -> Captures:
        return self.forward_planes(jnp.moveaxis(x, -1, 1))

    def adjoint(self, y: Captures) -> Signals:
        return jnp.moveaxis(self.adjoint_planes(y), 1, -1)

    def forward_planes(self, x: Planes) -> Captures:
        """`forward` with bands first, where shifts are contiguous copies: what iterative solvers want."""
        return self.drop_invalid(self._disperse(x, self.mask))

    def adjoint_planes(self, y: Captures) -> Planes:
        y = self.drop_invalid(y)
        return jnp.stack([self._unshift_band(y, offset) for offset in self.offsets], 1) * self.mask

    def shift(self, x: Signals) -> Signals:
        """Each band moved to where it falls on the sensor."""
        planes = jnp.moveaxis(x, -1, 0)
        return jnp.moveaxis(jnp.stack(list(map(self._shift_band, planes, self.offsets))), 0, -1)

    def unshift(self, x: Signals) -> Signals:
        """The adjoint of `shift`, and its inverse for whole offsets."""
        planes = jnp.moveaxis(x, -1, 0)
        return jnp.moveaxis(jnp.stack(list(map(self._unshift_band, planes, self.offsets))), 0, -1)

    def shifted_mask(self) -> Signals:
        """The papers' Φ: every band's mask on the sensor's grid."""
        masks = self.shift(jnp.moveaxis(self.mask, -3, -1) * jnp.ones((1, *self.shape)))
        return masks if self.valid is None else masks * self.valid[..., None]

    def gram_diagonal(self) -> Captures:
        """AAᵀ, which is diagonal for whole offsets; for fractional ones, a diagonal bound on it."""
        return self.drop_invalid(self._disperse(jnp.ones((1, len(self.offsets), 1, 1)), self.mask**2))

    def project(self, x: Signals, y: Captures, damping: Array | float = 0.0) -> Signals:
        return x + self.adjoint(safe_divide(y - self.forward(x), self.gram_diagonal() + damping))

    def rough_estimate(self, y: Captures) -> Signals:
        y, operator, restore = self.canonical(y)
        return restore(smooth_estimate(operator, y))

    def brightness(self, y: np.ndarray) -> float:
        white = float(np.mean(self.mask)) * len(self.offsets)  # what a scene of ones gives, on average
        rows = np.asarray(y) if self.axis == 1 else np.asarray(y).swapaxes(1, 2)
        # Averaging a few rows, each with its own stretch of mask, evens the code out.
        strips = np.array_split(rows, max(1, rows.shape[1] // 16), axis=1)
        return max(float(strip.mean(1).max()) for strip in strips) / white

    def fill_holes(self, y: np.ndarray) -> np.ndarray:
        """A rough guess at the pixels that are left out: the mean around the nearest one that is not."""
        if self.valid is None:
            return y
        valid = np.asarray(self.valid, np.float32)
        total, count = (scipy.ndimage.uniform_filter(a, 3, axes=(-2, -1)) for a in (y * valid, valid))
        rows, columns = scipy.ndimage.distance_transform_edt(count < 0.01, return_distances=False, return_indices=True)
        return np.where(valid, y, (total / np.maximum(count, 0.01))[:, rows, columns])

    def canonical(self, y: AnyArray) -> tuple[AnyArray, Self, Callable[[AnyArray], AnyArray]]:
        """Turned and mirrored so that later bands fall further right."""
        turned, direction = self.axis == 0, 1 if self.offsets[-1] >= self.offsets[0] else -1

        def orient(planes: Any) -> Any:
            return None if planes is None else (planes.swapaxes(-1, -2) if turned else planes)[..., ::direction]

        def restore(x: AnyArray) -> AnyArray:
            return x[:, :, ::direction].swapaxes(1, 2) if turned else x[:, :, ::direction]

        mask: Any = orient(self.mask)
        offsets = self.offsets if direction == 1 else tuple(round(self.spread - o, 6) for o in self.offsets)
        shape = (*mask.shape[-2:], len(offsets))
        return (
            orient(y),
            self.replace(mask=mask, valid=orient(self.valid), offsets=offsets, axis=1, shape=shape),
            restore,
        )

    @property
    def tile_unit(self) -> int:
        return 1

    def split(self, y: Captures, windows: Sequence[Window]) -> Iterator[tuple[Captures, Self]]:
        """Light from beside a window falls on its sensor pixels too, so a first estimate of that is taken off.

        A window may reach past the scene, which is taken to be dark there.
        """
        height, width, bands = self.shape
        extra = [(0, max(0, max(w[axis].stop for w in windows) - self.shape[axis])) for axis in (0, 1)]
        mask = np.pad(self.mask, [(0, 0), *extra], "wrap")
        valid = None if self.valid is None else np.pad(self.valid, extra, constant_values=1)
        whole = self.replace(valid=None)  # so that the holes keep their filling
        whole_rows = all(columns.start == 0 and columns.stop >= width for _, columns in windows)
        guess = np.zeros((len(y), *self.shape), np.float32) if whole_rows else rough_estimate(self, y)
        unexplained, light = np.asarray(y) - _forward(whole, guess), _gram_diagonal(whole)
        unexplained, light = (np.pad(a, [(0, 0), *extra]) for a in (unexplained, light))
        guess = np.pad(guess, [(0, 0), *extra, (0, 0)])
        for rows, columns in windows:
            sensor = slice(columns.start, columns.stop + self.spread)
            shape = (rows.stop - rows.start, columns.stop - columns.start, bands)
            part = whole.replace(mask=mask[:, rows, columns], shape=shape)
            # What the estimate leaves unexplained is shared out by how much light each side can send.
            share = np.minimum(np.asarray(_gram_diagonal(part)) / np.maximum(light[:, rows, sensor], 1e-12), 1)
            own = _forward(part, guess[:, rows, columns]) + share * unexplained[:, rows, sensor]
            yield own, part if valid is None else part.replace(valid=valid[rows, sensor])

    def _disperse(self, x: Planes, mask: Array) -> Captures:
        coded = x * mask
        bands = [self._shift_band(coded[:, band], offset) for band, offset in enumerate(self.offsets)]
        return sum(bands[1:], bands[0])

    def drop_invalid(self, y: AnyArray) -> AnyArray:
        return y if self.valid is None else y * self.valid

    def _shift_band(self, plane: Array, offset: float) -> Array:
        def moved(pixels: int) -> Array:
            sides = [(0, 0), (0, 0), (0, 0)]
            sides[1 + self.axis] = (pixels, self.spread - pixels)
            return jnp.pad(plane, sides)

        return _interpolate(moved, offset)

    def _unshift_band(self, plane: Array, offset: float) -> Array:
        def moved(pixels: int) -> Array:
            window = slice(pixels, pixels + self.shape[self.axis])
            return plane[:, :, window] if self.axis == 1 else plane[:, window]

        return _interpolate(moved, offset)


_forward = jit(CassiOperator.forward)
_gram_diagonal = jit(CassiOperator.gram_diagonal)
rough_estimate = jit(CassiOperator.rough_estimate)


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """Where no light gets through the denominator is zero, and so is whatever multiplies the result."""
    return numerator / jnp.where(denominator == 0, 1, denominator)


def _interpolate(moved: Callable[[int], Array], offset: float) -> Array:
    whole, fraction = int(offset), offset % 1
    return (1 - fraction) * moved(whole) + fraction * moved(whole + 1) if fraction else moved(whole)
