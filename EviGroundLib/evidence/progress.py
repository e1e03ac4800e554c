"""Progress reporting, without a callback in each model protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from EviGroundLib.evidence.interfaces import ProgressCallback


def ignore_progress(fraction: float, message: str) -> None:
    """The callback for a run that shows no progress."""


_callback: ContextVar[ProgressCallback] = ContextVar("progress_callback", default=ignore_progress)


def tell(share: float, step: str) -> None:
    """Report progress to whoever started the run.

    Args:
        share: The completed fraction of the caller's own work, from 0 to 1.
        step: A description of the next step.
    """
    _callback.get()(share, step)


@contextmanager
def progress_range(callback: ProgressCallback, start: float = 0, end: float = 1) -> Iterator[None]:
    """Send what `tell` reports inside the block to `callback`, scaled to the range from `start` to `end`."""
    token = _callback.set(lambda fraction, message: callback(start + fraction * (end - start), message))
    try:
        yield
    finally:
        _callback.reset(token)
