"""Running a command on one file, or on each file of a folder."""

import collections
from collections.abc import Callable, Iterable
from pathlib import Path

from jcs.cli import complain
from jcs.errors import InputError


def outputs_in(folder: Path, inputs: list[Path], root: Path, suffix: Callable[[Path], str]) -> dict[Path, Path]:
    """The inputs' paths below `root`, with new suffixes. The old one stays too where names would collide."""
    if folder.is_file():
        raise InputError(f"{folder}: a folder of inputs needs a folder for -o, and this is a file")
    stems = {path: str((path if path.is_dir() else path.with_suffix("")).relative_to(root)) for path in inputs}
    uses = collections.Counter(stem.casefold() for stem in stems.values())
    names = {path: stem if uses[stem.casefold()] == 1 else path.relative_to(root) for path, stem in stems.items()}
    return {path: folder / f"{name}{suffix(path)}" for path, name in names.items()}


def for_each(jobs: dict[Path, Path], work: Callable[[Path, Path], None]) -> None:
    """One bad file is reported and does not stop the others."""
    failures = 0
    for source, target in jobs.items():
        try:
            work(source, target)
        except InputError as error:
            if len(jobs) == 1:
                raise
            failures += 1
            complain(error if str(source) in str(error) else f"{source}: {error}")
    if failures:
        raise InputError(f"{failures} of {len(jobs)} files failed, and the others were written")


def without(paths: list[Path], others: Iterable[Path]) -> list[Path]:
    """For leaving out a mask or a dark frame that lies among the captures."""
    resolved = {other.resolve() for other in others}
    return [path for path in paths if path.resolve() not in resolved]
