"""What the commands share: parsing, printing, and joining a cluster."""

import contextlib
import ctypes
import io
import os
import platform
import re
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from jcs.errors import InputError
from jcs.lab.values import Values

T = TypeVar("T")

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"])]
Argument = tyro.conf.Positional[Path]

# File names are printed as they are, never read as markup or broken across lines.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_parsers = tyro.constructors.ConstructorRegistry()


def say(message: str) -> None:
    console.print(message.encode(errors="backslashreplace").decode())


def progress_bar() -> Progress:
    """Shown on a terminal only."""
    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(
        *columns, console=console, transient=True, speed_estimate_period=600, disable=not console.is_terminal
    )


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the fraction done."""
    with progress_bar() as bar:
        task = bar.add_task(description, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def parse(target: Callable[..., T], arguments: list[str], command: str, default: Any = None, *markers: Any) -> T:
    """Build a dataclass from the command line."""
    defaults = {} if default is None else {"default": default}
    with contextlib.redirect_stderr(io.StringIO()) as box:
        try:
            return tyro.cli(
                target, args=arguments, prog=f"jcs {command}", config=markers, registry=_parsers, **defaults
            )
        except SystemExit as stop:
            if not stop.code:
                raise
    words = re.sub(r"\x1b\[[\d;]*m|[\u2500-\u257f]|For full helptext.*", " ", box.getvalue(), flags=re.DOTALL).split()
    raise InputError(f"{' '.join(words)[:300]}: see jcs {command} --help")


def run(options: Callable[..., Any], arguments: list[str], command: str) -> None:
    """Parse a command's dataclass of options, whose nested fields need no prefix, and run it."""
    parse(options, arguments, command, None, tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff).run()


@_parsers.primitive_rule
def _file_or_numbers(field: tyro.constructors.PrimitiveTypeInfo) -> Any:
    if field.type != Values:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        1, "FILE|NUMBERS", lambda words: words[0], lambda _: True, lambda value: [str(value)]
    )


def run_plugin(path: Path | None) -> None:
    """Run a user's file, so that the models and operators it defines can be loaded."""
    if path is not None:
        require_file(path)
        runpy.run_path(str(path))


def require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file: check the path")


def join_hosts() -> None:
    """JAX finds SLURM and Open MPI by itself. Elsewhere, three environment variables describe the job."""
    import jax

    count, index = os.environ.get("JAX_NUM_PROCESSES"), os.environ.get("JAX_PROCESS_ID")
    try:
        jax.distributed.initialize(
            num_processes=int(count) if count else None, process_id=int(index) if index else None
        )
    except ValueError as error:
        raise InputError(
            "--distributed needs a SLURM or Open MPI job, or JAX_COORDINATOR_ADDRESS, "
            "JAX_NUM_PROCESSES and JAX_PROCESS_ID"
        ) from error
    console.quiet = jax.process_index() > 0


def keep_freed_memory() -> None:
    """XLA allocates its scratch memory anew for each call. Having glibc reuse it saves a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
