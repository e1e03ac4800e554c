"""Upgrades the record of an earlier study format to the current one, in memory."""

import hashlib
from collections.abc import Callable
from typing import Any

from EviGroundLib.core.candidates import UPTAKE_LABEL
from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.measurements import Point
from EviGroundLib.study.schema import FORMAT_VERSION

Record = dict[str, Any]
CentroidReader = Callable[[str], Point]


def migrate_record(record: Record, read_centroid: CentroidReader) -> None:
    """Upgrade `record` in place. `read_centroid` gives the LPS centroid of a candidate's mask from its ID."""
    for format_version in range(record["format_version"], FORMAT_VERSION):
        _MIGRATIONS[format_version](record, read_centroid)
    record["format_version"] = FORMAT_VERSION


def _migrate_format_1(record: Record, read_centroid: CentroidReader) -> None:
    record["run_id"] = hashlib.sha256(str(record["saved"]).encode(errors="replace")).hexdigest()[:32]
    record.update(anatomy_segments=[], landmarks={}, measurements={}, calipers={}, series=None, prior=None)
    for candidate in record["candidates"]:
        lobe = Lobe(candidate["lobe"])
        candidate.update(side=lobe.side, location=lobe.phrase, centroid_lps=list(read_centroid(candidate["id"])))
    if record["pet"]:
        for lesion in record["pet"]["lesions"]:
            _migrate_lesion(lesion)
        record["pet"]["reports_proposals"] = False
        record["kinds"].append(UPTAKE_LABEL)
        record["prior"] = record["pet"]["prior"]
    for prior_lesion in record["prior"]["lesions"] if record["prior"] else ():
        _migrate_lesion(prior_lesion["lesion"])
        prior_lesion["mapped_centroid_lps"] = prior_lesion["lesion"]["centre"]
        prior_lesion["is_covered"] = prior_lesion["suv_now"] is not None
        prior_lesion["is_confident"] = prior_lesion["lesion"]["standing"] == "accepted"
    if record["prior"]:
        record["prior"]["searched_labels"] = [UPTAKE_LABEL]
    if record["root"]:
        record["kinds"] = []  # format 1 did not analyze the lungs together with an aortic root


def _migrate_lesion(lesion: Record) -> None:
    lesion["source"] = "reader" if lesion["name"] else "model"  # only a supplied lesion has a name
    lesion["sizes"] = {
        "volume_ml": lesion["uptake"]["volume_ml"],
        "long_axis_mm": lesion["uptake"]["long_axis_mm"],
        "longest_mm": lesion["uptake"]["long_axis_mm"],
        "mean_hu": None,
        "solid_ml": 0,
        "thickness_mm": None,
    }


_MIGRATIONS = {1: _migrate_format_1}
