"""The command line, a thin wrapper that imports the Python API only when a command runs."""

import logging
import os
import sys
from collections.abc import Sequence

from drfact.cli.parser import make_parser
from drfact.errors import DrFactError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command given by `argv`, or by the process's arguments, and return its exit status.

    The status is 0 on success and 130 if interrupted. Bad input or an error from the operating
    system prints one message and gives 2.
    """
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
        print(f"drfact {options.command}: {display.escape_controls(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from its last checkpoint.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
