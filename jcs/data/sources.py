"""Collections of scenes to train or evaluate on: files, folders, the bundled samples and named sets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jcs.data import catalogue
from jcs.errors import InputError
from jcs.io.band_folder import band_home, cube_files
from jcs.io.paths import announce_skipped, list_files, natural_order, split_variable, walk_files
from jcs.io.read import read_scene
from jcs.io.scene import Scene

SPLITS = ("train", "val", "test")
NAMED_SETS = ("samples", "bsds500", "bsd100")
SAMPLES_FOLDER = Path(__file__).parent.parent / "samples"
SAMPLE_SPLITS = {
    "train": ("brick", "coffee", "grass", "gravel", "rocket", "text"),
    "val": ("cat",),
    "test": ("astronaut", "camera"),
}


@dataclass(frozen=True)
class Source:
    """A sequence of scenes, each read only when it is asked for."""

    description: str
    names: list[str]
    read: Callable[[int], Scene]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Scene:
        return self.read(range(len(self))[index])


def has_splits(source: str) -> bool:
    """Whether `split` matters. A name wins over a folder that has it too: write ./samples for that."""
    return source in NAMED_SETS or str(source).startswith("tfds:")


def open_source(source: str, split: str = "train") -> Source:
    """Open a file, a folder, `samples`, `bsds500`, `bsd100` or `tfds:NAME`."""
    if split not in SPLITS:
        raise InputError(f"there is no split '{split}': use one of {', '.join(SPLITS)}")
    if not has_splits(source):
        return _open_path(source)
    if source == "samples":
        return _from_files(f"the bundled samples ({split})", list(map(sample_path, SAMPLE_SPLITS[split])))
    if source == "bsd100":
        return _from_files("BSD100", catalogue.bsds500_files("test"))
    if source == "bsds500":
        return _from_files(f"BSDS500 ({split})", catalogue.bsds500_files(split))
    count, read = catalogue.open_tfds(source.removeprefix("tfds:"), split)
    return Source(f"{source} ({split})", [f"{split}_{index}" for index in range(count)], read)


def sample_path(name: str) -> Path:
    """The file of a bundled image, such as "astronaut"."""
    files = {path.stem: path for path in list_files(SAMPLES_FOLDER)}
    if Path(name).stem not in files:
        raise InputError(f"there is no sample '{name}': use one of {', '.join(files)}")
    return files[Path(name).stem]


def _open_path(source: str) -> Source:
    path, _ = split_variable(source)
    if not path.exists():
        raise InputError(f"{source}: no such file or folder: give a path, {', '.join(NAMED_SETS)} or tfds:NAME")
    if not path.is_dir():
        return Source(str(source), [path.stem], lambda _: read_scene(source))
    scenes = find_scenes(path)
    if scenes == [path]:
        return Source(f"{source} (one cube of bands)", [path.resolve().name], lambda _: read_scene(path))
    return _from_files(str(source), scenes, root=path)


def find_scenes(folder: Path) -> list[Path]:
    """Scene files, and folders whose files are named as bands, at any depth and in natural order.

    `folder` itself is among them if it holds bands. Other files that may be data are announced.
    """
    files, others = walk_files(folder)
    scenes = set(files)
    for parent in {file.parent for file in files}:
        if cube := cube_files(parent):
            scenes.difference_update(cube)
            scenes.add(parent.parent if parent != folder and band_home(parent.parent) == parent else parent)
    if not scenes:
        raise InputError(f"{folder}: the folder holds no images or cubes: check the path")
    announce_skipped(folder, others, "only images, cubes and ENVI headers are taken from a folder")
    return sorted(scenes, key=natural_order)


def _from_files(description: str, paths: list[Path], root: Path | None = None) -> Source:
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    if root is not None and len(set(names)) < len(names):
        names = [path.relative_to(root).as_posix() for path in paths]
    return Source(description, names, lambda index: read_scene(paths[index]))
