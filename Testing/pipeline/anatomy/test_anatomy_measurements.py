"""Measurements on a geometric phantom whose true values are known."""

import numpy as np
import pytest

from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import Anatomy
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.language.locations import get_location
from EviGroundLib.pipeline.anatomy import analyze_anatomy, locate_segment
from EviGroundLib.pipeline.anatomy.vessels import Vessel, measure_diameter

GRID = Grid.create_axis_aligned(np.array([(-160, -100, -150), (160, 100, 150)]), (2, 2, 2))
POINTS = GRID.array_to_points(np.moveaxis(np.indices(GRID.shape), 0, -1)).astype(np.float32)


def create_ellipsoid(center, radii):
    return (((POINTS - np.float32(center)) / np.float32(radii)) ** 2).sum(axis=-1) <= 1


def create_tube(start, end, diameter):
    axis = np.subtract(end, start, dtype=np.float32)
    offsets = POINTS - np.float32(start)
    along = offsets @ axis / (axis @ axis)
    distances_squared = (offsets**2).sum(axis=-1) - along**2 * (axis @ axis)
    return (along >= 0) & (along <= 1) & (distances_squared <= diameter**2 / 4)


@pytest.fixture(scope="module")
def structures():
    return {
        "right_lung": create_ellipsoid((-95, 10, 20), (45, 65, 110)),
        "left_lung": create_ellipsoid((95, 10, 20), (45, 65, 110)),
        "heart": create_ellipsoid((0, -35, -40), (63, 45, 45)),
        "liver": create_ellipsoid((-60, 0, -120), (60, 50, 26)),
        "spleen": create_ellipsoid((90, 30, -120), (30, 25, 24)),
        "ascending_aorta": create_tube((-15, -35, -10), (-15, -35, 60), 34),
        "aortic_arch": create_tube((-15, -35, 72), (28, 45, 72), 26),
        "descending_aorta": create_tube((28, 45, -110), (28, 45, 60), 24),
        "pulmonary_trunk": create_tube((25, -60, 10), (25, -20, 40), 26),
        "spinal_cord": create_tube((0, 80, -148), (0, 80, 148), 14),
        "trachea": create_tube((-10, 12, 40), (-10, 12, 140), 18)
        | create_tube((-10, 12, 44), (-42, 12, 14), 14)
        | create_tube((-10, 12, 44), (36, 12, 14), 13),
    }


def analyze_phantom(structures, blood_hu=40, liver_hu=60, painted=(), box=None, auxiliary_masks=None):
    hu = np.full(GRID.shape, -60, np.int16)
    attenuations = {
        "right_lung": -850,
        "left_lung": -850,
        "trachea": -1000,
        "liver": liver_hu,
        "spleen": 48,
        "spinal_cord": 30,
    }
    for name, array in structures.items():
        hu[array] = attenuations.get(name, blood_hu)
    for array, value in painted:
        hu[array] = value
    scan = Volume(hu, GRID).crop(box or GRID.full_box)
    territory = Volume((structures["right_lung"] + 4 * structures["left_lung"]).astype(np.uint8), GRID)
    masks = {name: Mask.from_array(array, GRID).resample_to(scan.grid) for name, array in structures.items()}
    segments = {name: mask for name, mask in masks.items() if mask.voxel_count and "lung" not in name}
    return analyze_anatomy(
        scan, Anatomy(lobes={}, territory=territory, segments=segments, auxiliary_masks=auxiliary_masks or {})
    )


@pytest.fixture(scope="module")
def normal_analysis(structures):
    return analyze_phantom(structures)


def measure_phantom_vessel(vessel, segment=None):
    scan = Volume(np.where(vessel, 200, -90).astype(np.int16), GRID)
    segments = {"vessel": Mask.from_array(vessel if segment is None else segment, GRID)}
    return measure_diameter(scan, segments, Vessel("vessel"))


def test_measure_diameter_ignores_fat_inside_segment():
    vessel, segment = (create_tube((0, 0, -50), (0, 0, 50), diameter) for diameter in (30, 38))
    assert measure_phantom_vessel(vessel, segment).length_mm == pytest.approx(30, abs=1)


def test_analyze_anatomy_measures_known_values(normal_analysis):
    measurements = normal_analysis.measurements
    assert measurements["ascending_aorta_mm"] == pytest.approx(34, abs=1)
    assert measurements["descending_aorta_mm"] == pytest.approx(24, abs=1)
    assert measurements["pulmonary_trunk_mm"] == pytest.approx(26, abs=1)
    assert measurements["cardiothoracic_ratio"] == pytest.approx(126 / 280, abs=0.02)
    assert (measurements["liver_hu"], measurements["spleen_hu"]) == (60, 48)
    assert measurements["aortic_calcium_mm3"] == measurements["coronary_calcium_mm3"] == 0
    assert measurements["airway_lumen_mm"] == 9


@pytest.mark.parametrize("direction", [(0, 0, 1), (1, 0, 1), (1, 2, 1), (0, 1, 0)])
def test_measure_diameter_is_perpendicular_to_vessel(direction):
    axis = np.array(direction) / np.linalg.norm(direction)
    diameter = measure_phantom_vessel(create_tube(-50 * axis, 50 * axis, 44))
    chord = np.subtract(diameter.caliper.end_lps, diameter.caliper.start_lps)
    assert diameter.length_mm == pytest.approx(44, abs=1)
    assert np.linalg.norm(chord) == pytest.approx(diameter.length_mm)
    assert abs(chord @ axis) < 0.25 * diameter.length_mm


