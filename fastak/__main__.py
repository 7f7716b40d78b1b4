"""`python -m fastak`, which is the same as the command `fastak`."""

import sys

from fastak.cli import main

if __name__ == "__main__":
    sys.exit(main())
