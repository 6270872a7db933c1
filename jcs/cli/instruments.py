"""Each instrument's options: for simulating it, and for reading its bare captures."""

import collections
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jcs.cli import options
from jcs.errors import InputError
from jcs.instruments import BUILT_IN, Kind, kind_named, kinds_with
from jcs.instruments.reader import Reader, read_settings
from jcs.instruments.readers import reader_for, reader_options
from jcs.io.values import is_file


def simulation_groups(arguments: list[str]) -> options.Groups:
    return _groups(arguments, lambda kind: dict.fromkeys([*kind.simulation_fields(), *kind.pattern_options], kind))


def reader_groups(arguments: list[str]) -> options.Groups:
    return _groups(arguments, reader_options)


def make_reader(name: str | None, settings: dict[str, Any], rig: Path | None) -> Reader | None:
    """The one that these options are for, if they are enough to tell."""
    stored = {} if rig is None else read_settings(rig)
    if name is not None:
        kind = kind_named(name)
    else:
        known = {option for kind in BUILT_IN for option in reader_options(kind)}
        kind, *others = kinds_with((settings | stored).keys() & known, reader_options)
        if len(others) == len(BUILT_IN) - 1 and rig is None:
            return None
    if rig is None:
        return reader_for(kind, settings)
    if kind.reader is None:
        raise InputError(f"{kind.kind} has no rig file: give its options on the command line")
    return kind.reader.load(rig).replace(**settings)


def files_among(settings: Mapping[str, Any]) -> list[str]:
    return [str(value) for value in settings.values() if is_file(value)]


def _groups(arguments: list[str], options_of: Callable[[Kind], Mapping[str, type]]) -> options.Groups:
    options.run_plugin(arguments)
    name = options.peek(arguments, "--instrument")
    # A plugin's own options come with its name, so that they cannot clash with ours.
    groups = {kind.kind: options_of(kind) for kind in ([kind_named(name)] if name else BUILT_IN)}
    uses = collections.Counter(option for owners in groups.values() for option in owners)
    shared = {option: owner for owners in groups.values() for option, owner in owners.items() if uses[option] > 1}
    return {"instrument": shared} | groups if shared else groups
