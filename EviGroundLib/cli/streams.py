"""Keeps the standard error stream for messages that users can act on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard what native libraries write to descriptor 2, as ITK does about valid files. `sys.stderr` still works."""
    with os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as real, open(os.devnull, "w") as sink:  # noqa: PTH123
        os.dup2(sink.fileno(), 2)
        try:
            with redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr):
                yield
        finally:
            os.dup2(real.fileno(), 2)
