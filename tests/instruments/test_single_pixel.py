"""The single-pixel camera against SciPy's dense matrices, and its commands on generated files."""

import numpy as np
import pytest
import tifffile
from scipy.fft import dct
from scipy.linalg import hadamard
from scipy.ndimage import label

import jcs
from jcs.instruments import SinglePixelOperator
from jcs.instruments.single_pixel.orders import pattern_numbers
from jcs.operators import adjoint_error
from jcs.pipeline.reconstruction import choose_model


def dense(basis, height, width):
    if basis == "hadamard":
        return hadamard(height * width).astype(float)
    return np.kron(*(dct(np.eye(side), axis=0) / 2 for side in (height, width)))


def as_pages(rows, readout):
    if readout == "pairs":
        return np.stack([1 + rows, 1 - rows], 1).reshape(-1, rows.shape[1]) / 2
    return rows if readout == "signed" else (1 + rows) / 2


def changes(lines):
    return (np.diff(lines) != 0).sum(-1)


def picture(measurement):
    """What the readings show with no prior."""
    return np.asarray(measurement.operator.rough_estimate(measurement.y[None]))[0]


@pytest.fixture(scope="module")
def scene(photo):
    return np.float64(photo[16:80:2, 16:80:2])


@pytest.mark.parametrize(
    ("basis", "size", "readout"),
    [("hadamard", (4, 16), "pairs"), ("cosine", (5, 6), "positive"), ("cosine", (1, 7), "signed")],
)
def test_the_fast_transform_is_the_dense_matrix(basis, size, readout):
    x = np.random.default_rng(0).random((*size, 2))
    measurement = jcs.simulate(x, basis=basis, order="variable", rate=1.0, readout=readout)
    rows = as_pages(dense(basis, *size)[measurement.operator.numbers], readout)
    np.testing.assert_allclose(measurement.y, rows @ x.reshape(-1, 2), atol=1e-4)
    np.testing.assert_allclose(picture(measurement), x, atol=1e-5)
    if readout == "pairs":
        assert adjoint_error(measurement.operator) < 1e-5


def test_each_order_is_as_its_definition_says():
    def ordered(order, height=8, width=16):
        return hadamard(height * width)[pattern_numbers("hadamard", order, (height, width))].reshape(-1, height, width)

    assert (ordered("natural").reshape(128, -1) == hadamard(128)).all()
    assert changes(ordered("sequency").reshape(128, -1)).tolist() == list(range(128))
    pieces = [label(pattern > 0)[1] + label(pattern < 0)[1] for pattern in ordered("cake")]
    assert pieces == sorted(pieces)
    zigzag = ordered("zigzag", 8, 8)
    jpeg = [0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25]
    assert (8 * changes(zigzag[:, :, 0]) + changes(zigzag[:, 0]))[:12].tolist() == jpeg
    own = ordered(np.array([[0, 0], [3, 5]]))[1]
    assert (changes(own[:, 0]), changes(own[0])) == (3, 5)
    assert (ordered(np.array([1, 8])).reshape(2, -1) == hadamard(128)[[0, 7]]).all()  # MATLAB's
    # Captures depend on this draw.
    assert pattern_numbers("hadamard", "variable", (8, 8))[:8].tolist() == [0, 4, 32, 16, 34, 36, 48, 6]


def test_pages_go_to_the_device_and_their_values_come_back_as_the_picture(jcs_command, scene):
    camera = ("--basis", "hadamard", "--order", "cake", "--size", 32, 32)
    jcs_command("patterns", *camera, "--rate", 0.5, "--scale", 3, "-o", "p.tif")
    pages = tifffile.imread("p.tif")
    assert pages.shape == (1024, 96, 96) and np.unique(pages).tolist() == [0, 255]
    assert (pages[1::2] == 255 - pages[::2]).all() and (pages[:, ::3, ::3] == pages[:, 2::3, 2::3]).all()
    ambient = 40 + np.random.default_rng(0).normal(0, 0.1, len(pages))
    np.savetxt("values.csv", np.tensordot(pages[:, ::3, ::3] / 255, scene) + ambient)
    printed = jcs_command("reconstruct", "values.csv", *camera, "-o", "out.npy")
    assert "with ssmnet-any" in printed and "warning" not in printed
    assert float(printed.partition("deviation is ")[2].partition(",")[0]) == pytest.approx(0.1, rel=0.15)
    linear = picture(jcs.single_pixel_measurement("values.csv", (32, 32)))[..., 0]
    assert np.std(np.load("out.npy") - scene) < 0.9 * np.std(linear - scene)
    stacked = jcs.block_measurement("values.csv", "p.tif", (32, 32))
    np.testing.assert_allclose(255 * picture(stacked)[..., 0], linear, atol=1e-4)


