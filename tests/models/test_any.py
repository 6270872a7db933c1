"""ssmnet-any: its data steps against dense algebra, its training mixture, and the shipped weights."""

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import jcs
from jcs.evaluation.metrics import psnr
from jcs.instruments import BlockOperator, MixtureConfig
from jcs.instruments.block.whitening import whitened
from jcs.models.ssmnet.data_step import DataStep
from jcs.operators import Operator, Stacked
from jcs.pipeline.simulation import choose_instrument


class Smear(Operator):
    matrix: np.ndarray

    def forward(self, x):
        return jax.numpy.einsum("bijc,vj->bivc", x, self.matrix)


def test_a_users_own_operator_on_colour_images_gets_the_network(photo):
    x = np.stack([photo[:30, 30:67], photo[40:70, 30:67]], -1)
    matrix = 50 * gaussian_filter1d(np.eye(37, dtype=np.float32), 1, 0)[::2]
    operator = Smear(matrix=matrix, shape=x.shape)
    y = operator.measure(x)
    estimate = jcs.reconstruct(jcs.Measurement(y, operator), "ssmnet-any")
    least_squares = np.einsum("ivc,jv->ijc", y, np.linalg.pinv(matrix))
    assert psnr(estimate, x) > psnr(least_squares, x) + 2
    np.testing.assert_allclose(operator.measure(estimate), y, atol=0.05)


def test_the_white_step_is_the_posterior_mean_with_uneven_noise_and_parts():
    rng = np.random.default_rng(0)
    matrices, variance = (
        np.float32([rng.normal(size=(3, 8)), 100 * rng.normal(size=(3, 8))]),
        np.float32([0.5, np.inf, 2]),
    )
    parts = [Smear(matrix=matrix, shape=(1, 8, 1), variance=variance[:, None]) for matrix in matrices]
    y = np.float32(rng.normal(size=(2, 1, 1, 3, 1)))
    step = jax.jit(lambda y, operator: DataStep(y, operator).white(y, 0.5))(tuple(y), Stacked.of(*parts))
    rows, kept = matrices[:, ::2].reshape(4, 8), y[..., ::2, 0].ravel()
    expected = rows.T @ np.linalg.solve(rows @ rows.T + np.diag([0.5, 2, 0.5, 2]) / 0.25, kept)
    np.testing.assert_allclose(step.ravel(), expected, atol=1e-4)


def test_a_probe_finds_the_rate_and_the_noise_of_any_matrix():
    operator = BlockOperator.from_matrix(np.random.default_rng(0).choice([-3, 3], (64, 256)), (64, 64, 1), variance=1.0)
    coverage, noise = jax.jit(lambda y: DataStep(y, operator).describe())(np.zeros((1, 4, 4, 1, 64), np.float32))
    assert coverage[0, 3] ** 2 == pytest.approx(0.25, abs=0.03)
    assert noise[0] == pytest.approx(1 / 48 / 0.75**0.5, rel=0.1)  # Marchenko and Pastur's mean inverse


def test_a_large_matrix_is_whitened_though_its_rows_repeat():
    rng = np.random.default_rng(0)
    rows, x = np.float32(rng.random((20, 64)) < 0.5), np.float32(rng.random(64))
    matrix = np.vstack([rows, rows[:3]])
    y, white, growth = jax.jit(whitened)(matrix @ x, matrix)
    np.testing.assert_allclose(white.T @ y, np.linalg.pinv(rows) @ rows @ x, atol=1e-3)
    assert growth == pytest.approx(np.mean(np.linalg.svd(matrix)[1][:20] ** -2), rel=0.5)


def test_the_mixture_is_orthonormal_varied_and_states_its_noise():
    mixture = MixtureConfig(noise=0.3, vary_noise=True).build(None)
    x = np.random.default_rng(0).random((64, 24, 24, 1), np.float32)

    @jax.jit
    def draw(x):
        y, operator = mixture.measure_for_training(x, jax.random.split(jax.random.key(0), len(x)))
        return y, operator.forward(x), operator.variance

    y, clean, variance = jax.device_get(draw(x))
    np.testing.assert_allclose((clean**2).sum((1, 2, 3)), (x**2).sum((1, 2, 3)), rtol=1e-4)
    rates, noisy = np.isfinite(variance).mean((1, 2, 3)), np.isfinite(variance) & (variance > 0)
    assert rates.min() < 0.05 and rates.max() > 0.5 and 0.2 < noisy.any((1, 2, 3)).mean() < 0.6
    assert np.mean((y - clean)[noisy] ** 2 / variance[noisy]) == pytest.approx(1, abs=0.1)


def test_it_is_simulated_as_a_solver_is_until_it_is_adapted():
    scene, model = jcs.io.scene.Scene.from_array(np.zeros((8, 8))), jcs.load("ssmnet-any")
    for settings in ({"rate": 0.2}, {"basis": "cosine"}):
        assert choose_instrument(scene, model, **settings).config == choose_instrument(scene, "tv", **settings).config
    model.instrument = MixtureConfig(basis="hadamard", rate=0.5).build(None)
    assert choose_instrument(scene, model).operator((8, 8, 1)).reading_shape == (64, 1)
