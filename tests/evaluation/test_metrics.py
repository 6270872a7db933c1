import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from jcs.evaluation import metrics
from jcs.evaluation.preview import preview
from jcs.evaluation.protocols import PROTOCOLS
from jcs.training import Loss

GAUSSIAN = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 2}


def pair(seed, shape=(31, 40, 3)):
    rng = np.random.default_rng(seed)
    truth = gaussian_filter(rng.random(shape), (1, 1, 0))
    return truth + rng.normal(size=shape) * rng.uniform(0.01, 0.1, shape[2]), truth


def band_psnr(x, y, peak=1):
    return np.mean([peak_signal_noise_ratio(y[..., b], x[..., b], data_range=peak) for b in range(y.shape[2])])


@pytest.mark.parametrize("seed", range(3))
def test_protocols_against_scikit_image(seed):
    x, y = pair(seed)
    rounded = [np.round(255 * a.clip(0, 1)) / 255 for a in (x, y)]
    padded = [np.pad(a, ((5, 5), (5, 5), (0, 0))) for a in (x, y)]
    expected = {
        "default": (band_psnr(x, y), structural_similarity(x, y, **GAUSSIAN)),
        "ssmnet": (band_psnr(x, y), structural_similarity(x, y, data_range=1, channel_axis=2)),
        "mst-matlab": (band_psnr(*rounded), structural_similarity(*rounded, **GAUSSIAN)),
        "mst-python": (
            band_psnr(np.round(256 * x), np.round(256 * y), 255),
            structural_similarity(*padded, **GAUSSIAN),
        ),
    }
    for name, scores in expected.items():
        assert PROTOCOLS[name].score(x, y) == pytest.approx(scores, abs=1e-6)


def test_ms_ssim_of_a_change_in_brightness_is_the_last_luminance_term():
    flat = np.full((176, 180, 1), 0.5)
    assert metrics.ms_ssim(flat / 2, flat) == pytest.approx(((0.25 + 1e-4) / (0.3125 + 1e-4)) ** 0.1333)
    assert metrics.ms_ssim(flat[:100], flat[:100]) is None


def test_ws_psnr_forgives_the_poles():
    truth, error = np.zeros((4, 3, 1)), np.zeros((4, 3, 1))
    error[0] = 0.1
    near_pole, near_equator = np.cos(3 * np.pi / 8), np.cos(np.pi / 8)
    assert metrics.ws_psnr(error, truth) == pytest.approx(
        20 - 10 * np.log10(near_pole / 2 / (near_pole + near_equator))
    )


def test_spectral_angle_ignores_brightness_and_black():
    assert metrics.spectral_angle(np.array([[[3.0, 3], [0, 0]]]), np.array([[[1.0, 0], [1, 1]]])) == pytest.approx(45)


def test_ssmnets_loss():
    x, y = pair(0)
    error = x - y
    edges = np.abs(error[1:] - error[:-1]).mean() + np.abs(error[:, 1:] - error[:, :-1]).mean()
    expected = np.mean(error**2) + 0.01 * (1 - structural_similarity(x, y, **GAUSSIAN)) + 0.01 * edges
    assert Loss(mse=1.0, ssim=0.01, edge=0.01)(x[None], y[None]) == pytest.approx(expected, rel=1e-4)


def test_a_preview_has_the_spectrums_colour():
    wavelengths = np.arange(450, 651, 10)
    spectra = np.array([[wavelengths > 600, abs(wavelengths - 530) < 25, wavelengths < 470, wavelengths > 0]], float)
    red, green, blue, white = preview(spectra, wavelengths.tolist())[0]
    assert (red.argmax(), green.argmax(), blue.argmax(), np.ptp(white)) == (0, 1, 2, 0)
