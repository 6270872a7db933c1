"""What every instrument must do."""

import jax
import numpy as np
import pytest

import jcs
from jcs.instruments import BUILT_IN, BlockCameraConfig, CassiConfig, SinglePixelConfig
from jcs.models import MiJUNFastConfig, SSMNetAnyConfig
from jcs.operators import readings
from jcs.operators.base import adjoint_error
from jcs.pipeline.tiling import cover
from jcs.training.experiment import load_experiment
from jcs.training.step import Layout, initial_state, make_step

CASES = {
    "block": BlockCameraConfig(rate=0.3, block_size=8, learn=False),
    "adaptive": BlockCameraConfig(rate=0.3, adaptive=True, learn=False),
    "single-pixel": SinglePixelConfig(rate=0.3),
    "cassi": CassiConfig(bands=8, step=1.5),
    "cassi, with more views": CassiConfig(bands=8, step=-1, axis=0, shots=2, side_camera="rgb"),
}


def scene_for(config, photo, cube):
    return photo[:64, :32] if config.channels == 1 else cube[:32, :32, 4:20:2]


@pytest.fixture(params=CASES)
def case(request, photo, cube):
    scene = scene_for(config := CASES[request.param], photo, cube)
    return scene, jcs.simulate(scene, instrument=config)


def test_no_instrument_is_left_out():
    assert {type(config) for config in CASES.values()} == set(BUILT_IN)


def test_the_adjoint_is_right(case):
    assert adjoint_error(case[1].operator) < 1e-5


def test_a_file_keeps_everything(case, tmp_path):
    jcs.save_measurement(tmp_path / "m.h5", measurement := case[1])
    loaded = jcs.load_measurement(tmp_path / "m.h5")
    assert loaded.source == measurement.source
    jax.tree.map(np.testing.assert_allclose, (loaded.y, loaded.operator), (measurement.y, measurement.operator))


def test_a_solver_finds_the_scene_whatever_its_batch_mate(case):
    scene, measurement = case
    alone = jcs.reconstruct(measurement, "tv", clip=False)
    assert np.linalg.norm(alone - scene) < 0.25 * np.linalg.norm(scene)
    mate = measurement.operator.measure(50 * scene[::-1])
    both = jcs.load("tv")(jax.tree.map(lambda *ys: np.stack(ys), measurement.y, mate), measurement.operator)
    np.testing.assert_allclose(both[0].reshape(alone.shape), alone, atol=2e-3)


def test_a_tile_measures_its_own_part_of_the_scene(case):
    y, operator, _ = case[1].operator.canonical(readings.as_batch(case[1].y))
    x = np.random.default_rng(0).random((1, *operator.shape), np.float32)
    y, units = operator.forward(x), operator.tile_units
    sides = tuple(
        length if unit is None else max(unit, 16) for length, unit in zip(operator.shape, units, strict=False)
    )
    tiles = cover(operator.shape, sides, 0, units)
    assert (len(tiles) == 1) == (units == (None, None))
    for tile in tiles:
        part, cropped = operator.crop(y, tile.context) if len(tiles) > 1 else (y, operator)
        found = cropped.forward(x[:, *tile.context])
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, part)


@pytest.mark.parametrize("name", ["block", "single-pixel", "cassi"])
def test_training_lowers_the_loss(name, photo, cube):
    config = CASES[name]
    network = (
        SSMNetAnyConfig(stages=1, width=8)
        if config.channels == 1
        else MiJUNFastConfig(stages=1, width=8, rank=3, scan=False)
    )
    experiment = load_experiment("ssmnet_any").replace(model=network, instrument=config, batch_size=1)
    experiment = experiment.replace(optimiser=experiment.optimiser.replace(method="adam"))
    model = experiment.untrained_model()
    step, state = make_step(model, experiment, Layout(experiment)), initial_state(model, experiment)
    batch = np.atleast_3d(scene_for(config, photo, cube))[None, None, :32]
    trained, before = jax.device_get(step(state, batch, np.float32(1e-4)))
    _, after = step(trained._replace(step=state.step), batch, np.float32(0))  # the same draws
    assert after < before


def test_a_model_is_a_pure_function(cube):
    measurement = jcs.simulate(cube[:16, :16, ::4], noise=0.01)
    model, y = jcs.load("gap-tv"), measurement.y[None]
    expected = jcs.reconstruct(measurement, model, clip=False)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(model, (0, None)))(y[None], measurement.operator)[0, 0], expected, atol=1e-4
    )
    # A result is in y's units, so by Euler's theorem its slope along y is itself.
    clean = measurement.operator.replace(variance=0.0)
    value, slope = jax.value_and_grad(lambda y: model(y, clean).mean())(y)
    assert float((slope * y).sum()) == pytest.approx(float(value), rel=0.02)
