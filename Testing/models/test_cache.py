import os

import numpy as np
import pytest

from EviGroundLib.models.cache import PreprocessingCache


def create_cache(directory, read_paths, parameter=1):
    def preprocess(path):
        read_paths.append(path)
        content = (path / "slice.dcm" if path.is_dir() else path).read_bytes()
        return {"values": np.frombuffer(content, np.uint8)}

    return PreprocessingCache(directory / "cache", preprocess, lambda path: ([path], parameter))


def test_cache_reuses_entry_until_parameters_change(tmp_path):
    scan_path = tmp_path / "ct.nii"
    scan_path.write_bytes(b"\1\2")
    read_paths = []
    for parameter, expected_count in ((1, 1), (1, 1), (2, 2)):
        cache = create_cache(tmp_path, read_paths, parameter)
        cache.prepare([scan_path])
        assert len(read_paths) == expected_count
    assert cache.load_row(scan_path, "values", 1) == 2


@pytest.mark.parametrize("is_dicom_directory", [False, True])
def test_cache_detects_replacement_with_same_size_and_date(tmp_path, is_dicom_directory):
    file = tmp_path / "scan" / "slice.dcm"
    file.parent.mkdir()
    scan_path = file.parent if is_dicom_directory else file
    cache = create_cache(tmp_path, [])
    for content in (b"\1", b"\2"):
        replacement = tmp_path / "replacement"
        replacement.write_bytes(content)
        os.utime(replacement, (0, 0))
        replacement.replace(file)
        cache.prepare([scan_path])
        assert cache.load(scan_path)["values"].tobytes() == content
