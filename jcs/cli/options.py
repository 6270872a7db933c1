"""Command lines from dataclasses. An instrument's options come from its config, so each field stands once."""

import argparse
import ast
import contextlib
import dataclasses
import functools
import inspect
import io
import itertools
import re
import textwrap
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import tyro

from jcs.config import run_file
from jcs.errors import InputError
from jcs.io.values import Values

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"])]
Argument = tyro.conf.Positional[Path]
# Under each heading of the help: the options' names, each with the dataclass that has the field.
Groups = Mapping[str, Mapping[str, type]]

_parsers = tyro.constructors.ConstructorRegistry()


def run(command: type, arguments: list[str], name: str, groups: Groups | None = None) -> None:
    """Parse a command's dataclass, and run it. Its field `settings` gets those of `groups` that are given."""
    with_help, taken = wants_help(arguments), {field.name for field in dataclasses.fields(command)}
    own = [field.name for field in dataclasses.fields(command) if field.name != "settings"]
    fields = [_option(command, option, with_help, optional=False) for option in own]
    for heading, owners in (groups or {}).items():
        new = [
            _option(owner, option, with_help, optional=True) for option, owner in owners.items() if option not in taken
        ]
        group, taken = _dataclass(heading, new), taken | owners.keys()
        fields.append((f"group{len(fields)}", Annotated[group, tyro.conf.arg(name=heading, help="")], group()))
    markers = tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff
    values = vars(parse(_dataclass(name, fields, command.__doc__), arguments, name, None, *markers))
    parsed = {option: values.pop(option) for option in own}
    if groups is not None:
        given = (item for group in values.values() for item in vars(group).items())
        parsed["settings"] = {option: value for option, value in given if value is not None and value is not False}
    command(**parsed).run()


def parse[T](target: Callable[..., T], arguments: list[str], command: str, default: Any = None, *markers: Any) -> T:
    """Build a dataclass from the command line."""
    defaults = {} if default is None else {"default": default}
    markers += (tyro.conf.DisallowNone,) * wants_help(arguments)
    with contextlib.redirect_stderr(io.StringIO()) as box:
        try:
            return tyro.cli(
                target, args=arguments, prog=f"jcs {command}", config=markers, registry=_parsers, **defaults
            )
        except SystemExit as stop:
            if not stop.code:
                raise
    below_title = box.getvalue().strip().partition("\n")[2]
    words = re.sub(r"\x1b\[[\d;]*m|[\u2500-\u257f]|For full helptext.*", " ", below_title, flags=re.DOTALL).split()
    raise InputError(f"{' '.join(words)[:300].rstrip('.')}: see jcs {command} --help")


def wants_help(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def peek(arguments: list[str], option: str) -> str | None:
    """One option's value, for those that decide which others there are."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(option, nargs="?", dest="value")
    return parser.parse_known_args(arguments)[0].value


def run_plugin(arguments: list[str]) -> None:
    """Run the user's --plugin, so that the models, operators and instruments that it defines can be named."""
    if path := peek(arguments, "--plugin"):
        run_file(Path(path))


def _option(owner: Any, name: str, with_help: bool, optional: bool) -> tuple[str, Any, Any]:
    annotation, default = _hints(owner).get(name, Values), getattr(owner, name, dataclasses.MISSING)
    is_silent = default is None or default is False or default == ()
    hint = None if default is dataclasses.MISSING and not optional else "" if is_silent else f"(default: {default})"
    if optional:
        annotation, default = (bool, False) if annotation is bool and not default else (annotation | None, None)
    text = _docstrings(owner).get(name, "") if with_help else ""
    return name, Annotated[annotation, tyro.conf.arg(help=text, help_behavior_hint=hint)], default


def _dataclass(name: str, fields: list[tuple[str, Any, Any]], summary: str | None = " ") -> Any:
    fields = [(option, annotation, dataclasses.field(default=default)) for option, annotation, default in fields]
    return dataclasses.make_dataclass(name, fields, namespace={"__doc__": summary}, frozen=True, kw_only=True)


@functools.cache
def _hints(owner: type) -> dict[str, Any]:
    return typing.get_type_hints(owner, include_extras=True)


@functools.cache
def _docstrings(owner: type) -> dict[str, str]:
    """The string below each field."""
    found = {}
    for base in reversed(owner.__mro__):
        with contextlib.suppress(OSError, TypeError):  # no source
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
            for statement, following in itertools.pairwise(definition.body):
                match statement, following:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[name] = text
    return found


@_parsers.primitive_rule
def _file_or_numbers(field: tyro.constructors.PrimitiveTypeInfo) -> Any:
    if field.type != Values:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        1, "FILE|NUMBERS", lambda words: words[0], lambda _: True, lambda value: [str(value)]
    )
