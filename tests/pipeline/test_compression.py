"""The commands and the format of docs/compression.md."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import jcs
from jcs.instruments.block.codec import container, entropy
from jcs.instruments.block.codec.quantiser import quantise
from jcs.instruments.block.matrices import frozen_matrix

FIXTURES = Path(__file__).parents[1] / "fixtures" / "compressed-v1"


def with_checksum(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def read_everything(path):
    file = container.CompressedFile(path)
    for index in range(np.prod(file.header.tile_counts)):
        quantised, gaps = file.tile(index)
        yield quantised, file.gaps(index, gaps)


def test_a_photograph_fills_its_size_and_gains_with_it(jcs_command, photo):
    Image.fromarray(truth := np.uint8(np.rint(255 * photo))).save("in.png")
    scores = []
    for bpp in (0.25, 1):
        jcs_command("compress", "in.png", "-o", f"{bpp}.jcs", "--bpp", bpp)
        jcs_command("reconstruct", f"{bpp}.jcs", "-o", f"{bpp}.png")
        assert 0.93 * bpp < 8 * Path(f"{bpp}.jcs").stat().st_size / photo.size <= bpp
        scores.append(peak_signal_noise_ratio(truth, np.asarray(Image.open(f"{bpp}.png"))))
    assert 23 < scores[0] < scores[1] - 6


def test_a_target_quality_is_met(photo, tmp_path):
    jcs.compress(photo, tmp_path / "a.jcs", psnr=35)
    assert 35 < peak_signal_noise_ratio(photo, jcs.decompress(tmp_path / "a.jcs").values, data_range=1) < 38


def test_bands_that_are_alike_cost_little_more_than_one(photo, tmp_path):
    single = jcs.compress(photo, tmp_path / "a.jcs", psnr=35)
    assert 8 * jcs.compress(photo[..., None] * np.linspace(0.9, 1, 8), tmp_path / "b.jcs", psnr=35) < 1.2 * single


def test_the_size_does_not_depend_on_the_units(photo, tmp_path):
    sizes = [jcs.compress(scale * photo / photo.max(), tmp_path / "a.jcs", psnr=35) for scale in (1, 1e-4, 3e4)]
    assert sizes == pytest.approx([sizes[0]] * 3, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_any_integers_survive_the_coder_and_stay_near_the_readings(seed):
    rng = np.random.default_rng(seed)
    grid = tuple(rng.integers(1, 4, 3))
    blocks = np.float32(rng.normal(size=(*grid, 1024)).cumsum(-1) * 10 ** rng.uniform(-2, seed, (*grid, 1)))
    quantised = quantise(blocks, 1.0)
    decoded = entropy.decode(entropy.encode(quantised.integers), quantised.integers.layouts.shape)
    np.testing.assert_equal(tuple(decoded), tuple(quantised.integers))
    y, counts = quantised.readings(np.s_[:, :])
    errors = (y - blocks[:, :, : y.shape[2]] @ frozen_matrix().T) * (np.arange(1024) < counts[..., None])
    assert np.sqrt((errors**2).sum() / counts.sum()) < 0.6 * quantised.step


@pytest.mark.parametrize("name", ["grey", "raster"])
def test_files_of_version_1_decode_to_the_same_integers(name):
    expected = np.load(FIXTURES / "expected.npz")
    ((quantised, gaps),) = read_everything(FIXTURES / f"{name}.jcs")
    layouts, means, values = quantised.integers
    found = np.concatenate([part.ravel() for part in (layouts, means, *(values[key] for key in sorted(values)))])
    np.testing.assert_array_equal(found, expected[f"{name}_integers"])
    np.testing.assert_array_equal(gaps, expected[f"{name}_gaps"])
    truth, scene = expected[f"{name}_truth"], np.atleast_3d(jcs.decompress(FIXTURES / f"{name}.jcs").stored_values())
    assert scene.dtype == truth.dtype
    assert np.abs(np.float64(scene) - truth)[~gaps].mean() < 0.02 * truth.max()


def test_damage_is_named_and_nothing_is_written(jcs_command, tmp_path):
    whole = (FIXTURES / "grey.jcs").read_bytes()
    cases = {
        "checksum": whole[:-9],
        "damaged": whole[:50] + bytes([whole[50] ^ 1]) + whole[51:],
        "is empty": b"",
        "not a file from": whole[1:],
        "format version 2": with_checksum(whole[:4] + b"\x02" + whole[5:-4]),
        "a matrix": with_checksum(whole[:5] + b"abcd" + whole[9:-4]),
    }
    for message, data in cases.items():
        (tmp_path / "bad.jcs").write_bytes(data)
        assert message in jcs_command.fails("reconstruct", "bad.jcs", "-o", "out.png")
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("name", ["grey", "raster"])
def test_changed_bytes_under_a_good_checksum_decode_or_are_refused(name, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(100):
        body = np.frombuffer((FIXTURES / f"{name}.jcs").read_bytes()[:-4], np.uint8).copy()
        body[np.int32(len(body) * rng.random(2) ** 3)] = rng.integers(256, size=2)
        (tmp_path / "a.jcs").write_bytes(with_checksum(body.tobytes()))
        try:
            list(read_everything(tmp_path / "a.jcs"))
        except jcs.InputError:
            refused += 1
    assert 10 < refused < 100


def test_impossible_requests_are_refused(jcs_command, photo):
    np.save("in.npy", photo)
    assert "either --bpp or --psnr" in jcs_command.fails("compress", "in.npy", "-o", "a.jcs")
    assert "at least about" in jcs_command.fails("compress", "in.npy", "-o", "a.jcs", "--bpp", 0.001)
    assert not Path("a.jcs").exists()
