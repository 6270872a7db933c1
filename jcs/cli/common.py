"""What the commands share: parsing, printing, and joining a cluster."""

import ctypes
import os
import platform
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro
from rich.console import Console

from jcs.errors import InputError

T = TypeVar("T")

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"])]

# File names are printed as they are, never read as markup or broken across lines.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def parse(
    target: Callable[..., T], arguments: list[str], command: str, default: Any = None, *markers: Any
) -> T:
    """Call a function, or build a dataclass, from the command line."""
    defaults = {} if default is None else {"default": default}
    return tyro.cli(target, args=arguments, prog=f"jcs {command}", config=markers, **defaults)


def run_plugin(path: Path | None) -> None:
    """Run a user's file, so that the models and operators it defines can be loaded."""
    if path is not None:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        runpy.run_path(str(path))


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
            "--distributed needs a SLURM or Open MPI job, or JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID"
        ) from error
    console.quiet = jax.process_index() > 0


def keep_freed_memory() -> None:
    """XLA allocates its scratch memory anew for each call. Having glibc reuse it saves a quarter of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
