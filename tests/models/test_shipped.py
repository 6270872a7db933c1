"""The shipped networks and the classical solvers."""

import numpy as np
import pytest
from flax import nnx
from skimage.metrics import peak_signal_noise_ratio

import jcs
from jcs.data.sources import sample_path
from jcs.evaluation.metrics import psnr
from jcs.models.loading import WEIGHTS_FOLDER
from jcs.pipeline.reconstruction import choose_model

PINNED = {"ssmnet": 26.09, "ssmnet-fast": 26.14, "mijun-fast": 29.35, "mijun": 26.04, "ssmnet-any": 23.75}


def score(scene, model, **settings):
    estimate = jcs.reconstruct(jcs.simulate(scene, model, **settings), model)
    return psnr(np.atleast_3d(estimate), np.atleast_3d(scene))


@pytest.mark.parametrize("name", PINNED)
def test_scores_are_pinned(name, photo, cube):
    assert score(cube if "mijun" in name else photo, name) == pytest.approx(PINNED[name], abs=0.03)


@pytest.mark.parametrize("name", ["ssmnet", "mijun", "gap-tv"])
def test_no_noise_is_estimated_for_models_that_ignore_it(name, photo, cube, caplog):
    clean = jcs.simulate(photo if name == "ssmnet" else cube, name)
    told = clean.replace(operator=clean.operator.replace(variance=0.01))
    np.testing.assert_array_equal(jcs.reconstruct(clean.replace(noise_known=False), name), jcs.reconstruct(told, name))
    assert "noise" not in caplog.text


@pytest.mark.parametrize("name", ["ssmnet-fast", "mijun-fast"])
def test_the_fast_models_are_small(name):
    assert (WEIGHTS_FOLDER / f"{name}.safetensors").stat().st_size < 4e6


def test_the_shipped_matrix_is_frozen():
    """Stored measurements and loaded mirror devices depend on these values."""
    matrix = jcs.load("ssmnet-fast").instrument.leading_rows(1024)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(1024), atol=1e-5)
    np.testing.assert_allclose(
        matrix[[1, 9, 101, 511, 700], [0, 100, 500, 1023, 7]],
        [0.0328504, 0.0073138, 0.0303139, 0.0039809, 0.0418331],
        atol=1e-6,
    )


def test_the_paper_network_keeps_its_matrix_too():
    entries = jcs.load("ssmnet").instrument.matrix[[1, 9, 50, 101], [0, 100, 500, 1023]]
    np.testing.assert_allclose(entries, [0.027697, 0.0417614, -0.0140657, -0.0200964], atol=1e-6)


def test_the_best_model_that_fits_is_chosen(photo, cube):
    own = np.random.default_rng(0).normal(size=(100, 1024))
    measurements = {
        "ssmnet-fast": jcs.simulate(photo, rate=0.25),
        "ssmnet": jcs.simulate(photo, "ssmnet"),
        "mijun-fast": jcs.simulate(cube[:8, :8]),
        "ssmnet-any": jcs.simulate(photo, matrix=own),
    }
    assert [choose_model(measurement)[0] for measurement in measurements.values()] == list(measurements)
    assert choose_model(jcs.simulate(cube[:8, :8], step=1))[0] == "mijun-fast"
    assert choose_model(jcs.simulate(cube[:8, :8, :5], step=1))[0] == "tv"
    with pytest.raises(jcs.InputError, match="another matrix"):
        jcs.reconstruct(measurements["ssmnet-any"], "ssmnet-fast")
    with pytest.raises(jcs.InputError, match="reconstructs block"):
        jcs.reconstruct(measurements["mijun-fast"], "ssmnet-fast")


@pytest.mark.parametrize("name", ["ssmnet-fast", "mijun-fast", "tv"])
def test_scaling_a_measurement_scales_its_result(name, photo, cube):
    measurement = jcs.simulate(photo if "ssmnet" in name else cube, name)
    results = [
        jcs.reconstruct(jcs.Measurement(scale * measurement.y, measurement.operator), name, clip=False) / scale
        for scale in (1, 1e-3, 5e4)
    ]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=2e-3)


def test_colour_is_three_grey_images_of_any_size(photo):
    colour = np.dstack([photo, photo.T, photo[::-1]])[:70, :90]
    estimate = jcs.reconstruct(jcs.simulate(colour))
    np.testing.assert_allclose(estimate[..., 1], jcs.reconstruct(jcs.simulate(colour[..., 1])), atol=1e-3)


