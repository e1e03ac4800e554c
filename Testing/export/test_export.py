"""Each export is read back without EviGround's readers, and compared in patient space."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from EviGroundLib import open_study, save_study, with_sentence
from EviGroundLib.cli import main
from EviGroundLib.evidence.interfaces import Anatomy, Detection, LabeledDetector, Models
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.pipeline.analysis import analyze_scan
from EviGroundLib.pipeline.editing import set_comment, set_decision
from EviGroundLib.pipeline.request import AnalysisRequest, create_scan_source
from EviGroundLib.pipeline.run import build_study
from EviGroundLib.study import Decision
from petct import SPOTS, pet_of, pet_study
from phantoms import CENTRES, Phantom, ball, nodule, write_dicom

REPORT = "Left lung mass.\n\n=SUM(1) and a 10 mm RUL nodule.\n\nLeft effusion."


class ResampledModels:
    """The phantom's models, for the same patient on another grid."""

    def __init__(self, chest):
        self.chest = chest

    def label(self, scan):
        anatomy = self.chest.label(None)
        return Anatomy({lobe: mask.resample_to(scan.grid) for lobe, mask in anatomy.lobes.items()}, anatomy.territory)

    def detect(self, scan, anatomy):
        return [Detection(d.kind, d.mask.resample_to(scan.grid), d.score) for d in self.chest.detections]


def save_phantom_study(chest, path):
    scan = read_ct(path)
    model = ResampledModels(chest)
    reference = Segment("x", "größere mass", ball(CENTRES["LLL"], 40).resample_to(scan.grid))
    request = AnalysisRequest(
        scan=scan, scan_source=create_scan_source(scan, path), report=REPORT, references=(reference,)
    )
    result = analyze_scan(request, Models(model, (LabeledDetector(model),), {}))
    save_study(build_study(request, result), path.parent / "case")
    return path.parent / "case"


@pytest.fixture
def reoriented_scan(chest):
    return Volume.from_itk(sitk.DICOMOrient(chest.scan.to_itk(), "RPI"))


@pytest.fixture
def directory(chest, reoriented_scan, tmp_path):
    write_volume_file(reoriented_scan, tmp_path / "ct.nii.gz")
    return save_phantom_study(chest, tmp_path / "ct.nii.gz")


def run_export(directory, kind, *options):
    assert main(["export", str(directory), "--format", kind, "-o", str(directory.parent / kind), *options]) == 0
    return directory.parent / kind


def round_points(points):
    return set(map(tuple, np.round(points).astype(int).tolist()))


def get_mask_points(mask):
    return round_points(mask.cropped.grid.array_to_points(np.argwhere(mask.array)))


def get_nifti_points(array, affine):
    return round_points(nibabel.affines.apply_affine(affine, np.argwhere(array)) * (-1, -1, 1))


def get_seg_points(seg, number):
    shared, points = seg.SharedFunctionalGroupsSequence[0], []
    across, down = np.reshape(np.array(shared.PlaneOrientationSequence[0].ImageOrientationPatient, float), (2, 3))
    steps = np.array([down, across]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing, float)[:, None]
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        (identity,) = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        if identity.ReferencedSegmentNumber == number:
            points += list(np.argwhere(pixels) @ steps + np.array(frame.PlanePositionSequence[0].ImagePositionPatient))
    return round_points(points)


def test_nifti_mask_keeps_patient_coordinates(chest, directory):
    image = nibabel.load(run_export(directory, "nifti") / "F1.nii.gz")
    assert get_nifti_points(image.get_fdata(), image.affine) == get_mask_points(chest.detections[1].mask)


def test_rex_has_a_channel_for_each_sentence(chest, directory):
    path, ct = run_export(directory, "rex"), nibabel.load(directory.parent / "ct.nii.gz")
    (entry,) = json.loads((path / "dataset.json").read_text())["val"]
    image = nibabel.load(path / "segmentations" / entry["name"])
    assert (image.shape, image.affine.tolist()) == ((3, *ct.shape), np.eye(4).tolist())
    expected = [get_mask_points(chest.detections[1].mask), get_mask_points(chest.detections[0].mask), set()]
    assert [get_nifti_points(channel, ct.affine) for channel in image.get_fdata()] == expected
    assert (list(entry["pixels"].values()), entry["shape"]) == (list(map(len, expected)), list(ct.shape))
    own = read_segments(path / "segmentations" / entry["name"], read_ct(directory.parent / "ct.nii.gz").grid)
    assert [get_mask_points(segment.mask) for segment in own] == expected


