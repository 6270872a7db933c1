"""Folders, the bundled samples, and named sets served from this machine."""

import hashlib
import http.server
import importlib.util
import io
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

from jcs.data import catalogue
from jcs.data.sources import SAMPLES_FOLDER, SPLITS, has_splits, open_source, sample_path
from jcs.errors import InputError


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def grey_sample(name):
    with Image.open(sample_path(name)) as image:
        return np.array(image.convert("L"))[64:128, 96:160]


def save_cube(folder, name):
    for band in range(1, 7):
        save(folder / name.format(band), grey_sample("camera") * (0.4 + band / 10))


def test_samples_are_small_credited_and_split_without_overlap():
    splits = [open_source("samples", split) for split in SPLITS]
    files = list(SAMPLES_FOLDER.glob("*.png"))
    assert sorted(name for split in splits for name in split.names) == sorted(path.stem for path in files)
    assert all(any(scene.channels == 3 for scene in split) for split in splits)
    assert splits[2].names == ["astronaut", "camera"]
    assert sum(path.stat().st_size for path in files) < 10**6
    assert all(path.name in (SAMPLES_FOLDER / "README.md").read_text() for path in files)


def test_folder_is_in_natural_order_without_stray_files(tmp_path):
    for number in (10, 2, 1):
        save(tmp_path / f"Photo {number}.PNG", np.full((4, 4), number))
    for stray in ("Thumbs.db", "notes.txt", "._Photo 1.PNG"):
        (tmp_path / stray).write_text("x")
    source = open_source(str(tmp_path))
    assert source.names == ["Photo 1", "Photo 2", "Photo 10"]
    assert [scene.stored_values()[0, 0] for scene in source] == [1, 2, 10]


