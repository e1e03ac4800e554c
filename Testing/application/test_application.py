import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent
PROJECT_DIRECTORY = TEST_DIRECTORY.parents[1]
SLICER_EXECUTABLE = os.environ.get("EVIGROUND_SLICER")


@pytest.mark.skipif(not SLICER_EXECUTABLE, reason="EVIGROUND_SLICER does not name a Slicer executable")
def test_self_test_passes_in_slicer(tmp_path):
    """The models run in this Python, so that nothing is installed into Slicer's."""
    command = [SLICER_EXECUTABLE, "--no-splash", "--testing"]
    command += ["--additional-module-paths", PROJECT_DIRECTORY / "EviGround"]
    command += ["--python-script", TEST_DIRECTORY / "EviGroundSelfTest.py"]
    variables = {"EVIGROUND_PYTHON": sys.executable} | dict(os.environ)
    # Slicer's DICOM module writes database files into the working directory.
    result = subprocess.run(
        command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert result.returncode == 0 and "\nOK" in result.stdout, result.stdout


def test_extension_description_is_one_cmake_value():
    cmake_text = (PROJECT_DIRECTORY / "CMakeLists.txt").read_text()
    description = re.search(r'set\(EXTENSION_DESCRIPTION "(.*)"\)', cmake_text)[1]
    assert ";" not in description
    assert "Not a medical device" in description and "non-commercial" in description
