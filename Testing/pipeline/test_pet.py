import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from EviGroundLib import InputError, inspect, open_study, save_study, with_report, with_sentence
from EviGroundLib.cli import main
from EviGroundLib.core.candidates import CandidateStatus
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.imaging.registration import register_affine
from EviGroundLib.language.location_confidence import (
    assign_to_lobe,
    get_caption_guidance,
    get_display_window,
    get_likely_location,
    get_top_predictions,
    restrict_to_side,
)
from EviGroundLib.pipeline.lesion_editing import set_lesion_status
from EviGroundLib.pipeline.pet.editing import set_lesion_location
from EviGroundLib.pipeline.pet.organ_guidance import restrict_to_level
from EviGroundLib.pipeline.pet.physiological import measure_reference_suvs
from EviGroundLib.pipeline.pet.segmentations import build_lesion_segmentations
from EviGroundLib.study import open_pet
from petct import PET_GRID, SACRUM, SPOTS, THIGH, Scripted, pet_of, pet_study, write_pelvis
from phantoms import GRID, ball

NODE = "A lymph node is noted in the left neck (level Va) region, measuring 18 mm, with SUVmax 5.0."
VERDICTS = {
    "FDG-avid nodule in the right upper lobe, SUVmax 8.2.": ("found", "L1"),
    "FDG-avid nodule in the left upper lobe, SUVmax 8.2.": ("mismatch", "L1"),
    "FDG-avid nodule in the right upper lobe, SUVmax 15.": ("mismatch", "L1"),
    "Hypermetabolic left cervical node.": ("found", "L2"),
    "A lymph node is noted in the right neck (level Va) region.": ("mismatch", "L2"),
    "Avid left level II node, SUVmax 5.0.": ("mismatch", "L2"),
    "Focal uptake in T9.": ("found", "L3"),
    "Avid bilateral cervical nodes.": ("mismatch", "L2"),
    "Intense uptake in the left axilla.": ("not_found",),
    "Intense uptake in the prostate.": ("not_checked",),
    "No abnormal uptake in the neck.": ("mismatch", "L2"),
    "No avid mediastinal or hilar nodes.": ("found",),
    "No abnormal uptake in the skeleton.": ("mismatch", "L3"),
    "No abnormal uptake in the surgical bed.": ("not_checked", "L1", "L2", "L3", "L4"),
    "No significant uptake in the left lower lobe nodule (SUVmax 0.9).": ("found",),
    "Skin: No abnormal uptake.": ("not_checked", "L1", "L2", "L3", "L4"),
    "Musculoskeletal: No abnormal uptake.": ("mismatch", "L3"),
    "Lymph nodes: No abnormal uptake.": ("mismatch", "L2"),
    "Neck and chest: The hottest focus has an SUVmax of 8.": ("found", "L1"),
    "Avid mediastinal nodes.": ("not_found",),
    "Intense myocardial uptake.": ("found", "L5"),
    "There is a small right pleural effusion.": ("found", "C"),
}


@pytest.fixture(scope="module")
def study(chest):
    unrestricted = pet_study(chest)
    pet = replace(unrestricted.analysis.pet, covered_regions=("head and neck", "chest"))
    return replace(unrestricted, analysis=replace(unrestricted.analysis, pet=pet))


def find_sentence(study, lesion):
    return next(
        sentence
        for sentence in study.all_sentences
        if sentence.findings and sentence.findings[0].candidate_ids == (lesion,)
    )


@pytest.mark.parametrize(("first", "names", "window"), [(0.951, 1, "lung"), (0.95, 3, "soft tissue")])
def test_caption_guidance_has_one_location_only_above_threshold(first, names, window):
    predictions = get_top_predictions(
        {"right upper lobe": first, "right pleura": 0.03, "right ribs": 0.01, "heart": 0.005}
    )
    assert get_caption_guidance(predictions)[0] == ["right upper lobe", "right pleura", "right ribs"][:names]
    assert get_caption_guidance(predictions)[1].name == window


