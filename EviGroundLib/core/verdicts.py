"""The result of verifying a report: a verdict and its checks for each claim of each sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from EviGroundLib.core.claims import Claim
from EviGroundLib.core.measurements import Caliper, Measurements, Point, Uptake
from EviGroundLib.core.windows import Window


class Verdict(StrEnum):
    """Whether the scan agrees with a claim."""

    FOUND = "found"
    MISMATCH = "mismatch"
    NOT_FOUND = "not_found"
    NOT_CHECKED = "not_checked"

    @property
    def is_flagged(self) -> bool:
        """Whether the scan disagrees with the claim."""
        return self in (Verdict.MISMATCH, Verdict.NOT_FOUND)


VERDICT_LABELS = {
    Verdict.FOUND: "Agrees",
    Verdict.MISMATCH: "Mismatch",
    Verdict.NOT_FOUND: "Not found",
    Verdict.NOT_CHECKED: "Not checked",
}
"""The name of each verdict in the panel, figures, pages and plots."""


class CheckStatus(StrEnum):
    """Whether the scan agrees with one attribute of a claim."""

    MATCH = "match"
    MISMATCH = "mismatch"
    NOT_CHECKED = "not_checked"


@dataclass(frozen=True)
class Check:
    """One attribute that a claim states, such as its size, with what the scan shows."""

    attribute: str
    stated: str
    observed: str | None
    """None if nothing was observed."""
    status: CheckStatus


@dataclass(frozen=True)
class ReferenceOverlap:
    """The overlap of a finding's mask with a reference."""

    id: str
    dice: float
    iou: float
    center_distance_mm: float | None
    additional_ids: tuple[str, ...] = ()
    """The other references in the union that a bilateral or plural finding is compared with."""


@dataclass(frozen=True)
class Finding:
    """A claim with its verdict and evidence."""

    id: str
    claim: Claim
    verdict: Verdict
    reason: str
    score: float
    window: Window
    candidate_ids: tuple[str, ...]
    measurements: Measurements | None
    reference: ReferenceOverlap | None = None
    supported: bool | None = None
    """The support rule of EviGround-CT. None without references, and for a negation."""
    uptake: Uptake | None = None
    """The indices of its PET lesions together."""
    checks: tuple[Check, ...] = ()
    calipers: tuple[Caliper, ...] = ()
    """The measurements of the anatomy that verify it. A lesion's axes are in `measurements.calipers`."""
    support_reason: str = ""
    """Why `supported` is False."""


@dataclass(frozen=True)
class SentenceLocation:
    """Where to look for a sentence. It is no evidence that the sentence is true."""

    name: str
    point_lps: Point | None
    """None outside the scanned field, and for a structure that the anatomy model did not find."""
    window: Window
    segment_ids: tuple[str, ...] = ()
    """The anatomy segments and lobes to outline. Empty for a location that has only a point."""


@dataclass(frozen=True)
class VerifiedSentence:
    """A sentence of a report with a finding for each of its claims."""

    id: str
    text: str
    section: str | None
    findings: tuple[Finding, ...]
    is_generated: bool = False
    """Whether EviGround wrote it from its own detections, so that its verdict is no independent check."""
    location: SentenceLocation | None = None


def summarize_checks(checks: Sequence[Check]) -> str:
    """Return one line, such as "Agrees on side, lobe and size; margin not checked". It is empty without checks."""
    templates = {
        CheckStatus.MISMATCH: "differs in {}",
        CheckStatus.MATCH: "agrees on {}",
        CheckStatus.NOT_CHECKED: "{} not checked",
    }
    clauses = []
    for status, template in templates.items():
        attributes = dict.fromkeys(check.attribute.replace("_", " ") for check in checks if check.status is status)
        if attributes:
            clauses.append(template.format(join_words(list(attributes))))
    summary = "; ".join(clauses)
    return summary[:1].upper() + summary[1:]


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Return an enumeration such as "side, lobe and size"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"
