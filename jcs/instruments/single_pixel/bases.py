"""Hadamard and cosine patterns over a whole image, and their fast transforms.

Pattern number k is wave k // width down the image times wave k % width across it. For Hadamard, that is row k of
`scipy.linalg.hadamard(height * width)`, read row by row. Patterns reach ±1, and number 0 is all ones.
"""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import numpy as np
import scipy
from jaxtyping import Array, Float, Int

from jcs.errors import InputError
from jcs.operators.base import einsum
from jcs.operators.readings import array_module

Basis = Literal["hadamard", "cosine"]
Numbers = Int[Any, " patterns"]
Planes = Float[Array, "*batch height width"]

MAX_SIDE = 1024
# A Hadamard transform is a few products with a matrix of this side, which beats butterflies on any device.
RADIX = 16


def check_size(basis: Basis, size: Sequence[int]) -> None:
    height, width = size
    if min(size) < 1 or height * width > MAX_SIDE**2 or max(size) > 4 * MAX_SIDE:
        raise InputError(
            f"a single-pixel image has from 1 to {MAX_SIDE}² pixels, and sides up to {4 * MAX_SIDE}, "
            f"not {height} x {width}"
        )
    if not allows(basis, size):
        raise InputError(
            f"Hadamard patterns need sides that are powers of two, not {height} x {width}: change the size, "
            "or pass --basis cosine"
        )


def allows(basis: Basis, size: Sequence[int]) -> bool:
    return basis == "cosine" or all(side.bit_count() == 1 for side in size)


def waves(basis: Basis, length: int) -> Float[np.ndarray, "number position"]:
    """Along one side."""
    if basis == "hadamard":
        return scipy.linalg.hadamard(length, np.float32)
    return np.cos(np.pi * np.outer(np.arange(length), np.arange(length) + 0.5) / length).astype(np.float32)


def by_frequency(basis: Basis, length: int) -> Numbers:
    """The waves' numbers, from the one that changes its sign least often."""
    if basis == "cosine":
        return np.arange(length)
    numbers = np.zeros(1, int)
    while len(numbers) < length:  # the Gray code, with its bits reversed
        numbers = np.concatenate([numbers, numbers[::-1] + length // (2 * len(numbers))])
    return numbers


def walsh(length: int) -> Float[np.ndarray, "frequency position"]:
    """The orthonormal Hadamard waves, from slow to fast."""
    return waves("hadamard", length)[by_frequency("hadamard", length)] / np.float32(length**0.5)


def lengths(basis: Basis, numbers: Numbers, size: Sequence[int]) -> Float[Any, " patterns"]:
    """Each pattern's Euclidean length."""
    xp, (height, width) = array_module(numbers), size
    halvings = xp.float32(numbers >= width) + (numbers % width > 0) if basis == "cosine" else 0 * numbers
    return xp.float32(xp.sqrt(height * width * 0.5**halvings))


def transform(basis: Basis, x: Planes) -> Planes:
    """The amounts of all the patterns, taken with unit length."""
    return _hadamard(x) if basis == "hadamard" else jax.scipy.fft.dctn(x, axes=(-2, -1), norm="ortho")


def inverse_transform(basis: Basis, amounts: Planes) -> Planes:
    return _hadamard(amounts) if basis == "hadamard" else jax.scipy.fft.idctn(amounts, axes=(-2, -1), norm="ortho")


def _hadamard(planes: Planes) -> Planes:
    remaining = pixels = planes.shape[-2] * planes.shape[-1]
    x = planes
    while remaining > 1:  # transform the slowest digit of each pixel's number, and make it the fastest
        radix = min(RADIX, remaining)
        x = einsum("bdr,de->bre", x.reshape(-1, radix, pixels // radix), waves("hadamard", radix) / radix**0.5)
        remaining //= radix
    return x.reshape(planes.shape)