def test_files_are_read_only_when_asked_for(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.png").write_text("broken")
    source = open_source(str(tmp_path))
    assert len(source) == 6
    with pytest.raises(InputError, match="3.png"):
        source[3]


@pytest.mark.parametrize("name", ["toy_ms_{:02}.png", "band{}.png", "scan_4{}0nm.tif"])
def test_folder_of_bands_is_one_cube(tmp_path, name):
    save_cube(tmp_path / "toy", name)
    source = open_source(str(tmp_path / "toy"))
    assert (source.names, source[0].values.shape) == (["toy"], (64, 64, 6))


@pytest.mark.parametrize("name", ["photos_{:02}.png", "{}.png"])
def test_similar_numbered_frames_are_not_a_cube(tmp_path, name):
    save_cube(tmp_path / "photos", name)
    assert [scene.values.shape for scene in open_source(str(tmp_path / "photos"))] == [(64, 64)] * 6


def test_bands_hide_nothing_beside_or_below_them(tmp_path):
    save_cube(tmp_path / "toy", "toy_ms_{}.png")
    for name in ("toy_RGB.bmp", "more/c.png", *(f"shot{number}.png" for number in range(8))):
        save(tmp_path / "toy" / name, np.eye(3))
    assert [scene.channels for scene in open_source(str(tmp_path / "toy"))] == [6] + [1] * 9


def test_skipped_files_that_may_be_data_are_named(tmp_path, caplog):
    save(tmp_path / "a.tif", np.eye(3))
    for name in ("a.tfw", "a.tif.aux.xml", "b.hdr", "b.raw", "README.txt", "Thumbs.db", ".DS_Store"):
        (tmp_path / name).touch()
    assert open_source(str(tmp_path)).names == ["a", "b"] and not caplog.text
    for name in ("c.csv", "d.exr"):
        (tmp_path / name).touch()
    open_source(str(tmp_path))
    assert len(caplog.messages) == 1 and "skipping c.csv, d.exr:" in caplog.text


def test_sub_folders_are_cubes_or_collections(tmp_path):
    save_cube(tmp_path / "a_ms" / "a_ms", "a_ms_{}.png")
    save_cube(tmp_path / "b", "band{}.png")
    save(tmp_path / "cats" / "c.png", np.eye(3))
    (tmp_path / "cats" / "loop").symlink_to(tmp_path)
    source = open_source(str(tmp_path))
    assert (source.names, [scene.channels for scene in source]) == (["a_ms", "b", "c"], [6, 6, 1])
    save(tmp_path / "dogs" / "c.png", np.eye(3))
    assert open_source(str(tmp_path)).names[2:] == ["cats/c.png", "dogs/c.png"]


def test_one_array_of_one_file(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.eye(2), y=np.eye(3))
    assert [scene.values.shape for scene in open_source(f"{tmp_path}/a.npz:y")] == [(3, 3)]


def test_mistakes(tmp_path):
    with pytest.raises(InputError, match="no images"):
        open_source(str(tmp_path))
    with pytest.raises(InputError, match="no such file.*bsds500"):
        open_source(str(tmp_path / "missing"))
    with pytest.raises(InputError, match="no split 'dev'"):
        open_source("samples", "dev")
    with pytest.raises(InputError, match="no sample 'dog'.*astronaut"):
        sample_path("dog")
    assert [has_splits(name) for name in ("samples", "tfds:x", "./samples")] == [True, True, False]


@pytest.fixture
def bsds_requests(tmp_path, monkeypatch):
    """Serve a miniature BSDS500 on the loopback address, and list the requests for it."""
    archive, requests = io.BytesIO(), []
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        save(tmp_path / "a.jpg", np.eye(8) * 255)
        for name in ("train/20", "train/22090", "test/3", "test/302003", "test/10081", "val/7"):
            tar.add(tmp_path / "a.jpg", f"BSR/BSDS500/data/images/{name}.jpg")
        tar.add(tmp_path / "a.jpg", "BSR/bench/data/images/2018.jpg")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(archive.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("JCS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(catalogue, "BSDS500_URL", f"http://127.0.0.1:{server.server_port}/bsds.tgz")
        monkeypatch.setattr(catalogue, "BSDS500_SHA256", hashlib.sha256(archive.getvalue()).hexdigest())
        yield requests
        server.shutdown()


def test_bsds500_is_downloaded_once_and_split(bsds_requests):
    names = [open_source("bsds500", split).names for split in SPLITS]
    assert names == [["3", "20"], ["10081", "22090"], ["7"]]
    assert open_source("bsd100").names == ["7"]
    assert open_source("bsd100")[0].values.shape == (8, 8)
    assert len(bsds_requests) == 1


def test_bsds500_with_a_wrong_checksum_is_not_kept(bsds_requests, monkeypatch, tmp_path):
    monkeypatch.setattr(catalogue, "BSDS500_SHA256", "0" * 64)
    with pytest.raises(InputError, match="SHA256.*try again"):
        open_source("bsds500")
    assert {path.name for path in (tmp_path / "cache").iterdir()} <= {"bsds500.lock"}


@pytest.fixture(scope="module")
def tfds(tmp_path_factory):
    """TFDS, with three tiny sets registered that download nothing."""
    tfds = pytest.importorskip("tensorflow_datasets")

    class JcsTrainOnly(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        SHADES = {"train": range(20)}

        def _info(self):
            features = tfds.features.FeaturesDict({"image": tfds.features.Image(shape=(4, 6, 3))})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(shades) for split, shades in self.SHADES.items()}

        def _generate_examples(self, shades):
            for shade in shades:
                file = io.BytesIO()
                Image.new("RGB", (6, 4), (shade, 255, 0)).save(file, "PNG")
                yield shade, {"image": file.getvalue()}

    class JcsWithTest(JcsTrainOnly):
        SHADES = {"train": range(10), "test": range(10, 13)}

    class JcsNeedsTensorflow(JcsTrainOnly):
        def _generate_examples(self, shades):
            from tensorflow_datasets.core.utils.lazy_imports_utils import tensorflow

            yield from tensorflow.io.gfile.listdir(".")  # as uc_merced does

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        patch.delenv("TFDS_DATA_DIR", raising=False)
        yield tfds


def shades_by_split(name):
    return [[scene.stored_values()[0, 0, 0] for scene in open_source(name, split)] for split in SPLITS]


def test_tfds_carves_missing_splits_out_of_train(tfds):
    train, val, test = shades_by_split("tfds:jcs_train_only")
    assert (len(train), len(val), len(test)) == (16, 2, 2)
    assert sorted(train + val + test) == list(range(20))
    assert shades_by_split("tfds:jcs_train_only") == [train, val, test]


def test_tfds_keeps_a_set_s_own_test_split(tfds):
    train, val, test = shades_by_split("tfds:jcs_with_test")
    assert (sorted(train + val), len(val), sorted(test)) == (list(range(10)), 1, [10, 11, 12])


@pytest.mark.skipif(importlib.util.find_spec("tensorflow") is not None, reason="TensorFlow is installed")
def test_tfds_names_the_command_that_installs_tensorflow(tfds, capsys):
    with pytest.raises(InputError, match="pip install tensorflow$"):
        open_source("tfds:jcs_needs_tensorflow")
    assert capsys.readouterr().out == ""


def test_tfds_with_an_unknown_name(tfds):
    with pytest.raises(InputError, match="no such data set"):
        open_source("tfds:jcs_unknown")
