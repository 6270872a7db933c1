"""3x3 convolution by Winograd's F(4x4, 3x3): a quarter of the multiplications, all in matrix products.

Each 6x6 input tile and each kernel is transformed so that the convolution becomes 36 independent
channel mixings, and the result is transformed back to a 4x4 output tile.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]
Kernel = Float[Array, "3 3 inputs outputs"]


def _transforms() -> list[np.ndarray]:
    """Toom-Cook's matrices for the points 0, ±1, ±2 and infinity, each squared for two dimensions."""

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander([0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])

    return [np.kron(m, m).astype(np.float32) for m in (np.linalg.inv(evaluate(6)).T, evaluate(3), evaluate(4).T)]


_INPUT, _KERNEL, _OUTPUT = _transforms()


def suits(x: Images, kernel: Array) -> bool:
    """The transforms pay off from about 64 channels, and need float32's precision."""
    whole_tiles = x.shape[1] % 4 == 0 and x.shape[2] % 4 == 0
    return kernel.shape[:2] == (3, 3) and min(kernel.shape[2:]) >= 64 and whole_tiles and x.dtype == jnp.float32


def transform_input(x: Images) -> Float[Array, "36 tiles channels"]:
    cells = _cells(jnp.pad(x, ((0, 0), (1, 3), (1, 3), (0, 0))))
    # A 6x6 tile is a 4x4 cell and the first two rows and columns of the next cells.
    tiles = jnp.concatenate([cells[:, :, :, :-1], cells[:2, :, :, 1:]], 0)
    tiles = jnp.concatenate([tiles[:, :, :, :, :-1], tiles[:, :2, :, :, 1:]], 1)
    return (_INPUT @ tiles.reshape(36, -1)).reshape(36, -1, x.shape[-1])


def convolve(transformed: Float[Array, "36 tiles inputs"], kernel: Kernel, shape: tuple[int, ...]) -> Images:
    batch, height, width = shape[:3]
    mixed = transformed @ (_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
    cells = (_OUTPUT @ mixed.reshape(36, -1)).reshape(4, 4, batch, height // 4, width // 4, -1)
    return cells.transpose(2, 3, 0, 4, 1, 5).reshape(batch, height, width, -1)


def kernel_gradient(transformed: Float[Array, "36 tiles inputs"], d_output: Images) -> Kernel:
    d_mixed = (_OUTPUT.T @ _cells(d_output).reshape(16, -1)).reshape(36, -1, d_output.shape[-1])
    d_kernel = jnp.einsum("kti,kto->kio", transformed, d_mixed)
    return (_KERNEL.T @ d_kernel.reshape(36, -1)).reshape(3, 3, *d_kernel.shape[1:])


def _cells(x: Images) -> Float[Array, "4 4 batch rows columns channels"]:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 4, 4, width // 4, 4, channels).transpose(2, 4, 0, 1, 3, 5)
