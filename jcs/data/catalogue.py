"""Public data sets that are fetched by name: BSDS500, and those of TensorFlow Datasets."""

import io
import tarfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from jcs.errors import InputError, import_extra
from jcs.io.atomic import atomic_output
from jcs.io.checks import one_line
from jcs.io.paths import list_files, natural_order
from jcs.io.pictures import grey_if_colourless
from jcs.io.scene import Scene

BSDS500_URL = "https://www2.eecs.berkeley.edu/Research/Projects/CS/vision/grouping/BSR/BSR_bsds500.tgz"
BSDS500_SHA256 = "97e49d31764f3912f0c4122707d53062ac9e783ba0f095e447a4d53c1a41af8e"
BSDS500_IN_SET5 = 302003  # Set5's "woman", so training on it would flatter that test
BSDS500_HELD_OUT = (
    *(10081, 15011, 16052, 22090, 33066, 41004, 51084, 68077, 81090, 107072),
    *(118072, 138078, 176039, 188025, 201080, 232038, 249061, 271008, 296058, 368016),
)


def bsds500_files(split: str) -> list[Path]:
    """BSDS500's own "val" is the BSD100 test set, so we train and validate on its "train" and "test"."""
    images = _bsds500_images()
    if split == "test":
        return list_files(images / "val")
    files = list_files(images / "train") + list_files(images / "test")
    files = [path for path in files if int(path.stem) != BSDS500_IN_SET5]
    chosen = [path for path in files if (int(path.stem) in BSDS500_HELD_OUT) == (split == "val")]
    return sorted(chosen, key=lambda path: natural_order(Path(path.name)))


def _bsds500_images() -> Path:
    """The folder of images, downloaded and unpacked on first use."""
    import pooch
    from filelock import FileLock

    cache = pooch.create(pooch.os_cache("jcs"), base_url="", env="JCS_CACHE").abspath
    images, archive = cache / "bsds500", cache / "BSR_bsds500.tgz"
    if images.is_dir():
        return images
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "bsds500.lock"):  # every process of a job may get here at once
            if not images.is_dir():
                pooch.retrieve(BSDS500_URL, f"sha256:{BSDS500_SHA256}", archive.name, cache)
                _unpack_images(archive, images)
    except InputError:
        raise
    except (OSError, ValueError) as error:  # pooch reports a wrong checksum as a ValueError
        raise InputError(
            f"bsds500: the download failed ({one_line(error)}): try again, or save {BSDS500_URL} as {archive}"
        ) from error
    return images


def _unpack_images(archive: Path, images: Path) -> None:
    with tarfile.open(archive) as tar, atomic_output(images) as folder:
        for member in tar:
            name = PurePosixPath(member.name)
            if name.match("data/images/*/*.jpg") and (file := tar.extractfile(member)):
                target = folder / name.parent.name / name.name
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(file.read())


def open_tfds(name: str, split: str) -> tuple[int, Callable[[int], Scene]]:
    """The number of images in a split, and a function that reads one. Prepares the set if need be."""
    tfds = import_extra("tensorflow_datasets", "tfds", f"tfds:{name}")
    # Otherwise TFDS asks Google's storage about every set, which stalls for minutes with no network.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    try:
        builder = tfds.builder(name, try_gcs=False)
        feature = _image_feature(tfds, name, builder.info.features)
        if not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            with redirect_stdout(io.StringIO()):  # hides its banners; its progress bars use stderr
                builder.download_and_prepare(download_config=config, file_format="array_record")
        sizes = {str(key): info.num_examples for key, info in builder.info.splits.items()}
        stored_split, indices = _tfds_split(name, sizes, split)
        records = builder.as_data_source(stored_split)
    except InputError:
        raise
    except ImportError as error:
        package = (error.name or "tensorflow").partition(".")[0]
        raise InputError(f"tfds:{name}: preparing it needs {package}: run pip install {package}") from error
    except tfds.core.registered.DatasetNotFoundError as error:
        raise InputError(f"tfds:{name}: no such data set: check its name in the TFDS catalogue") from error
    except Exception as error:  # each set's own code raises what it likes
        raise InputError(
            f"tfds:{name}: cannot open it ({one_line(error)}): run tfds build {name} --file_format array_record"
        ) from error
    return len(indices), partial(_read_record, records, feature, indices)


def _image_feature(tfds: Any, name: str, features: Any) -> str:
    images = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    if not images:
        raise InputError(f"tfds:{name}: it has no images: choose an image data set")
    return next((key for key in ("image", "hr") if key in images), images[0])  # hr: super-resolution sets


def _tfds_split(name: str, sizes: dict[str, int], split: str) -> tuple[str, range]:
    """The stored split to read, and which of its records. TFDS shuffles records once, the same way always."""
    stored_names = {"val" if key == "validation" else key: key for key in sizes}
    if split != "train" and split in stored_names:
        return stored_names[split], range(sizes[stored_names[split]])
    if "train" not in sizes:
        raise InputError(f"tfds:{name}: it has only the splits {', '.join(sizes)}: choose another data set")
    # Each missing split takes a tenth from the end of train.
    share, end = max(sizes["train"] // 10, 1), sizes["train"]
    parts = {}
    for missing in (key for key in ("test", "val") if key not in stored_names):
        parts[missing] = range(end - share, end)
        end -= share
    if end < 1:
        raise InputError(f"tfds:{name}: it has too few images to split: choose a larger data set")
    return "train", parts.get(split, range(end))


def _read_record(records: Any, feature: str, indices: range, index: int) -> Scene:
    pixels = records[indices[index]][feature]
    return Scene.from_array(grey_if_colourless(pixels[..., :3]) if pixels.shape[2] >= 3 else pixels[..., 0])
