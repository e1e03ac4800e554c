"""Selects the claims about the aortic root, as the entities that TAVR-VLM is trained and scored on."""

import re
from dataclasses import replace

from EviGroundLib.core.claims import AorticRootStructure, Claim, Span
from EviGroundLib.core.locations import Side
from EviGroundLib.language.categories import find_located_category
from EviGroundLib.language.locations import get_sided_location
from EviGroundLib.language.reading import parse_report
from EviGroundLib.language.tokens import find_token, tokenize

ENTITY_CATEGORIES = (
    *AorticRootStructure, "annular_calcium", "bicuspid_valve", "stenosis", "regurgitation", "risk", "access",
    "valve_size",
)  # fmt: skip


def read_entities(text: str) -> list[Claim]:
    """Return the aortic root claims of a sentence or report.

    Their spans are offsets into `text`, and the first span of each covers the words that name the entity.
    """
    return [
        replace(claim, spans=_shift_spans(claim.spans, start))
        for sentence, start in parse_report(text)
        for claim in sentence.claims
        if claim.category in ENTITY_CATEGORIES and claim.spans
    ]


def _shift_spans(spans: tuple[Span, ...], offset: int) -> tuple[Span, ...]:
    names = [span for span in spans if span.role in ("finding", "location")] or spans[:1]
    entity_span = Span(offset + names[0].start, offset + names[-1].end, "finding")
    other_spans = [Span(offset + span.start, offset + span.end, span.role) for span in spans if span not in names]
    return (entity_span, *other_spans)


def get_structure(claim: Claim) -> AorticRootStructure | None:
    """Return the aortic root structure that `claim` is about, if it has a region on the CT."""
    return next((structure for structure in AorticRootStructure if structure == claim.category), None)


def parse_structure_name(name: str) -> AorticRootStructure | None:
    """Return the aortic root structure that a mask called `name` outlines, such as "RCA" or "lvot_calcium"."""
    tokens = tokenize(" ".join(re.findall("[a-z]+", name.lower())))
    location = find_token(tokens, "organ").location
    if not location:
        return None
    side = next((side for side in Side if side == find_token(tokens, "side").value), None)
    location = get_sided_location(location, side)
    categories = [find_located_category(finding, location) for finding in ("mention", "calcification")]
    return next((structure for structure in AorticRootStructure if structure in categories), None)
