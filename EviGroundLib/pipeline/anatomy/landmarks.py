"""Points for the locations that have no segment, derived from the structures around them.

Offsets are typical adult distances in LPS millimeters: to the left, to the back, and toward the head.
"""

from collections.abc import Iterator

import numpy as np

from EviGroundLib.core.measurements import Point
from EviGroundLib.imaging import Array
from EviGroundLib.pipeline.anatomy.body import Body
from EviGroundLib.pipeline.anatomy.vertebrae import locate_vertebrae

Landmarks = Iterator[tuple[str, Array]]

SIDE_SIGNS = {"right": -1, "left": 1}
MIN_STRUCTURE_ML = 3

CARINA_OFFSETS_MM = {
    "carina": (0, 0, 0),
    "right main bronchus": (-14, 0, -4),
    "left main bronchus": (20, 2, -10),
    "subcarinal region": (-2, 2, -18),
    "right paratracheal region": (-10, -16, 20),
    "left paratracheal region": (12, -2, 10),
    "aortopulmonary window": (26, -10, 8),
    "mediastinum": (0, -14, 8),
    "right hilum": (-38, -10, -24),
    "left hilum": (42, 2, -16),
    "right pulmonary artery": (-18, -18, -22),
    "left pulmonary artery": (36, -2, -2),
}
# From the inferior end of the ascending aorta.
AORTIC_ROOT_OFFSETS_MM = {
    "aortic root": (0, 0, 6),
    "aortic valve": (2, 0, -2),
    "aortic annulus": (5, 0, -8),
    "left ventricular outflow tract": (11, 0, -15),
    "mitral valve": (28, 22, -20),
    "left coronary artery": (20, 10, 14),
    "coronary arteries": (28, 4, 14),
    "right coronary artery": (-6, -22, 6),
}
AUXILIARY_LOCATIONS = {
    "superior_vena_cava": "superior vena cava",
    "abdominal_aorta": "abdominal aorta",
    "stomach": "stomach",
    "gallbladder": "gallbladder",
}


def locate_landmarks(body: Body, carina_lps: Array | None) -> dict[str, Point]:
    """Return the landmarks that lie in the scanned field, by their name in the location vocabulary."""
    landmarks = dict(_locate_abdomen(body))
    if carina_lps is not None:
        landmarks |= {name: carina_lps + offset for name, offset in CARINA_OFFSETS_MM.items()}
    landmarks |= dict(_locate_mediastinum(body))
    for side in SIDE_SIGNS:
        landmarks |= {f"{side} {name}": point for name, point in _locate_chest_wall(body, side)}
    landmarks |= locate_vertebrae(body)
    for mask_name, name in AUXILIARY_LOCATIONS.items():
        if _is_present(body, mask_name):
            landmarks[name] = body.get_mask(mask_name).focus_point_lps
    return {name: tuple(point.round(1).tolist()) for name, point in landmarks.items() if body.is_scanned(point)}


def _is_present(body: Body, name: str) -> bool:
    return body.get_mask(name).volume_ml >= MIN_STRUCTURE_ML


def _get_center_at_level(points: Array, level_mm: float) -> Array:
    """Return the center of the axial section of `points` that is nearest to `level_mm`, moved to that level."""
    distances_mm = np.abs(points[:, 2] - level_mm)
    section = points[distances_mm <= distances_mm.min() + 3]
    return np.array([*section[:, :2].mean(axis=0), level_mm])


def _get_extreme_point(points: Array, direction: tuple[float, float, float]) -> Array:
    """Return the center of the 2% of `points` that lie farthest along `direction`."""
    projections = points @ direction
    return np.asarray(points[projections >= np.percentile(projections, 98)].mean(axis=0))


