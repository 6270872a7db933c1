"""Bands as principal components, of which few carry most of the detail."""

import numpy as np
from jaxtyping import Float

Mixing = Float[np.ndarray, "components channels"]


def principal_components(moments: Float[np.ndarray, "channels channels"]) -> Mixing:
    """Orthonormal rows, from the one that holds most energy to the one that holds least."""
    directions = np.linalg.eigh(moments)[1].T[::-1]
    return np.where(directions.sum(1, keepdims=True) < 0, -directions, directions).astype(np.float32)
