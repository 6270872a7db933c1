"""MiJUN's numbers on seeded weights, as release 0.1.0 gave them. That release matched the authors' code to 2e-7."""

import zlib

import jax
import numpy as np
import pytest
from flax import nnx

import jcs
from jcs.instruments import CassiConfig
from jcs.models import MiJUNConfig
from jcs.training import Optimiser
from jcs.training.experiment import load_experiment
from jcs.training.step import Layout, initial_state, make_step

PAPER = MiJUNConfig(stages=2, width=4, tile=16, state=2)
RELEASED = PAPER.replace(step_from="current", gate=False, directions=1)
RIG = CassiConfig(bands=4)
SCENE, MASK = (np.random.RandomState(0).random_sample((16, 16, planes)).astype(np.float32) for planes in (4, 1))


def noise(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)


def seeded(config):
    model = config.build(RIG.build(MASK), nnx.Rngs(0))
    weights = {name: 0.2 * noise(name, weight.shape) for name, weight in model.weights(nnx.Param).items()}
    return model.with_weights(model.weights() | weights)


def fingerprint(arrays):
    return [sum(float((x * noise(f"{k} {name}", x.shape)).sum()) for name, x in arrays.items()) for k in range(3)]


@pytest.mark.parametrize(
    ("config", "expected"),
    [(PAPER, [-19.2015, 1.9136, 11.0496]), (RELEASED, [-35.1834, 24.3120, 39.7790])],
    ids=["paper", "released"],
)
def test_its_output(config, expected):
    model = seeded(config)
    cube = jcs.reconstruct(jcs.simulate(SCENE, model), model, clip=False)
    assert fingerprint({"cube": cube}) == pytest.approx(expected, abs=2e-3)


def test_one_training_step():
    model = seeded(RELEASED.replace(stages=1))
    experiment = load_experiment("mijun").replace(model=model.config, instrument=RIG, batch_size=1, microbatch=1)
    experiment = experiment.replace(optimiser=Optimiser())
    state = initial_state(model, experiment)
    step = make_step(model, experiment, Layout(experiment))
    trained, loss = jax.device_get(step(state, SCENE[None, None], np.float32(1e-3)))
    changes = {name: trained.parameters[name] - weight for name, weight in state.parameters.items()}
    assert [loss, *fingerprint(changes)] == pytest.approx([0.5673, 0.01645, 0.07090, -0.12944], abs=2e-3)
