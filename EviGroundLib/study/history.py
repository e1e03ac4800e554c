"""The reviews of a study, and the history of who changed what and when."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

SOFTWARE_AUTHOR = "EviGround"
"""The author of a change that a run or a script made."""


class Decision(StrEnum):
    CORRECT = "correct"
    WRONG = "wrong"
    UNSURE = "unsure"


class Action(StrEnum):
    """The type of a change. The values are stored."""

    RUN = "run"
    REPORT = "report"
    SENTENCE = "sentence"
    REFERENCES = "references"
    DECISION = "decision"
    COMMENT = "comment"
    LINK = "link"
    DRAW = "draw"
    OUTLINE = "outline"
    STATUS = "standing"
    LOCATION = "place"
    PRIOR = "prior"
    UNDO = "undo"
    REDO = "redo"


_REPRODUCIBLE_ACTIONS = (Action.RUN, Action.REPORT, Action.REFERENCES, Action.PRIOR)


def get_timestamp() -> str:
    """Return the current UTC time in a format that sorts chronologically."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True)
class Review:
    """A reviewer's decision on one wording of a sentence. It is kept when the sentence is reworded."""

    sentence_id: str
    text: str
    decision: Decision | None = None
    comment: str = ""
    author: str = ""
    timestamp: str = ""


@dataclass(frozen=True)
class Change:
    """One entry of the history."""

    author: str
    action: Action
    target: str = ""
    """The ID of a sentence, a finding, a reference or a lesion."""
    before: str = ""
    after: str = ""
    timestamp: str = field(default_factory=get_timestamp)

    @property
    def is_user_edit(self) -> bool:
        """Whether a new run from the same input files would not reproduce it, as with a script's `with_sentence`."""
        return self.author != SOFTWARE_AUTHOR or self.action not in _REPRODUCIBLE_ACTIONS


def has_user_edits(history: Sequence[Change]) -> bool:
    return any(change.is_user_edit for change in history)


def extends_history(later: Sequence[Change], earlier: Sequence[Change]) -> bool:
    """Return whether `later` begins with all of `earlier`."""
    return tuple(later[: len(earlier)]) == tuple(earlier)


def can_replace_history(new: Sequence[Change], stored: Sequence[Change]) -> bool:
    """Return whether saving a study with the history `new` over one with the history `stored` loses no work."""
    if extends_history(new, stored):
        return True
    shared_changes = set(new)
    dropped_changes = [change for change in stored if change not in shared_changes]
    if any(change.author != SOFTWARE_AUTHOR for change in dropped_changes):
        return False
    if stored[-1].timestamp <= new[0].timestamp:  # a script has started again from the scan
        return True
    if any(change.action is Action.RUN for change in dropped_changes):
        return False
    repeated_edits = {(change.action, change.before, change.after) for change in new}
    dropped_edits = {(change.action, change.before, change.after) for change in dropped_changes if change.is_user_edit}
    return dropped_edits <= repeated_edits and stored[-1].timestamp <= new[-1].timestamp
