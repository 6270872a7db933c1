"""The report and the page of `jcs show`, in Chromium. `make browser` runs these."""

import shutil

import numpy as np
import pytest

from jcs.evaluation import page as pages
from jcs.evaluation.display import Display
from jcs.evaluation.report import Report
from jcs.evaluation.scoring import Scores
from jcs.io.scene import Scene

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

WAVELENGTHS = (450.0, 460.0, 500.0, 650.0)
SPECTRUM = np.array([0.1, 0.2, 0.5, 0.3], np.float32)
PEAK = 1000
MODELS = ["bright", "spot", "/home/someone/runs/a_rather_long_name_for_a_run_seed0", "</script><img src=x>"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The first model doubles the scene, and the second is wrong only around row 10, column 100."""
    truth = np.tile(SPECTRUM, (96, 128, 1))
    spot = truth.copy()
    spot[8:13, 98:103] += 0.2
    report, results = Report(), []
    for run, (model, estimate) in enumerate(zip(MODELS, [2 * truth, spot, truth, truth], strict=True)):
        observe, items = report.observer(), []
        for index, name in enumerate(["first", "second"]):
            observe(index, truth / (1 + index), estimate / (1 + index), WAVELENGTHS)
            figures = {"psnr": [30.0, 9.0, 40.0, 20.0][run], "ssim": 0.9, "sam": 5.0 + run}
            items.append({"name": name, "ms_ssim": None, "ws_psnr": None, "bpp": None, **figures})
        results.append(Scores(model, "/home/someone/cubes", "default", {"mask": "m.mat"}, items, PEAK, 560_000))
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(report.html(results), "utf-8")
    return path


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def visit(path, width=1366):
        page.set_viewport_size({"width": width, "height": 768})
        page.goto(path.as_uri())
        return drawn(page)

    yield visit
    page.close()
    assert not errors


def drawn(page):
    page.wait_for_selector("#pictures[aria-busy=false]")
    return page


def pixels(canvas):
    read = "c => [c.height, c.width, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]"
    height, width, data = canvas.evaluate(read)
    return np.reshape(data, (height, width, 4))[..., :3]


def plotted(page):
    """Each line's wavelengths and values, read off the axes' ticks as a reader would."""

    def scale(axis):
        ticks = page.locator(f".{axis}-tick")
        pairs = ticks.evaluate_all(f"ticks => ticks.map(tick => [+tick.getAttribute('{axis}'), +tick.textContent])")
        assert len(pairs) >= 3
        return np.poly1d(np.polyfit(*np.transpose(pairs), 1))

    lines = page.locator("#spectra polyline").evaluate_all("ls => ls.map(l => [...l.points].map(p => [p.x, p.y]))")
    x, y = np.moveaxis(lines, 2, 0)
    assert y.min() >= 0 and y.max() <= page.locator("#spectra").bounding_box()["height"]
    return scale("x")(x), scale("y")(y)


def test_back_returns_to_what_was_shown(visit, report, tmp_path):
    page = visit(report)
    page.get_by_label("Metric").select_option(label="SAM (°)")
    page.locator("#scene").select_option(label="second")
    drawn(page).locator("#band").select_option(label="500 nm")
    (tmp_path / "away.html").write_text("Elsewhere")
    page.goto((tmp_path / "away.html").as_uri())
    page.go_back()
    assert drawn(page).locator("option:checked").all_inner_texts() == ["second", "500 nm", "48 pixels", "SAM (°)"]
    assert page.locator("#scores tbody tr").first.locator("td").all_inner_texts()[1:3] == ["5.00", "6.00"]
    expect(page.locator("#legend li").first).to_have_text("Truth = 250")
    assert pixels(page.locator(".zoom canvas").first).min() == 255


def test_spectra_are_unclipped_and_lie_at_their_wavelengths(visit, report):
    page = visit(report)
    wavelengths, values = plotted(page)
    np.testing.assert_allclose(wavelengths[0], WAVELENGTHS, atol=0.1)
    np.testing.assert_allclose(values[:2], [PEAK * SPECTRUM, 2 * PEAK * SPECTRUM], atol=1)
    assert page.locator("#legend li").all_inner_texts()[:3] == ["Truth", "bright", "spot"]


def test_error_maps_follow_the_zoom(visit, report):
    page = visit(report)
    error, whole = page.locator(".error canvas").nth(1), page.locator(".whole").first
    assert not pixels(error).any()
    box = whole.bounding_box()
    whole.click(position={"x": box["width"] * 100.5 / 128, "y": box["height"] * 10.5 / 96})
    expect(page.locator("#where")).to_have_text("Spectra at row 10, column 100")
    assert np.argwhere(pixels(error).any(2))[[0, -1]].tolist() == [[8, 22], [12, 26]]
    page.locator("#zoom").select_option(label="whole scene")
    assert np.argwhere(pixels(error).any(2))[[0, -1]].tolist() == [[8, 98], [12, 102]]


def test_the_keyboard_chooses_a_point_and_sorts(visit, report):
    page = visit(report)
    page.get_by_role("button", name="PSNR (dB)").focus()
    for expected in (["9.00", "20.00", "30.00", "40.00"], ["40.00", "30.00", "20.00", "9.00"]):
        page.keyboard.press("Enter")
        assert page.locator("#means td:nth-child(2)").all_inner_texts() == expected

    page.locator("#row").fill("19")
    page.keyboard.press("Tab")
    page.keyboard.type("999")
    page.keyboard.press("Tab")
    for key in ["Shift+ArrowUp", "ArrowDown", "ArrowRight", *["Shift+ArrowLeft"] * 3, "ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator("#where")).to_have_text("Spectra at row 10, column 98")
    np.testing.assert_allclose(plotted(page)[1][2], PEAK * (SPECTRUM + 0.2), atol=1)


def test_the_layout_suits_a_laptop_and_a_phone(visit, report):
    page = visit(report, 1366)
    tops = [picture.bounding_box()["y"] for picture in page.locator(".whole").all()]
    assert len(tops) == 5 and np.ptp(tops) < 1
    page = visit(report, 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    names = page.locator("td:first-child, #scores th, figcaption")
    assert min(names.evaluate_all("names => names.map(name => name.offsetWidth)")) > 120


def test_the_page_has_units_and_no_paths_and_names_stay_text(visit, report):
    page = visit(report)
    assert "someone" not in report.read_text("utf-8")
    assert page.locator("#means th").all_inner_texts() == ["Model", "PSNR (dB)", "SSIM", "SAM (°)", "Parameters (M)"]
    assert page.locator("#means td:first-child").all_inner_texts()[2:] == [MODELS[2].split("/")[-1], MODELS[3]]
    expect(page.locator("#about")).to_contain_text("mask m.mat")


def test_a_thinned_scene_keeps_its_coordinates_and_units(visit, tmp_path, monkeypatch):
    cube = 1e-5 * np.random.default_rng(0).random((40, 60, 4), np.float32)
    monkeypatch.setattr(pages, "MOST_VALUES", cube.size // 4)
    display = Display.from_scene(Scene(cube, wavelengths=WAVELENGTHS), [(7, 33)])
    (tmp_path / "cube.html").write_text(pages.scene_page(display, "cube"), "utf-8")
    page = visit(tmp_path / "cube.html")
    expect(page.locator("#where")).to_have_text("Spectra at row 20, column 30")
    np.testing.assert_allclose(plotted(page)[1], [cube[20, 30], cube[7, 33]], atol=1e-9)
    expect(page.locator("#means")).to_be_hidden()

    page.get_by_role("button", name="500 nm").click()
    expected = 255 * np.clip(cube[::2, ::2, 2] / display.limits[1], 0, 1)
    np.testing.assert_allclose(pixels(page.locator(".whole canvas"))[..., 0], expected, atol=1)


def test_a_grey_image_has_values_in_place_of_spectra(visit, tmp_path):
    display = Display.from_scene(Scene.from_array(np.uint16(3000 + np.arange(120).reshape(10, 12))))
    (tmp_path / "grey.html").write_text(pages.scene_page(display, "grey"), "utf-8")
    page = visit(tmp_path / "grey.html")
    expect(page.locator("#legend")).to_have_text("Chosen point = 3066")
    expect(page.locator("#spectra")).to_be_hidden()
