"""Which suffix means which format, which files belong together, and how folders are listed."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from jcs.errors import InputError, announce

PathLike = str | os.PathLike[str]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".pgm")
TIFF_SUFFIXES = (".tif", ".tiff")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
CONTAINER_SUFFIXES = (".mat", ".npy", ".npz", *HDF5_SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES, ".jp2")
# Text files are left out: in a folder of scenes they are notes, labels or wavelengths.
SCENE_SUFFIXES = (*IMAGE_SUFFIXES, *CONTAINER_SUFFIXES, ".hdr")
# The one we write comes first, so that an older file beside it is never read in its place.
ENVI_DATA_SUFFIXES = (".img", "", ".raw", ".dat", ".bin", ".bsq", ".bil", ".bip", ".hyspex", ".cube")
HIDDEN_NAME = re.compile(r"\.|__MACOSX$|thumbs\.db$|desktop\.ini$", re.IGNORECASE)
NOTE_NAME = re.compile(r"read_?me|licen[cs]e|copying|.*\.(md|rst|pdf)$", re.IGNORECASE)


def split_variable(path: PathLike) -> tuple[Path, str | None]:
    """Split `file.mat:name` into the file and the name of an array in it."""
    file, _, variable = os.fspath(path).rpartition(":")
    if file.lower().endswith(CONTAINER_SUFFIXES) and not Path(path).exists():
        return Path(file), variable or None
    return Path(path), None


def with_variable(path: Path, variable: str | None) -> Path:
    return path if variable is None else Path(f"{path}:{variable}")


def envi_data(header: Path) -> Path | None:
    return next(_beside(header, [(header.stem, suffix) for suffix in ENVI_DATA_SUFFIXES]), None)


def envi_header(data: Path) -> Path | None:
    if data.suffix.lower() not in ENVI_DATA_SUFFIXES or not data.is_file():
        return None
    return next(_beside(data, [(data.name, ".hdr"), (data.stem, ".hdr")]), None)


def world_files(image: Path) -> list[Path]:
    """For a.tif, those of a.tfw, a.tifw and a.wld that exist."""
    suffix = image.suffix.lower()
    return list(_beside(image, [(image.stem, end) for end in (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")]))


def sidecars(path: Path) -> list[Path]:
    """The existing files that belong to this one: the other half of an ENVI pair, or georeferencing."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        names = [(path.name, ".aux.xml"), (path.name, ".msk"), (path.name, ".ovr"), (path.stem, ".prj")]
        return [*world_files(path), *_beside(path, names)]
    partner = envi_data(path) if path.suffix.lower() == ".hdr" else envi_header(path)
    return [partner, *_beside(partner, [(partner.name, ".aux.xml")])] if partner else []


def _beside(path: Path, names: Iterable[tuple[str, str]]) -> Iterator[Path]:
    """The files in `path`'s folder that have such a stem and suffix, with the suffix in either case."""
    spellings = (path.with_name(stem + end) for stem, suffix in names for end in (suffix, suffix.upper()))
    return (file for file in spellings if file.is_file())


def walk_files(folder: Path, suffixes: tuple[str, ...] = SCENE_SUFFIXES) -> tuple[list[Path], list[Path]]:
    """The files with these suffixes at any depth, and the other visible files that are not their sidecars.

    Both are in natural order. Links are followed, and each folder is listed once.
    """
    files: list[Path] = []
    others: list[Path] = []
    pending, visited = [folder], {folder.resolve()}
    try:
        for parent in pending:
            for path in _visible(parent):
                if not path.is_dir():
                    (files if path.suffix.lower() in suffixes and path.is_file() else others).append(path)
                elif path.resolve() not in visited:
                    visited.add(path.resolve())
                    pending.append(path)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot list it ({error.strerror}): make it readable") from error
    attached = {sidecar for file in files for sidecar in sidecars(file)} if others else set()
    return sorted(files, key=natural_order), sorted(set(others) - attached, key=natural_order)


def announce_skipped(folder: Path, files: Iterable[Path], reason: str) -> None:
    """Name, in one line, those of a folder's unused files that may be data."""
    names = [file.relative_to(folder).as_posix() for file in files if not NOTE_NAME.match(file.name)]
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        announce(f"{folder}: skipping {', '.join(names[:5])}{more}: {reason}")


def list_files(folder: Path, suffixes: tuple[str, ...] = SCENE_SUFFIXES) -> list[Path]:
    """The folder's files with these suffixes in any case, in natural order, without hidden ones."""
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes and path.is_file()]


def list_folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts image2 before image10."""
    parts = re.split(r"(\d+)", path.as_posix().casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.as_posix()


def _visible(folder: Path) -> list[Path]:
    entries = (path for path in folder.iterdir() if not HIDDEN_NAME.match(path.name))
    return sorted(entries, key=natural_order)
