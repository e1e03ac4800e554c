"""Checks of interval change and of previous sizes, against the comparison with a prior study."""

from collections.abc import Sequence

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.claims import Claim
from EviGroundLib.core.finding_types import MaskStrategy
from EviGroundLib.core.locations import Side
from EviGroundLib.core.verdicts import Check
from EviGroundLib.pipeline.prior.changes import IntervalChange
from EviGroundLib.pipeline.verification.context import ScanContext, get_status
from EviGroundLib.pipeline.verification.size_checks import check_measurements
from EviGroundLib.pipeline.verification.stated_attributes import format_word

_CHANGES_BY_MODIFIER = {
    "new": (IntervalChange.NEW,),
    "stable": (IntervalChange.STABLE,),
    "growing": (IntervalChange.LARGER, IntervalChange.INCREASED),
    "shrinking": (IntervalChange.SMALLER, IntervalChange.DECREASED),
    "not_growing": (IntervalChange.STABLE, IntervalChange.SMALLER, IntervalChange.DECREASED),
    "persistent": (
        IntervalChange.STABLE,
        IntervalChange.SMALLER,
        IntervalChange.DECREASED,
        IntervalChange.LARGER,
        IntervalChange.INCREASED,
    ),
}
_KNOWN_CHANGES = {change for changes in _CHANGES_BY_MODIFIER.values() for change in changes}


def list_prior_lesions(claim: Claim, label: str, context: ScanContext) -> list[Candidate] | None:
    """Return the prior study's lesions on the stated side and in the stated lobes. None if it was not searched."""
    prior = context.analysis.prior
    if prior is None or label not in prior.searched_labels:
        return None
    lesions = [own.lesion for own in prior.lesions if own.lesion.label == label]
    lesions = [lesion for lesion in lesions if claim.side in (None, Side.BILATERAL, lesion.side)]
    return [own for own in lesions if not claim.lobes or set(claim.lobes) & {own.lobe, *own.adjacent_lobes}]


def check_interval_change(
    claim: Claim, evidence: Sequence[Candidate], strategy: MaskStrategy, context: ScanContext
) -> list[Check]:
    """Check "new", "stable", "growing", "shrinking" and previous sizes. Without a prior study there is no check."""
    lesion_changes = (context.get_lesion_change(candidate) for candidate in evidence)
    changes = [change for change in lesion_changes if change and change.change in _KNOWN_CHANGES]
    if not changes:
        return []
    observed = {change.change for change in changes}
    checks = []
    words = [word for word in claim.modifiers if word in _CHANGES_BY_MODIFIER]
    if len(words) > 1 and "persistent" in words:
        words.remove("persistent")
    if words:
        expected = {change for word in words for change in _CHANGES_BY_MODIFIER[word]}
        is_match: bool | None = observed <= expected
        if not is_match and observed & expected:  # Of several lesions, some changed as stated.
            is_match = None if "stable" in words else True
        observed_text = " and ".join(sorted(observed))
        checks.append(
            Check("interval_change", " or ".join(map(format_word, words)), observed_text, get_status(is_match))
        )
    previous = [change.previous for change in changes if change.previous]
    if previous:
        checks += check_measurements(claim.prior_measurements, previous, strategy)
    elif claim.prior_measurements:
        checks.append(Check("interval_change", "seen before", str(IntervalChange.NEW), get_status(False)))
    return checks
