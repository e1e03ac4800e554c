"""Builds the claims about tracer uptake, which accompany a finding that is avid, not avid or has an SUV."""

from dataclasses import replace

from EviGroundLib.core.claims import ABNORMALITY, INTERVAL_CHANGES, UPTAKE, Assertion, Claim
from EviGroundLib.language.building import Mention, build_claim
from EviGroundLib.language.categories import STATE_FINDINGS, get_default_location
from EviGroundLib.language.locations import get_lesion_location, get_sided_location
from EviGroundLib.language.tokens import contains_token

_UPTAKE_MODIFIERS = frozenset({"other", "multiple", "significant", "size_bound", "diffuse", *INTERVAL_CHANGES})


def states_uptake(mention: Mention) -> bool:
    """Return whether `mention` affirms or negates abnormal uptake."""
    finding = mention.phrase.head.value
    if finding in (*STATE_FINDINGS, ABNORMALITY):
        return mention.assertion is Assertion.ABSENT and contains_token(mention.tokens, "word", "pet")
    if "physiological" in mention.modifiers and mention.assertion is not Assertion.ABSENT:
        return False
    has_suv = any(measurement.is_suv for measurement in mention.measurements)
    return finding == UPTAKE or has_suv or "avid" in mention.modifiers or "non_avid" in mention.modifiers


def build_uptake_claim(text: str, mention: Mention) -> Claim:
    """Return the uptake claim of `mention`. Its location is one that a PET lesion can have, or None."""
    claim = build_claim(text, UPTAKE, mention)
    is_negated = claim.assertion is Assertion.ABSENT or "non_avid" in mention.modifiers
    location = _get_uptake_location(mention, is_negated)
    modifiers = [modifier for modifier in claim.modifiers if modifier in _UPTAKE_MODIFIERS]
    modifiers += _get_tissue_modifiers(mention)
    is_about_one_lesion = is_negated and _get_affirmed_subject(mention) is not None
    is_about_metastases = is_negated and location is None and "metastasis" in mention.sentence_findings
    if is_about_one_lesion or is_about_metastases:
        modifiers.append("other")  # The negation leaves room for the lesions that other sentences report.
    has_unnamed_organ = mention.location.organ not in (None, "bone", "nodal")
    has_unknown_word = any(item.attribute == "location" for item in claim.uninterpreted)
    if location is None and (has_unnamed_organ or has_unknown_word or is_about_one_lesion):
        modifiers.append("unknown_location")
    return replace(
        claim,
        assertion=Assertion.ABSENT if is_negated else claim.assertion,
        location=location,
        modifiers=tuple(dict.fromkeys(modifiers)),
        count=None if is_negated else claim.count,
    )


def _get_affirmed_subject(mention: Mention) -> str | None:
    """Return the finding whose uptake the mention describes, if the sentence affirms that finding."""
    finding = mention.phrase.head.value
    if finding == UPTAKE:
        return mention.subject
    return None if mention.assertion is Assertion.ABSENT else finding


def _get_uptake_location(mention: Mention, is_negated: bool) -> str | None:
    name = next(iter(mention.location.names), None)
    finding = _get_affirmed_subject(mention) or mention.phrase.head.value
    default_name = get_default_location(finding)
    # "No avid nodules" is about the lungs, whereas a mass may lie anywhere.
    has_default = default_name in ("lung", "pleura") and finding != "mass" and not mention.location.organ
    if default_name and has_default and is_negated and name in (None, "chest"):
        name = get_sided_location(default_name, mention.location.side)
    return get_lesion_location(name) if name else None


def _get_tissue_modifiers(mention: Mention) -> list[str]:
    finding = mention.phrase.head.value
    findings = set(mention.sentence_findings) if finding == UPTAKE else {finding}
    is_nodal = mention.location.organ == "nodal" or bool(findings & {"lymph_node", "lymphadenopathy"})
    modifiers = ["node"] if is_nodal and not findings & {"nodule", "mass"} else []
    return [*modifiers, "bone"] if mention.location.organ == "bone" else modifiers
