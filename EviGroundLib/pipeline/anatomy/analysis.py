"""Collects everything that is derived from the anatomy of a scan."""

from dataclasses import dataclass

from EviGroundLib.core.measurements import Caliper, Point
from EviGroundLib.evidence.interfaces import Anatomy, Detection
from EviGroundLib.imaging import Volume
from EviGroundLib.pipeline.anatomy import pleural_air
from EviGroundLib.pipeline.anatomy.airways import find_carina, measure_airway_lumen_mm
from EviGroundLib.pipeline.anatomy.attenuation import measure_attenuations
from EviGroundLib.pipeline.anatomy.body import Body
from EviGroundLib.pipeline.anatomy.calcium import measure_aortic_calcium, measure_coronary_calcium
from EviGroundLib.pipeline.anatomy.heart import measure_cardiothoracic_ratio
from EviGroundLib.pipeline.anatomy.landmarks import locate_landmarks
from EviGroundLib.pipeline.anatomy.vessels import VESSELS, measure_diameter


@dataclass(frozen=True)
class AnatomyAnalysis:
    measurements: dict[str, float | None]
    """None where a value cannot be measured on this scan."""
    calipers: dict[str, Caliper]
    landmarks: dict[str, Point]
    detections: tuple[Detection, ...]
    searched_labels: tuple[str, ...]


def analyze_anatomy(scan: Volume, anatomy: Anatomy) -> AnatomyAnalysis:
    """Measure the vessels, the heart, the airways, the liver and calcium, and locate the regions without a segment."""
    body = Body(scan, anatomy)
    measurements: dict[str, float | None] = {}
    calipers = {}
    for vessel in VESSELS:
        name = f"{vessel.segment_id}_mm"
        diameter = measure_diameter(scan, anatomy.segments, vessel)
        measurements[name] = round(diameter.length_mm, 1) if diameter else None
        if diameter:
            calipers[name] = diameter.caliper

    measurements["cardiothoracic_ratio"] = None
    heart_size = measure_cardiothoracic_ratio(body)
    if heart_size:
        ratio, calipers["cardiothoracic_ratio"] = heart_size
        measurements["cardiothoracic_ratio"] = round(ratio, 2)

    attenuations = measure_attenuations(body)
    measurements["liver_hu"] = attenuations.liver_hu
    measurements["spleen_hu"] = attenuations.spleen_hu
    measurements["blood_pool_hu"] = attenuations.blood_hu
    measurements["liver_steatosis_hu"] = attenuations.liver_steatosis_hu

    carina_lps = find_carina(body)
    measurements["airway_lumen_mm"] = measure_airway_lumen_mm(body, carina_lps)

    detections = []
    searched_labels = []
    for label, measure_calcium in (
        ("aortic_calcium", measure_aortic_calcium),
        ("coronary_calcium", measure_coronary_calcium),
    ):
        calcium = measure_calcium(body, attenuations)
        measurements[f"{label}_mm3"] = None
        if calcium:
            measurements[f"{label}_mm3"] = round(calcium.volume_mm3)
            searched_labels.append(label)
            if calcium.mask.voxel_count:
                detections.append(Detection(kind=label, mask=calcium.mask, score=1.0))

    air_pockets = pleural_air.detect_pneumothorax(body)
    if air_pockets is not None:
        detections += air_pockets
        searched_labels.append(pleural_air.LABEL)

    return AnatomyAnalysis(
        measurements=measurements,
        calipers=calipers,
        landmarks=locate_landmarks(body, carina_lps),
        detections=tuple(detections),
        searched_labels=tuple(searched_labels),
    )
