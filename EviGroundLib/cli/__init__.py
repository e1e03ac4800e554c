"""The `eviground` command."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence

from EviGroundLib.cli.parser import build_parser
from EviGroundLib.errors import EviGroundError, format_terminal_message


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for an error that has been printed as one line."""
    # pydicom comments on every irregular header, including those of files that are read correctly.
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").propagate = False
    try:
        arguments = build_parser().parse_args(argv)
        arguments.run(arguments)
        sys.stdout.flush()
    except EviGroundError as error:
        print("eviground:", format_terminal_message(error), file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reading process, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0
