"""Seeded fuzzing: a reader either returns or raises `InputError`, whatever the bytes."""

import random

import numpy as np
import pytest
from dicom_objects import create_seg, create_small_ct, create_square, save_dataset, write_rtstruct, write_small_series

from EviGroundLib import InputError
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file

MUTATION_COUNT = 60
CT = create_small_ct()

pytestmark = pytest.mark.filterwarnings("ignore")


def count_refused_mutations(path, read, header_size):
    generator = random.Random(0)
    original = path.read_bytes()
    refused_count = 0
    for _ in range(MUTATION_COUNT):
        content = bytearray(original)
        for _ in range(generator.randint(1, 6)):
            content[generator.randrange(min(header_size, len(content)))] = generator.choice(b"\0\xff\x7f\x01-9e\\. ")
        path.write_bytes(content)
        try:
            read(path)
        except InputError:
            refused_count += 1
    return refused_count


def test_read_ct_survives_a_damaged_nifti_header(tmp_path):
    write_volume_file(CT, tmp_path / "ct.nii")
    assert 0 < count_refused_mutations(tmp_path / "ct.nii", read_ct, 352) < MUTATION_COUNT


def test_read_ct_survives_a_damaged_dicom_header(tmp_path):
    path = min(write_small_series(tmp_path, range(3)).iterdir())
    assert 0 < count_refused_mutations(path, lambda path: read_ct(tmp_path), 850) < MUTATION_COUNT


@pytest.mark.parametrize("modality", ["SEG", "RTSTRUCT"])
def test_read_segments_survives_a_damaged_dicom_mask(tmp_path, modality):
    if modality == "SEG":
        path = save_dataset(create_seg(np.ones((3, 8, 8)), (0, 2, 4)), tmp_path / "mask.dcm")
    else:
        path = write_rtstruct(tmp_path / "mask.dcm", [create_square(z, 5) for z in (0, 2, 4)])
    assert 0 < count_refused_mutations(path, lambda path: read_segments(path, CT), 2000) < MUTATION_COUNT
