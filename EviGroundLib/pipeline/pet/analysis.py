"""Adds the lesions of a PET to the analysis of its CT."""

from dataclasses import replace

from EviGroundLib.core.candidates import UPTAKE_LABEL, CandidateStatus
from EviGroundLib.evidence.interfaces import Models
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging.hotspots import propose_hotspots
from EviGroundLib.pipeline.pet.lesion_analyzer import LesionAnalyzer
from EviGroundLib.pipeline.pet.organ_guidance import LOCATION_BY_SEGMENT_ID
from EviGroundLib.pipeline.pet.physiological import measure_reference_suvs
from EviGroundLib.pipeline.pet.segmentations import LesionSegmentation, get_next_lesion_number
from EviGroundLib.pipeline.request import AnalysisRequest
from EviGroundLib.study.analysis import PetAnalysis, ScanAnalysis


def add_uptake_candidates(analysis: ScanAnalysis, request: AnalysisRequest, models: Models) -> ScanAnalysis:
    """Add the supplied lesions and the proposed hot spots. Return `analysis` unchanged if the request has no PET."""
    pet = request.pet
    if pet is None:
        return analysis
    assert models.lesion_model
    if models.organ_model:
        organs = models.organ_model.organs(request.scan)
    else:
        segments = analysis.anatomy_segments
        organs = {location: segments[key] for key, location in LOCATION_BY_SEGMENT_ID.items() if key in segments}

    tell(0.2, "Proposing hot spots")
    first_number = get_next_lesion_number(lesion.id for lesion in pet.lesions)
    hotspots = propose_hotspots(pet.volume, [lesion.pet_mask for lesion in pet.lesions])
    proposals = [
        LesionSegmentation.from_pet_mask(f"L{number}", mask, request.scan.grid)
        for number, mask in enumerate(hotspots, start=first_number)
    ]
    lesions = [*pet.lesions, *proposals]

    analyzer = LesionAnalyzer(request.scan, pet.volume, models.lesion_model, analysis.lobes, organs)
    candidates = []
    for index, lesion in enumerate(lesions):
        tell(0.3 + 0.7 * index / len(lesions), "Locating the lesions")
        status = CandidateStatus.ACCEPTED if index < len(pet.lesions) else CandidateStatus.PROPOSED
        candidates.append(replace(analyzer.describe(lesion.id, lesion.pet_mask, status), name=lesion.name))
    return replace(
        analysis,
        candidates=(*analysis.candidates, *candidates),
        masks=analysis.masks | {lesion.id: lesion.ct_mask for lesion in lesions},
        searched_labels=(*analysis.searched_labels, UPTAKE_LABEL),
        measurements=analysis.measurements | measure_reference_suvs(pet.volume, analysis.anatomy_segments),
        pet=PetAnalysis(
            grid=pet.volume.grid,
            masks={lesion.id: lesion.pet_mask for lesion in lesions},
            covered_regions=analyzer.find_covered_regions(),
            reports_proposals=not pet.lesions,
        ),
    )
