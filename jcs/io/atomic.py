"""Output that appears whole or not at all, and never in place of an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jcs.errors import InputError
from jcs.io.checks import one_line
from jcs.io.paths import (
    ENVI_DATA_SUFFIXES,
    SCENE_SUFFIXES,
    TABLE_SUFFIXES,
    PathLike,
    sidecars,
    split_variable,
    walk_files,
)

DISK_BLOCK = 4096  # bytes


class Inputs:
    """Every file that reading these paths may open, under any name. Make it once to check many outputs."""

    def __init__(self, paths: Iterable[PathLike | None]):
        files: list[Path] = []
        for path, _ in (split_variable(given) for given in paths if given is not None):
            files += walk_files(path, SCENE_SUFFIXES + TABLE_SUFFIXES)[0] if path.is_dir() else [path]
        self._identities = {_identity(found) for file in files if file.exists() for found in (file, *sidecars(file))}

    def __contains__(self, path: Path) -> bool:
        return path.exists() and _identity(path) in self._identities


def check_output(path: PathLike, *, inputs: Inputs | Iterable[PathLike | None] = (), force: bool = False) -> None:
    """Refuse to write over an input or, without `force`, over any file. Inputs that are None are ignored."""
    path = Path(path)
    with _writing(path):
        if path.is_dir():
            raise InputError(f"{path}: this is a folder: name a file to write")
        folder = _nearest_existing_parent(path)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{path}: {folder} is not a folder that can be written to: choose another path")
        outputs = [path, path.with_suffix(ENVI_DATA_SUFFIXES[0])] if path.suffix.lower() == ".hdr" else [path]
        # Resolved, because new/../input.png names the input even while there is no folder called new.
        existing = [output for output in outputs if output.resolve().exists()]
        if not existing:
            return
        protected = inputs if isinstance(inputs, Inputs) else Inputs(inputs)
        for output in existing:
            if output.resolve() in protected:
                raise InputError(f"{output}: this is an input, which is never overwritten: choose another name")
        if not force:
            raise InputError(f"{existing[0]}: the file exists: pass --force to replace it")


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same name, and move it into place if the block succeeds.

    Files written beside the temporary path, such as an ENVI header's data, move with it.
    """
    path = Path(path)
    # A rename is atomic only within one file system, so the scratch folder is as near as can be.
    with _writing(path), tempfile.TemporaryDirectory("", ".jcs-", _nearest_existing_parent(path)) as scratch:
        temporary = Path(scratch) / path.name
        try:
            yield temporary
        except RuntimeError:  # how HDF5 reports a full disk
            _check_not_cut_short(Path(scratch))
            raise
        _check_not_cut_short(Path(scratch))
        path.parent.mkdir(parents=True, exist_ok=True)
        for sidecar in set(Path(scratch).iterdir()) - {temporary}:
            sidecar.replace(path.with_name(sidecar.name))
        temporary.replace(path)


def write_text(path: PathLike, text: str) -> None:
    with atomic_output(path) as temporary:
        temporary.write_text(text, "utf-8", errors="backslashreplace")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it ({error.strerror or one_line(error)}): "
            "check the path, its permissions and the free space"
        ) from error


def _nearest_existing_parent(path: Path) -> Path:
    return next((parent for parent in path.absolute().parents if parent.exists()), path)


def _check_not_cut_short(folder: Path) -> None:
    """Raise the error that GDAL, Pillow and `ndarray.tofile` swallow when their last write fails.

    A file that ran out of room cannot grow, so add a block to each and take it off again.
    """
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("ab") as file:
            size = file.tell()
            file.write(os.urandom(DISK_BLOCK))  # zeros would take no room on a disk that compresses
            file.flush()
            os.fsync(file.fileno())  # network disks report a failed write only now
            file.truncate(size)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
