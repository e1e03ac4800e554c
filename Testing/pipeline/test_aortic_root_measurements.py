import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import ellipe

from EviGroundLib.cli import main
from EviGroundLib.core.claims import AorticRootStructure, Quantity
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.aortic_root import measure_annulus, segment_calcium
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.tavr_vlm.synthetic import AorticRootPhantom
from EviGroundLib.study.aortic_root_measurements import measure_structure

THICK_SLICES = Grid.create_axis_aligned(np.array([[-18] * 3, [18] * 3]), (2, 0.7, 0.7))


@pytest.mark.parametrize("tilt", [0, 15, 30, 45, 60, 90, 135])
def test_measure_structure_is_within_three_percent_at_any_tilt(tilt):
    rng = np.random.default_rng(tilt)
    rotation = Rotation.from_euler("ZXZ", [rng.uniform(0, 360), tilt, rng.uniform(0, 360)], degrees=True)
    root = replace(AorticRootPhantom.sample(rng), rotation=rotation, offset_lps=rng.uniform(-1, 1, 3))
    scan, masks = root.render_scan(rng, spacing_mm=0.6)
    assert masks.keys() == root.expected_measurements.keys()
    for structure, expected in root.expected_measurements.items():
        # A height runs between two masks' edges, and an edge that lies along the grid is known only to a voxel.
        limit = {"abs": 0.6} if Quantity.HEIGHT in expected else {"rel": 0.03}
        assert measure_structure(structure, masks, segment_calcium(scan)) == pytest.approx(expected, **limit)


def test_coronary_height_has_subvoxel_accuracy():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        root = replace(AorticRootPhantom.sample(rng), rotation=Rotation.random(rng=rng))
        scan, masks = root.render_scan(rng)
        for structure, height in root.coronary_heights_mm.items():
            errors.append(measure_structure(structure, masks, segment_calcium(scan))[Quantity.HEIGHT] - height)
    assert abs(np.mean(errors)) < 0.15  # the lowest voxel lies too high, by about 0.35 mm


def get_rotated_coordinates(seed):
    points = THICK_SLICES.array_to_points(np.moveaxis(np.indices(THICK_SLICES.shape), 0, 3))
    u, v, w = np.moveaxis(points @ Rotation.random(rng=seed).as_matrix(), 3, 0)
    return np.hypot(u / 14, v / 11), np.abs(w)


@pytest.mark.parametrize("seed", range(5))
def test_measure_annulus_on_thick_slices(seed):
    radial, height = get_rotated_coordinates(seed)
    annulus = measure_annulus(Mask.from_array((radial < 1) & (height < 1), THICK_SLICES))
    expected = [np.pi * 14 * 11, 4 * 14 * ellipe(1 - (11 / 14) ** 2)]
    assert [annulus.area_mm2, annulus.perimeter_mm] == pytest.approx(expected, rel=0.03)
    assert [annulus.long_mm, annulus.short_mm] == pytest.approx([28, 22], abs=1)  # half a slice


def test_measure_annulus_rejects_other_shapes():
    radial, height = get_rotated_coordinates(0)
    for shape, cause in (
        ((radial < 1) & (height < 9), "not a flat disc"),
        ((radial < 0.1) & (height < 0.5), "not a flat disc"),
        ((abs(radial - 1) < 0.1) & (height < 1), "a ring"),
    ):
        with pytest.raises(InputError, match=cause):
            measure_annulus(Mask.from_array(shape, THICK_SLICES))


def test_measure_command_lists_unrecognized_masks(tmp_path, capsys):
    rng = np.random.default_rng(0)
    scan, masks = AorticRootPhantom.sample(rng).render_scan(rng)
    ct, annulus, other = (tmp_path / f"{name}.nrrd" for name in ("ct", "annulus", "calc"))
    write_volume_file(scan, ct)
    write_volume_file(Volume(masks[AorticRootStructure.ANNULUS].within().astype(np.uint8), scan.grid), annulus)
    shutil.copy(annulus, other)
    assert main(["tavr", "measure", str(ct), str(annulus), str(other)]) == 0
    assert "Not measured: calc." in capsys.readouterr().err


def test_real_annulus_agrees_with_totalsegmentator(samples, capsys):
    cardiac = samples("ct_cropped.nii")
    assert (
        main(["tavr", "measure", str(cardiac / "ct_cropped.nii"), str(cardiac / "annulus_proper.nii"), "--json"]) == 0
    )
    numbers = {row["quantity"]: row["value"] for row in json.loads(capsys.readouterr().out)}
    # The mask's own central section, counted in steps of 0.25 mm, has 440 mm².
    assert numbers[Quantity.AREA] == pytest.approx(440, rel=0.03)
    assert [numbers[q] for q in ("long diameter", "short diameter", "area")] == pytest.approx([27, 23, 490], rel=0.12)
    assert main(["tavr", "measure", str(cardiac / "ct_cropped.nii"), str(cardiac / "aorta.nii")]) == 2
    assert AorticRootStructure.ANNULUS in capsys.readouterr().err
