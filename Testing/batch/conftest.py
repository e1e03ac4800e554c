import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

import plugins


@pytest.fixture(autouse=True)
def registered_plugins(tmp_path, monkeypatch):
    plugins.register_plugins(tmp_path / "registered_plugins", monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start_module():
    """Runs a module in a process that ends with the test."""
    with ExitStack() as stack:

        def start_module(*arguments):
            command = [sys.executable, "-m", *map(os.fspath, arguments)]
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.kill)
            return process

        yield start_module