def test_split_probability_gives_parent_location_and_lung_window():
    confidences = {"left upper lobe": 0.3, "left lower lobe": 0.3, "left pleura": 0.4}
    assert get_display_window(confidences).name == "lung"
    assert get_likely_location(confidences)[0] == "chest"
    assert get_likely_location({"left upper lobe": 0.45, "left lower lobe": 0.45}) == ("left lung", 0.9)
    assert get_likely_location({"brain": 0.5, "left foot": 0.5}) == (None, 0)


def test_assign_to_lobe_takes_pleural_probability_inside_lung():
    confidences = {"left pleura": 0.6, "left upper lobe": 0.4}
    assert get_likely_location(assign_to_lobe(confidences, Lobe.LLL, (), lung_fraction=0.9))[0] == "left lower lobe"
    assert assign_to_lobe(confidences, Lobe.LLL, (), lung_fraction=0.5)["left pleura"] == 0.6


def test_restrict_to_side_moves_contralateral_probability():
    assert restrict_to_side({"left femur": 0.2, "right femur": 0.8}, Side.LEFT) == {"left femur": 1, "right femur": 0}


def test_generated_report_lists_lesions_by_region(study):
    assert f"Head and neck:\n{NODE}\n\nChest:\nA nodule is noted in the right upper lobe, measuring" in study.report
    assert "Skeleton:\nA focus of uptake is noted in the spine" in study.report
    assert "There are 3 lesions: 1 in the head and neck, 1 in the chest, 1 in the skeleton." in study.report
    windows = [find_sentence(study, name).findings[0].window.name for name in ("L1", "L2", "L3")]
    assert windows == ["lung", "soft tissue", "bone"]
    assert study.analysis.total_uptake.tlg == pytest.approx(
        sum(n.uptake.tlg for n in study.analysis.reported_uptake_candidates)
    )


def test_unreported_holds_proposals(study):
    (outside_ct,) = [sentence for sentence in study.unreported if sentence.findings[0].uptake]
    assert (outside_ct.findings[0].candidate_ids, outside_ct.findings[0].verdict) == (("L4",), "not_checked")


def test_generated_report_includes_ct_findings_without_uptake(study):
    assert {"ground_glass", "mass", "pleural_effusion"} <= {
        finding.claim.category for finding in study.findings() if finding.candidate_ids
    }
    assert all(sentence.findings[0].uptake for sentence in study.unreported)


def test_unreported_holds_ct_findings_that_a_report_omits(study):
    unreported = with_report(study, "A hypermetabolic nodule in the right upper lobe.").unreported
    categories = [sentence.findings[0].claim.category for sentence in unreported if not sentence.findings[0].uptake]
    assert sorted(categories) == ["ground_glass", "mass", "pleural_effusion"]


@pytest.mark.parametrize("sentence", VERDICTS)
def test_uptake_verdict(study, sentence):
    findings = with_report(study, sentence).sentences[0].findings
    finding = next((finding for finding in findings if finding.claim.category == "uptake"), findings[0])
    assert (
        finding.verdict,
        *(name.rstrip("0123456789") if name[0] == "C" else name for name in finding.candidate_ids),
    ) == VERDICTS[sentence]


def test_no_other_uptake_excludes_reported_lesions(study):
    report = "Avid left neck node. No other abnormal uptake in the neck."
    assert [sentence.findings[0].verdict for sentence in with_report(study, report).sentences] == ["found", "found"]


def test_negated_metastases_exclude_reported_tumor(chest):
    study = pet_study(chest, "Avid right lung nodule. No FDG-avid metastatic disease.", given=("lung",))
    negation = study.sentences[1].findings[0]
    assert negation.verdict == "not_checked"
    assert "L1" not in negation.candidate_ids


def test_negation_applies_to_its_own_side(study):
    findings = with_report(study, "Avid right lung nodule, no uptake in the left neck.").sentences[0].findings
    assert [(finding.verdict, finding.candidate_ids) for finding in findings if finding.uptake] == [
        ("found", ("L1",)),
        ("mismatch", ("L2",)),
    ]


def test_set_lesion_location_updates_sentence_and_window(study):
    changed = set_lesion_location(study, "L2", "left clavicle", "me")
    sentence = find_sentence(changed, "L2")
    assert sentence.text.startswith("A focus of uptake is noted in the left clavicle, measuring 18 mm")
    assert (sentence.findings[0].window.name, sentence.is_generated) == ("bone", True)
    with pytest.raises(InputError, match="not a location"):
        set_lesion_location(study, "L2", "somewhere", "me")


