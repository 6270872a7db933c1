"""Format versions of the files that jcs must open in every later release."""

from pathlib import Path

from jcs.errors import InputError

FORMAT_VERSIONS = {"measurement": 1, "model": 1, "run": 1}


def stamp(kind: str) -> dict[str, str | int]:
    return {"format": f"jcs-{kind}", "format_version": FORMAT_VERSIONS[kind]}


def check_stamp(stored: dict, kind: str, path: Path) -> None:
    if stored.get("format") != f"jcs-{kind}":
        raise InputError(f"{path}: this is not a jcs {kind}")
    if int(stored["format_version"]) > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"{path}: this {kind} has format version {stored['format_version']}, and this jcs reads up to "
            f"{FORMAT_VERSIONS[kind]}: upgrade jcs"
        )
