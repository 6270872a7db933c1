"""Adaptive sensing."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import jcs
from jcs.data.sources import sample_path


class Camera:
    """Reads a scene as a lab's camera would, and keeps the values that it gave."""

    def __init__(self, scene):
        self.blocks = np.atleast_3d(scene).reshape(3, 32, 3, 32, -1).transpose(0, 2, 4, 1, 3).reshape(3, 3, -1, 1024)
        self.given = []

    def __call__(self, request):
        mixed = np.einsum("nc,ncp->np", request.mixing[request.component], self.blocks[request.row, request.column])
        self.given.append((mixed * request.matrix[request.pattern]).sum(1))
        return self.given[-1]


@pytest.fixture(scope="module")
def colour():
    return jcs.read_scene(sample_path("astronaut")).values[24:120, 64:160]


def test_the_choice_of_rows_depends_on_the_readings_alone(photo):
    """Another scene with the same readings, which differs in all that was not read, gets the same rows."""
    operator = jcs.simulate(photo, rate=0.1, adaptive=True).operator
    noise = np.random.default_rng(0).normal(0, 0.2, (1, 96, 96, 1)).astype(np.float32)
    unseen = np.asarray(noise - operator.adjoint(operator.forward(noise)))[0, ..., 0]
    assert unseen.std() > 0.15
    np.testing.assert_array_equal(
        jcs.simulate(photo + unseen, rate=0.1, adaptive=True).operator.rows_used, operator.rows_used
    )
    assert operator.rows_used.max() > 2 * operator.rows_used.min()


@pytest.mark.parametrize("rate", [0.002, 0.1, 1])
def test_a_lab_gets_the_same_rounds_and_the_rate_counts_every_value(rate, colour):
    camera = Camera(colour)
    measured, simulated = (
        jcs.measure_adaptively(camera, (96, 96), rate, channels=3),
        jcs.simulate(colour, rate=rate, adaptive=True),
    )
    assert sum(map(len, camera.given)) == measured.operator.rows_used.sum() == 27 * int(1024 * rate)
    assert np.abs(measured.operator.rows_used - simulated.operator.rows_used).max() <= 1


def test_it_beats_even_rows_and_colour_gains_most(photo, colour):
    def gain(scene):
        estimates = (jcs.reconstruct(jcs.simulate(scene, rate=0.1, adaptive=choice)) for choice in (True, False))
        return np.subtract(*(peak_signal_noise_ratio(scene, estimate, data_range=1) for estimate in estimates))

    assert gain(photo) > 0.3
    assert gain(colour) > 2.5


def test_a_wrong_answer_from_the_camera_is_named():
    with pytest.raises(jcs.InputError, match="were asked for"):
        jcs.measure_adaptively(lambda request: np.zeros(3), (64, 64))
    with pytest.raises(jcs.InputError, match="NaN"):
        jcs.measure_adaptively(lambda request: np.full(len(request.row), np.nan), (64, 64))
