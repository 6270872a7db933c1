"""examples/video_camera.py, through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import jcs

PLUGIN = Path(__file__).parents[2] / "examples" / "video_camera.py"
VIDEO = ("--plugin", PLUGIN, "--instrument", "video", "--frames", 4)


@pytest.fixture
def clip(jcs_command, photo):
    frames = np.dstack([photo[:32, shift : shift + 32] for shift in range(4)])
    np.save("clip.npy", frames)
    np.save("masks.npy", np.random.default_rng(1).random(frames.shape) < 0.5)
    return frames


def test_it_is_short():
    assert len(PLUGIN.read_text().splitlines()) < 60


def test_simulate_reconstruct_and_evaluate(jcs_command, clip):
    jcs_command("simulate", "clip.npy", *VIDEO, "--mask", "masks.npy", "-o", "shot.h5")
    snapshot = (clip * np.load("masks.npy")).sum(2)
    np.testing.assert_allclose(jcs.load_measurement("shot.h5").y, snapshot, atol=1e-5)
    jcs_command("reconstruct", "shot.h5", "--plugin", PLUGIN, "-o", "frames.npy")
    errors = ((np.load("frames.npy") - clip) ** 2).mean((0, 1))
    assert errors.mean() < 0.1 * clip.var() + 1e-3

    np.save("bare.npy", snapshot)
    jcs_command("reconstruct", "bare.npy", *VIDEO, "--mask", "masks.npy", "--noise", 0, "-o", "again.npy")
    np.testing.assert_allclose(np.load("again.npy").clip(0, 1), np.load("frames.npy"), atol=1e-4)
    jcs_command("evaluate", *VIDEO, "--mask", "masks.npy", "--model", "tv", "--data", "clip.npy", "--json", "s.json")
    assert json.loads(Path("s.json").read_text())["psnr"] == pytest.approx(-10 * np.log10(errors).mean(), abs=0.01)


def test_a_network_trains_for_it(jcs_command, clip):
    small = "--model.stages 1 --model.width 8 --patches.size 32 --batch-size 1 --steps 2 --instrument.frames 4"
    jcs_command("train", "--config", PLUGIN, "--data", "clip.npy", "--val", "clip.npy", *small.split())
    model = jcs.load("runs/video_camera")
    assert jcs.reconstruct(jcs.simulate(clip, model), model).shape == clip.shape
