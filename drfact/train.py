"""`python -m drfact.train`, the same as `drfact train`."""

import sys

from drfact.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
