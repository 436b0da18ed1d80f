"""`python -m polyc`."""

import sys

from polyc.cli import main

if __name__ == "__main__":
    sys.exit(main())
