import math

import numpy as np
import pydicom
import pytest
from dicom_objects import write_small_series
from pydicom.uid import ImplicitVRLittleEndian, PositronEmissionTomographyImageStorage

from EviGroundLib import InputError
from EviGroundLib.imaging import Grid, Volume
from EviGroundLib.imaging.io.scans import read_ct, read_image_with_unit, read_pet
from EviGroundLib.imaging.io.segments import read_segments
from phantoms import write_dicom

GRID = Grid.from_ijk_to_lps((4, 6, 6), np.diag([4.0, 4.0, 4.0]), (0, 0, 0))
SUV = np.broadcast_to(np.array([0.2, 1, 1, 1, 4, 4]), GRID.shape)
F18 = 6586.2  # half-lives in seconds
GA68 = 4057.7
ZR89 = 282_280
AT_INJECTION = 350e6 / 80e3  # Bq/ml for an SUV of 1
RATIO_SQUARED = (80 / 180) ** 2
BMI = 80 / 1.8**2


def get_activity_after(seconds, half_life=F18):
    return AT_INJECTION * 0.5 ** (seconds / half_life)


def write_pet(directory, value_per_suv=None, tracer=None, private=None, **tags):
    """80 kg, 180 cm, 350 MBq at ten and a scan at eleven. A list holds a value for each slice, and None drops a tag."""
    value_per_suv = np.broadcast_to(value_per_suv or get_activity_after(3600), len(SUV))
    item = pydicom.Dataset()
    item.update(
        {"RadiopharmaceuticalStartTime": "100000", "RadionuclideTotalDose": 350e6, "RadionuclideHalfLife": F18}
        | (tracer or {})
    )
    tags = {
        "Modality": "PT",
        "SOPClassUID": PositronEmissionTomographyImageStorage,
        "RadiopharmaceuticalInformationSequence": pydicom.Sequence([item]),
        "Units": "BQML",
        "CorrectedImage": "ATTN\\DECY",
        "DecayCorrection": "START",
        "PatientWeight": 80,
        "PatientSize": 1.8,
        "SeriesDate": "20240302",
        "SeriesTime": "110000",
        "AcquisitionDate": "20240302",
        "AcquisitionTime": "110000",
        "ActualFrameDuration": 240_000,
    } | tags
    for path in write_dicom(Volume(SUV, GRID), directory).iterdir():
        image = pydicom.dcmread(path)
        slice_index = round(image.ImagePositionPatient[2] / 4)
        image.PixelData = (SUV[slice_index] * 1000 * (slice_index + 1)).round().astype(np.uint16).tobytes()
        image.RescaleIntercept, image.RescaleSlope = 0, f"{value_per_suv[slice_index] / 1000 / (slice_index + 1):.8g}"
        image.update({key: value[slice_index] if isinstance(value, list) else value for key, value in tags.items()})
        for tag, value in (private or {}).items():
            image.add_new(tag, "LO", value)
        image.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        image.save_as(path, enforce_file_format=True)
    return directory


def get_mean_frame_activity(start):
    return float(np.mean(get_activity_after(start + np.arange(0.5, 240))))


def create_lean_mass_tags(suv_type, sex, mass_kg):
    return {"value_per_suv": mass_kg / 80, "Units": "GML", "SUVType": suv_type, "PatientSex": sex}


