"""The one error type for problems that the user can fix, and the one way to tell them of a guess."""

import importlib
import logging
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and, where there is one, the cure."""


def announce(message: str) -> None:
    """Name an assumption, and the option that overrules it. It goes to the `jcs` logger, so to standard error."""
    logging.getLogger("jcs").warning(message)


def warn(message: str) -> None:
    """As `announce`, for a result that is probably wrong."""
    logging.getLogger("jcs").warning(message, extra={"label": "warning"})


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f'{purpose} needs {module}: run pip install ".[{extra}]" in the jcs folder') from error
