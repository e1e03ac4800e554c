"""Maps TotalSegmentator's classes to the location vocabulary and to the segments of `anatomy.seg.nrrd`."""

import re

from EviGroundLib.language.locations import get_location_hierarchy

# The keys are class names without their side and number. A class that is not listed has the name of its location.
_LOCATION_BY_CLASS = {
    "vertebrae C": "cervical spine",
    "vertebrae T": "thoracic spine",
    "vertebrae L": "lumbar spine",
    "vertebrae S": "sacrum",
    "rib": "ribs",
    "clavicula": "clavicle",
    "hip": "pelvic bone",
    "kidney cyst": "kidney",
    "iliopsoas": "iliopsoas muscle",
    "autochthon": "paraspinal muscles",
    "gluteus maximus": "gluteal region",
    "gluteus medius": "gluteal region",
    "gluteus minimus": "gluteal region",
}
# These classes include the rectum and the mandible, which are separate locations.
_OVERINCLUSIVE_CLASSES = ("colon", "skull")
# Its aorta is undivided and its heart lacks the pericardium, so neither corresponds to a segment.
_SEGMENT_ID_BY_CLASS_PATTERN = {
    "trachea": "trachea",
    "esophagus": "esophagus",
    "thyroid_gland": "thyroid",
    "spinal_cord": "spinal_cord",
    r"vertebrae_[CTL]\d+": "spine",
    "sternum": "sternum",
    r"rib_left_\d+": "ribs_left",
    r"rib_right_\d+": "ribs_right",
    "liver": "liver",
    "spleen": "spleen",
    "kidney_left": "kidney_left",
    "kidney_right": "kidney_right",
}


def get_segment_id(class_name: str) -> str | None:
    """Return the anatomy segment that a class is part of, or None."""
    for pattern, segment_id in _SEGMENT_ID_BY_CLASS_PATTERN.items():
        if re.fullmatch(pattern, class_name):
            return segment_id
    return None


def get_location_name(class_name: str) -> str | None:
    """Return the location of a class, or None if a lesion inside it may belong elsewhere, as in a vessel."""
    sides = re.findall("left|right", class_name)
    base_name = re.sub(r"_(left|right)|_?\d+", "", class_name).replace("_", " ")
    if base_name in _OVERINCLUSIVE_CLASSES:
        return None
    location_name = " ".join([*sides, _LOCATION_BY_CLASS.get(base_name, base_name)])
    return location_name if location_name in get_location_hierarchy() else None