BED_TIMES = ["110400", "110400", "110800", "110800"]
MEAN_COUNT_DELAY = F18 * math.log2(get_activity_after(0) / get_mean_frame_activity(0))
SERIES_VARIANTS = {
    "a slope for each slice": {},
    "SUV": {"value_per_suv": 1, "Units": "GML", "PatientWeight": None},
    "lean mass": create_lean_mass_tags("LBM", "M", 88 - 120 * RATIO_SQUARED),
    "lean mass by James": create_lean_mass_tags("LBMJAMES128", "F", 85.6 - 148 * RATIO_SQUARED),
    "lean mass by Janmahasatian": create_lean_mass_tags("LBMJANMA", "M", 9270 * 80 / (6680 + 216 * BMI)),
    "ideal weight of neither sex": create_lean_mass_tags("IBW", "O", (77.68 + 70.98) / 2),
    "surface area": {"value_per_suv": 19_964 / 80e3, "Units": "CM2ML", "SUVType": "BSA"},
    "counts with an SUV factor": {"value_per_suv": 2000, "Units": "CNTS", "private": {0x70531000: "0.0005"}},
    "counts with an activity factor": {
        "value_per_suv": get_activity_after(3600) / 2.5,
        "Units": "CNTS",
        "private": {0x70531000: "0.0", 0x70531009: "2.5"},
    },
    "MBq and grams": {"tracer": {"RadionuclideTotalDose": 350}, "PatientWeight": 80_000},
    "corrected to the injection": {"value_per_suv": AT_INJECTION, "DecayCorrection": "ADMIN"},
    "the first bed cut off": {"AcquisitionTime": BED_TIMES},
    "reprocessed": {
        "SeriesTime": "110600",
        "AcquisitionTime": BED_TIMES,
        "FrameReferenceTime": [round(1000 * (start + MEAN_COUNT_DELAY)) for start in (240, 240, 480, 480)],
    },
    "reprocessed next morning": {
        "SeriesDate": "20240303",
        "SeriesTime": "08",
        "FrameReferenceTime": round(1000 * MEAN_COUNT_DELAY),
    },
    "reprocessed by GE, whose reference time is the frame's start": {
        "Manufacturer": "GEMS",
        "SeriesTime": "1300",
        "AcquisitionTime": BED_TIMES,
        "FrameReferenceTime": [240_000, 240_000, 480_000, 480_000],
        "DecayFactor": [
            round(get_activity_after(0) / get_mean_frame_activity(start), 5) for start in (240, 240, 480, 480)
        ],
        "private": {0x0009100D: "-1"},
    },
    "a series time before the injection": {
        "Manufacturer": "Philips Medical Systems",
        "SeriesTime": "0930",
        "FrameReferenceTime": round(1000 * MEAN_COUNT_DELAY),
    },
    "GE's scan time": {"Manufacturer": "GE MEDICAL", "SeriesTime": "1300", "private": {0x0009100D: "20240302110000"}},
    "Siemens' scan time": {"Manufacturer": "Siemens", "SeriesTime": "1300", "private": {0x00711022: "20240302110000"}},
    "not corrected": {
        "value_per_suv": [get_mean_frame_activity(start) for start in (3840, 3840, 4080, 4080)],
        "DecayCorrection": "NONE",
        "AcquisitionTime": BED_TIMES,
    },
    "only a date and time, which was not shifted with the rest": {
        "tracer": {"RadiopharmaceuticalStartTime": None, "RadiopharmaceuticalStartDateTime": "20190708100000+0100"}
    },
    "midnight": {"tracer": {"RadiopharmaceuticalStartTime": "2330"}, "SeriesTime": "0030", "AcquisitionTime": "0030"},
    "a zeroed date and time": {"tracer": {"RadiopharmaceuticalStartDateTime": "19000101000000"}},
    "a zeroed time": {
        "tracer": {"RadiopharmaceuticalStartTime": "000000", "RadiopharmaceuticalStartDateTime": "20240302100000"}
    },
    "UTC beside a local time": {"tracer": {"RadiopharmaceuticalStartDateTime": "20240302090000+0000"}},
    "UTC with the scanner's zone": {
        "tracer": {"RadiopharmaceuticalStartTime": None, "RadiopharmaceuticalStartDateTime": "20240302150000+0000"},
        "TimezoneOffsetFromUTC": "-0500",
    },
    "a private scan time whose date was not shifted": {
        "value_per_suv": get_activity_after(73 * 3600, ZR89),
        "tracer": {"RadionuclideHalfLife": ZR89, "RadiopharmaceuticalStartDateTime": "20240228100000"},
        "Manufacturer": "Siemens",
        "private": {0x00711022: "20240304110000"},
    },
    "gallium": {"value_per_suv": get_activity_after(3600, GA68), "tracer": {"RadionuclideHalfLife": GA68}},
    "zirconium after three days": {
        "value_per_suv": get_activity_after(73 * 3600, ZR89),
        "tracer": {"RadionuclideHalfLife": ZR89, "RadiopharmaceuticalStartDateTime": "20240228100000"},
    },
}
FAULTS = {
    r"PatientWeight \(0010,1030\) is missing": {"PatientWeight": None},
    "PatientWeight .* is 0": {"PatientWeight": 0},
    "PatientSex .* is missing": {"Units": "GML", "SUVType": "LBM"},
    "RadionuclideTotalDose": {"tracer": {"RadionuclideTotalDose": None}},
    "RadiopharmaceuticalInformationSequence": {"RadiopharmaceuticalInformationSequence": None},
    "RadiopharmaceuticalStartTime .* is missing": {"tracer": {"RadiopharmaceuticalStartTime": None}},
    "RadiopharmaceuticalStartDateTime .* is missing": {"tracer": {"RadionuclideHalfLife": ZR89}},
    "-2.0 hours after": {"tracer": {"RadiopharmaceuticalStartTime": "130000"}},
    "FrameReferenceTime": {"SeriesTime": "120000"},
    r"counts.*\(7053,1000\)": {"Units": "CNTS"},
    "PatientWeight .* is 999": {"PatientWeight": 999},
    "PatientWeight .* is 1,": {"PatientWeight": 1},
    "PatientSize .* is 9.99": {"Units": "CM2ML", "PatientSize": 9.99},
    "RadionuclideTotalDose .* is 10, .*mCi": {"tracer": {"RadionuclideTotalDose": 10}},
    "RadionuclideTotalDose .* is 350000": {"tracer": {"RadionuclideTotalDose": 350_000}},
    "11.0 hours after": {"tracer": {"RadiopharmaceuticalStartTime": "000000"}},
    "exactly midnight": {"tracer": {"RadiopharmaceuticalStartTime": "00"}, "SeriesTime": "08", "AcquisitionTime": "08"},
    " 0.0 hours after": {"tracer": {"RadiopharmaceuticalStartTime": "110000"}},
    "gives 09:00, but .* gives 10:00": {"tracer": {"RadiopharmaceuticalStartDateTime": "20240302090000"}},
    "is in UTC": {
        "tracer": {"RadiopharmaceuticalStartTime": None, "RadiopharmaceuticalStartDateTime": "20240302090000+0000"}
    },
    "private scan time .* is 14:00": {"Manufacturer": "Siemens", "private": {0x00711022: "20240302140000"}},
    "private scan time .* is 10:30": {"Manufacturer": "GE", "private": {0x0009100D: "20240302103000"}},
    "Units .* is PROPCPS": {"Units": "PROPCPS"},
    "no attenuation correction": {"CorrectedImage": "DECY"},
}


