"""Decides the category and the vocabulary location of one finding of a sentence."""

from EviGroundLib.core.claims import ABNORMALITY, IN_SCOPE
from EviGroundLib.core.locations import Side
from EviGroundLib.language.categories import find_located_category, get_default_location, is_lung_finding
from EviGroundLib.language.location_parsing import ParsedLocation
from EviGroundLib.language.locations import (
    get_common_location,
    get_location_side,
    get_sided_location,
    is_location_within,
)
from EviGroundLib.language.phrases import Phrase
from EviGroundLib.language.tokens import contains_kind, contains_token, get_last_token, get_token, take_after_last

NEGATED_FINDINGS = {"normal": ABNORMALITY, "normal_size": "enlargement", "patent": "obstruction"}
"""The finding that each normal statement negates."""

_MAX_NODULE_MM = 30
_ORGANS_WITH_FLUID = ("pericardial", "kidney", "liver", "spleen", "abdominal")
_LUNG_ONLY_FINDINGS = ("consolidation", "ground_glass", "atelectasis", "emphysema")
_ORGAN_FINDINGS = ("lesion", "cyst", "neoplasm", "metastasis", "enlargement", "size", "calcification")
_UNNAMED_FINDINGS = ("state", "mention", "low_attenuation", "obstruction", "normal_size", "patent")
"""The finding words that make no claim unless a finding type covers their location."""


def classify_finding(phrase: Phrase, location: ParsedLocation, size_mm: float | None) -> str | None:
    """Return the category of `phrase` at `location`, or None if it makes no claim."""
    finding = phrase.head.value
    if finding in ("normal", ABNORMALITY):
        return ABNORMALITY if _has_known_subject(phrase, location) else None
    category = None if finding == "fluid" else _find_typed_category(phrase, location)
    if category or finding in _UNNAMED_FINDINGS:
        return category
    if finding == "lymph_node" and contains_token(phrase.tokens, "modifier", "enlarged"):
        return "lymphadenopathy"
    if finding == "calcification" and "aortic annulus" in location.names:
        return "annular_calcium"
    if (
        finding in ("size", "medical_device")
        and contains_token(phrase.before, "measurement")
        and "aortic valve" in location.names
    ):
        return "valve_size"
    adjective = get_last_token(phrase.before)
    has_organ_adjective = adjective.kind == "organ" and adjective.value != "extrapulmonary" and not location.lobes
    organ = adjective.value if has_organ_adjective else location.organ
    if finding in ("pleural_effusion", "fluid"):
        category = _classify_fluid(phrase, location, organ)
        return category if category == "pleural_effusion" else _find_typed_category(phrase, location) or category
    if finding == "density" and contains_token(phrase.tokens, "modifier", "solid"):
        if not size_mm:
            return None
        finding = "lesion"
    if finding == "infection":
        return (
            "pneumonia"
            if not organ and (location.is_in_lungs or contains_token(phrase.before, "forward_trigger", "absent"))
            else None
        )
    if finding == "atherosclerosis" and any(is_location_within(name, "abdomen") for name in location.names):
        return "abdominal_atherosclerosis"
    if finding in ("density", "sequela"):
        return None if organ else _classify_nonspecific_finding(phrase, location)
    if organ and (finding in IN_SCOPE or finding in _ORGAN_FINDINGS):
        is_borrowed = not contains_token(phrase.tokens, "organ")
        is_lung_only = finding in _LUNG_ONLY_FINDINGS and is_borrowed and organ not in ("bone", "chest_wall")
        return finding if is_lung_only else f"{organ}_{finding}"
    is_pulmonary = location.is_in_lungs or (
        finding == "lesion" and contains_token(phrase.before, "modifier", "cavitary", "spiculated")
    )
    is_pulmonary |= finding == "neoplasm" and location.names == ("chest",)
    if finding in ("lesion", "neoplasm", "metastasis") and is_pulmonary:
        return _classify_lung_lesion(phrase, location, size_mm)
    return finding


def get_claim_location(category: str, phrase: Phrase, location: ParsedLocation) -> str | None:
    """Return the most specific name in the location vocabulary that contains the whole finding."""
    name = get_common_location(location.names) or ("skeleton" if location.organ == "bone" else None)
    default_name = phrase.head.location or get_default_location(category)
    if not default_name:
        return name
    default_name = get_sided_location(default_name, location.side)
    if name is None or is_location_within(default_name, name):
        return default_name
    is_overridden = is_lung_finding(category) and not _fits_lung_finding(name, category, phrase, location)
    return default_name if is_overridden else name


