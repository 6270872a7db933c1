"""Image quality, for values on a scale of 0..1. Each score is taken band by band and then averaged."""

from typing import Any

import numpy as np

from jcs.data.signals import Signal

# An exact band would score infinity, which neither a mean nor JSON can hold.
MAX_PSNR = 100.0
MS_SSIM_EXPONENTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def gaussian_window(size: int = 11) -> np.ndarray:
    window = np.exp(-((np.arange(size) - size // 2) ** 2) / (2 * 1.5**2))
    return window / window.sum()


def psnr(estimate: Signal, truth: Signal, row_weights: np.ndarray | None = None) -> float:
    row_errors = np.square(estimate - truth, dtype=np.float64).mean(1)
    errors = np.average(row_errors, 0, row_weights)
    return float(-10 * np.log10(np.maximum(errors, 10 ** (-MAX_PSNR / 10))).mean())


def ws_psnr(estimate: Signal, truth: Signal) -> float:
    """PSNR with each row weighted by its share of a sphere, as for an equirectangular panorama."""
    height = len(truth)
    return psnr(estimate, truth, np.cos((np.arange(height) + 0.5 - height / 2) * np.pi / height))


def ssim_maps(x: Any, y: Any, window: np.ndarray | None = None, sample_covariance: bool = False) -> tuple[Any, Any]:
    """SSIM's luminance and contrast-structure terms where the window fits, for NumPy or JAX arrays.

    The last three axes are height, width and channels. The window shrinks to fit a smaller image.
    """
    window = gaussian_window() if window is None else window
    spare = max(0, len(window) - min(x.shape[-3:-1]) + 1) // 2
    window = window[spare : len(window) - spare]
    taps = (window / window.sum()).tolist()

    def local_mean(image: Any) -> Any:
        height, width = image.shape[-3] - len(taps) + 1, image.shape[-2] - len(taps) + 1
        image = sum(tap * image[..., i : i + height, :, :] for i, tap in enumerate(taps))
        return sum(tap * image[..., i : i + width, :] for i, tap in enumerate(taps))

    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    correction = len(taps) ** 2 / max(1, len(taps) ** 2 - 1) if sample_covariance else 1
    covariance = correction * (local_mean(x * y) - product)
    variances = correction * (local_mean(x * x + y * y) - squares)
    return (2 * product + 0.01**2) / (squares + 0.01**2), (2 * covariance + 0.03**2) / (variances + 0.03**2)


def ssim(estimate: Signal, truth: Signal, window: np.ndarray | None = None, sample_covariance: bool = False) -> float:
    """By default, Wang et al.'s: an 11x11 Gaussian window of deviation 1.5."""
    maps = (ssim_maps(x, y, window, sample_covariance) for x, y in _bands(estimate, truth))
    return float(np.mean([(luminance * structure).mean() for luminance, structure in maps]))


def ms_ssim(estimate: Signal, truth: Signal) -> float | None:
    """SSIM over five scales. None for an image under 176 pixels a side, where the last has no window."""
    if min(truth.shape[:2]) < 11 * 2**4:
        return None

    def score(x: Signal, y: Signal) -> float:
        terms = []
        for _ in MS_SSIM_EXPONENTS:
            luminance, structure = ssim_maps(x, y)
            terms.append(structure.mean())
            x, y = _halve(x), _halve(y)
        terms[-1] = (luminance * structure).mean()
        return float(np.prod(np.maximum(terms, 0) ** np.array(MS_SSIM_EXPONENTS)))

    return float(np.mean([score(x, y) for x, y in _bands(estimate, truth)]))


def spectral_angle(estimate: Signal, truth: Signal) -> float | None:
    """The mean angle in degrees between spectra, over the pixels where neither is black."""
    x, y = estimate.astype(np.float64), truth.astype(np.float64)
    lengths = np.linalg.norm(x, axis=-1) * np.linalg.norm(y, axis=-1)
    lit = lengths > 0
    return (
        float(np.degrees(np.arccos(np.clip((x * y).sum(-1)[lit] / lengths[lit], -1, 1))).mean()) if lit.any() else None
    )


def _bands(estimate: Signal, truth: Signal) -> Any:
    """One band at a time, which stays in cache."""
    return ([a[..., band, None].astype(np.float64) for a in (estimate, truth)] for band in range(truth.shape[2]))


def _halve(x: Signal) -> Signal:
    height, width = x.shape[0] // 2, x.shape[1] // 2
    return x[: 2 * height, : 2 * width].reshape(height, 2, width, 2, -1).mean((1, 3))