def test_measure_diameter_finds_focal_aneurysm():
    vessel = create_tube((0, 0, -100), (0, 0, 100), 24) | create_ellipsoid((0, 0, 40), (24, 24, 40))
    assert measure_phantom_vessel(vessel).length_mm == pytest.approx(48, abs=2)


def test_measure_diameter_rejects_flat_mask():
    assert measure_phantom_vessel(create_ellipsoid((0, 0, 0), (40, 8, 40))) is None


def test_contrast_prevents_excluding_calcium_and_steatosis(structures):
    measurements = analyze_phantom(structures, blood_hu=220, liver_hu=90).measurements
    assert measurements["liver_hu"] == 90
    assert measurements["liver_steatosis_hu"] is None
    assert measurements["aortic_calcium_mm3"] is None
    assert measurements["coronary_calcium_mm3"] is None


def test_fatty_liver_is_measured_despite_contrast(structures):
    assert analyze_phantom(structures, blood_hu=220, liver_hu=20).measurements["liver_steatosis_hu"] == 20


def test_calcium_is_assigned_to_aorta_and_coronary_arteries(structures):
    aortic_plaque = create_ellipsoid((38, 45, 0), (3, 4, 8))
    coronary_plaque = create_ellipsoid((30, -68, -30), (3, 3, 8))
    valve = create_ellipsoid((0, -35, -40), (6, 6, 6))
    analysis = analyze_phantom(structures, painted=[(aortic_plaque | coronary_plaque | valve, 500)])
    masks = {detection.kind: detection.mask for detection in analysis.detections}
    assert masks["aortic_calcium"].centroid_lps == pytest.approx((38, 45, 0), abs=2)
    assert masks["coronary_calcium"].centroid_lps == pytest.approx((30, -68, -30), abs=2)


def test_pacemaker_lead_is_not_coronary_calcium(structures):
    lead = create_tube((30, -68, -40), (30, -68, -20), 5)
    assert analyze_phantom(structures, painted=[(lead, 3000)]).measurements["coronary_calcium_mm3"] == 0


@pytest.mark.parametrize("center", [(-10, 12, 90), (-22, 12, 33), (12, 12, 30)])
def test_obstructed_airway_has_no_lumen_measurement(structures, center):
    tumor = create_ellipsoid(center, (11, 11, 11))
    assert analyze_phantom(structures, painted=[(tumor, 40)]).measurements["airway_lumen_mm"] is None


@pytest.mark.parametrize(
    ("has_air", "is_labeled", "expected_scores"), [(False, True, []), (True, False, [0.4]), (True, True, [0.9])]
)
def test_pneumothorax_needs_air_and_model_label(structures, has_air, is_labeled, expected_scores):
    crescent = structures["left_lung"] & (POINTS[..., 1] < -25)
    analysis = analyze_phantom(
        structures,
        painted=[(crescent & has_air, -1000)],
        auxiliary_masks={"pneumothorax": Mask.from_array(crescent & is_labeled, GRID)},
    )
    assert "pneumothorax" in analysis.searched_labels
    assert [detection.score for detection in analysis.detections] == expected_scores
    assert all(detection.mask.centroid_lps[0] > 0 for detection in analysis.detections)


def test_partial_field_gives_no_ratio_and_no_liver(structures):
    depth, height, width = GRID.shape
    analysis = analyze_phantom(structures, box=(slice(70, depth), slice(0, height), slice(0, width)))
    assert analysis.measurements["cardiothoracic_ratio"] is None
    assert analysis.measurements["liver_hu"] is None
    assert "pancreas" not in analysis.landmarks


def test_landmarks_have_published_names_and_correct_sides(normal_analysis):
    landmarks = normal_analysis.landmarks
    assert landmarks["carina"] == pytest.approx((-10, 12, 35), abs=6)
    assert all(get_location(name).name == name for name in landmarks)
    for name in ("hilum", "axilla", "breast", "adrenal gland", "diaphragm"):
        assert landmarks[f"right {name}"][0] < landmarks["carina"][0] < landmarks[f"left {name}"][0]
    assert landmarks["T2 vertebra"][2] > landmarks["T9 vertebra"][2]


def test_analyze_anatomy_without_segments_measures_nothing(structures):
    analysis = analyze_phantom({name: structures[name] for name in ("right_lung", "left_lung")})
    assert set(analysis.measurements.values()) == {None}
    assert analysis.searched_labels == ()


@pytest.mark.parametrize(
    ("lobe", "point_lps", "expected"),
    [
        (Lobe.RUL, (-95, 10, 110), "apical"),
        (Lobe.RUL, (-95, -35, 0), "anterior"),
        (Lobe.RML, (-125, 10, 20), "lateral"),
        (Lobe.RLL, (-95, 40, 90), "superior"),
        (Lobe.LLL, (128, 25, -30), "lateral_basal"),
        (Lobe.LUL, (105, -20, -60), "inferior_lingular"),
    ],
)
def test_locate_segment_uses_position_within_lobe(structures, lobe, point_lps, expected):
    lobes = {lobe: Mask.from_array(structures[f"{lobe.side}_lung"], GRID)}
    assert locate_segment(lobes, lobe, point_lps) == expected
