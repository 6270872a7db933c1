"""The commands of docs/cassi.md, on generated files."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat
from scipy.ndimage import gaussian_filter

import jcs
from jcs.evaluation.metrics import psnr
from jcs.instruments import CassiOperator
from jcs.instruments.cassi.geometry import STANDARD_WAVELENGTHS


def capture_of(cube, mask, **settings):
    return jcs.simulate(cube, "tv", mask=mask, **settings).y


def save_matlab_73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("anything", data=array.T).attrs["MATLAB_class"] = np.bytes_("double")


WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, a: np.savez(path, frame=a, exposure=0.1),
    "v5.mat": lambda path, a: savemat(path, {"meas": a.astype(float)}),
    "v73.mat": lambda path, a: save_matlab_73(path, a.astype(float)),
    "a.h5": lambda path, a: h5py.File(path, "w").create_dataset("run/frame", data=a).file.close(),
    "a.TIF": tifffile.imwrite,
    "a.png": lambda path, a: Image.fromarray(a).save(path),
    "a.csv": lambda path, a: np.savetxt(path, a, "%d", ","),
}


def test_every_format_gives_the_same_cube(jcs_command, cube, mask):
    counts = np.uint16(np.round(3000 * capture_of(cube, mask)))
    cubes = []
    for name, write in WRITERS.items():
        write(f"capture {name}", counts)
        write(f"mask {name}", np.uint16(4000 * mask))
        printed = jcs_command("reconstruct", f"capture {name}", "--mask", f"mask {name}", "-o", f"{name}.npy")
        assert "warning" not in printed
        cubes.append(np.load(f"{name}.npy"))
    assert np.ptp(cubes, axis=0).max() < 1e-3
    assert psnr(cubes[0] / 3000, cube) > 23


@pytest.mark.parametrize(
    ("truth", "given"),
    [
        ({"step": 2}, {}),
        ({"step": 3, "axis": 0}, {"step": 3}),
        ({"step": 1}, {"bands": 7}),
        ({"step": -2}, {"step": -2}),
        ({"step": 1.5}, {"wavelengths": "500,510,520,530,540,550,560"}),
        ({"offsets": (0, 1, 2.5, 4, 6, 8.2, 11)}, {"offsets": [0, 1, 2.5, 4, 6, 8.2, 11]}),
    ],
)
def test_shapes_settle_the_geometry(cube, mask, truth, given):
    scene, mask = cube[:20, :30, ::4], mask[:20, :30]
    capture = capture_of(scene, mask, **truth)
    np.testing.assert_allclose(
        jcs.Rig(mask=mask, **given).measurement(capture).operator.measure(scene), capture, atol=1e-5
    )


@pytest.mark.parametrize(("step", "axis"), [(2, 1), (-3, 0)])
def test_a_shifted_3d_mask_gives_its_own_geometry(cube, mask, step, axis):
    operator = CassiOperator.from_mask(mask, step * np.arange(28), axis)
    shifted = np.stack([operator.measure(np.broadcast_to(band, cube.shape)) for band in np.eye(28, dtype=np.float32)])
    found = jcs.Rig(mask=shifted).measurement(operator.measure(cube)).operator
    assert (found.offsets, found.axis, found.shape) == (operator.offsets, axis, cube.shape)


def test_a_rig_file_corrects_a_folder_of_captures(jcs_command, cube, mask):
    rng, gains = np.random.default_rng(0), np.linspace(0.6, 1, 28)
    clean = capture_of(cube * gains.astype(np.float32), mask)
    dark, response = rng.uniform(0.2, 0.4, clean.shape), rng.uniform(0.8, 1.2, clean.shape)
    response /= np.median(response)
    bad = rng.random(clean.shape) < 0.005
    Path("lab/captures").mkdir(parents=True)
    for name, array in {
        "mask": mask,
        "dark": [dark - 0.1, dark + 0.1],
        "flat": dark + 5 * response,
        "bad": bad,
    }.items():
        np.save(f"lab/{name}.npy", array)
    np.savetxt("lab/gains.csv", gains)
    for name in ("one", "two"):
        np.save(f"lab/captures/{name}.npy", np.where(bad, 99, dark + response * clean))
    Path("lab/rig.toml").write_text(
        'mask = "mask.npy"\ndark = "dark.npy"\nflat = "flat.npy"\nbad_pixels = "bad.npy"\ngains = "gains.csv"\n'
        "wavelengths = [450, 720]\nnoise = 0\n"
    )
    jcs_command("reconstruct", "lab/captures", "--rig", "lab/rig.toml", "-o", "cubes", "--format", "hdr")
    found = jcs.read_scene("cubes/two.hdr")
    assert found.wavelengths[1] == pytest.approx(460)
    assert psnr(found.values, cube) > psnr(jcs.reconstruct(jcs.simulate(cube, mask=mask)), cube) - 1.5


def test_saturated_pixels_are_left_out(cube, mask):
    clean = capture_of(np.broadcast_to(cube.mean(0), cube.shape), mask)
    limit = np.quantile(clean, 0.98)
    measurement = jcs.Rig(mask=mask).measurement(np.minimum(clean, limit))
    np.testing.assert_array_equal(np.isfinite(measurement.operator.variance), clean < limit)
    assert measurement.source.wavelengths == STANDARD_WAVELENGTHS


@pytest.mark.parametrize("seed", range(5))
def test_calibrate_recovers_what_was_planted(jcs_command, cube, seed, caplog):
    rng = np.random.default_rng(seed)
    code, (down, across), step = np.float32(rng.random((102, 102)) < 0.5), rng.integers(-3, 4, 2), (2, -2)[seed % 2]
    np.save("capture.npy", capture_of(cube, code[3:99, 3:99], step=step, shot_bits=11))
    wrong = code[3 + down : 99 + down, 3 + across : 99 + across]
    np.save("mask.npy", wrong[:, ::-1] if seed == 4 else wrong)
    jcs_command("calibrate", "capture.npy", "--mask", "mask.npy", "-o", "lab/rig.toml")
    rig = jcs.Rig.load("lab/rig.toml")
    assert (list(rig.mask_offset), rig.step, rig.mask_flip) == (
        [down, across],
        step,
        "left-right" if seed == 4 else None,
    )
    rig.measurement("capture.npy")
    assert "does not fit" not in caplog.text


def test_a_capture_that_does_not_fit_is_reported(jcs_command, cube, mask):
    np.save("capture.npy", capture_of(cube, mask, shot_bits=11))
    for name, array in {"moved": np.roll(mask, 1, 0), "other": mask.T, "short": mask[:, :-1], "low": mask[:-1]}.items():
        np.save(f"{name}.npy", array)
    assert "off by (-1, 0)" in jcs_command("reconstruct", "capture.npy", "--mask", "moved.npy", "-o", "a.npy")
    assert "does not fit" in jcs_command("reconstruct", "capture.npy", "--mask", "other.npy", "-o", "b.npy")
    assert "nowhere" in jcs_command.fails("calibrate", "capture.npy", "--mask", "other.npy")
    assert "--step" in jcs_command.fails("reconstruct", "capture.npy", "--mask", "short.npy", "-o", "c.npy")
    assert "crop" in jcs_command.fails("reconstruct", "capture.npy", "--mask", "low.npy", "-o", "c.npy")


def test_a_soft_capture_gets_a_soft_mask(cube, mask):
    on_sensor = gaussian_filter(0.7 * mask + 0.3 * np.roll(mask, 1, 0), 0.7)
    capture = capture_of(cube, on_sensor, shot_bits=11)
    fitted, as_given = (jcs.Rig(mask=mask, mask_blur=blur).measurement(capture) for blur in (None, 0))
    assert fitted.source.metadata["mask_offset"] == pytest.approx([0.3, 0], abs=0.11)
    assert fitted.source.metadata["mask_blur"] == pytest.approx(0.7, abs=0.11)
    assert psnr(jcs.reconstruct(fitted), cube) > psnr(jcs.reconstruct(as_given), cube) + 0.5


def test_several_captures_refine_a_rough_mask_and_leave_a_right_one(jcs_command, cube, mask):
    names = [f"{turn}.npy" for turn in range(4)]
    for turn, name in enumerate(names):
        np.save(name, capture_of(gaussian_filter(np.rot90(cube, turn), (3, 3, 0)), 0.8 * mask))
    np.save("right.npy", 0.8 * mask)
    np.save("rough.npy", rough := 0.8 * mask * np.random.default_rng(0).uniform(0.8, 1.2, mask.shape))
    assert "rig_mask.npy" in jcs_command("calibrate", *names, "--mask", "rough.npy", "--noise", 0.1, "-o", "rig.toml")
    refined = jcs.Rig.load("rig.toml").measurement(names[0]).operator.mask[0]
    assert np.std(refined - 0.8 * mask) < 0.8 * np.std(rough - 0.8 * mask)
    assert "stays" in jcs_command("calibrate", *names, "--mask", "right.npy", "--noise", 0.01)


@pytest.mark.parametrize("step", [2, -2])
def test_a_known_line_settles_the_direction(cube, mask, step):
    blue, laser = (capture_of(scene, mask, step=step) for scene in (cube[..., ::-1], cube * (np.arange(28) == 23)))
    found = jcs.calibrate([blue], jcs.Rig(mask=mask), reference=laser, reference_nm=STANDARD_WAVELENGTHS[23])
    assert found.rig.step == step
    with pytest.raises(jcs.InputError, match="no line"):
        jcs.calibrate([blue], jcs.Rig(mask=mask), reference=laser, reference_nm=530)


def test_two_shots_beat_one(jcs_command, cube, mask):
    np.save("masks.npy", masks := np.stack([mask, mask.T]))
    np.save("shots.npy", [capture_of(cube, own) for own in masks])
    jcs_command("reconstruct", "shots.npy", "--mask", "masks.npy", "--shots", 2, "--noise", 0, "-o", "cube.npy")
    assert psnr(np.load("cube.npy"), cube) > psnr(jcs.reconstruct(jcs.simulate(cube, mask=mask)), cube) + 1


def test_a_side_picture_is_registered_and_another_scenes_is_refused(jcs_command, cube, mask):
    np.save("mask.npy", mask)
    np.save("capture.npy", capture_of(cube, mask))
    picture = cube @ np.exp(-(((np.arange(28)[:, None] - [22, 12, 3]) / 6) ** 2))
    picture = np.uint8(np.round(255 * picture / picture.max()))
    Image.fromarray(np.roll(picture, (2, -1), (0, 1))).save("side.png")
    Image.fromarray(np.rot90(picture)).save("other.png")
    command = [
        "reconstruct",
        "capture.npy",
        "--mask",
        "mask.npy",
        "--step",
        "2",
        "--noise",
        "0",
        "-o",
        "cube.npy",
        "--force",
        "--side-image",
    ]
    assert "moved by [-2.0, 1.0]" in jcs_command(*command, "side.png")
    assert psnr(np.load("cube.npy"), cube) > psnr(jcs.reconstruct(jcs.simulate(cube, mask=mask)), cube) + 4
    assert "same scene" in jcs_command.fails(*command, "other.png")
