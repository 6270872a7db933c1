"""Output that appears whole or not at all, and never in place of an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jcs.errors import InputError
from jcs.io import envi
from jcs.io.checks import one_line
from jcs.io.paths import SCENE_SUFFIXES, TABLE_SUFFIXES, PathLike, list_files, split_variable


def check_output(path: PathLike, *, inputs: Iterable[PathLike | None] = (), force: bool = False) -> None:
    """Refuse to write over an input or, without `force`, over any file. Inputs that are None are ignored."""
    path = Path(path)
    with _writing(path):
        if path.is_dir():
            raise InputError(f"{path}: this is a folder: name a file to write")
        folder = _nearest_existing_parent(path)
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{path}: {folder} is not a folder that can be written to: choose another path")
        outputs = [path, envi.written_data(path)] if path.suffix.lower() == ".hdr" else [path]
        # Resolved, because new/../input.png names the input even while there is no folder called new.
        existing = [output for output in outputs if output.resolve().exists()]
        if not existing:
            return
        input_files = [file for given in inputs if given is not None for file in _files_behind(given)]
        for output in existing:
            if any(output.resolve().samefile(file) for file in input_files):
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
        yield temporary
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


def _files_behind(given: PathLike) -> list[Path]:
    """Every existing file that reading `given` may open."""
    path, _ = split_variable(given)
    if path.is_dir():
        folders = [folder for folder in (path, path / path.resolve().name) if folder.is_dir()]
        files = [file for folder in folders for file in list_files(folder, SCENE_SUFFIXES + TABLE_SUFFIXES)]
        return [found for file in files for found in _files_behind(file)]
    partner = envi.find_data(path) if path.suffix.lower() == ".hdr" else envi.find_header(path)
    return [file for file in (path, partner) if file is not None and file.exists()]
