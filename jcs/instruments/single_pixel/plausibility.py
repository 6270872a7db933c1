"""What a single-pixel camera's values say of how they were taken."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.instruments.single_pixel.operator import Readout, SinglePixelOperator
from jcs.instruments.single_pixel.orders import ORDERS, pattern_numbers
from jcs.operators import readings

Pages = Float[np.ndarray, "pages channels"]

# Fewer tell too little.
FEWEST_PAIRS, FEWEST_PATTERNS = 16, 200
# One order is clearly likelier than another if its picture's disorder is lower by this much.
CLEARLY_TIDIER = 0.06


def likely_readout(y: Pages) -> Readout | None:
    """If the first pattern is all on, a typical page reads half of it, and a typical signed pattern nothing."""
    values = y.sum(1)
    if len(values) < 2 * FEWEST_PAIRS or values[0] == (typical := np.median(values)):
        return None
    bright, dark = values[:2] - typical
    if abs(bright + dark) < 0.3 * abs(bright):
        return "pairs"
    return "signed" if abs(typical) < 0.25 * abs(values[0]) else "positive"


def noise_of_pairs(y: Pages) -> Float[np.ndarray, " channels"] | None:
    """Every pair sums to the whole scene's light, so sums differ from one to the next only by noise."""
    changes = np.diff(y[::2] + y[1::2], axis=0)
    return None if len(changes) < FEWEST_PAIRS else np.sqrt(np.mean(changes**2, 0)) / 2


def likelier_order(y: Pages, operator: SinglePixelOperator) -> str | None:
    """Any values can be explained by some image, so the residual would not show a wrong order."""
    if len(operator.numbers) < FEWEST_PATTERNS:
        return None
    grey, size = operator.replace(shape=(*operator.shape[:2], 1)), operator.shape[:2]
    values = y.mean(1, np.float32)[None, :, None]

    def disorder(order: str) -> float:
        numbers = pattern_numbers(operator.basis, order, size)[: len(operator.numbers)]
        return float(_disorder(grey.replace(numbers=numbers), values))

    scores = {order: disorder(order) for order in ORDERS[operator.basis]}
    best = min(scores, key=scores.__getitem__)
    return best if scores[best] < _disorder(grey, values) - CLEARLY_TIDIER else None


@jax.jit
def _disorder(operator: SinglePixelOperator, y: Array) -> Array:
    """The picture's total variation, over that with random signs. Only in the right order do waves meet in edges."""
    y, operator = operator.orthonormalised(y)
    x = operator.adjoint(jnp.concatenate([y, y * readings.signs(y)]))
    variation = sum(readings.total(jnp.abs(jnp.diff(x, axis=axis))) for axis in (1, 2)) + jnp.zeros(2)
    return variation[0] / (variation[1] + 1e-30)
