"""Patterns as pages for a mirror device."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from jcs.errors import InputError
from jcs.instruments.single_pixel.bases import waves
from jcs.instruments.single_pixel.operator import SinglePixelOperator
from jcs.io.atomic import atomic_output
from jcs.io.paths import TIFF_SUFFIXES, PathLike
from jcs.progress import track

Page = UInt8[np.ndarray, "height width"]

# Each is far past any device's.
MAX_PAGE_SIDE, MAX_PIXELS = 8192, 2**38
# Larger stacks are compressed, where their format allows it. Small ones stay plain, which any device's software reads.
MAX_PLAIN_BYTES = 2**30


def write_pages(path: PathLike, operator: SinglePixelOperator, scale: int = 1, bits: int = 1) -> tuple[int, int, int]:
    """Write a camera's pages one at a time, so that their number does not matter to memory.

    Args:
        path: A .tif or .npy file.
        operator: The camera.
        scale: Mirrors along each side of a pixel.
        bits: 1 gives pages of 0 and 255, on which cosines are dithered. 8 gives grey ones.

    Returns:
        The stack's shape.

    >>> write_pages("pages.tif", SinglePixelOperator(numbers=np.arange(3), shape=(2, 4, 1)), scale=2)
    (6, 4, 8)
    """
    shape = (operator.reading_shape[0], scale * operator.shape[0], scale * operator.shape[1])
    suffix, pixels = Path(path).suffix.lower(), shape[0] * shape[1] * shape[2]
    if suffix not in (*TIFF_SUFFIXES, ".npy"):
        raise InputError(f"{path}: cannot write pages with the suffix '{suffix}': use .tif or .npy")
    if operator.readout == "signed":
        raise InputError("a device cannot show signed patterns: pass --readout pairs or positive")
    if bits not in (1, 8):
        raise InputError(f"bits must be 1 or 8 for these patterns, not {bits}")
    if scale < 1 or max(shape[1:]) > MAX_PAGE_SIDE:
        raise InputError(f"scale must be at least 1 and leave a page's sides within {MAX_PAGE_SIDE}, not {scale}")
    if pixels > (limit := MAX_PIXELS if suffix in TIFF_SUFFIXES else 4 * MAX_PLAIN_BYTES):
        raise InputError(f"{pixels:,} pixels are over the limit of {limit:,} for {suffix}: lower --rate or --scale")

    with atomic_output(path) as temporary:
        write = _write_npy if suffix == ".npy" else _write_tiff
        write(temporary, _pages(operator, scale, bits), shape)
    return shape


def _pages(operator: SinglePixelOperator, scale: int, bits: int) -> Iterator[Page]:
    down, across = (waves(operator.basis, side).repeat(scale, 1) for side in operator.shape[:2])
    for number in track(operator.numbers, "patterns"):
        row, column = divmod(number, len(across))
        page = (np.outer(127.5 * down[row], across[column]) + 128).astype(np.uint8)
        if bits == 1 and operator.basis != "hadamard":
            page = np.asarray(Image.fromarray(page).convert("1").convert("L"))  # Floyd and Steinberg's dither
        yield from (page, 255 - page) if operator.readout == "pairs" else (page,)


def _write_npy(path: Path, pages: Iterator[Page], shape: tuple[int, int, int]) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        file.writelines(page.tobytes() for page in pages)


def _write_tiff(path: Path, pages: Iterator[Page], shape: tuple[int, int, int]) -> None:
    import tifffile

    is_large = shape[0] * shape[1] * shape[2] > MAX_PLAIN_BYTES
    packing: dict = {"compression": "zlib", "compressionargs": {"level": 1}, "bigtiff": True} if is_large else {}
    tifffile.imwrite(path, pages, shape=shape, dtype=np.uint8, photometric="minisblack", **packing)
