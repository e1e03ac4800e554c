import pytest

from EviGroundLib.core.claims import UPTAKE
from EviGroundLib.language import Assertion, read_report

# Invented, model-labelled text. A claim is "no" if it is negated, its location, and its SUV.
SENTENCES = {
    "FDG-avid 2.1 cm nodule in the right upper lobe (SUVmax 7.4).": ["right upper lobe 7.4"],
    "Hypermetabolic LLL mass with a maximum SUV of 12.": ["left lower lobe 12"],
    "A mass in the upper lobe of the left lung shows intense uptake, SUV max: 9,5.": ["left upper lobe 9.5"],
    "Left level IIa node, SUVmax=5.1, previously 8.3.": ["left neck (level II) region 5.1"],
    "Uptake in the right hilum has fallen from SUVmax 8.1 to 4.2.": ["right hilum 4.2"],
    "Subcarinal node (prior SUVmax 9.0), now SUVmax 3.3.": ["subcarinal region 3.3"],
    "Right hilar and paratracheal nodes, SUVmax 4.1 and 5.2, respectively.": [
        "right hilum 4.1",
        "right paratracheal region 5.2",
    ],
    "Avid lesions in segment VII of the liver (SUVmax 6) and the left adrenal (SUVmax 4.4).": [
        "right hepatic lobe 6",
        "left adrenal gland 4.4",
    ],
    "Two hepatic foci, SUVmax 5.0 and 7.5.": ["liver 5", "liver 7.5"],
    "Focal uptake in the L3 vertebral body, standardized uptake value 6.2.": ["lumbar spine 6.2"],
    "PSMA uptake in the left 7th rib.": ["left ribs"],
    "Increased uptake in the left femoral neck.": ["left femur"],
    "Hypermetabolic axillary nodes on the left.": ["left axilla"],
    "Bilateral hilar nodes are avid.": ["hilum"],
    "Avid mass in the left thigh abutting the femur, SUVmax 7.9.": ["left thigh 7.9"],
    "Station 4R node with uptake greater than the liver.": ["right paratracheal region"],
    "No abnormal uptake in the liver or spleen.": ["no liver", "no spleen"],
    "A 4 mm right lower lobe nodule without FDG uptake.": ["no right lower lobe"],
    "The left adrenal nodule is not FDG avid.": ["no left adrenal gland"],
    "Avid right upper lobe nodule without cavitation, SUVmax 3.0.": ["right upper lobe 3"],
    "Avid spleen, but no uptake in the bone marrow.": ["spleen", "no None"],
    "The uptake in the left axilla has resolved.": ["no left axilla"],
    "No significant change in the avid sternal lesion.": ["sternum"],
    "Physiologic uptake is seen in the brain, kidneys and bladder.": [],
    "Mediastinal blood pool SUVmean 1.8.": [],
    "Liver background SUVmax 2.9.": [],
    "History of an avid left lung nodule.": [],
    "There is no pleural effusion.": [],
    "Brown fat uptake in the supraclavicular regions.": [],
    "Splenic lesion, SUV max on image 142 is 11.2.": ["spleen 11.2"],
    "Splenic lesion (SUVmax 6.1, 3:87).": ["spleen 6.1"],
    "Splenic lesion with SUV > 2.5.": ["spleen"],
    "Splenic lesion, SUVlbm 4.2.": ["spleen"],
    "Splenic lesion; SUVmax 12.0 \u2192 6.1.": ["spleen 6.1"],
    "Splenic lesion, SUVmax decreased by 49% to 6.1.": ["spleen 6.1"],
    "The splenic lesion had an SUVmax of 12.0 on the prior study and now measures 6.1.": ["spleen 6.1"],
    "Splenic lesion, SUVmax 6.1, previously 2.0 cm with SUVmax 12.0.": ["spleen 6.1"],
    "Splenic lesion, SUVmax 6.1 (liver SUVmean 2.2, blood pool SUVmax 1.8).": ["spleen 6.1"],
    "Splenic lesion, SUVmax 3.5, below that of the liver (SUVmax 3.9).": ["spleen 3.5"],
    "Splenic lesion, SUVmax 9, previously 4, and a sternal one, SUVmax 6.": ["spleen 9", "sternum 6"],
    "Uptake in the right tonsil, above expected physiologic activity, SUVmax 9.": ["right palatine tonsil 9"],
    "R proximal femur, SUVmax 15.2 (prior 9.1).": ["right femur 15.2"],
    "Avid node in the axilla (left).": ["left axilla"],
    "Status post left lobectomy with an avid nodule in the right lower lobe.": ["right lower lobe"],
    "Right greater than left hilar uptake.": ["hilum"],
    "Nodules in the right upper and left lower lobes, SUVmax 9 and 2.8.": ["right upper lobe 9", "left lower lobe 2.8"],
    "Avid right level IIA and III nodes.": ["right neck (level II) region", "right neck (level III) region"],
    "Avid lesions in segments 4/8 and at L4/5.": ["left hepatic lobe", "right hepatic lobe", "lumbar spine"],
    "Avid left level I axillary node.": ["left axilla"],
    "Avid T2 N1 pleural-based tumour in segment 6 of the right lower lobe.": ["right lower lobe"],
    "The liver shows no focal uptake, and there is a splenic lesion, SUVmax 7.": ["no liver", "spleen 7"],
    "Hypermetabolic left thigh mass with a photopenic center.": ["left thigh"],
    "Previously seen uptake in the right iliac bone is no longer evident.": ["no right ilium"],
    "Complete metabolic response of the previously avid right hilar node.": ["no right hilum"],
    "Left lower lobe nodule with uptake similar to background.": ["no left lower lobe"],
    "Right hip lesion with 6.1 SUV max.": ["right hip 6.1"],
    "Hypermetabolic cervical mass, SUVmax 12.": ["uterus 12"],
    "Hypermetabolic left cervical mass, SUVmax 12.": ["left neck 12"],
    "Hypermetabolic cervical nodes.": ["neck"],
    "The metabolic tumor volume is 36 mL.": [],
    "The 3 cm left lower lobe mass was negative on PET.": ["no left lower lobe"],
    "Small right effusion without increased uptake.": ["no right pleura"],
    "No FDG-avid nodules.": ["no lung"],
    "Liver SUVmax 3.0.": [],
    "Liver: SUVmax 8 in segment 7.": ["right hepatic lobe 8"],
    "Lymph nodes: No abnormal uptake.": ["no None"],
    "Neck and chest: The hottest focus has an SUVmax of 8.": ["None 8"],
    "Normal PET/CT.": ["no None"],
    "A left lower lobe mass. It has an SUVmax of 7.": ["left lower lobe 7"],
    "HISTORY: Avid lung mass.\nFINDINGS:\nNeck:\nNo abnormal uptake.\nAbdomen: No avid lesion.": [
        "no neck",
        "no abdomen",
    ],
    "Neck: Hypermetabolic cervical mass.": ["neck"],
    "Abdomen/pelvis: Avid liver lesion, SUVmax 11. No other uptake.": ["liver 11", "no abdomen", "no pelvis"],
}


def format_claim(claim):
    negation = "no " if claim.assertion is Assertion.ABSENT else ""
    suv = f" {claim.suv:g}" if claim.suv else ""
    return f"{negation}{claim.location}{suv}"


@pytest.mark.parametrize("text", SENTENCES)
def test_read_report_gives_uptake_locations_and_suvs(text):
    claims = [claim for sentence in read_report(text) for claim in sentence.claims if claim.category == UPTAKE]
    assert [format_claim(claim) for claim in claims] == SENTENCES[text]