def test_csv_keeps_text_as_text(directory):
    rows = list(csv.DictReader(run_export(directory, "csv").open(encoding="utf-8-sig")))
    assert (rows[0]["finding"], rows[0]["verdict"], rows[0]["reference"]) == ("F1", "found", "R1")
    assert (rows[1]["text"][:7], float(rows[1]["mean_hu"])) == ("'=SUM(1", 30)


def test_dicom_refers_to_the_source_series(chest, reoriented_scan, tmp_path):
    source = write_dicom(reoriented_scan, tmp_path / "series", FrameOfReferenceUID="1.2.4")
    path = run_export(save_phantom_study(chest, source), "dicom")
    seg, report = pydicom.dcmread(path / "segmentation.dcm"), pydicom.dcmread(path / "measurements.dcm")
    assert get_seg_points(seg, 1) == get_mask_points(chest.detections[1].mask)
    assert (seg.PatientName, seg.StudyInstanceUID, seg.FrameOfReferenceUID) == ("Phantom^Chest", "1.2.3", "1.2.4")
    kinds = [segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning for segment in seg.SegmentSequence]
    assert kinds[:3] == ["Mass", "Nodule", "Lesion"]
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    values = [float(element.value) for element in report.iterall() if element.keyword == "NumericValue"]
    assert values[:3] == pytest.approx([chest.detections[1].mask.volume_ml, 44, 30], rel=0.03)


def test_dicom_of_nifti_scan_includes_the_series(chest, directory):
    path = run_export(directory, "dicom", "--references")
    seg = pydicom.dcmread(path / "segmentation.dcm")
    assert seg.SegmentSequence[0].SegmentLabel == "größere mass"
    assert get_seg_points(seg, 1) == get_mask_points(ball(CENTRES["LLL"], 40))
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path / "ct")))
    assert np.array_equal(sitk.GetArrayFromImage(sitk.DICOMOrient(series, "LPS")), chest.scan.array)


def test_dicom_report_has_pet_measurements(chest, chest_file, tmp_path):
    study = pet_study(chest, "Avid right upper lobe nodule.", given=["lung"])
    save_study(study, tmp_path / "study", chest.scan, pet_of(SPOTS.values()))
    report = pydicom.dcmread(run_export(tmp_path / "study", "dicom") / "measurements.dcm")
    assert "44136-0" in {element.value for element in report.iterall() if element.keyword == "CodeValue"}
    groups = next(item for item in report.ContentSequence if item.ValueType == "CONTAINER").ContentSequence
    group = next(group for group in groups if "SUVbw" in str(group))
    numbers = [item for item in group.ContentSequence if item.ValueType == "NUM"]
    read = [(n.ConceptNameCodeSequence[0].CodeMeaning, float(n.MeasuredValueSequence[0].NumericValue)) for n in numbers]
    assert read[0] == ("Volume", pytest.approx(study.analysis.uptake_candidates[0].uptake.volume_ml, abs=1e-3))
    assert read[3:5] == [("SUVbw", 8)] * 2


def test_nonempty_output_directory_is_refused(directory, capsys):
    assert main(["export", str(directory), "--format", "nifti", "-o", str(directory.parent)]) == 2
    assert "new or empty directory" in capsys.readouterr().err


def tilt_scan(chest, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    axes = np.column_stack([(2, 0, 0), (0, 2 * cosine, 2 * sine), (0, 0, 2.5)])
    return chest.scan.resample_nearest(Grid.from_ijk_to_lps((80, 72, 120), axes, (-119, -69, -99 - 70 * sine)))


@pytest.mark.parametrize("degrees", [18, -18])
def test_nifti_of_tilted_series_keeps_position(chest, tmp_path, degrees):
    directory = save_phantom_study(chest, source := write_dicom(tilt_scan(chest, degrees), tmp_path / "series"))
    mass = chest.detections[1].mask.resample_to(read_ct(source).grid)
    image = nibabel.load(run_export(directory, "nifti") / "F1.nii.gz")
    points = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata())) * (-1, -1, 1)
    assert len(points) == mass.voxel_count
    assert points.mean(axis=0) == pytest.approx(mass.centroid_lps, abs=0.3)
    assert np.linalg.norm(points - CENTRES["LLL"], axis=1).max() < 25


