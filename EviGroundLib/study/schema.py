"""The stored keys of `study.json`, where they differ from the names in the code. `docs/study.md` gives the format.

A field that is not listed here is stored under its own name. A field with a default can be added without a new format
version, since a missing key takes the default.
"""

from EviGroundLib.core.candidates import Candidate, UptakeCandidate
from EviGroundLib.core.codec import RecordSchema, Schema
from EviGroundLib.core.measurements import Density, Measurements
from EviGroundLib.core.verdicts import Finding, ReferenceOverlap, VerifiedSentence
from EviGroundLib.study.aortic_root import TavrPrediction
from EviGroundLib.study.history import Change, Review
from EviGroundLib.study.prior import PriorLesion, PriorStudy

FORMAT_VERSION = 2

_CANDIDATE_KEYS = {"label": "kind", "adjacent_lobes": "nearby", "measurements": "sizes"}
_UPTAKE_CANDIDATE_KEYS = {
    "status": "standing",
    "centroid_lps": "centre",
    "location_predictions": "guesses",
    "location": "place",
    "score": "confidence",
    "has_reader_location": "overridden",
}
_AUTHORSHIP_KEYS = {"author": "by", "timestamp": "at"}

STUDY_SCHEMA: Schema = {
    Measurements: RecordSchema(keys={"max_diameter_mm": "longest_mm", "solid_volume_ml": "solid_ml"}),
    Density: RecordSchema(keys={"median_hu": "median", "percentile_90_hu": "high", "background_hu": "around"}),
    Candidate: RecordSchema(keys=_CANDIDATE_KEYS, subtypes={"uptake": UptakeCandidate}),
    UptakeCandidate: RecordSchema(keys=_CANDIDATE_KEYS | _UPTAKE_CANDIDATE_KEYS),
    ReferenceOverlap: RecordSchema(keys={"center_distance_mm": "centre_distance_mm"}),
    Finding: RecordSchema(keys={"candidate_ids": "candidates"}, inline_fields=("claim",)),
    VerifiedSentence: RecordSchema(keys={"is_generated": "written"}),
    Review: RecordSchema(keys={"sentence_id": "sentence"} | _AUTHORSHIP_KEYS),
    Change: RecordSchema(keys=_AUTHORSHIP_KEYS),
    PriorLesion: RecordSchema(keys={"current_suv_max": "suv_now"}),
    PriorStudy: RecordSchema(keys={"pet_z_range": "levels"}),
    TavrPrediction: RecordSchema(
        keys={"attention_maps": "words", "is_generated": "written", "is_synthetic": "synthetic"}
    ),
}
