"""Mistakes that would lose data or give a wrong result in silence."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import tifffile
from PIL import Image

import jcs
from jcs.cli import main
from jcs.evaluation.metrics import psnr

SOLVER = ("--model", "gap-tv", "--noise", 0, "--mask", "mask.npy")


def shoot(cube, mask, step=2):
    """CASSI, written out."""
    return sum(
        np.pad(mask * plane, ((0, 0), (step * band, step * (cube.shape[2] - 1 - band))))
        for band, plane in enumerate(np.moveaxis(cube, 2, 0))
    )


@pytest.fixture
def capture(jcs_command, cube, mask):
    np.save("mask.npy", mask[:16, :16])
    Path("in/later").mkdir(parents=True)
    return shoot(cube[:16, :16], mask[:16, :16])


def test_a_folder_run_keeps_its_inputs(capture):
    for name in ("a", "a_preview"):
        Image.fromarray(np.uint16(3000 * capture)).save(f"in/{name}.png")
    before = Path("in/a_preview.png").read_bytes()
    assert main(["reconstruct", "in", *map(str, SOLVER), "-o", "in", "--force"]) == 1
    assert Path("in/a_preview.png").read_bytes() == before


def test_a_folder_run_uses_or_names_each_file_and_can_be_finished(jcs_command, capture):
    np.savetxt("in/a.tsv", capture, delimiter="\t")
    np.savetxt("in/notes.txt", capture)
    assert "notes.txt" in jcs_command("reconstruct", "in", *SOLVER, "-o", "out")
    written = Path("out/a.mat").stat().st_mtime_ns
    np.save("in/later/b.npy", capture)
    jcs_command("reconstruct", "in", *SOLVER, "-o", "out")
    assert Path("out/later/b.mat").exists() and Path("out/a.mat").stat().st_mtime_ns == written


@pytest.mark.parametrize("seed", range(6))
def test_a_cube_is_in_its_captures_units_whatever_the_file(jcs_command, capture, seed):
    counts, rng = np.round(100 * capture / capture.max()), np.random.default_rng(seed)
    expected = jcs.reconstruct(jcs.Rig(mask="mask.npy", noise=0).measurement(counts), "gap-tv")
    dtype = ("uint8", "int16", "uint16", "int32", "float32", "float64")[seed]
    scale = 10 ** rng.uniform(-6, 6) if "float" in dtype else rng.integers(1, min(np.iinfo(dtype).max // 100, 1000))
    name, write = (("y.npy", np.save), ("y.tif", tifffile.imwrite), ("y.txt", np.savetxt))[rng.integers(3)]
    write(name, (scale * counts).astype(dtype))
    jcs_command("reconstruct", name, *SOLVER, "-o", "x.npy")
    np.testing.assert_allclose(np.load("x.npy") / scale, expected, atol=1e-3 * expected.max())


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_bare_values_keep_their_units_and_give_a_visible_picture(jcs_command, photo, scale):
    matrix = np.random.default_rng(0).integers(0, 2, (128, 256))
    np.save("matrix.npy", matrix)
    np.save("values.npy", scale * matrix @ (image := photo[::6, ::6]).ravel())
    for output in ("x.npy", "x.png"):
        printed = jcs_command("reconstruct", "values.npy", "--matrix", "matrix.npy", "--model", "tv", "-o", output)
    assert np.load("x.npy").mean() == pytest.approx(scale * image.mean(), rel=0.02)
    assert "stretched" in printed and np.ptp(Image.open("x.png").convert("L")) > 128


def test_a_score_does_not_depend_on_units(jcs_command, photo):
    photo, scores = photo[:32, :32] / photo[:32, :32].max(), []
    for stored in (photo, 255 * photo, np.uint16(np.round(4095 * photo))):
        np.save("a.npy", stored)
        assert "peak" in jcs_command("evaluate", "--model", "tv", "--data", "a.npy", "--json", "s.json", "--force")
        scores.append(json.loads(Path("s.json").read_text())["psnr"])
    assert np.ptp(scores) < 0.1


@pytest.mark.parametrize("noise", [0, 0.05])
def test_estimated_noise_is_about_as_good_as_the_truth(photo, noise):
    told = jcs.simulate(photo, rate=0.25, noise=noise)
    bare = told.replace(operator=told.operator.replace(variance=0.0), noise_known=False)
    best, found = (psnr(jcs.reconstruct(m)[..., None], photo[..., None]) for m in (told, bare))
    assert found > best - 0.3


def test_a_masks_polarity_scale_and_step_are_checked(cube, mask, caplog):
    counts = 900 * (1 - mask)
    counts[5, 5] = 4095
    operator = jcs.Rig(mask=counts).measurement(shoot(cube[..., :27], mask, step=1)).operator
    assert operator.shape[2] == 27 and np.mean(operator.mask[0] == mask) > 0.999
    assert "inverted" in caplog.text and "--step 1" in caplog.text


def test_saturation_shows_through_a_dark_frame(cube, mask):
    clean = shoot(np.broadcast_to(cube.mean(0), cube.shape), mask)
    dark, limit = np.random.default_rng(0).normal(0, 0.002, clean.shape), np.quantile(clean, 0.97)
    left_out = np.isinf(jcs.Rig(mask=mask).measurement(np.minimum(clean + dark, limit) - dark).operator.variance)
    assert left_out[clean > limit].mean() > 0.95 and left_out.mean() < 0.05


def test_a_transposed_matrix_is_not_passed_off(photo, caplog):
    matrix = np.random.default_rng(0).standard_normal((256, 256))
    jcs.block_measurement(matrix @ photo[::6, ::6].ravel(), matrix.T)
    assert "transpos" in caplog.text


def test_your_own_pairs_cancel_an_offset(photo):
    rows = scipy.linalg.hadamard(256)[:64] * np.random.default_rng(0).choice([-1, 1], 256)
    pairs = np.stack([rows > 0, rows < 0], 1).reshape(-1, 256)
    values = pairs @ photo[::6, ::6].ravel()
    dark, lit = (jcs.reconstruct(jcs.block_measurement(values + light, pairs, noise=0), "tv") for light in (0, 20))
    np.testing.assert_allclose(lit, dark, atol=1e-3)


def test_captures_are_no_training_scenes(jcs_command, capture):
    np.save("in/a.npy", capture)
    assert (
        main(["train", "--init", "mijun-fast", "--mask", "mask.npy", "--data", "in", "--val", "in", "--steps", "1"])
        == 1
    )
    assert "raw capture" in jcs_command.capsys.readouterr().err


@pytest.mark.parametrize("setting", ['method="sgd"', "learning_rte=0.1"])
def test_a_mistake_in_a_config_file(jcs_command, setting):
    Path("mine.py").write_text(f"from jcs.training import Optimiser\nOptimiser({setting})")
    assert setting.split("=")[0] in jcs_command.fails("train", "--config", "mine.py")
