"""Correcting a mask pixel by pixel, from ordinary captures and with no ground truth.

Once each capture's cube is estimated, the captures are linear in the mask, so least squares corrects it. An error in
the mask passes for fine texture in every cube, so the cubes are smoothed first, and their even parts count most.
That is done once only: in further passes the mask soaks up the scenes' own texture.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
import scipy
from jaxtyping import Array, Float

from jcs.instruments.cassi.operator import Captures, CassiOperator
from jcs.jit import jit
from jcs.measurement import Measurement
from jcs.operators.readings import Signals
from jcs.progress import track

Solver = Callable[[Measurement], np.ndarray]
Correction = Float[np.ndarray, "1 height width"]  # multiplies the mask

# In pixels: how much the cubes are smoothed, and the scale above which a correction is put down to the scenes.
SMOOTHING, COARSEST = 1.0, 1.0
# The standard deviation that a correction is expected to have, as a share of the transmission.
EXPECTED = 0.1
# No reading is trusted to better than this share of its capture's mean.
PRECISION = 0.001
STEPS = 25
# The share of a capture's pixels that are predicted from the others.
HELD_OUT = 0.1
# The correction must lower the error of that prediction by this share.
LEAST_GAIN = 0.005


class Refinement(NamedTuple):
    correction: Correction | None  # None if the given mask is as good
    gain: float  # the share by which it lowered the error on the capture that it had not seen


def refine_mask(captures: Sequence[Measurement], solve: Solver) -> Refinement:
    """The last capture judges a correction that is fitted to the others. If it is good, all fit the final one."""
    cubes = [solve(capture) for capture in track(captures, "refining the mask")]
    judge, operator = captures[-1], captures[-1].operator
    assert isinstance(operator, CassiOperator)
    corrected = operator.replace(mask=operator.mask * _correction(captures[:-1], cubes[:-1]))
    before, after = (held_out_error(judge.replace(operator=own), solve) for own in (operator, corrected))
    gain = 1 - after / before if before else 0.0
    return Refinement(_correction(captures, cubes) if gain > LEAST_GAIN else None, gain)


def held_out_error(capture: Measurement, solve: Solver) -> float:
    """How far a solve misses pixels that it was not shown, relative to their size."""
    y, operator = capture.y, capture.operator
    variance = np.broadcast_to(operator.variance, y.shape)
    hidden = (np.random.default_rng(0).random(y.shape) < HELD_OUT) & np.isfinite(variance)
    blind = operator.replace(variance=np.where(hidden, np.inf, variance).astype(np.float32))
    predicted = operator.measure(solve(capture.replace(y=y * ~hidden, operator=blind)))
    return float(np.linalg.norm((predicted - y)[hidden]) / (np.linalg.norm(y[hidden]) or 1))


def _correction(captures: Sequence[Measurement], cubes: Sequence[np.ndarray]) -> Correction:
    operator, terms = captures[0].operator.replace(variance=0.0), []
    for capture, cube in zip(captures, cubes, strict=True):
        unit = np.abs(capture.y).mean() or 1
        smooth = scipy.ndimage.gaussian_filter(cube / unit, (SMOOTHING, SMOOTHING, 0))
        kept = np.isfinite(capture.operator.variance)
        misses = (capture.y / unit - operator.measure(smooth)) * kept
        terms.append((smooth, misses, kept / (scipy.ndimage.uniform_filter(misses**2, 5) + PRECISION**2)))
    shares = np.asarray(_least_squares(operator, *(np.stack(term) for term in zip(*terms, strict=True))))
    return (1 + shares - scipy.ndimage.gaussian_filter(shares, (0, COARSEST, COARSEST))).clip(0)


@jit
def _least_squares(operator: CassiOperator, cubes: Signals, misses: Captures, weights: Captures) -> Array:
    def back(values: Captures) -> Array:
        return (operator.adjoint(weights * values) * cubes).sum((0, 3))

    def normal(shares: Array) -> Array:
        return back(operator.forward(cubes * shares[..., None])) + shares / EXPECTED**2

    diagonal = (operator.replace(mask=operator.mask**2).adjoint(weights) * cubes**2).sum((0, 3)) + 1 / EXPECTED**2
    return jax.scipy.sparse.linalg.cg(normal, back(misses), M=lambda v: v / diagonal, maxiter=STEPS)[0][None]
