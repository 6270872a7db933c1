"""The one data step: the likeliest change to a signal, under a Gaussian prior and Gaussian noise."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from jcs.operators.readings import Readings, add, batch_size, dot, multiply, scale, spread, subtract

# Keeps 0 / 0 away once a solve has converged.
TINY = 1e-15


class LinearMap(Protocol):
    def forward(self, x: Any) -> Readings: ...

    def adjoint(self, y: Readings) -> Any: ...


def gaussian_step(
    operator: LinearMap,
    residual: Readings,
    variance: Any = 0.0,
    *,
    covariance: Callable[[Any], Any] = lambda x: x,
    precondition: Callable[[Readings], Readings] = lambda v: v,
    steps: int = 10,
) -> Any:
    """S Aᵀ (A S Aᵀ + variance)⁻¹ residual, for each signal of a batch alone.

    It takes conjugate residuals, which unlike conjugate gradients never overshoot when stopped early.

    Args:
        operator: A, with `forward` and `adjoint`.
        residual: What is still to be explained, y - Ax.
        variance: The noise's, for each reading. An infinite one leaves its reading out.
        covariance: Multiplies a batch of signals by the prior's covariance, S.
        precondition: Multiplies readings by about (A S Aᵀ + variance)⁻¹.
        steps: How many products with A and Aᵀ to spend.

    >>> import numpy as np
    >>> from jcs.instruments import BlockOperator
    >>> total = BlockOperator.from_matrix(np.ones((1, 4)), (2, 2, 1))
    >>> gaussian_step(total, jnp.full((1, 1, 1, 1, 1), 8.0), variance=4.0).ravel().round(3).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    variance = spread(variance, residual)

    def drop_left_out(v: Readings) -> Readings:
        return jax.tree.map(lambda leaf, noise: jnp.where(jnp.isinf(noise), 0, leaf), v, variance)

    def whiten(v: Readings) -> Readings:
        return drop_left_out(precondition(drop_left_out(v)))

    finite_variance = drop_left_out(variance)

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        x, whitened, direction, effect, last_progress = state
        change = covariance(operator.adjoint(whitened))
        response = add(operator.forward(change), multiply(finite_variance, whitened))
        progress = dot(whitened, response) + TINY
        direction = add(change, scale(direction, progress / last_progress))
        effect = add(response, scale(effect, progress / last_progress))
        whitened_effect = whiten(effect)
        size = progress / (dot(effect, whitened_effect) + TINY)
        whitened = subtract(whitened, scale(whitened_effect, size))
        return (add(x, scale(direction, size)), whitened, direction, effect, progress), None

    x = jnp.zeros(jax.eval_shape(operator.adjoint, residual).shape)
    start = (x, whiten(residual), x, jax.tree.map(jnp.zeros_like, residual), jnp.ones(batch_size(residual)))
    return jax.lax.scan(step, start, length=steps)[0][0]
