"""Named ways of scoring. Published tables differ by over a dB through these choices alone."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np

from jcs.data.signals import Luma, Signal
from jcs.evaluation.metrics import psnr, ssim

ProtocolName = Literal["default", "studio", "ssmnet", "mst-python", "mst-matlab"]


@dataclasses.dataclass(frozen=True)
class Protocol:
    summary: str
    score: Callable[[Signal, Signal], tuple[float, float]] = lambda x, y: (psnr(x, y), ssim(x, y))
    luma: Luma = "full"
    clip: bool = True
    tile: int | None = None  # measure and reconstruct zero-padded tiles of this side, each alone


def _ssmnet(estimate: Signal, truth: Signal) -> tuple[float, float]:
    return psnr(estimate, truth), ssim(estimate, truth, np.ones(7), sample_covariance=True)


def _mst_python(estimate: Signal, truth: Signal) -> tuple[float, float]:
    padded = (np.pad(cube, ((5, 5), (5, 5), (0, 0))) for cube in (estimate, truth))
    return psnr(np.round(256 * estimate) / 255, np.round(256 * truth) / 255), ssim(next(padded), next(padded))


def _mst_matlab(estimate: Signal, truth: Signal) -> tuple[float, float]:
    estimate, truth = (np.floor(255 * np.clip(cube, 0, 1) + 0.5) / 255 for cube in (estimate, truth))
    return psnr(estimate, truth), ssim(estimate, truth)


PROTOCOLS: dict[str, Protocol] = {
    "default": Protocol("whole scenes, full-range luma, clipped, Gaussian SSIM"),
    "studio": Protocol("whole scenes, 16..235 luma, clipped, Gaussian SSIM", luma="studio"),
    "ssmnet": Protocol("96² tiles, 16..235 luma, unclipped, uniform 7x7 SSIM", _ssmnet, "studio", False, 96),
    "mst-python": Protocol("unclipped, PSNR after x256 and rounding, zero-padded SSIM", _mst_python, clip=False),
    "mst-matlab": Protocol("clipped and rounded to 8 bits", _mst_matlab),
}
