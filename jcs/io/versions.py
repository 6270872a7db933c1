"""Format versions of the files that jcs must open in every later release."""

from jcs.errors import InputError

FORMAT_VERSIONS = {"measurement": 2, "model": 2, "run": 2}


def stamp(kind: str) -> dict[str, str | int]:
    return {"format": f"jcs-{kind}", "format_version": FORMAT_VERSIONS[kind]}


def check_stamp(stored: dict, kind: str) -> None:
    if stored.get("format") != f"jcs-{kind}":
        raise InputError(f"this is not a jcs {kind}: check the path")
    if int(stored["format_version"]) > FORMAT_VERSIONS[kind]:
        raise InputError(
            f"this {kind} has format version {stored['format_version']}, and this jcs reads up to "
            f"{FORMAT_VERSIONS[kind]}: upgrade jcs"
        )