@pytest.mark.parametrize("variant", SERIES_VARIANTS)
def test_each_series_variant_gives_the_same_suv(tmp_path, variant):
    pet, unit = read_image_with_unit(write_pet(tmp_path, **SERIES_VARIANTS[variant]))
    assert unit == "SUVbw"
    assert pet.array == pytest.approx(SUV, rel=2e-4)


@pytest.mark.parametrize("fault", FAULTS)
def test_read_pet_names_the_tag_that_makes_the_suv_unknown(tmp_path, fault):
    with pytest.raises(InputError, match=fault):
        read_pet(write_pet(tmp_path, **FAULTS[fault]))


@pytest.mark.parametrize(
    ("corrected_tags", "uncorrected_tags"),
    [
        ({}, {"CorrectedImage": "DECY"}),
        ({}, {"CorrectedImage": None}),
        ({"CorrectedImage": None}, {"CorrectedImage": "DECY"}),
        ({}, {"Units": "PROPCPS"}),
        ({}, {"SeriesDescription": "PET WB_NAC"}),
    ],
)
def test_read_pet_selects_the_corrected_series(tmp_path, corrected_tags, uncorrected_tags):
    write_pet(tmp_path / "corrected", **corrected_tags)
    write_pet(tmp_path / "uncorrected", value_per_suv=7000, **uncorrected_tags)
    assert read_pet(tmp_path).array == pytest.approx(SUV, rel=2e-4)


def test_an_exported_study_gives_its_ct_and_its_pet(tmp_path):
    write_pet(tmp_path / "pet")
    write_small_series(tmp_path / "ct", range(10))
    assert read_pet(tmp_path).array == pytest.approx(SUV, rel=2e-4)
    assert read_ct(tmp_path).grid.shape[0] == 10
    with pytest.raises(InputError, match="both CT and PET"):
        read_image_with_unit(tmp_path)


def test_public_reference_series_give_their_suv(samples):
    directories = sorted(samples("DRO_list.csv").glob("DRO_*/"))
    assert directories
    for directory in directories:
        pet = read_pet(directory / "PT")
        (segment,) = read_segments(directory / "RS", pet)
        quantiles = np.quantile(segment.mask.get_values(pet), [0, 0.5, 1])
        assert quantiles == pytest.approx([0.2, 1, 4], abs=0.025), directory.name
