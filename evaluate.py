"""The same as `jcs evaluate`."""

import sys

from jcs.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
