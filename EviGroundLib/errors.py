"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class EviGroundError(Exception):
    """A failure that is shown to the user. The message is one line that names the cause."""


class InputError(EviGroundError):
    """A file, a report or an option cannot be used."""


class ModelError(EviGroundError):
    """A model ran out of memory, or its process died. The CPU or the bundled models may still work."""


class InstallError(EviGroundError):
    """The packages or weights of a model could not be installed."""


class StorageError(EviGroundError):
    """A study could not be written, for example to a full disk or over another writer's changes."""


def format_terminal_message(error: EviGroundError) -> str:
    """Format `error` as one line, with the options that correspond to the panel's recovery buttons."""
    message = " ".join(str(error).split())
    if isinstance(error, ModelError):
        return f"{message} Try --cpu, or leave out --model for the bundled models."
    return message


@contextmanager
def translate_gpu_memory_error() -> Iterator[None]:
    """Raise `ModelError` in place of an out-of-memory error from torch."""
    try:
        yield
    except RuntimeError as error:  # torch has several classes for it, and other packages wrap them
        if "out of memory" not in f"{error} {error.__cause__}":
            raise
        raise ModelError("The GPU ran out of memory.") from error
