import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jcs.evaluation.display import Display
from jcs.evaluation.figures import scene_figure
from jcs.io.scene import Scene

WAVELENGTHS = (450.0, 460.0, 500.0, 560.0, 650.0)
MATERIALS = np.array([[9, 7, 2, 1, 1], [1, 2, 9, 8, 1], [1, 1, 1, 3, 9], [5, 5, 5, 5, 5]], np.float32)


@pytest.fixture
def quarters():
    """40 x 60 x 5, with one material in each quarter."""
    return MATERIALS.reshape(2, 2, 5).repeat(20, 0).repeat(30, 1)


def page_scene(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', Path(path).read_text("utf-8"))[1])["scenes"][0]


@pytest.mark.parametrize(("unit", "dtype"), [(400, np.uint16), (1e-5, np.float32)])
def test_the_figure_is_in_the_files_units(quarters, unit, dtype):
    display = Display.from_scene(Scene.from_array((unit * quarters).astype(dtype), WAVELENGTHS), [(3, 50), (30, 2)])
    picture, spectra, bands, bar = scene_figure(display).axes
    assert [tuple(mark.get_xydata()[0]) for mark in picture.lines] == [(50, 3), (2, 30)]
    colours = picture.images[0].get_array()
    assert [colours[point].argmax() for point in [(3, 3), (3, 50), (30, 2)]] == [2, 1, 0]
    for line, material in zip(spectra.lines, MATERIALS[1:3], strict=True):
        np.testing.assert_allclose(line.get_xydata(), np.c_[WAVELENGTHS, unit * material], rtol=1e-5)
    assert [text.get_text() for text in bands.texts] == ["450 nm", "460 nm", "500 nm", "560 nm", "650 nm"]
    assert {image.get_clim() for image in bands.images} == {bar.get_ylim()}
    assert bar.get_ylim() == pytest.approx((unit, 9 * unit))
    np.testing.assert_allclose(bands.images[2].get_array(), unit * quarters[..., 2], rtol=1e-5)


def test_chosen_points_find_each_material_and_ignore_a_hot_pixel(quarters):
    quarters[10, 10, 2] = 1e4
    display = Display.from_scene(Scene(quarters))
    assert sorted(quarters[point].tolist() for point in display.points) == sorted(MATERIALS.tolist())
    assert display.limits[1] == 9 and display.caption == "False colour"


def test_the_labels_of_many_close_bands_differ_and_do_not_overlap():
    cube = np.random.default_rng(0).random((8, 8, 150))
    figure = scene_figure(Display.from_scene(Scene.from_array(cube, 1000 + 0.4 * np.arange(150))))
    figure.draw_without_rendering()
    labels = figure.axes[2].texts
    boxes = [label.get_window_extent() for label in labels]
    assert len({label.get_text() for label in labels}) == 150
    assert not any(box.overlaps(following) for box, following in zip(boxes, boxes[1:], strict=False))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(12, 9), (1, 1, 5), (2, 300, 2), (90, 3, 3)])
def test_any_shape_of_darkness_is_drawn(jcs_command, shape):
    np.save("dark.npy", np.zeros(shape))
    for output in ("dark.pdf", "dark.html"):
        jcs_command("show", "dark.npy", "-o", output, "--band-axis", 2)
    assert Path("dark.pdf").read_bytes().startswith(b"%PDF") and b"/Type3" not in Path("dark.pdf").read_bytes()
    assert page_scene("dark.html")["limits"] == [0, 1]


def test_the_command_reads_as_the_others_do(jcs_command, quarters):
    np.savez("two.npz", other=np.ones((4, 4, 4)), cube=np.uint16(400 * quarters.transpose(0, 2, 1)))
    command = ["show", Path("two.npz").resolve(), "--variable", "cube", "--band-axis", 1, "-o"]
    printed = jcs_command(*command, "f.png")
    assert "no wavelengths" in printed and printed.count("--point") == 4
    assert Image.open("f.png").width == 2100

    jcs_command(*command, "f.html", "--point", 3, 50, "--point", 30, 2, "--wavelengths", "450,460,500,560,650")
    scene = page_scene("f.html")
    assert scene["bandNames"][2] == "500 nm" and [mark["point"] for mark in scene["marks"]] == [[3, 50], [30, 2]]
    assert scene["marks"][0]["spectrum"] == pytest.approx(400 * MATERIALS[1])
    assert str(Path.cwd()) not in Path("f.html").read_text("utf-8")
    assert "--force" in jcs_command.fails(*command, "f.html")
    jcs_command(*command, "f.html", "--force")


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("in.png -o f.jpg", ".png, .pdf or .html"),
        ("in.png -o in.png --force", "an input"),
        ("gone.png -o f.png", "no such file"),
        ("in.png -o f.png --point 4 0", "a row from 0 to 3 and a column from 0 to 5"),
        ("in.png -o f.png --point 0 -1", "outside the scene"),
        ("in.png -o f.png --point 1", "--help"),
        ("in.png -o f.png --wavelengths 450,550", "2 values for 3 bands"),
    ],
)
def test_bad_input_gets_one_line(jcs_command, arguments, cure):
    Image.new("RGB", (6, 4), "red").save("in.png")
    assert cure in jcs_command.fails("show", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["in.png"]


def test_show_does_not_import_jax(tmp_path):
    np.save(tmp_path / "in.npy", np.eye(8))
    code = "import sys, jcs.cli; sys.exit(jcs.cli.main(sys.argv[1:]) or 'jax' in sys.modules)"
    arguments = ["show", tmp_path / "in.npy", "-o", tmp_path / "f.png"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0
