"""CASSI for cubes whose spectra are mixtures of a few smooth ones, which leaves far fewer unknowns."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.operators.base import Signals, einsum
from jcs.operators.matrices import cosines

if TYPE_CHECKING:
    from jcs.operators.cassi import Captures, CassiOperator

Components = Float[Array, "batch rank height width"]
Basis = Float[np.ndarray, "rank bands"]

# Up to this many shifts, writing the disperser out term by term is three times faster and compiles quickly.
MAX_UNROLLED_SHIFTS = 64
# With more components in one sum, XLA stops vectorising it.
MOST_FUSED = 8


def smooth_spectra(bands: int, rank: int) -> Basis:
    """Cosines suit any rig, and hold all but a thousandth of a natural scene's energy by rank 8."""
    return cosines(bands)[:rank]


@dataclasses.dataclass(frozen=True)
class InBasis:
    """A canonical CASSI operator that acts on each pixel's amounts of the spectra in `basis`."""

    operator: "CassiOperator"
    basis: Basis

    @functools.cached_property
    def taps(self) -> Float[np.ndarray, "rank shifts"]:
        """The streak that the disperser draws on the sensor for a point with each spectrum."""
        return np.array(self.basis @ self.operator.taps, np.float32)

    def cube(self, z: Components) -> Signals:
        return einsum("kb,nkhw->nhwb", self.basis, z)

    def forward(self, z: Components) -> "Captures":
        if not self._unrolled:
            return self.operator.forward_planes(einsum("kb,nkhw->nbhw", self.basis, z))
        coded, groups = z * self.operator.mask, range(0, len(self.basis), MOST_FUSED)
        parts = [_streak_pair(self.taps[k : k + MOST_FUSED])[0](coded[:, k : k + MOST_FUSED]) for k in groups]
        return self.operator.drop_invalid(sum(parts[1:], parts[0]))

    def adjoint(self, y: "Captures") -> Components:
        if not self._unrolled:
            return einsum("kb,nbhw->nkhw", self.basis, self.operator.adjoint_planes(y))
        return _streak_pair(self.taps)[1](self.operator.drop_invalid(y)) * self.operator.mask

    @property
    def _unrolled(self) -> bool:
        return self.operator.mask.shape[-3] == 1 and self.taps.any(0).sum() <= MAX_UNROLLED_SHIFTS


def _streak_pair(taps: np.ndarray) -> tuple:
    """The sum of each component's streaks, and its adjoint. Each is the other's gradient."""
    spread, shifts = taps.shape[1] - 1, np.flatnonzero(taps.any(0)).tolist()

    @jax.custom_vjp
    def disperse(z: Components) -> "Captures":
        width = z.shape[-1] + spread
        z = jax.lax.optimization_barrier(jnp.pad(z, ((0, 0), (0, 0), (0, 0), (spread, spread))))
        windows = [jax.lax.slice_in_dim(z, spread - s, spread - s + width, axis=3) for s in shifts]
        terms = [
            row[s] * jax.lax.index_in_dim(window, k, 1, keepdims=False)
            for s, window in zip(shifts, windows, strict=True)
            for k, row in enumerate(taps.tolist())
        ]
        return jax.lax.optimization_barrier(functools.reduce(jax.lax.add, terms))

    @jax.custom_vjp
    def gather(y: "Captures") -> Components:
        y = jax.lax.optimization_barrier(y)[:, None]
        terms = [taps[:, s, None, None] * jax.lax.slice_in_dim(y, s, s + y.shape[-1] - spread, axis=3) for s in shifts]
        return jax.lax.optimization_barrier(functools.reduce(jax.lax.add, terms))

    disperse.defvjp(lambda z: (disperse(z), None), lambda _, d: (gather(d),))
    gather.defvjp(lambda y: (gather(y), None), lambda _, d: (disperse(d),))
    return disperse, gather
