"""The `jcs` command. Each subcommand is a module with a `main(arguments)`, imported only when it runs."""

import atexit
import functools
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from jcs.cli import terminal
from jcs.errors import InputError

COMMANDS = {
    "demo": "reconstruct bundled scenes and save before-and-after figures",
    "simulate": "measure an image or cube",
    "compress": "make a small file of an image, cube or raster",
    "reconstruct": "turn a measurement or a compressed file back into an image or cube",
    "show": "draw an image or cube: its bands, colours and spectra",
    "calibrate": "align and refine a CASSI mask, and find the dispersion's direction",
    "patterns": "write patterns for a micromirror device",
    "train": "train a model, or resume its run",
    "evaluate": "score a model on a set of images or cubes",
    "reproduce": "regenerate a table or figure of either paper",
    "export": "write a run's best weights as a model file",
    "import-mijun": "convert the MiJUN authors' checkpoint to a model file",
    "models": "list the shipped models and classical solvers",
    "doctor": "show versions and devices, and check the selective scan",
}
USAGE = "\n".join(
    ["usage: jcs COMMAND [--help]", "", "Compressive imaging in JAX.", ""]
    + [f"  {name:14}{summary}" for name, summary in COMMANDS.items()]
)


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return 0
    if command == "--version":
        print(importlib.import_module("importlib.metadata").version("jcs-imaging"))
        return 0
    _cache_compiled_programs()
    try:
        if command not in COMMANDS:
            raise InputError(f"there is no command '{command}': use one of {', '.join(COMMANDS)}")
        with terminal.reporting():
            _imported(command).main(rest)
    except InputError as error:
        terminal.complain(error)
        return 1
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interruption:
        return 128 + (interruption.args[0] if interruption.args else 2)
    return 0


def _cache_compiled_programs() -> None:
    """Turn on JAX's own cache, in the user's cache folder, unless they have set it up themselves."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jcs" / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@functools.cache
def _imported(command: str) -> ModuleType:
    """The garbage collector skips all that this loads: walking over it again and again is a fifth of a short run."""
    gc.disable()
    try:
        return importlib.import_module(f"jcs.cli.{command.replace('-', '_')}")
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        atexit.register(gc.freeze)
