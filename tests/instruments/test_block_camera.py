"""The commands of docs/block-camera.md, on generated files."""

import numpy as np
import pytest
from scipy.linalg import hadamard
from skimage.util import view_as_blocks

import jcs
from jcs.evaluation.metrics import psnr
from jcs.io.read import read_array


def measure(image, matrix, side):
    return view_as_blocks(image, (side, side)).reshape(-1, side * side) @ matrix.reshape(len(matrix), -1).T


def quality(path, photo):
    return psnr(np.atleast_3d(jcs.read_scene(path).values), photo[..., None])


@pytest.mark.parametrize("kind", ["gaussian", "signs", "binary", "hadamard"])
def test_a_cameras_own_matrix_and_values(jcs_command, photo, kind):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (128, 256))
    rows = hadamard(256)[np.r_[0, 1 + rng.permutation(255)[:127]]][:, rng.permutation(256)]
    matrix = {"gaussian": 7 * rng.normal(size=bits.shape), "signs": 2 * bits - 1, "binary": bits, "hadamard": rows}[
        kind
    ]
    np.save("matrix.npy", matrix)
    np.savetxt("values.csv", measure(255 * photo, matrix, 16), delimiter=",")
    jcs_command("reconstruct", "values.csv", "--matrix", "matrix.npy", "--size", 96, 96, "-o", "out.npy")
    assert psnr(np.load("out.npy")[..., None] / 255, photo[..., None]) > 26


def test_layouts_of_values_agree(photo):
    image, matrix = photo[:16, :24], np.random.default_rng(0).normal(size=(10, 64))
    values, expected = measure(image, matrix, 8), jcs.simulate(image, matrix=matrix).y
    for layout in (values, values.T, values.ravel(), values.reshape(2, 3, 10)):
        np.testing.assert_allclose(jcs.block_measurement(layout, matrix.T, (16, 24)).y, expected, atol=1e-4)
    matlab = jcs.block_measurement(measure(image.T.copy(), matrix, 8), matrix, (16, 24), column_major=True)
    np.testing.assert_allclose(matlab.operator.measure(image), matlab.y, atol=1e-4)
    with pytest.raises(jcs.InputError, match="--size"):
        jcs.block_measurement(values, matrix, (16, 32))
    with pytest.raises(jcs.InputError, match="could be either"):
        jcs.block_measurement(values[:, :6], matrix[:6], (16, 24))


@pytest.mark.parametrize(
    ("model", "file", "bits"), [("ssmnet-fast", "p.tif", 6), ("ssmnet-fast", "p.mat", 8), ("ssmnet", "p.csv", 8)]
)
def test_the_network_reconstructs_what_its_mirror_patterns_measure(jcs_command, photo, model, file, bits):
    jcs_command("patterns", "--model", model, "--rate", 0.1, "--bits", bits, "-o", file)
    patterns = read_array(file)
    assert (len(patterns), patterns.min(), patterns.max()) == (204, 0, 2**bits - 1)
    np.save("values.npy", measure(photo, patterns.astype(float), 32))
    assert f"with {model}:" in jcs_command(
        "reconstruct", "values.npy", "--matrix", file, "--size", 96, 96, "-o", "out.npy"
    )
    np.save("ideal.npy", jcs.reconstruct(jcs.simulate(photo, model)))
    assert quality("out.npy", photo) > quality("ideal.npy", photo) - 0.15
