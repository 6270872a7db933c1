"""Operators against plain NumPy loops, on seeded random geometries."""

import jax
import numpy as np
import pytest

from jcs.instruments import BlockOperator, CassiOperator
from jcs.instruments.block.matrices import differentiable_nested_matrix, graded_matrix, natural_variances, nested_matrix
from jcs.instruments.cassi.spectral_basis import InBasis, smooth_spectra
from jcs.operators import adjoint_error
from jcs.operators.noise import shot_noise


def random_block(seed):
    rng = np.random.default_rng(seed)
    side = int(rng.integers(2, 9))
    shape = (*rng.integers(1, 20, 2).tolist(), int(rng.integers(1, 4)))
    matrix = rng.normal(size=(rng.integers(1, side**2 + 1), side**2))
    return BlockOperator.from_matrix(matrix, shape, padding=("edge", "constant")[seed % 2]), rng.random(shape)


def random_cassi(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(3, 12, 2).tolist(), int(rng.integers(2, 6)))
    bands = np.arange(shape[2])
    offsets = (2 * bands, -bands, 1.5 * bands, rng.uniform(-4, 4, shape[2]))[seed % 4]
    mask = rng.random(shape if seed % 3 == 0 else shape[:2])
    return CassiOperator.from_mask(mask * (mask > 0.3), offsets, axis=seed // 4 % 2), rng.random(shape)


@pytest.mark.parametrize("seed", range(4))
def test_block_measures_each_block_row_by_row(seed):
    operator, x = random_block(seed)
    side = operator.block_size
    padded = np.pad(x, ((0, side), (0, side), (0, 0)), operator.padding)
    expected = np.zeros(operator.reading_shape)
    for i, j, c in np.ndindex(expected.shape[:3]):
        expected[i, j, c] = operator.matrix @ padded[i * side :, j * side :, c][:side, :side].ravel()
    np.testing.assert_allclose(jax.jit(BlockOperator.forward)(operator, x[None])[0], expected, atol=1e-4)
    np.testing.assert_allclose(operator.measure(x), expected, atol=1e-4)
    assert adjoint_error(operator) < 1e-5


@pytest.mark.parametrize("seed", range(8))
def test_cassi_masks_shifts_and_sums(seed):
    operator, x = random_cassi(seed)
    expected = np.zeros(np.add(operator.reading_shape, 1))
    for (row, column, band), value in np.ndenumerate(x * operator.mask.transpose(1, 2, 0)):
        whole, part = divmod(operator.offsets[band], 1)
        for shift, share in ((int(whole), 1 - part), (int(whole) + 1, part)):
            expected[(row, column + shift) if operator.axis == 1 else (row + shift, column)] += share * value
    np.testing.assert_allclose(operator.measure(x), expected[:-1, :-1], atol=1e-5)
    assert adjoint_error(operator) < 1e-5


@pytest.mark.parametrize("seed", [1, 4, 5, 7])
def test_the_canonical_form_is_the_same_problem(seed):
    operator, x = random_cassi(seed)
    y, canonical, restore = operator.canonical(operator.measure(x)[None])
    places = restore(np.arange(x.size).reshape(1, *canonical.shape))[0]
    turned = np.empty(x.size)
    turned[places.ravel()] = x.ravel()
    assert canonical.axis == 1 and canonical.offsets[-1] >= canonical.offsets[0]
    np.testing.assert_allclose(canonical.measure(turned.reshape(canonical.shape)), y[0], atol=1e-5)


def test_projection_explains_the_capture_where_the_mask_is_zero():
    operator, x = random_cassi(0)
    operator = operator.replace(mask=operator.mask * (np.arange(operator.shape[0]) > 0)[:, None])
    y = operator.measure(x)
    fitted = jax.jit(CassiOperator.project)(operator, np.zeros((1, *x.shape)), y[None])[0]
    np.testing.assert_allclose(operator.measure(fitted), y, atol=1e-5)


@pytest.mark.parametrize("seed", [4, 6])
def test_a_spectral_basis_only_changes_the_unknowns(seed):
    operator, x = random_cassi(seed)
    problem = InBasis.of([operator], smooth_spectra(x.shape[2], 2))
    z = np.float32(x[..., :2].transpose(2, 0, 1)[None])
    y = jax.jit(problem.forward)(z)
    np.testing.assert_allclose(y[0, 0], operator.measure(x[..., :2] @ problem.basis[0]), atol=1e-5)
    assert np.vdot(z, jax.jit(problem.adjoint)(y)) == pytest.approx(np.vdot(y, y), rel=1e-4)


def test_the_rough_estimate_is_the_gaussian_posterior_mean():
    from scipy.fft import dct

    rng = np.random.default_rng(0)
    matrix, x = rng.choice([-3.0, 3.0], (20, 64)), rng.random((8, 8))
    cosines = np.kron(*[dct(np.eye(8), norm="ortho", axis=0)] * 2)
    covariance = cosines.T * natural_variances(8).ravel() @ cosines
    expected = covariance @ matrix.T @ np.linalg.solve(matrix @ covariance @ matrix.T, matrix @ x.ravel())
    operator = BlockOperator.from_matrix(matrix, (8, 8, 1))
    estimate = jax.jit(BlockOperator.rough_estimate)(operator, operator.measure(x)[None])
    np.testing.assert_allclose(estimate.ravel(), expected, atol=2e-3)


def test_the_graded_matrix_is_orthonormal_nested_and_frozen():
    matrix = graded_matrix(512, 32)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(512), atol=1e-5)
    np.testing.assert_allclose(graded_matrix(10, 32), matrix[:10], atol=1e-7)
    # Model files depend on these values.
    np.testing.assert_allclose(
        matrix[[1, 9, 101, 511], [0, 100, 500, 1023]], [0.0506585, 0.0157124, 0.0372628, 0.0071543], atol=1e-6
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_nested_matrix_is_gram_schmidt_from_the_mean_on_to_graded_rows(seed):
    rng = np.random.default_rng(seed)
    learned = int(rng.integers(2, 40))
    pattern = np.float32(rng.standard_normal((learned, 64)) * rng.uniform(0.1, 100, (learned, 1)))
    expected = []
    for row in [np.ones(64), *pattern[1:], *graded_matrix(64, 8)[learned:]]:
        left = row - sum(np.float64(row) @ earlier * earlier for earlier in expected)
        expected.append(left / np.linalg.norm(left))
    for rows in (1, learned, learned + 1, 64):
        np.testing.assert_allclose(nested_matrix(rows, pattern), expected[:rows], atol=1e-5)
    np.testing.assert_allclose(jax.jit(differentiable_nested_matrix)(pattern), expected[:learned], atol=1e-4)


def test_shot_noise_is_binomial():
    noisy = shot_noise(np.full(40_000, 0.5, np.float32), jax.random.key(0), 11, 1.0)
    assert noisy.mean() == pytest.approx(0.5, rel=1e-3)
    assert noisy.var() == pytest.approx(0.5 * 0.6 / 2048, rel=0.05)
