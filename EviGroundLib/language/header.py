"""Recognizes the lines of a report that identify a patient, a clinician or an institution."""

import re
from functools import lru_cache

from EviGroundLib.language.tokens import SENTENCE_CACHE_SIZE

_PERSON = r"(?:patient|pt)(?:'s)?"
_FIELD_NAMES = (
    rf"(?:(?:{_PERSON}|full|first|last|family|given)\s)?(?:name|surname)|{_PERSON}(?:\s(?:id|no|number|details))?"
    r"|id|re|date(?:\sof\s\w+)?|birth\s?date|born|age|sex|gender"
    r"|age\s?/\s?(?:sex|gender)|address|phone|tel|fax|e-?mail"
    r"|(?:exam(?:ination)?|study|report|scan|service)\s(?:date|time|id|number|no)|ward|room|bed|account|encounter|visit"
    r"|(?:hospital|record|case|order|chart|file|unit)\s(?:id|number|no)|institution|facility"
    r"|(?:referring|ordering|attending|requesting|reporting)"
    r"(?:\s(?:physician|provider|doctor|clinician|radiologist|md))?"
    r"|(?:referred|ordered|requested)\sby|physician|radiologist|technologist"
)
_FIELD = re.compile(rf"[\W_]{{0,4}}(?:{_FIELD_NAMES})[\s*_.]{{0,4}}[:#|]", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"\b(?:mrn|dob|d\.o\.b|ssn|date of birth|medical record|accession|acc\s?(?:no|#|:)"
    r"|nhs (?:no|number)|patient (?:name|id))(?![a-z])",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(
    r"^\W*+(?:(?:this|the|final|report|study|exam\w*|was|has|been|reviewed|and|digitally)\s){0,6}"
    r"(?:signed|dictated|transcribed|interpreted|reported|approved|authori[sz]ed|verified|finali[sz]ed) by\b"
    r"|\b(?:electronically signed|yours (?:sincerely|faithfully)|(?:kind|best) regards)"
    r"|^[\w .'-]{2,40}(?-i:, (?:M\.?D|D\.O|FRCR|MBBS)\b| (?:MD|FRCR)\W*$)",
    re.IGNORECASE,
)
_INSTITUTION = re.compile(
    r"\b(?=[A-Z])(?i:(?:hospital|(?<=\s)clinic|infirmary|university|institute|healthcare|department"
    r"|(?:medical|imaging|cancer) cent(?:er|re))\b(?![\s-](?:acquired|associated)))"
)
_SENTENCE_WORD = re.compile(r"\b(?:is|are|was|were|has|no|seen|from|at|in|with)\b", re.IGNORECASE)
_COURTESY_TITLE = re.compile(r"\b(?:Dear|Mr|Mrs|Ms|Miss)\b")
_CAPITALIZED_WORDS = re.compile(r"(?:[^\W\d_a-z][\w'.-]*+[\s,^]*+){2,5}+[\d\s(),/MF-]*+")
_MAX_LETTERHEAD_LENGTH = 100


@lru_cache(maxsize=SENTENCE_CACHE_SIZE)
def is_header_text(text: str) -> bool:
    """Return whether `text` is a field such as "MRN: 123", a signature or a letterhead, wherever it stands."""
    if _FIELD.match(text) or _IDENTIFIER.search(text) or _SIGNATURE.search(text):
        return True
    return len(text) <= _MAX_LETTERHEAD_LENGTH and bool(_INSTITUTION.search(text)) and not _SENTENCE_WORD.search(text)


def is_personal_name(text: str) -> bool:
    """Return whether `text` addresses a person, or consists of capitalized words as "Doe, Jane A" does."""
    return bool(_COURTESY_TITLE.search(text) or _CAPITALIZED_WORDS.fullmatch(text))


def is_signature(text: str) -> bool:
    """Return whether `text` signs the report, so that names and dates may follow it."""
    return bool(_SIGNATURE.search(text))
