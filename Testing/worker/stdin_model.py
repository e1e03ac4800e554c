"""A model that reports whether its standard input is the null device."""

import os
from pathlib import Path


class StdinModel:
    def __init__(self, weights_directory):
        pass

    def write(self, scan, on_text):
        return os.path.samestat(os.fstat(0), Path(os.devnull).stat())
