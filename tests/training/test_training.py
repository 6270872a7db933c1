"""One tiny experiment, trained in every way that must end in the same weights."""

import errno
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import jcs
from jcs.data.patches import Patches
from jcs.instruments import CassiConfig
from jcs.instruments.block.matrices import graded_matrix
from jcs.io.run_folder import RunFolder
from jcs.models import MiJUNFastConfig, SSMNetFastConfig
from jcs.models.loading import save
from jcs.training.experiment import load_experiment
from jcs.training.run import claim
from jcs.training.setup import initial_model, open_data
from jcs.training.validation import validation_history

TRAIN = Path(__file__).parents[2] / "train.py"


@pytest.fixture(scope="module")
def tiny(tiny_config):
    return load_experiment(tiny_config)


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    jcs.train(tiny, folder)
    return folder


def start(config, folder, *options, **environment):
    command = [sys.executable, TRAIN, "--config", config, "--workdir", folder, *options]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen(
        list(map(str, command)), env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(process):
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0, printed
    return printed


def assert_same_weights(first, second, tolerance):
    first, second = (RunFolder(folder).restore("latest")["weights"] for folder in (first, second))
    for name, weight in first.items():
        np.testing.assert_allclose(weight, second[name], rtol=0, atol=tolerance, err_msg=name)


def stop_at(step):
    return lambda progress: progress.step == step and os.kill(os.getpid(), signal.SIGTERM)


def test_training_learns_and_its_export_is_the_best_checkpoint(jcs_command, tiny_config, photo):
    options = ["train", "--config", tiny_config, "--workdir", "run", "--steps", 60, "--validate-every", 20]
    printed = jcs_command(*options, "--save-every", 100)
    assert "bundled samples" in printed.splitlines()[0]
    scores = [score for _, _, score in validation_history(Path("run/curves"))]
    assert len(scores) == 3 and scores[-1] > scores[0] + 1
    assert list(Path("run/curves").glob("events.out.tfevents*"))
    assert "complete" in jcs_command(*options)
    assert "seed is 0 there" in jcs_command.fails(*options, "--seed", 1)

    jcs_command("export", "run", "-o", "model.safetensors")
    measurement = jcs.simulate(photo, "run")
    np.testing.assert_array_equal(
        jcs.reconstruct(measurement, "model.safetensors"), jcs.reconstruct(measurement, "run")
    )


def test_accumulated_gradients_equal_one_batch(tiny, tmp_path):
    frozen = tiny.replace(freeze_statistics=True, steps=3)
    jcs.train(frozen, tmp_path / "whole")
    jcs.train(frozen.replace(microbatch=2), tmp_path / "halves")
    assert_same_weights(tmp_path / "whole", tmp_path / "halves", 1e-4)


def test_sigterm_saves_and_four_devices_resume_to_the_same_weights(tiny, tiny_config, unbroken, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        jcs.train(tiny, tmp_path, on_step=stop_at(1))
    printed = finish(start(tiny_config, tmp_path, JAX_NUM_CPU_DEVICES="4"))
    assert "from step 2" in printed and "4 cpu device" in printed
    assert_same_weights(tmp_path, unbroken, 1e-4)


def test_two_processes_reach_the_same_weights(tiny_config, unbroken, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        job = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{probe.getsockname()[1]}", "JAX_NUM_PROCESSES": "2"}
    hosts = [start(tiny_config, tmp_path, "--distributed", **job, JAX_PROCESS_ID=str(rank)) for rank in range(2)]
    try:
        assert "2 cpu device" in [finish(host) for host in hosts][0]
    finally:
        for host in hosts:
            host.kill()
    assert_same_weights(tmp_path, unbroken, 1e-4)


def test_a_run_killed_at_random_moments_ends_bit_for_bit_the_same(tiny_config, tmp_path):
    options, rng = ("--steps", 24, "--save-every", 1), random.Random(0)
    finish(start(tiny_config, tmp_path / "unbroken", *options))
    run = RunFolder(tmp_path / "killed")
    for _ in range(2):
        process, done = start(tiny_config, run.path, *options), run.steps("latest")
        while run.steps("latest") == done and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        process.communicate()
    assert "Resuming" in finish(start(tiny_config, run.path, *options))
    assert_same_weights(run.path, tmp_path / "unbroken", 0)


def test_a_full_disk_and_a_damaged_checkpoint_fall_back_to_the_last_good_one(tiny, unbroken, tmp_path, monkeypatch):
    import orbax.checkpoint as ocp

    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(jcs.InputError, match="free some space"):
        jcs.train(tiny, tmp_path, on_step=lambda at: at.step == 5 and patch.setattr(ocp.Checkpointer, "save", no_space))
    for file in (path for path in (tmp_path / "latest" / "4").rglob("*") if path.is_file()):
        file.write_bytes(file.read_bytes()[:20])
    messages = []
    jcs.train(tiny, tmp_path, say=messages.append)
    assert any(message.endswith("from step 2") for message in messages)
    assert_same_weights(tmp_path, unbroken, 0)


def test_a_loss_that_is_not_finite_never_reaches_a_checkpoint(tiny, tmp_path):
    wild = tiny.replace(steps=40, optimiser=tiny.optimiser.replace(learning_rate=1e30), save_every=1)
    with pytest.raises(jcs.InputError, match="not finite"):
        jcs.train(wild, tmp_path)
    checkpoint = RunFolder(tmp_path).restore("latest")
    assert all(np.isfinite(array).all() for part in checkpoint.values() for array in part.values())


def test_a_folder_has_one_owner(tiny, tmp_path):
    with claim(tmp_path / "run", tiny), pytest.raises(jcs.InputError, match="another run"):
        jcs.train(tiny, tmp_path / "run")
    with pytest.raises(jcs.InputError, match="other files"):
        jcs.train(tiny, tmp_path)


def test_init_adapts_a_model_to_a_new_matrix_in_bfloat16(jcs_command, tiny_config, unbroken):
    shutil.copytree(unbroken, "donor")
    np.save("signs.npy", np.random.default_rng(0).choice([-1.0, 1.0], (20, 64)))
    options = ["--init", "donor", "--matrix", "signs.npy", "--steps", 2, "--precision", "bfloat16"]
    jcs_command("train", "--config", tiny_config, "--workdir", "run", *options)
    adapted, donor = RunFolder("run").restore("latest")["weights"], jcs.load("donor").weights()
    np.testing.assert_array_equal(adapted["instrument.pattern"], np.load("signs.npy"))
    name = "stages.pre.layers.0.kernel"
    assert adapted[name].dtype == np.float32 and 0 < np.abs(adapted[name] - donor[name]).max() < 0.02


def test_adapting_never_gives_back_worse_weights_than_it_was_given(tiny, unbroken, tmp_path):
    harmful = tiny.optimiser.replace(learning_rate=0.5)
    adapted = jcs.train(tiny.replace(init=str(unbroken), steps=1, optimiser=harmful), tmp_path / "run")
    for name, weight in jcs.load(unbroken).weights().items():
        np.testing.assert_array_equal(adapted.weights()[name], weight)


def test_a_matrix_learned_for_all_rates_survives_export_and_further_training(tiny, tmp_path):
    camera = load_experiment("ssmnet_fast").instrument.replace(block_size=8)
    fixed = tiny.replace(model=SSMNetFastConfig(stages=1, width=4, blocks=1, scan=False), instrument=camera)

    def matrix(model, rate=0.5):
        return model.instrument.changed(rate=rate).matrix

    learned = jcs.train(fixed.replace(instrument=camera.replace(learn=True)), tmp_path / "run")
    assert 0.003 < np.abs(matrix(learned) - graded_matrix(32, 8)).max() < 0.1
    np.testing.assert_allclose(matrix(learned, 0.25), matrix(learned, 1)[:16], atol=1e-6)

    save(learned, first := tmp_path / "first.safetensors", half=True)
    np.testing.assert_allclose(matrix(jcs.load(first)), matrix(learned), atol=0.005)
    continued = initial_model(fixed.replace(init=str(first)), open_data(fixed))
    assert continued.parameter_count() == learned.parameter_count() - 32 * 64
    save(continued, second := tmp_path / "second.safetensors", half=True)
    np.testing.assert_array_equal(matrix(jcs.load(second)), matrix(jcs.load(first)))


def test_cassi_trains_on_made_up_cubes_and_says_so(tmp_path, cube):
    np.save(tmp_path / "val.npy", cube[:16, :16, ::14])
    experiment = load_experiment("mijun_real").replace(
        model=MiJUNFastConfig(stages=2, solver_steps=1, rank=2, width=4, scan=False),
        instrument=CassiConfig(bands=2, shot_bits=11, mask_error=0.3),
        patches=Patches(size=16, mosaic=0.5, relight=0.5, posterise=0.2),
        val=str(tmp_path / "val.npy"),
        batch_size=2,
        steps=4,
    )
    messages = []
    jcs.train(experiment, tmp_path / "run", say=messages.append)
    assert "made-up cubes" in messages[0]
    trained = jcs.load(tmp_path / "run")
    assert np.abs(trained.denoiser.output.kernel[...]).max() > 0  # it starts at zero
    assert jcs.evaluate(trained, tmp_path / "val.npy").mean("psnr") > 15
