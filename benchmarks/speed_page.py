"""Regenerate the tables of docs/speed.md, on a machine that is doing nothing else.

    python benchmarks/speed_page.py --images Set11 --cubes CUBES --mask mask.mat [--only scan networks]

The page has a pair of comments, <!-- NAME --> and <!-- /NAME -->, for each benchmark NAME.py. What that prints
replaces what stands between them, as soon as it has finished. Other options go to every benchmark that is run.
"""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = ("quality", "scan", "networks", "gap_tv", "interfaces")


def replace_section(page: str, name: str, text: str) -> str:
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    return f"{page[: page.index(opening)]}{opening}\n{text.strip()}\n\n{page[page.index(closing) :]}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    for name in ("images", "cubes", "mask"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--page", type=Path, default=FOLDER.parent / "docs" / "speed.md")
    options, extra = parser.parse_known_args()
    data = {
        "quality": ["--images", options.images, "--cubes", options.cubes, "--mask", options.mask],
        "gap_tv": ["--data", options.cubes, "--mask", options.mask],
    }
    if any(None in data.get(name, []) for name in options.only):
        parser.error("quality and gap_tv need --cubes and --mask, and quality needs --images too")

    failed = []
    for name in options.only:
        print(f"Running {name}.py", flush=True)
        command = [sys.executable, FOLDER / f"{name}.py", *data.get(name, []), *extra]
        result = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
        print(result.stdout, flush=True)
        if result.returncode:
            failed.append(name)
        else:
            options.page.write_text(replace_section(options.page.read_text("utf-8"), name, result.stdout), "utf-8")
    if failed:
        sys.exit(f"{', '.join(failed)} failed, so those tables are as they were")


if __name__ == "__main__":
    main()