def test_set_lesion_status_updates_generated_sentences_only(study):
    assert "There are 4 lesions" in set_lesion_status(study, "L4", CandidateStatus.ACCEPTED, "me").report
    rejected = set_lesion_status(with_sentence(study, "No pleural effusion."), "L2", CandidateStatus.REJECTED, "me")
    assert "There are 2 lesions" in rejected.report
    assert "No pleural effusion." in rejected.report
    assert not any("L2" in finding.candidate_ids for finding in rejected.findings())


def test_rerun_keeps_lesion_reviews(chest, study):
    edited = set_lesion_status(
        set_lesion_location(study, "L2", "left clavicle", "me"), "L3", CandidateStatus.REJECTED, "me"
    )
    analysis = pet_study(chest, earlier=edited).analysis
    assert analysis.get_candidate("L2").location == "left clavicle"
    assert analysis.get_candidate("L3").status == "rejected"


def test_caption_gets_measurements_or_is_dropped_for_wrong_side(chest):
    class Captioning(Scripted):
        def caption(self, ct, pet, mask, guesses):
            return "A spiculated nodule is seen in the right upper lobe."

    study = pet_study(chest, model=Captioning())
    assert find_sentence(study, "L1").text.endswith("seen in the right upper lobe, measuring 19 mm, with SUVmax 8.0.")
    assert find_sentence(study, "L2").text == NODE


def test_single_segment_is_split_and_subvoxel_lesion_is_kept():
    both = Mask.union([ball(SPOTS[name][0], 18, PET_GRID) for name in ("lung", "node")])
    assert len(build_lesion_segmentations([Segment("a", "a", both)], [], GRID)) == 2
    tiny = Segment("a", "a", ball((1, 1, 1), 2))
    assert (
        build_lesion_segmentations([replace(tiny, mask=Mask.empty(PET_GRID))], [tiny], GRID)[0].pet_mask.voxel_count
        == 1
    )


def test_saved_study_keeps_lesions_and_pet(chest, study, tmp_path):
    pet = pet_of(SPOTS.values())
    save_study(set_lesion_location(study, "L4", "right upper arm", "me"), tmp_path / "study", chest.scan, pet)
    opened = open_study(tmp_path / "study")
    assert np.array_equal(open_pet(opened).array, pet.array)
    assert opened.analysis.get_display_mask(("L4",)).centroid_lps == pytest.approx(SPOTS["beyond"][0], abs=2)
    assert with_report(opened, "Avid right arm lesion, SUVmax 12.").sentences[0].findings[0].verdict == "found"


