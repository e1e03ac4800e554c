"""Verifies the numbers of a claim against measurements on reference masks, as for an aortic root."""

from collections.abc import Mapping

from EviGroundLib.core.claims import AorticRootStructure, Assertion, Claim, Quantity
from EviGroundLib.core.finding_types import ReferenceMeasurement
from EviGroundLib.core.verdicts import Check, CheckStatus, Verdict
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask
from EviGroundLib.pipeline.verification.context import VerificationResult, get_mismatches, get_status
from EviGroundLib.pipeline.verification.reasons import describe_mismatches
from EviGroundLib.pipeline.verification.size_checks import get_error
from EviGroundLib.pipeline.verification.stated_attributes import format_stated, format_value, get_attribute
from EviGroundLib.study.aortic_root_measurements import measure_structure

MIN_CALCIUM_MM3 = 5  # Less is noise.


def verify_on_references(
    claim: Claim, strategy: ReferenceMeasurement, masks: Mapping[AorticRootStructure, Mask], calcium: Mask | None
) -> VerificationResult:
    """Verify a claim about one structure.

    Args:
        claim: The claim.
        strategy: The structure and its tolerances.
        masks: The reference mask of each structure that has one.
        calcium: All the calcium of the scan, or None if it was not segmented.
    """
    structure = strategy.structure
    try:
        values = measure_structure(structure, masks, calcium)
    except InputError as error:
        return VerificationResult(Verdict.NOT_CHECKED, str(error))
    listed_values = ", ".join(
        f"{quantity.phrase} {format_value(value, quantity)}" for quantity, value in values.items()
    )
    reason = f"The mask of the {structure.phrase} gives {listed_values}."
    checks = _check_numbers(claim, strategy, values)
    if structure.is_calcium:
        is_present = values[Quantity.VOLUME] >= MIN_CALCIUM_MM3
        is_negated = claim.assertion is Assertion.ABSENT
        if not is_present and not is_negated:
            return VerificationResult(Verdict.NOT_FOUND, reason, score=1)
        words = {True: "present", False: "absent"}
        checks.append(Check("presence", words[not is_negated], words[is_present], get_status(is_present != is_negated)))
    if not any(check.status is not CheckStatus.NOT_CHECKED for check in checks):
        return VerificationResult(Verdict.NOT_CHECKED, f"{reason} The sentence states no number for it.")
    verdict = Verdict.MISMATCH if get_mismatches(checks) else Verdict.FOUND
    return VerificationResult(verdict, " ".join([reason, *describe_mismatches(checks)]), score=1, checks=tuple(checks))


def _check_numbers(claim: Claim, strategy: ReferenceMeasurement, values: Mapping[Quantity, float]) -> list[Check]:
    checks = []
    for stated in claim.current_measurements:
        quantity = Quantity.DIAMETER if stated.quantity is Quantity.MEAN_DIAMETER else stated.quantity
        if quantity in values:
            error = get_error(stated, (values[quantity],) * 2, strategy.tolerances[quantity])
            observed = format_value(values[quantity], quantity)
            checks.append(Check(get_attribute(stated), format_stated(stated), observed, get_status(error <= 1)))
    return checks