def _fits_lung_finding(name: str, category: str, phrase: Phrase, location: ParsedLocation) -> bool:
    """Return whether the stated location `name` can be that of a lung or pleural finding of `category`."""
    if location.organ or get_default_location(category) == "pleura":
        return False
    if is_location_within(name, "pleura"):  # The costophrenic angle is a zone of the lung.
        return category in ("nodule", "mass") and not contains_token(phrase.tokens, "modifier", "basal")
    covers_sides = location.side is not Side.BILATERAL or get_location_side(name) is None
    return covers_sides and (len(location.names) == 1 or bool(location.lobes))


def _find_typed_category(phrase: Phrase, location: ParsedLocation) -> str | None:
    finding = NEGATED_FINDINGS.get(phrase.head.value, phrase.head.value)
    name = next(iter(location.names), phrase.head.location)
    if not name:
        return None
    if finding == "atherosclerosis" and not contains_token(phrase.tokens, "modifier", "noncalcified"):
        is_calcified = contains_token(phrase.tokens, "modifier", "calcified")
        if is_calcified or is_location_within(name, "coronary arteries"):  # Coronary plaque is seen by its calcium.
            finding = "calcification"
    if finding == "size" and contains_token(phrase.tokens, "measurement", "attenuation"):
        finding = "low_attenuation"
    return find_located_category(finding, name)


def _has_known_subject(phrase: Phrase, location: ParsedLocation) -> bool:
    """Return whether a normal statement is about a structure or the examination, unlike "aeration is normal"."""
    subject = take_after_last(phrase.before, "forward_trigger")
    if phrase.head.value == "normal":
        verb_count = len(take_after_last(subject, "verb"))
        subject = [*(subject[: len(subject) - verb_count] or subject), get_token(phrase.after, 0)]
    if contains_token(subject, "word", "plain", "aspect"):
        return False
    if location.names:
        return not location.is_landmark
    is_elsewhere = contains_token(phrase.after, "preposition") and contains_token(phrase.after, "word", "plain")
    return not (location.is_stated or is_elsewhere or contains_token(phrase.before, "anaphor"))


def _classify_nonspecific_finding(phrase: Phrase, location: ParsedLocation) -> str | None:
    if phrase.head.value == "density":
        return "opacity" if location.is_in_lungs else None
    is_remark = not location.is_stated and (phrase.is_explanation or contains_token(phrase.after, "backward_trigger"))
    return None if is_remark or contains_token(phrase.after[:1], "preposition", "of") else "fibrosis"


def _classify_lung_lesion(phrase: Phrase, location: ParsedLocation, size_mm: float | None) -> str:
    finding = phrase.head.value
    if finding == "neoplasm":  # Without a side or a size it is a diagnosis, not a lesion.
        is_negated = contains_token(phrase.before, "forward_trigger", "absent")
        return "mass" if is_negated or contains_kind(phrase.tokens, "side", "level", "measurement") else finding
    if (
        finding == "metastasis"
        and not contains_kind(phrase.tokens, "site", "level")
        and any(token.end for token in location.tokens)
    ):
        return finding
    if size_mm:
        return "mass" if size_mm > _MAX_NODULE_MM else "nodule"
    is_nodular = contains_token(phrase.before, "modifier", "small", "solid", "part_solid", "subsolid", "spiculated")
    is_negated = contains_token(phrase.before, "forward_trigger", "absent")
    return "nodule" if finding == "metastasis" or is_nodular or is_negated else "mass"


def _classify_fluid(phrase: Phrase, location: ParsedLocation, organ: str | None) -> str:
    is_effusion = phrase.head.value == "pleural_effusion"
    if not (organ or location.side or location.is_in_lungs or contains_token(phrase.tokens, "site")):
        # Fluid "around both kidneys" is theirs, though a nodule "near the heart" is not the heart's.
        organ = next((token.value for token in phrase.tokens if token.matches("organ", *_ORGANS_WITH_FLUID)), None)
    is_cardiac = organ in ("pericardial", "cardiac")
    is_pericardial = is_cardiac and not (location.side or phrase.head.is_plural)
    is_elsewhere = contains_token(phrase.tokens, "organ") or organ == "joint" or is_pericardial
    if contains_token(phrase.before[-2:], "site", "pleura") or (is_effusion and not is_elsewhere):
        return "pleural_effusion"
    if is_cardiac:
        return "pericardial_effusion"
    if organ:
        return f"{organ}_effusion" if is_effusion else f"{organ}_fluid"
    return "pleural_effusion" if is_effusion or location.is_in_lungs else "fluid"