@pytest.fixture(scope="module")
def pelvis(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pelvis")
    ct, pet, lesions = write_pelvis(directory)
    assert not main(["inspect", str(ct), "--pet", str(pet), "--lesions", str(lesions), "-o", str(directory / "study")])
    return directory


def test_bundled_model_locates_lesions_without_lungs(pelvis):
    record = json.loads((pelvis / "study" / "study.json").read_text())
    assert "in the left thigh" in record["sentences"][0]["text"]
    assert record["sentences"][0]["findings"][0]["uptake"]["suv_max"] == 8
    assert record["pet"]["lesions"][1]["guesses"][0]["location"] == "sacrum"
    assert record["unreported"][0]["findings"][0]["window"]["name"] == "bone"
    assert [len(lesion["guesses"]) for lesion in record["pet"]["lesions"]] == [5, 5]
    assert "chest" not in record["pet"]["in_view"]


def test_figure_shows_fusion_and_projection(pelvis):
    assert not main(["figure", str(pelvis / "study"), "-o", str(pelvis / "a.png"), "--dpi", "60"])
    red, _, blue = np.asarray(Image.open(pelvis / "a.png").convert("RGB"), int).transpose(2, 0, 1)
    ct, fusion, projection = np.array_split((red > blue + 40)[12:140], 3, axis=1)
    assert (ct.any(), fusion.any(), projection.any()) == (False, True, True)


def test_shifted_prior_gives_new_resolved_and_increased(pelvis, tmp_path):
    gone, shift = (-70, -65, -380), (20, -30, 400)
    ct, pet, lesions = write_pelvis(tmp_path, [(THIGH, 4), (gone, 7)], shift, slice(45, 200))
    prior = inspect(ct, pet=pet, lesions=lesions)
    save_study(set_lesion_status(prior, "L2", CandidateStatus.ACCEPTED, "me"), tmp_path / "prior")
    study = inspect(pelvis / "ct.nii", pet=pelvis / "pet.nii", lesions=pelvis / "lesions.nii", prior=tmp_path / "prior")
    report = set_lesion_status(study, "L2", CandidateStatus.ACCEPTED, "me").report
    assert "with SUVmax 8.0, up from 4.0." in report
    assert "with SUVmax 6.0, new since the prior study." in report
    assert "Against the prior study: 1 new, 1 increased, 1 resolved." in report
    moved = (register_affine(read_ct(pelvis / "ct.nii"), read_ct(ct)) @ np.append(SACRUM, 1))[:3]
    assert moved == pytest.approx(np.add(SACRUM, shift), abs=3)


def test_lesion_proposed_in_prior_is_not_new(pelvis, tmp_path):
    ct, pet, _ = write_pelvis(tmp_path, [(THIGH, 5), (SACRUM, 7)])
    inspect(ct, pet=pet, output=tmp_path / "prior")
    study = inspect(pelvis / "ct.nii", pet=pelvis / "pet.nii", lesions=pelvis / "lesions.nii", prior=tmp_path / "prior")
    assert "with SUVmax 8.0, up from 5.0." in study.report


def test_registration_refuses_different_body_parts(chest, pelvis):
    with pytest.raises(InputError, match="cannot be aligned"):
        register_affine(read_ct(pelvis / "ct.nii"), chest.scan)


def test_registration_refuses_excessive_stretch(pelvis):
    ct = read_ct(pelvis / "ct.nii")
    squeezed = Volume(ct.array, Grid(ct.grid.shape, np.diag([1, 0.68, 1, 1]) @ ct.grid.array_to_lps))
    with pytest.raises(InputError, match="cannot be aligned"):
        register_affine(squeezed, ct)


def test_inspect_refuses_lesions_without_pet_and_disjoint_pet(chest_file, pelvis, tmp_path):
    with pytest.raises(InputError, match="belongs to a PET"):
        inspect(chest_file, lesions=pelvis / "lesions.nii")
    with pytest.raises(InputError, match="do not overlap"):
        inspect(chest_file, pet=write_pelvis(tmp_path, shift=(0, 0, -900))[1])


def test_report_without_lesion_mask_lists_abnormal_proposals_only(chest):
    study = pet_study(chest, given=())
    assert "There are 3 lesions" in study.report
    assert "heart" not in study.report
    assert "Uptake beyond the field of the CT is not assessed." in study.report
    assert [lesion.location for lesion in study.analysis.uptake_candidates if lesion.is_physiological] == ["heart"]


def test_rerun_with_new_lesion_mask_replaces_unreviewed_lesions(chest):
    edited = set_lesion_location(pet_study(chest, given=("lung", "node")), "L2", "left clavicle", "me")
    lesions = pet_study(chest, given=("spine",), earlier=edited).analysis.reported_uptake_candidates
    assert sorted(lesion.location for lesion in lesions) == ["left clavicle", "spine"]


def test_restrict_to_level_excludes_pelvis_beside_the_lungs(chest):
    confidences = {"urinary bladder": 0.6, "stomach": 0.4}
    assert restrict_to_level(confidences, -100, chest.analysis.lobes) == {"urinary bladder": 0, "stomach": 1}
    assert restrict_to_level(confidences, -350, chest.analysis.lobes) == confidences


def test_reference_suvs_ignore_a_lesion_in_the_liver():
    liver, aorta = ball((-50, 0, -40), 70), ball((40, 0, 40), 26)
    suv = np.where(liver.resample_to(PET_GRID).within(), 2.4, 1.6).astype(np.float32)
    suv[ball((-50, 0, -40), 12, PET_GRID).within()] = 9
    suvs = measure_reference_suvs(Volume(suv, PET_GRID), {"liver": liver, "descending_aorta": aorta})
    assert suvs == pytest.approx({"liver_suv": 2.4, "blood_pool_suv": 1.6})
