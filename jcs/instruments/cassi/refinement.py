"""Correcting a mask pixel by pixel, from ordinary captures and with no ground truth.

Once each capture's cube is estimated, the captures are linear in the mask, so least squares corrects it. That is done
once only: in further passes the mask soaks up the cubes' errors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.instruments.cassi.operator import Captures, CassiOperator
from jcs.jit import jit
from jcs.measurement import Measurement
from jcs.operators.readings import Signals
from jcs.progress import track

Solver = Callable[[Measurement], np.ndarray]
Correction = Float[np.ndarray, "1 height width"]

# The cubes are solved as if a reading's error were this share of its light, so that they leave the mask's error over.
ERROR_SHARE = 0.05
# The weight of the given mask, against readings whose errors are relative to their light.
RIDGE, STEPS = 0.05, 40
# The share of a capture's pixels that are predicted from the others.
HELD_OUT = 0.1
# The correction must lower the error of that prediction by this share.
LEAST_GAIN = 0.005


class Refinement(NamedTuple):
    correction: Correction | None  # None if the given mask is as good
    gain: float  # the share by which it lowered the error on the capture that it had not seen


def refine_mask(captures: Sequence[Measurement], solve: Solver) -> Refinement:
    """The last capture judges a correction that is fitted to the others. If it is good, all fit the final one."""
    captures = [_with_mask_error(capture) for capture in captures]
    cubes = [solve(capture) for capture in track(captures, "refining the mask")]
    judge, operator = captures[-1], captures[-1].operator
    assert isinstance(operator, CassiOperator)
    corrected = operator.replace(mask=(operator.mask + _correction(captures[:-1], cubes[:-1])).clip(0))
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


def _with_mask_error(capture: Measurement) -> Measurement:
    """Scaled to a mean of 1, which keeps float32 safe."""
    y, operator = capture.y / (np.abs(capture.y).mean() or 1), capture.operator
    light = np.asarray(operator.local_light(y[None]))[0] + 0.1
    variance = np.where(np.isinf(operator.variance), np.inf, (ERROR_SHARE * light) ** 2).astype(np.float32)
    return capture.replace(y=y, operator=operator.replace(variance=variance), noise_known=True)


def _correction(captures: Sequence[Measurement], cubes: Sequence[np.ndarray]) -> Correction:
    weights = np.stack([ERROR_SHARE**2 / capture.operator.variance for capture in captures])
    y = np.stack([capture.y for capture in captures])
    return np.asarray(_least_squares(captures[0].operator, y, np.stack(cubes), weights))


@jit
def _least_squares(operator: CassiOperator, y: Captures, cubes: Signals, weights: Captures) -> Array:
    def effect(correction: Array) -> Captures:
        return operator.replace(mask=correction).forward(cubes)

    def back(misses: Captures) -> Array:
        return (operator.replace(mask=jnp.ones_like(operator.mask[:1])).adjoint(weights * misses) * cubes).sum((0, 3))[
            None
        ]

    target = back(y - operator.forward(cubes))
    return jax.scipy.sparse.linalg.cg(lambda change: back(effect(change)) + RIDGE * change, target, maxiter=STEPS)[0]