def _locate_mediastinum(body: Body) -> Landmarks:
    if _is_present(body, "ascending_aorta"):
        aorta = body.get_points("ascending_aorta")
        root = _get_center_at_level(aorta, aorta[:, 2].min() + 10)
        if body.is_scanned(root - (0, 0, 15)):
            yield from ((name, root + offset) for name, offset in AORTIC_ROOT_OFFSETS_MM.items())
        upper_section = aorta[aorta[:, 2] > aorta[:, 2].max() - 8]
        yield "anterior mediastinum", _get_extreme_point(upper_section, (0.4, -1, 0)) + np.array([4, -3, 0])
    if _is_present(body, "aortic_arch"):
        yield (
            "great vessels",
            _get_extreme_point(body.get_points("aortic_arch"), (-0.3, -0.3, 1)) + np.array([0, 0, 10]),
        )
    if _is_present(body, "heart"):
        heart = body.get_points("heart")
        yield "pericardium", _get_extreme_point(heart, (0, -1, -0.2))
        yield "inferior vena cava", _get_extreme_point(heart, (-0.8, 0.8, -1)) + np.array([0, 4, -8])
        if _is_present(body, "esophagus"):
            yield (
                "posterior mediastinum",
                _get_center_at_level(body.get_points("esophagus"), heart[:, 2].mean()) + np.array([-5, 8, 0]),
            )
    if _is_present(body, "esophagus"):
        yield "gastroesophageal junction", _get_extreme_point(body.get_points("esophagus"), (0, 0, -1))


def _locate_abdomen(body: Body) -> Landmarks:
    """Locate the retroperitoneal organs from the spine, at their typical distance below the posterior sulci."""
    lungs = np.vstack([body.get_points("hemithorax_right"), body.get_points("hemithorax_left")])
    if _is_present(body, "spinal_cord") and len(lungs):
        cord = body.get_points("spinal_cord")
        for side, sign in SIDE_SIGNS.items():
            level_mm = np.percentile(lungs[:, 2], 0.2) - 8
            if _is_present(body, f"kidney_{side}"):
                level_mm = body.get_points(f"kidney_{side}")[:, 2].max() + (6 if side == "right" else -6)
            yield f"{side} adrenal gland", _get_center_at_level(cord, level_mm) + np.array([sign * 30, -46, 0])
        canal = _get_center_at_level(cord, level_mm - 8)
        yield "pancreas", canal + np.array([20, -90, 0])
        yield "para-aortic region", canal + np.array([20, -48, 0])
        yield "upper abdomen", _get_center_at_level(cord, np.percentile(lungs[:, 2], 2)) + np.array([0, -80, 0])
        if _is_present(body, "liver"):
            porta_hepatis = _get_center_at_level(cord, body.get_points("liver")[:, 2].max() - 85) + np.array(
                [-42, -90, 0]
            )
            yield "porta hepatis", porta_hepatis
            yield "gallbladder", porta_hepatis + np.array([-22, -22, -22])


def _locate_chest_wall(body: Body, side: str) -> Landmarks:
    sign = SIDE_SIGNS[side]
    if not _is_present(body, f"hemithorax_{side}"):
        return
    lung = body.get_points(f"hemithorax_{side}")
    base_mm, apex_mm = np.percentile(lung[:, 2], (0.2, 100))
    center = lung.mean(axis=0)

    def get_section(height_fraction: float) -> Array:
        distances_mm = np.abs(lung[:, 2] - base_mm - height_fraction * (apex_mm - base_mm))
        return np.asarray(lung[distances_mm <= distances_mm.min() + 3])

    dome = lung[np.linalg.norm(lung[:, :2] - center[:2], axis=1) < 15]
    if len(dome):
        yield "diaphragm", _get_extreme_point(dome, (0, 0, -1))
    yield "chest wall", _get_extreme_point(get_section(0.55), (sign, 0, 0)) + np.array([sign * 15, 0, 0])
    yield "breast", _get_extreme_point(get_section(0.45), (sign * 0.6, -1, 0)) + np.array([sign * 10, -24, 0])
    yield "axilla", _get_extreme_point(get_section(0.8), (sign, -0.25, 0)) + np.array([sign * 26, -10, 0])
    apex = _get_extreme_point(get_section(0.97), (0, -1, 0))
    yield "supraclavicular region", apex + np.array([sign * 8, -16, 6])
    yield "shoulder", apex + np.array([sign * 100, 15, 0])
    if _is_present(body, "sternum"):
        sternum = body.get_points("sternum")
        yield (
            "internal mammary region",
            _get_center_at_level(sternum, np.percentile(sternum[:, 2], 45)) + np.array([sign * 26, 9, 0]),
        )
    for mask_name, name in (("clavicles", "clavicle"), ("scapulae", "scapula")):
        bone = body.get_points(mask_name)
        bone = bone[sign * (bone[:, 0] - apex[0]) > -20]
        if len(bone):
            yield name, bone[np.linalg.norm(bone - bone.mean(axis=0), axis=1).argmin()]
