"""The command line. It only wraps the Python API, and imports that when a command runs."""

import logging
import os
import sys
from collections.abc import Sequence

from drfact.cli.parser import make_parser
from drfact.errors import DrFactError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives status 2 and one message."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    os.environ["KERAS_BACKEND"] = "tensorflow"
    options = make_parser().parse_args(argv)
    log, handler = logging.getLogger("drfact"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.WARNING if options.quiet else logging.INFO)
    log.propagate = False

    from drfact.cli import commands, display

    handler.setFormatter(display.InertFormatter())
    try:
        getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DrFactError, OSError) as error:
        print(f"drfact {options.command}: {display.inert(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from its last checkpoint.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
