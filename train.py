"""The same as `jcs train`."""

import sys

from jcs.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
