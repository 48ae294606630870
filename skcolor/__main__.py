"""`python -m skcolor` is the `skcolor` command."""

import sys

from skcolor.cli import main

if __name__ == "__main__":
    sys.exit(main())
