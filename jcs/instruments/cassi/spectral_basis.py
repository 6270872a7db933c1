"""CASSI for cubes whose spectra are mixtures of a few, which leaves far fewer unknowns."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.layers.blocks import cosines
from jcs.operators.base import einsum
from jcs.operators.readings import Signals

Components = Float[Array, "batch rank height width"]
Shots = Float[Array, "batch shots height sensor_width"]
Basis = Float[Any, "*batch rank bands"]

# The disperser is a matrix product over stretches of this many pixels.
STRETCH = 32


def smooth_spectra(bands: int, rank: int) -> Float[np.ndarray, "rank bands"]:
    """Cosines suit any rig, and hold all but a thousandth of a natural scene's energy by rank 8."""
    return cosines(bands)[:rank]


@dataclasses.dataclass(frozen=True)
class InBasis:
    """Canonical CASSI shots, as a linear map on each pixel's amounts of the spectra in `basis`."""

    shots: Sequence[Any]  # CassiOperators that differ only in their masks and their noise
    basis: Float[Array, "batch rank bands"]

    @classmethod
    def of(cls, shots: Sequence[Any], basis: Basis) -> Self:
        return cls(shots, jnp.reshape(basis, (-1, *basis.shape[-2:])))

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    @functools.cached_property
    def masks(self) -> Float[Array, "batch shots planes height width"]:
        return jnp.stack([jnp.reshape(shot.mask, (-1, *shot.mask.shape[-3:])) for shot in self.shots], 1)

    def __post_init__(self) -> None:
        # Worked out now, or they might first be made inside a loop and leak out of it.
        _ = self.masks, self._dispersion

    def cube(self, z: Components) -> Signals:
        return einsum("nkb,nkhw->nhwb", self.basis, z)

    def forward(self, z: Components) -> Shots:
        if self.masks.shape[2] > 1:
            return jnp.stack([shot.forward(self.cube(z)) for shot in self.shots], 1)
        return disperse(z[:, None] * self.masks, self._dispersion, self.shots[0].spread)

    def adjoint(self, y: Shots) -> Components:
        if self.masks.shape[2] > 1:
            cube = sum(shot.adjoint(y[:, index]) for index, shot in enumerate(self.shots))
            return einsum("nkb,nhwb->nkhw", self.basis, cube)
        return (gather(y, self._dispersion, self.shots[0].shape[1]) * self.masks).sum(1)

    @functools.cached_property
    def _dispersion(self) -> Array:
        return dispersion_matrix(einsum("nkb,bs->nks", self.basis, self.shots[0].taps.astype(np.float32)))


def dispersion_matrix(lines: Float[Array, "batch rank shifts"]) -> Float[Array, "batch rank stretch reach"]:
    """From the line that the disperser draws for a point of each spectrum: those of a whole stretch of points."""
    shifts = lines.shape[2]
    reach = STRETCH * (1 + -(-(shifts - 1) // STRETCH))
    lags = np.arange(reach) - np.arange(STRETCH)[:, None]
    return lines[:, :, lags.clip(0, shifts - 1)] * ((lags >= 0) & (lags < shifts))


def disperse(coded: Float[Array, "batch shots rank height width"], matrix: Array, spread: int) -> Shots:
    width, pieces = coded.shape[-1], matrix.shape[-1] // STRETCH
    coded = jnp.pad(coded, [(0, 0)] * 4 + [(0, -width % STRETCH)]).reshape(*coded.shape[:4], -1, STRETCH)
    spreads = einsum("nskhcp,nkpr->nshcr", coded, matrix)
    parts = [
        jnp.pad(part, [(0, 0)] * 3 + [(place, pieces - 1 - place), (0, 0)])
        for place, part in enumerate(jnp.split(spreads, pieces, -1))
    ]
    return sum(parts[1:], parts[0]).reshape(*spreads.shape[:3], -1)[..., : width + spread]


def gather(y: Shots, matrix: Array, width: int) -> Float[Array, "batch shots rank height width"]:
    """The adjoint of `disperse`."""
    stretches, pieces = -(-width // STRETCH), matrix.shape[-1] // STRETCH
    y = jnp.pad(y, [(0, 0)] * 3 + [(0, (stretches + pieces - 1) * STRETCH - y.shape[-1])])
    y = y.reshape(*y.shape[:3], -1, STRETCH)
    windows = jnp.concatenate([y[..., place : place + stretches, :] for place in range(pieces)], -1)
    coded = einsum("nshcr,nkpr->nskhcp", windows, matrix)
    return coded.reshape(*coded.shape[:4], -1)[..., :width]
