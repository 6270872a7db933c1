"""Coded-aperture snapshot spectral imaging: each band is masked, shifted by a disperser, and summed."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.errors import InputError
from jcs.instruments.cassi.filters import local_mean
from jcs.instruments.cassi.gaussian_prior import Prior, posterior_mean
from jcs.instruments.cassi.orientation import Orientation
from jcs.instruments.cassi.spectral_basis import InBasis, smooth_spectra
from jcs.jit import jit
from jcs.operators.base import Operator, Window, static
from jcs.operators.readings import PerSignal, Signals, array_module, safe_divide

Planes = Float[Array, "batch bands height width"]
Captures = Float[Any, "batch sensor_height sensor_width"]

# Averaging this many rows, each with its own stretch of mask, evens the code out.
EVEN_ROWS = 16


class CassiOperator(Operator, kind="cassi"):
    """y = Σ_b shift(mask_b · x_b, offsets[b]). A fractional offset is shared between two sensor pixels.

    >>> operator = CassiOperator.from_mask(np.ones((1, 2)), offsets=(0, 1))
    >>> operator.forward(jnp.ones((1, 1, 2, 2))).tolist()
    [[[1.0, 2.0, 1.0]]]
    """

    mask: Any  # (1 or bands, height, width) on the scene's grid; training adds a leading batch axis
    offsets: tuple[float, ...] = static()  # pixels, one per band; the least is under 1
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

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        fields = super().migrate(fields)
        if (valid := fields.pop("valid", None)) is not None:
            fields["variance"] = np.float32(np.where(valid, fields["variance"], np.inf))
        return fields

    @property
    def spread(self) -> int:
        """How much longer the capture is than the scene."""
        return math.ceil(max(self.offsets))

    @property
    def taps(self) -> Float[np.ndarray, "bands shifts"]:
        """The share of each band that falls at each whole shift."""
        return band_taps(self.offsets)

    @property
    def summary(self) -> str:
        step = (self.offsets[-1] - self.offsets[0]) / (len(self.offsets) - 1)
        return f"{super().summary}, step {step:.3g} along axis {self.axis}"

    @property
    def reading_shape(self) -> tuple[int, ...]:
        height, width, _ = self.shape
        return (height, width + self.spread) if self.axis == 1 else (height + self.spread, width)

    def forward(self, x: Signals) -> Captures:
        return self._disperse(jnp.moveaxis(x, -1, 1) * self.mask)

    def adjoint(self, y: Captures) -> Signals:
        return jnp.moveaxis(jnp.stack([self._unshift_band(y, o) for o in self.offsets], 1) * self.mask, 1, -1)

    def shift(self, x: Signals) -> Signals:
        """Each band of a canonical cube, moved to where it falls on the sensor."""
        return _move_bands(x, self.offsets, self.shape[1] + self.spread)

    def unshift(self, x: Signals) -> Signals:
        """The adjoint of `shift`, and its inverse for whole offsets."""
        return _move_bands(x, tuple(-offset for offset in self.offsets), self.shape[1])

    def shifted_mask(self) -> Signals:
        """The papers' Φ: every band's mask on the sensor's grid."""
        return self.shift(jnp.moveaxis(self.mask, -3, -1) * jnp.ones((1, *self.shape)))

    def gram_diagonal(self) -> Captures:
        """AAᵀ, which is diagonal for whole offsets; for fractional ones, a diagonal bound on it."""
        return self._disperse(jnp.ones((1, len(self.offsets), 1, 1)) * self.mask**2)

    def row_power(self, y: Captures) -> PerSignal:
        return (self.mask**2).mean((-3, -2, -1)) * len(self.offsets) * array_module(y).ones(len(y), np.float32)

    def preconditioner(self, y: Captures, damping: Any = 0.0) -> Callable[[Captures], Captures]:
        return lambda v: safe_divide(v, self.gram_diagonal() + damping)

    def project(self, x: Signals, y: Captures, damping: Any = 0.0, steps: int = 10) -> Signals:
        return x + self.adjoint(self.preconditioner(y, damping)(self.drop_left_out(y - self.forward(x))))

    def rough_estimate(self, y: Captures) -> Signals:
        y, operator, restore = self.canonical(y)
        problem = InBasis.of([operator], smooth_spectra(self.shape[2], 6))
        natural = Prior.natural(problem.rank)
        return restore(problem.cube(posterior_mean(problem, operator.roughly_completed(y)[:, None], natural, 30)))

    def rough_cube(self, y: np.ndarray) -> np.ndarray:
        """`rough_estimate` for one capture, from NumPy to NumPy."""
        peak = np.abs(y).max() or 1
        return peak * np.asarray(_rough_estimate(self, (y / peak).astype(np.float32)[None]))[0]

    def local_light(self, y: Captures) -> Captures:
        kept = jnp.broadcast_to(~jnp.isinf(self.variance), y.shape)
        return jnp.maximum(local_mean(self.drop_left_out(y), kept), 0)

    def roughly_completed(self, y: Captures) -> Captures:
        """Pixels that are left out take the light around them."""
        return jnp.where(jnp.isinf(self.variance), self.local_light(y), y) if self.varies(y) else y

    def brightness(self, y: Captures) -> PerSignal:
        xp = array_module(y, self.variance)
        side = min(EVEN_ROWS, length := self.shape[1 - self.axis])
        strips = np.linspace(0, length - side, -(-length // side)).astype(int)[:, None] + np.arange(side)
        total, count = (
            (values if self.axis == 1 else values.swapaxes(1, 2))[:, strips].sum(2)
            for values in (self.drop_left_out(y), self.drop_left_out(xp.ones_like(y)))
        )
        white = self.mask.mean((-3, -2, -1)) * len(self.offsets)  # what a scene of ones gives, on average
        return abs(safe_divide(total, count)).max((1, 2)) / white

    @property
    def canonical_form(self) -> Orientation:
        return Orientation(turned=self.axis == 0, mirrored=self.offsets[-1] < self.offsets[0])

    def canonical(self, y: Captures) -> tuple[Captures, Self, Callable[[Any], Any]]:
        """Turned and mirrored so that later bands fall further right."""
        form = self.canonical_form
        mask = form.planes(self.mask)
        offsets = tuple(round(self.spread - o, 6) for o in self.offsets) if form.mirrored else self.offsets
        variance = form.planes(self._variance_map(y)) if self.varies(y) else self.variance
        shape = (*mask.shape[-2:], len(offsets))
        operator = self.replace(mask=mask, variance=variance, offsets=offsets, axis=1, shape=shape)
        return form.planes(y), operator, form.restore

    @property
    def tile_units(self) -> tuple[int, None]:
        """Rows are measured apart, but the disperser mixes the whole of each."""
        return 1, None

    def crop(self, y: Captures, window: Window) -> tuple[Captures, Self]:
        return self.take_rows(y, np.arange(window[0].start, window[0].stop))

    def take_rows(self, y: Captures, rows: np.ndarray) -> tuple[Captures, Self]:
        variance = self._variance_map(y)[:, rows] if self.varies(y) else self.variance
        shape = (len(rows), *self.shape[1:])
        return y[:, rows], self.replace(mask=self.mask[..., rows, :], variance=variance, shape=shape)

    def _variance_map(self, y: Captures) -> Captures:
        return array_module(self.variance).broadcast_to(self.variance, y.shape)

    def _disperse(self, coded: Planes) -> Captures:
        bands = [self._shift_band(coded[:, band], offset) for band, offset in enumerate(self.offsets)]
        return sum(bands[1:], bands[0])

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


_rough_estimate = jit(CassiOperator.rough_estimate)


def band_taps(offsets: Sequence[float]) -> Float[np.ndarray, "bands shifts"]:
    return np.maximum(1 - np.abs(np.subtract.outer(offsets, np.arange(math.ceil(max(offsets)) + 1))), 0)


def _interpolate(moved: Callable[[int], Array], offset: float) -> Array:
    whole, fraction = int(offset), offset % 1
    return (1 - fraction) * moved(whole) + fraction * moved(whole + 1) if fraction else moved(whole)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _move_bands(x: Signals, offsets: tuple[float, ...], width: int) -> Signals:
    """As one gather: a slice for each band takes minutes to compile in a network's gradient."""
    batch, height, length, bands = x.shape
    places = np.arange(width)[:, None] - np.array(offsets)
    rows, moved = x.reshape(batch * height, -1), jnp.zeros(())
    for column in (np.floor(places), np.floor(places) + 1):
        share = np.float32((1 - np.abs(places - column)) * (column >= 0) * (column < length)).ravel()
        if share.any():
            sources = np.int32(column.clip(0, length - 1) * bands + np.arange(bands)).ravel()
            moved += share * jnp.take_along_axis(rows, sources[None], 1, mode="promise_in_bounds")
    return moved.reshape(batch, height, width, bands)


# Moving back is the transpose. Saying so spares autodiff's slow scatters.
_move_bands.defvjp(
    lambda x, offsets, width: (_move_bands(x, offsets, width), x[:0]),
    lambda offsets, _, like, d: (_move_bands(d, tuple(-o for o in offsets), like.shape[2]).astype(like.dtype),),
)