@pytest.mark.parametrize("solver", ["tv", "fista"])
def test_solvers_recover_a_blocky_scene_through_any_matrix(solver):
    rng = np.random.default_rng(0)
    scene = np.kron(rng.random((4, 4)), np.ones((8, 8))).astype(np.float32)
    measurement = jcs.simulate(scene, solver, matrix=rng.integers(0, 2, (100, 256)) * rng.uniform(1, 50, (100, 1)))
    estimate = jcs.reconstruct(measurement, solver)
    assert peak_signal_noise_ratio(scene, estimate, data_range=1) > 30
    assert jcs.residual(measurement, estimate) < 0.01


def test_cassi_solvers_rank_as_documented(cube):
    assert score(cube, "mijun-fast") > score(cube, "tv") > score(cube, "gap-tv") + 2 > 18


def test_tv_serves_an_unusual_rig(cube):
    scene = cube[:48, :48, ::4]
    mask = np.random.default_rng(0).random(scene.shape)
    assert score(scene, "tv", mask=mask, step=-1.5, axis=0) > 24


def test_the_fast_models_hold_up_on_strange_scenes(photo, cube):
    text = jcs.read_scene(sample_path("text")).values[:96, :96]
    for scene in (text, photo * 0.01):
        measurement = jcs.simulate(scene)
        network, solver = (np.abs(jcs.reconstruct(measurement, m) - scene).std() for m in ("ssmnet-fast", "tv"))
        assert network < solver
    assert score(np.full((96, 96), 0.3, np.float32), "ssmnet-fast") > 70
    assert not jcs.reconstruct(jcs.simulate(np.zeros_like(cube))).any()


def line(band, width):
    return np.exp(-0.5 * ((np.arange(28, dtype=np.float32) - band) / width) ** 2)


@pytest.mark.parametrize(
    "light", [line(13, 0.2), line(20, 1.5), 0.3 + 0.7 * line(17, 0.6)], ids=["laser", "filter", "fluorescent"]
)
def test_light_with_sharp_lines_is_followed(light, cube):
    scene = cube * light
    network, solver = (jcs.reconstruct(jcs.simulate(scene), model) for model in ("mijun-fast", "tv"))
    np.testing.assert_allclose(network.mean((0, 1)), scene.mean((0, 1)), atol=0.02)
    assert np.linalg.norm(network - scene) < np.linalg.norm(solver - scene) < 0.3 * np.linalg.norm(scene)


def test_a_speck_on_a_flat_field_is_kept(cube):
    flat = np.full_like(cube, np.linspace(0.2, 0.5, 28))
    flat[43:45, 43:45] += 0.3
    estimate = jcs.reconstruct(jcs.simulate(flat))
    assert (estimate[43:45, 43:45] - flat[0, 0]).mean() > 0.1
    assert np.abs(estimate[:24] - flat[:24]).mean() < 0.005


def test_a_deeper_mijun_fast_starts_from_the_same_results(cube):
    deeper, measurement = jcs.load("mijun-fast"), jcs.simulate(cube[:32, :32])
    shallow = deeper.config.replace(deeper=False).build(deeper.instrument, nnx.Rngs(0))
    shallow = shallow.with_weights({name: deeper.weights()[name] for name in shallow.weights()})
    grown = deeper.config.build(deeper.instrument, nnx.Rngs(0)).adapted_from(shallow, True)
    assert grown.parameter_count() > 1.5 * shallow.parameter_count()
    np.testing.assert_allclose(*(jcs.reconstruct(measurement, model) for model in (grown, shallow)), atol=1e-4)


def test_gaps_in_a_noisy_highlight_on_a_dark_ground_do_not_diverge(cube):
    scene = np.pad(cube[36:60, 36:60], ((36, 36), (36, 36), (0, 0)))
    clean, rng = jcs.simulate(scene), np.random.default_rng(0)
    deviation = 0.1 * np.asarray(clean.operator.local_light(clean.y[None]))[0] + 1e-3
    y = np.float32(clean.y + deviation * rng.standard_normal(clean.y.shape))

    def error(share):
        variance = np.float32(np.where(rng.random(y.shape) < share, np.inf, deviation**2))
        return np.linalg.norm(
            jcs.reconstruct(clean.replace(y=y, operator=clean.operator.replace(variance=variance))) - scene
        )

    assert error(0.15) < 1.4 * error(0)


def test_a_clean_capture_through_a_coarse_mask_survives_many_gaps(cube, mask):
    clean = jcs.simulate(cube, mask=mask[:48, :48].repeat(2, 0).repeat(2, 1))
    variance = np.float32(np.where(np.random.default_rng(0).random(clean.y.shape) < 0.2, np.inf, 0))
    worn = clean.replace(operator=clean.operator.replace(variance=variance))
    assert psnr(jcs.reconstruct(worn), cube) > 20
