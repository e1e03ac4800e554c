"""The self-test, which runs inside the 3D Slicer application.

CTest runs this file, and so does pytest when EVIGROUND_SLICER names a Slicer executable. EVIGROUND_SELF_TEST selects
the tests whose names contain one of its words.
"""

import os
import sys
import unittest
from pathlib import Path

import slicer

TEST_DIRECTORY = Path(__file__).resolve().parent
MODULE_NAMES = ("main_job", "inputs", "scenes", "installation")
sys.path += [str(TEST_DIRECTORY), str(TEST_DIRECTORY.parent)]


def load_tests(loader, tests=None, pattern=None):
    loader.testNamePatterns = [f"*{word}*" for word in os.environ.get("EVIGROUND_SELF_TEST", "").split()] or None
    return loader.loadTestsFromNames([f"self_test.{name}" for name in MODULE_NAMES])


if __name__ == "__main__":
    result = unittest.TextTestRunner(sys.__stdout__, verbosity=2).run(load_tests(unittest.TestLoader()))
    slicer.util.exit(not result.wasSuccessful())
