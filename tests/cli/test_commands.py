import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import jcs
from jcs.cli import COMMANDS, main
from jcs.config import from_dict
from jcs.io.run_folder import RunFolder
from jcs.io.scene import Scene
from jcs.pipeline import solving
from jcs.training import Experiment

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"


@pytest.fixture
def measured(jcs_command, photo):
    Image.fromarray(np.uint16(np.round(65535 * photo))).save("café 1.PNG")
    jcs_command("simulate", "café 1.PNG", "-o", "m.h5")


def test_help_imports_nothing_heavy():
    code = "import sys, jcs.cli; jcs.cli.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    try:
        code = main([command, "--help"])
    except SystemExit as stop:
        code = stop.code
    assert code == 0 and f"jcs {command}" in capsys.readouterr().out


def test_doctor_models_and_demo(jcs_command):
    assert jcs_command("doctor").endswith("OK\n")
    names = [line.split()[0] for line in jcs_command("models").splitlines()]
    assert names == ["ssmnet-fast", "ssmnet", "ssmnet-any", "mijun-fast", "mijun", "tv", "fista", "gap-tv"]
    assert "made-up" in jcs_command("demo", "--out", "figures")
    assert sorted(path.name for path in Path("figures").iterdir()) == ["block.png", "cassi.png"]


def test_an_image_comes_back_in_its_own_depth_from_the_measurement_alone(jcs_command, measured, photo):
    Path("café 1.PNG").unlink()
    assert "with ssmnet-fast" in jcs_command("reconstruct", "m.h5", "-o", "out.png")
    expected = jcs.reconstruct(jcs.simulate(photo))
    np.testing.assert_allclose(np.asarray(Image.open("out.png")) / 65535, expected, atol=1e-3)


def test_a_cube_keeps_its_wavelengths_and_gets_a_preview(jcs_command, cube):
    wavelengths = tuple(np.linspace(450, 650, 28).tolist())
    jcs.write_scene("cube.mat", Scene(cube, wavelengths=wavelengths))
    jcs_command("simulate", "cube.mat", "-o", "m.h5")
    assert "residual" in jcs_command("reconstruct", "m.h5", "-o", "out.mat", "--no-clip")
    stored = loadmat("out.mat")
    assert stored["img"].shape == cube.shape and stored["img"].min() < 0
    assert tuple(stored["wavelengths"][0]) == wavelengths
    assert Image.open("out_preview.png").mode == "RGB"


def test_a_folder_of_mixed_sizes_compiles_a_few_times_and_survives_a_bad_file(jcs_command, photo, monkeypatch):
    Path("in").mkdir()
    for index in range(7):
        Image.fromarray(np.uint8(255 * np.tile(photo, (2, 2))[: 65 + 9 * index, : 127 - 9 * index])).save(
            f"in/{index}.png"
        )
    Path("in/Thumbs.db").write_bytes(b"stray")
    jcs_command("simulate", "in", "-o", "measured")
    Path("measured/3.h5").write_bytes(b"damaged")
    shapes, solve = set(), solving.solve
    monkeypatch.setattr(solving, "solve", lambda m, y, *rest: shapes.add(y.shape) or solve(m, y, *rest))
    assert main(["reconstruct", "measured", "-o", "out"]) == 1
    assert len(shapes) == 1 and len(list(Path("out").iterdir())) == 6
    assert np.abs(jcs.read_scene("out/6.png").values - jcs.read_scene("in/6.png").values).mean() < 0.08


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reconstruct missing.h5 -o o.png", "no such file"),
        ("reconstruct cut.h5 -o o.png", "truncated"),
        ("reconstruct newer.h5 -o o.png", "upgrade jcs"),
        ("reconstruct nan.h5 -o o.png", "NaN"),
        ("reconstruct huge.h5 -o o.png", "limit"),
        ("reconstruct m.h5 -o o.xyz", "suffix"),
        ("reconstruct m.h5 -o m.h5 --force", "is an input"),
        ("reconstruct m.h5 -o cut.h5", "--force"),
        ("reconstruct m.h5 -o o.png --model nothing", "no such model"),
        ("reconstruct m.h5 -o o.png --model mijun-fast", "reconstructs cassi"),
        ("reconstruct m.h5 -o o.png --mask a.npy", "its own operator"),
        ("reconstruct a.npy -o o.png", "--mask"),
        ("reconstruct m.h5 -o o.png --colour", "--colour"),
        ("simulate a.npy -o o.h5 --rate 1.5", "rate must be"),
        ("simulate a.npy -o o.h5 --rate nan", "rate must be"),
        ("simulate a.npy -o o.h5 --rate 0.3 --model ssmnet", "rate 0.0996"),
        ("simulate a.npy -o o.png", "HDF5"),
        ("export . -o o.safetensors", "not a run folder"),
        ("train --config nothing.py", "no such config"),
        ("reconstrct", "no command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(jcs_command, measured, arguments, cause):
    np.save("a.npy", np.ones((8, 8)))
    Path("cut.h5").write_bytes(Path("m.h5").read_bytes()[:3000])
    with h5py.File(shutil.copy("m.h5", "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 99
    with h5py.File(shutil.copy("m.h5", "nan.h5"), "r+") as file:
        file["y"][0, 0, 0, 0] = np.nan
    with h5py.File(shutil.copy("m.h5", "huge.h5"), "r+") as file:
        del file["operator/matrix"]
        file.create_dataset("operator/matrix", (2**20, 2**20), "f4", chunks=(8, 8))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in jcs_command.fails(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_version_1_files_still_open(jcs_command):
    """Never regenerate these: they stand for users' stored data."""
    expected = np.load(FIXTURES / "expected.npz")
    block, cassi = (jcs.load_measurement(FIXTURES / f"{kind}.h5") for kind in ("block", "cassi"))
    for model in ("model.safetensors", "run"):
        np.testing.assert_allclose(jcs.reconstruct(block, FIXTURES / model), expected["image"], atol=1e-3)
    np.testing.assert_allclose(cassi.operator.measure(expected["cube"]), cassi.y, atol=1e-5)
    assert cassi.source.wavelengths == (500, 550, 600) and block.source.dtype == "uint8"

    shutil.copytree(FIXTURES / "run", "run")
    stored = from_dict(RunFolder("run").read_config())
    assert isinstance(stored, Experiment)
    messages = []
    jcs.train(stored.replace(steps=stored.steps + 1), "run", say=messages.append)
    assert any(message.startswith("Resuming") for message in messages)


def test_version_2_files_still_open():
    """Never regenerate these either."""
    folder = FIXTURES.with_name("v2")
    for name, scene in np.load(folder / "scenes.npz").items():
        measurement = jcs.load_measurement(folder / f"{name}.h5")
        assert jcs.residual(measurement, scene) < 0.01
    assert jcs.load_measurement(folder / "shot-noise.h5").operator.variance.shape == (12, 15)
    image = jcs.reconstruct(jcs.load_measurement(FIXTURES / "block.h5"), folder / "model.safetensors")
    np.testing.assert_allclose(image, np.load(FIXTURES / "expected.npz")["image"], atol=1e-3)
