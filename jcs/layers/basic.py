"""Linear maps, convolutions and normalisation.

A weight named `kernel` is always a matrix, (inputs, outputs). The trainer relies on that: it casts kernels
for bfloat16 training, where layers follow their kernel's type, and gives them to the Muon optimiser.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jcs_kernels import conv2d, depthwise_conv2d

Features = Float[Array, "batch height width channels"]


class SensingParam(nnx.Param):
    """A learned sensing pattern, or a weight tied to one. These have a learning rate of their own."""


def is_kernel(name: str) -> bool:
    return name.endswith("kernel")


class Placeholders(nnx.Rngs):
    """For a model whose weights are about to be loaded, so that our layers need not draw any."""


def generator(rngs: nnx.Rngs) -> np.random.Generator:
    """Weights are drawn by NumPy, as JAX would spend seconds compiling a sampler for each shape."""
    if isinstance(rngs, Placeholders):
        return np.random.default_rng(0)
    return np.random.default_rng(np.asarray(jax.random.key_data(rngs.params())))


def constant(shape: int | tuple[int, ...], value: float = 0.0) -> nnx.Param:
    return nnx.Param(np.full(shape, value, np.float32))


def normal(shape: tuple[int, ...], deviation: float, rngs: nnx.Rngs) -> nnx.Param:
    if isinstance(rngs, Placeholders):
        return constant(shape)
    return nnx.Param(generator(rngs).standard_normal(shape, np.float32) * np.float32(deviation))


class Linear(nnx.Module):
    """Weights start normal, with `deviation` or else 1 / √inputs."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: bool = True, deviation: float | None = None):
        self.kernel = normal((inputs, outputs), inputs**-0.5 if deviation is None else deviation, rngs)
        self.bias = constant(outputs) if bias else None

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        kernel = self.kernel[...]
        y = self.apply_kernel(x.astype(kernel.dtype), kernel)
        return y if self.bias is None else y + self.bias[...].astype(y.dtype)

    def apply_kernel(self, x: Array, kernel: Array) -> Array:
        return jnp.matmul(x, kernel)


class Conv(Linear):
    """A square convolution of size 3 or 4 with one pixel of zero padding. Stride 2 halves the size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rngs: nnx.Rngs,
        *,
        size: int = 3,
        stride: int = 1,
        bias: bool = True,
        deviation: float | None = None,
    ):
        super().__init__(size * size * inputs, outputs, rngs, bias=bias, deviation=deviation)
        self.size, self.stride = size, stride

    def apply_kernel(self, x: Features, kernel: Array) -> Features:
        kernel = kernel.reshape(self.size, self.size, x.shape[-1], -1)
        if self.stride == 1:
            return conv2d(x, kernel)
        # On 2x2 cells of pixels, a 4x4 convolution of stride 2 is a 2x2 convolution of stride 1.
        spare = 4 - self.size
        kernel = jnp.pad(kernel, ((0, spare), (0, spare), (0, 0), (0, 0)))
        kernel = kernel.reshape(2, 2, 2, 2, *kernel.shape[2:]).swapaxes(1, 2).reshape(2, 2, 4 * x.shape[-1], -1)
        x = jnp.pad(x, ((0, 0), (1, 1 + x.shape[1] % 2), (1, 1 + x.shape[2] % 2), (0, 0)))
        return conv2d(space_to_depth(x, 2), kernel, ((0, 0), (0, 0)))


class Upsample(Linear):
    """A 2x2 transposed convolution of stride 2."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, bias: bool = True):
        super().__init__(inputs, 4 * outputs, rngs, bias=bias, deviation=(12 * outputs) ** -0.5)
        self.bias = constant(outputs) if bias else None

    def apply_kernel(self, x: Features, kernel: Array) -> Features:
        return depth_to_space(jnp.matmul(x, kernel), 2)


class Depthwise(nnx.Module):
    """One 3x3 filter a channel."""

    def __init__(self, channels: int, rngs: nnx.Rngs, *, bias: bool = True, deviation: float = 1 / 3):
        self.taps = normal((3, 3, channels), deviation, rngs)
        self.bias = constant(channels) if bias else None

    def __call__(self, x: Features) -> Features:
        y = depthwise_conv2d(x, self.taps[...].astype(x.dtype))
        return y if self.bias is None else y + self.bias[...].astype(x.dtype)


class LayerNorm(nnx.Module):
    def __init__(self, channels: int):
        self.scale, self.bias = constant(channels, 1), constant(channels)

    def __call__(self, x: Float[Array, "*batch channels"]) -> Float[Array, "*batch channels"]:
        centred = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
        normalised = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return (normalised * self.scale[...] + self.bias[...]).astype(x.dtype)


def gelu(x: Array) -> Array:
    """The exact GELU, through erf, which is twice as fast on a CPU as `jax.nn.gelu`'s erfc."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def space_to_depth(x: Features, size: int) -> Features:
    batch, height, width, channels = x.shape
    cells = x.reshape(batch, height // size, size, width // size, size * channels).swapaxes(2, 3)
    return cells.reshape(batch, height // size, width // size, -1)


def depth_to_space(x: Features, size: int) -> Features:
    batch, rows, columns, _ = x.shape
    return x.reshape(batch, rows, columns, size, -1).swapaxes(2, 3).reshape(batch, rows * size, columns * size, -1)


def pad_to_multiple(x: Features, multiple: int, mode: str = "constant") -> Features:
    """Pad the bottom and right."""
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % multiple), (0, -x.shape[2] % multiple), (0, 0)), mode)