@pytest.mark.parametrize(("slices", "is_rewritten"), [(None, False), ([*range(41), *range(43, 80, 3)], True)])
def test_dicom_of_a_tilted_series_keeps_every_voxel(chest, tmp_path, slices, is_rewritten):
    source = write_dicom(tilt_scan(chest, 18), tmp_path / "series", slices, FrameOfReferenceUID="1.2.4")
    path = run_export(save_phantom_study(chest, source), "dicom")
    seg, small = pydicom.dcmread(path / "segmentation.dcm"), chest.detections[0].mask.resample_to(read_ct(source).grid)
    assert len(points := get_seg_points(seg, 2)) == small.voxel_count
    assert np.mean([*points], axis=0) == pytest.approx(small.centroid_lps, abs=0.5)
    assert (seg.FrameOfReferenceUID, (path / "ct").exists()) == ("1.2.4", is_rewritten)


def test_dicom_accepts_invalid_anonymized_values(chest, tmp_path, recwarn):
    tags = {"PatientName": "ANON 1", "PatientBirthDate": "00000000", "PatientSex": "U", "StudyDate": "20200102"}
    directory = save_phantom_study(chest, write_dicom(chest.scan, tmp_path / "series", StudyTime="XXXXXX", **tags))
    recwarn.clear()
    seg = pydicom.dcmread(run_export(directory, "dicom") / "segmentation.dcm")
    assert [seg.get(name) for name in tags] == ["ANON 1", "", "", "20200102"]
    assert not [warning for warning in recwarn if warning.category is UserWarning]


def test_dicom_seg_states_the_spacing_of_the_scan(tmp_path):
    chest = Phantom(nodule("RUL", 3, shift=(1, 1, 0)), nodule("LLL", 3, shift=(1, 1, 0)))
    save_study(chest.study("A 3 mm RUL nodule. A 3 mm LLL nodule."), tmp_path / "study", chest.scan)
    seg = pydicom.dcmread(run_export(tmp_path / "study", "dicom") / "segmentation.dcm")
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert (seg.NumberOfFrames, measures.SpacingBetweenSlices, measures.SliceThickness) == (2, 2, 2)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy from dicom3tools")
def test_dicom_files_pass_the_validator(directory):
    path = run_export(directory, "dicom")
    for name in ("ct/0001.dcm", "segmentation.dcm", "measurements.dcm"):
        messages = subprocess.run(["dciodvfy", path / name], capture_output=True, text=True).stderr.splitlines()
        assert not [message for message in messages if message.startswith("Error")], name


@pytest.mark.parametrize("target", ["case/study.json", "case/reference.seg.nrrd", "ct.nii.gz"])
def test_export_never_overwrites_study_files_or_scan(directory, target):
    path = directory.parent / target
    content = path.read_bytes()
    assert main(["export", str(directory), "--format", "csv", "-o", str(path)]) == 2
    assert path.read_bytes() == content


def test_text_has_edits_and_confirmed_unreported_findings(directory):
    study = with_sentence(open_study(directory), "Right effusion.", 2)
    confirmed = study.unreported[0]
    save_study(set_decision(study, confirmed, Decision.CORRECT, "reader"), directory)
    expected = f"{REPORT.replace('Left effusion', 'Right effusion')}\n\nADDENDUM:\n{confirmed.text}\n"
    assert run_export(directory, "text").read_text() == expected


def test_nifti_of_several_studies_has_a_subdirectory_for_each(directory):
    shutil.copytree(directory, directory.with_name("second"))
    output_directory = directory.parent / "all"
    assert main(["export", str(directory.parent), "--format", "nifti", "-o", str(output_directory)]) == 0
    assert sorted(path.parent.name for path in output_directory.glob("*/F1.nii.gz")) == ["case", "second"]


@pytest.mark.parametrize("is_header_marked", [True, False])
@pytest.mark.parametrize("export_format", ["csv", "rex", "html", "nifti"])
def test_report_header_reaches_no_export(chest, chest_file, tmp_path, export_format, is_header_marked):
    study = chest.study("Patient name: Zyzzyva, Quill\nMRN: 7734901\nLeft lung mass.", path=chest_file)
    study = set_comment(study, study.sentences[0], "Checked", "reader")
    if not is_header_marked:  # as in a study of format 1
        study = replace(study, sentences=tuple(replace(sentence, section=None) for sentence in study.sentences))
    save_study(study, tmp_path / "study")
    path = run_export(tmp_path / "study", export_format)
    text = "".join(
        file.read_text("utf-8") for file in [path, *path.glob("*.json"), *path.glob("*.csv")] if file.is_file()
    )
    assert "mass" in text and "Zyzzyva" not in text and "7734901" not in text
