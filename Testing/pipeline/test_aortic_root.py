from dataclasses import replace

import numpy as np
import pytest

from EviGroundLib import inspect
from EviGroundLib.core.claims import AorticRootStructure
from EviGroundLib.evidence.interfaces import NoLungsError
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.models.tavr_vlm.synthetic import AorticRootPhantom, CalciumDeposit
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import assign_reference, set_reference_mask
from EviGroundLib.pipeline.request import AnalysisRequest, create_scan_source
from EviGroundLib.pipeline.run import build_study
from EviGroundLib.study.aortic_root import AorticRootInputs

EXPECTED_VERDICTS = {
    "The annulus measures 26 x 22 mm, with an area of 4.5 cm2 and a perimeter of 76 mm.": "found",
    "The annulus has a perimeter of 84 mm.": "mismatch",
    "The annulus is oval.": "not_checked",
    "Leaflet calcium of 270 mm3.": "found",
    "Leaflet calcium of 900 mm3.": "mismatch",
    "No leaflet calcification.": "mismatch",
    "LVOT calcification is present.": "not_found",
    "No LVOT calcification.": "found",
    "Left coronary height 8 mm.": "found",
    "Left coronary height 15 mm.": "mismatch",
    "Right coronary height 15 mm.": "not_checked",
    "No change in the leaflet calcification.": "found",
    "Negative for LVOT calcification.": "found",
    "High risk.": "not_checked",
}


class LunglessAnatomy:
    def label(self, scan):
        raise NoLungsError


@pytest.fixture(scope="module")
def study(chest):
    """A known root, with a mask of its clean outflow tract and none of its right coronary."""
    rng = np.random.default_rng(0)
    root = replace(
        AorticRootPhantom.sample(rng),
        semi_axes_mm=np.array([13, 11]),
        deposits={AorticRootStructure.LEAFLET_CALCIUM: [CalciumDeposit(np.array([5, 0, 7]), 4)]},
        coronary_heights_mm={AorticRootStructure.LEFT_CORONARY: 8, AorticRootStructure.RIGHT_CORONARY: 15},
    )
    scan, masks = root.render_scan(rng, 1)
    masks[AorticRootStructure.LVOT_CALCIUM] = masks.pop(AorticRootStructure.RIGHT_CORONARY)
    request = AnalysisRequest(
        scan=scan,
        scan_source=create_scan_source(scan, None),
        report="\n".join(EXPECTED_VERDICTS),
        references=tuple(Segment(structure, structure, mask) for structure, mask in masks.items()),
        aortic_root=AorticRootInputs(),
    )
    return build_study(request, analyze_scan(request, replace(chest.models, anatomy_segmenter=LunglessAnatomy())))


def get_verdicts(study):
    return {sentence.text: finding.verdict for sentence in study.sentences for finding in sentence.findings}


def test_stated_numbers_are_checked_against_reference_masks(study):
    assert get_verdicts(study) == EXPECTED_VERDICTS
    assert "Perimeter: 84 mm in the report" in study.sentences[1].findings[0].reason
    assert [study.sentences[index].findings[0].window.name for index in (0, 3)] == ["contrast", "calcium"]


def test_drawn_reference_changes_verdict(study):
    mask = study.get_reference_mask(study.sentences[6].findings[0])
    edited = set_reference_mask(study, study.sentences[10].findings[0], mask, "reader")
    assert get_verdicts(edited) == EXPECTED_VERDICTS | {"Right coronary height 15 mm.": "found"}


def test_unassigned_reference_withdraws_verdict(study):
    edited = assign_reference(study, study.sentences[8].findings[0], None, "reader")
    assert get_verdicts(edited) == EXPECTED_VERDICTS | {"Left coronary height 8 mm.": "not_checked"}


def test_lung_sentence_is_verified_beside_aortic_root(chest):
    request = replace(chest.request, report="The annulus is 25 mm. Left lung mass.", aortic_root=AorticRootInputs())
    study = build_study(request, analyze_scan(request, chest.models))
    assert list(get_verdicts(study).values()) == ["not_checked", "found"]


def test_real_aortic_root_is_verified_without_model(samples, tmp_path):
    directory = samples("ct_cropped.nii")
    text = "The annulus measures 26 x 21 mm. The annular perimeter is 90 mm."
    references = [directory / "annulus_proper.nii"]
    study = inspect(directory / "ct_cropped.nii", None, references, tmp_path / "study", text=text, aortic_root=True)
    assert list(get_verdicts(study).values()) == ["found", "mismatch"]
    assert not study.analysis.aortic_root.risk
