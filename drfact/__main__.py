"""`python -m drfact`."""

import sys

from drfact.cli import main

if __name__ == "__main__":
    sys.exit(main())
