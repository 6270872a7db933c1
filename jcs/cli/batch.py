"""Running a command on each file of a folder."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from jcs.cli import terminal
from jcs.data.sources import find_scenes
from jcs.errors import InputError
from jcs.io.atomic import Inputs
from jcs.io.paths import PathLike, split_variable
from jcs.progress import track


def for_scenes(
    source: Path, output: Path, suffix: str, work: Callable[..., None], others: Sequence[PathLike | None], force: bool
) -> None:
    """Call work(scene, output, inputs) for one scene, or for each in a folder. `others` are read too."""
    scenes = find_scenes(source) if source.is_dir() else [source]
    if scenes == [source]:
        return work(source, output, Inputs([source, *others]))
    scenes = without(scenes, others, source, output)
    jobs, inputs = outputs_in(output, scenes, source, lambda _: suffix), Inputs([*scenes, *others])
    return for_each(jobs, functools.partial(work, inputs=inputs), inputs, force)


def outputs_in(folder: Path, inputs: list[Path], root: Path, suffix: Callable[[Path], str]) -> dict[Path, Path]:
    """The inputs' paths below `root`, with new suffixes. The old one stays too where names would collide."""
    if folder.is_file():
        raise InputError(f"{folder}: a folder of inputs needs a folder for -o, and this is a file")
    places = {path: Path(root.resolve().name) if path == root else path.relative_to(root) for path in inputs}
    stems = {path: str(place if path.is_dir() else place.with_suffix("")) for path, place in places.items()}
    uses = collections.Counter(stem.casefold() for stem in stems.values())
    names = {path: stem if uses[stem.casefold()] == 1 else places[path] for path, stem in stems.items()}
    return {path: folder / f"{name}{suffix(path)}" for path, name in names.items()}


def for_each(jobs: dict[Path, Path], work: Callable[[Path, Path], None], inputs: Inputs, force: bool) -> None:
    """One bad file is reported and does not stop the others. Without `force`, finished ones are left alone."""
    pending = [source for source, target in jobs.items() if force or not _is_finished(source, target, inputs)]
    if finished := len(jobs) - len(pending):
        terminal.say(f"{finished} of {len(jobs)} outputs are there already and stay as they are: --force redoes them")
    failures = 0
    for source in track(pending, "files"):
        terminal.notes.subject = str(source)
        try:
            work(source, jobs[source])
        except InputError as error:
            if len(jobs) == 1:
                raise
            failures += 1
            terminal.complain(error if str(source) in str(error) else f"{source}: {error}")
        finally:
            terminal.notes.subject = ""
    if failures:
        raise InputError(f"{failures} of {len(jobs)} files failed, and the others were written")


def without(paths: list[Path], others: Iterable[PathLike | None], root: Path, output: Path) -> list[Path]:
    """Leaves out a mask or a dark frame that lies among the inputs, and an output folder that lies within `root`."""
    resolved = {split_variable(other)[0].resolve() for other in others if other is not None}
    if root.resolve() in output.resolve().parents:
        paths = [path for path in paths if not path.resolve().is_relative_to(output.resolve())]
    return [path for path in paths if path.resolve() not in resolved]


def _is_finished(source: Path, target: Path, inputs: Inputs) -> bool:
    return target.is_file() and target not in inputs and target.stat().st_mtime >= source.stat().st_mtime
