"""Stride-1 convolutions that stay fast inside `lax.scan` on a CPU.

XLA's own gradients use dimension orders that its CPU back end handles 30 to 50 times too slowly within a
loop, and its grouped convolution is slower still. Accelerators take XLA's own convolutions.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcs_kernels import winograd
from jcs_kernels.winograd import Images

Padding = tuple[tuple[int, int], tuple[int, int]]


def conv2d(x: Images, kernel: Float[Array, "rows columns inputs outputs"], padding: Padding | None = None) -> Images:
    """Cross-correlation with zero padding, which by default keeps the size."""
    same = _same(kernel)
    if jax.default_backend() != "cpu":
        return _xla(x, kernel, padding or same)
    if padding in (None, same) and winograd.suits(x, kernel):
        return _winograd(x, kernel)
    return _dense_cpu(x, kernel, padding or same)


def depthwise_conv2d(x: Images, taps: Float[Array, "rows columns channels"], padding: Padding | None = None) -> Images:
    """As `conv2d`, with one filter per channel."""
    if jax.default_backend() != "cpu":
        return _xla(x, taps[:, :, None], padding or _same(taps), groups=taps.shape[-1])
    return _depthwise(x, taps, padding or _same(taps))


def _same(kernel: Array) -> Padding:
    rows, columns = kernel.shape[:2]
    return (rows // 2, (rows - 1) // 2), (columns // 2, (columns - 1) // 2)


def _transposed(padding: Padding, kernel: Array) -> Padding:
    (top, bottom), (left, right) = padding
    rows, columns = kernel.shape[0] - 1, kernel.shape[1] - 1
    return (rows - top, rows - bottom), (columns - left, columns - right)


def _xla(x: Images, kernel: Array, padding: Padding, groups: int = 1) -> Images:
    axes, dtype = ("NHWC", "HWIO", "NHWC"), jnp.result_type(x, kernel)
    return lax.conv_general_dilated(
        x.astype(dtype), kernel.astype(dtype), (1, 1), padding, dimension_numbers=axes, feature_group_count=groups
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _dense_cpu(x: Images, kernel: Array, padding: Padding) -> Images:
    return _xla(x, kernel, padding)


def _dense_backward(padding: Padding, saved: tuple[Images, Array], d_y: Images) -> tuple[Images, Array]:
    x, kernel = saved
    d_x = _xla(d_y, kernel[::-1, ::-1].mT, _transposed(padding, kernel))
    # The kernel's gradient is a convolution too, with the batch as its channels. The barriers keep XLA
    # from folding the transposes into it, which would bring the slow dimension order back.
    images, filters = lax.optimization_barrier((x.transpose(3, 1, 2, 0), d_y.transpose(1, 2, 0, 3)))
    return d_x, lax.optimization_barrier(_xla(images, filters, padding)).transpose(1, 2, 0, 3)


_dense_cpu.defvjp(lambda x, kernel, padding: (_xla(x, kernel, padding), (x, kernel)), _dense_backward)


@jax.custom_vjp
def _winograd(x: Images, kernel: Array) -> Images:
    return _winograd_forward(x, kernel)[0]


def _winograd_forward(x: Images, kernel: Array) -> tuple[Images, tuple[Array, Array]]:
    transformed = winograd.transform_input(x)
    return winograd.convolve(transformed, kernel, x.shape), (transformed, kernel)


def _winograd_backward(saved: tuple[Array, Array], d_y: Images) -> tuple[Images, Array]:
    transformed, kernel = saved
    return _winograd(d_y, kernel[::-1, ::-1].mT), winograd.kernel_gradient(transformed, d_y)


_winograd.defvjp(_winograd_forward, _winograd_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _depthwise(x: Images, taps: Array, padding: Padding) -> Images:
    padded = _pad_once(x, padding)
    rows, columns = taps.shape[:2]
    height, width = padded.shape[1] - rows + 1, padded.shape[2] - columns + 1
    shifts = [padded[:, i : i + height, j : j + width] * taps[i, j] for i in range(rows) for j in range(columns)]
    return sum(shifts[1:], shifts[0])


def _depthwise_backward(padding: Padding, saved: tuple[Images, Array], d_y: Images) -> tuple[Images, Array]:
    x, taps = saved
    padded = _pad_once(x, padding)

    def tap_gradient(tap: Array) -> Array:
        row, column = jnp.divmod(tap, taps.shape[1])
        window = lax.dynamic_slice(padded, (0 * tap, row, column, 0 * tap), d_y.shape)
        return (window * d_y).sum((0, 1, 2))

    d_taps = lax.map(tap_gradient, jnp.arange(taps.shape[0] * taps.shape[1])).reshape(taps.shape)
    return _depthwise(d_y, taps[::-1, ::-1], _transposed(padding, taps)), d_taps


_depthwise.defvjp(lambda x, taps, padding: (_depthwise(x, taps, padding), (x, taps)), _depthwise_backward)


def _pad_once(x: Images, padding: Padding) -> Images:
    """Without the barrier XLA recomputes whatever produced x once for every tap."""
    return lax.optimization_barrier(jnp.pad(x, ((0, 0), *padding, (0, 0))))