@pytest.mark.parametrize(("bits", "tolerance"), [(1, 0.02), (8, 0.005)])
def test_cosine_pages_are_dithered_or_grey(jcs_command, bits, tolerance):
    jcs_command(
        "patterns", "--basis", "cosine", "--size", 3, 5, "--rate", 1, "--scale", 40, "--bits", bits, "-o", "p.npy"
    )
    pages = np.load("p.npy")
    expected = as_pages(dense("cosine", 3, 5)[pattern_numbers("cosine", "cake", (3, 5))], "pairs")
    assert (len(np.unique(pages)) == 2) == (bits == 1)
    np.testing.assert_allclose(
        pages.reshape(30, 3, 40, 5, 40).mean((2, 4)).reshape(30, 15) / 255, expected, atol=tolerance
    )


@pytest.mark.parametrize("readout", ["pairs", "signed", "positive"])
def test_values_tell_their_readout_and_a_wrong_order(scene, readout, caplog):
    values = as_pages(hadamard(1024)[pattern_numbers("hadamard", "zigzag", (32, 32), 0.5)], readout) @ scene.ravel()
    assert jcs.single_pixel_measurement(values, (32, 32), order="zigzag").operator.readout == readout
    assert "--order" not in caplog.text and ("--readout" in caplog.text) == (readout != "pairs")
    jcs.single_pixel_measurement(values, (32, 32), order="cake")
    assert "in the zigzag order" in caplog.text


def test_a_spectrometer_gives_a_cube_with_each_channels_own_noise(scene):
    cube = scene[..., None] * [1, 0.25]
    simulated = jcs.simulate(cube, basis="hadamard", rate=0.5, photons=3)
    light = cube.sum((0, 1)) / 2
    misses = simulated.y - simulated.operator.measure(cube)
    np.testing.assert_allclose(misses.var(0), light / 3, rtol=0.15)  # Poisson's
    np.testing.assert_allclose(simulated.operator.variance[0], light / 3, rtol=0.01)
    read = jcs.single_pixel_measurement(simulated.y.T, (32, 32))
    np.testing.assert_allclose(read.operator.variance, light / 3, rtol=0.2)
    assert read.operator.shape == cube.shape


def test_a_measurement_file_keeps_the_camera(tmp_path, scene):
    jcs.save_measurement(tmp_path / "m.h5", measurement := jcs.simulate(scene, basis="hadamard", rate=0.5))
    np.testing.assert_array_equal(jcs.load_measurement(tmp_path / "m.h5").operator.measure(scene), measurement.y)


@pytest.mark.parametrize("layout", ["signed", "positive", "halves", "transposed", "column-major", "cosine"])
def test_a_labs_own_stack_takes_the_fast_path(layout):
    rng = np.random.default_rng(0)
    x, rows = rng.random((4, 8)), hadamard(32)[np.r_[0, 1 + rng.permutation(31)]]
    matrix = {
        "signed": rows * rng.normal(size=(32, 1)),
        "positive": 255 * (rows > 0),
        "halves": np.vstack([rows > 0, rows < 0]),
        "cosine": np.kron(*(dct(np.eye(side), norm="ortho", axis=0) for side in (4, 8))),
    }.get(layout, rows)
    values = matrix @ x.ravel("F" if layout == "column-major" else "C")
    stored = matrix.T.reshape(4, 8, -1) if layout == "transposed" else matrix
    measurement = jcs.block_measurement(values, stored, (4, 8), column_major=layout == "column-major")
    assert isinstance(measurement.operator, SinglePixelOperator)
    np.testing.assert_allclose(picture(measurement)[..., 0], x, atol=1e-5)


def test_a_stack_with_one_wrong_mirror_stays_dense():
    matrix = hadamard(64)[:20]
    matrix[19, 63] *= -1
    measurement = jcs.block_measurement(np.ones(20), matrix)
    assert measurement.operator.kind == "block" and choose_model(measurement)[0] == "ssmnet-any"


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("patterns --basis hadamard --size 48 64", "powers of two"),
        ("patterns --basis cosine --size 100000 100000", "1024²"),
        ("patterns --basis hadamard", "--size"),
        ("patterns --size 8 8", "--basis"),
        ("patterns --basis hadamard --size 8 8 --rate 2", "at most 1"),
        ("patterns --basis hadamard --size 8 8 --scale 0", "scale"),
        ("patterns --basis hadamard --size 1024 1024 --rate 1", "limit"),
        ("patterns --basis hadamard --size 8 8 --order kake", "cake"),
        ("patterns --basis cosine --size 8 8 --order sequency", "zigzag"),
        ("patterns --basis hadamard --size 8 8 --order twice.csv", "twice"),
        ("patterns --basis hadamard --size 2 2 --order twice.csv", "--size"),
        ("patterns --model ssmnet-any", "--basis"),
        ("reconstruct twice.csv --basis hadamard --order cake", "--size"),
        ("reconstruct twice.csv --basis hadamard --order cake --size 8 8 --readout pairs", "lost"),
        ("reconstruct twice.csv --basis hadamard --order cake --size 1 2 --readout signed", "--size"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(jcs_command, tmp_path, command, cure):
    np.savetxt("twice.csv", [0, 5, 5])
    assert cure in jcs_command.fails(*command.split(), "-o", "out.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["twice.csv"]
