import importlib.util
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import qt
import slicer

from EviGroundSlicer import installer
from self_test import base


class InstallationTest(base.SlicerTestCase):
    def prepare_first_run(self):
        """Make Slicer's Python the worker, with no package installed and a pip that fails."""
        self.load_sample()
        self.constraints = []
        self.enterContext(mock.patch.object(installer, "get_worker_python", lambda: ""))
        self.enterContext(mock.patch("slicer.packaging.pip_check", return_value=False))
        self.enterContext(mock.patch("slicer.packaging.pip_ensure", self.fail_to_install))
        return self.enterContext(mock.patch("slicer.util.confirmOkCancelDisplay", return_value=True))

    def fail_to_install(self, requirements, constraints, **options):
        self.constraints += constraints.read_text().lower().split()
        raise subprocess.CalledProcessError(1, "pip")

    def test_declined_installation_names_alternatives(self):
        prompt = self.prepare_first_run()
        prompt.return_value = False
        self.panel.run_button.click()
        self.assertEqual(prompt.call_count, 1)
        self.assertIn("Try again to install", self.panel.message.text)
        self.assertEqual(self.constraints, [])

    def test_pip_keeps_slicer_packages_without_pytorch_extension(self):
        prompt = self.prepare_first_run()
        self.enterContext(mock.patch.dict(sys.modules, PyTorchUtils=None))
        self.panel.run_button.click()
        self.assertEqual(prompt.call_count, 1)
        self.assertIn("pip could not install torch", self.panel.message.text)
        self.assertIn(f"numpy=={np.__version__}", self.constraints)
        self.assertTrue(any(pin.startswith("simpleitk==") for pin in self.constraints))

    @unittest.skipUnless(importlib.util.find_spec("PyTorchUtils"), "the PyTorch extension is not installed")
    def test_first_run_reaches_installer_of_pytorch_extension(self):
        self.prepare_first_run()
        self.enterContext(
            mock.patch.dict(sys.modules, {"light_the_torch": mock.Mock(), "light_the_torch._patch": mock.Mock()})
        )
        error = subprocess.CalledProcessError(1, "light_the_torch")
        execute = self.enterContext(mock.patch("slicer.util._executePythonModule", side_effect=error))
        self.panel.run_button.click()
        execute.assert_called_once_with("light_the_torch", ["install", "torch>=2.5", "torchvision"])
        self.assertTrue(self.constraints, "pip must be tried after the extension fails")

    def test_intel_macos_is_told_why_torch_cannot_be_installed(self):
        prompt = self.prepare_first_run()
        with mock.patch.object(sys, "platform", "darwin"), mock.patch("platform.machine", return_value="x86_64"):
            self.panel.run_button.click()
        prompt.assert_not_called()
        self.assertIn("ends at version 2.2.2", self.panel.message.text)

    def test_help_links_to_manual(self):
        url = slicer.modules.eviground.helpText.partition('href="')[2].partition('"')[0]
        self.assertTrue(Path(url2pathname(urlparse(url).path), "tutorial.md").exists(), url)

    def test_older_slicer_shows_required_version(self):
        import EviGround

        with mock.patch.object(EviGround, "IS_SLICER_SUPPORTED", False):
            parent = slicer.qMRMLWidget()
            parent.setLayout(qt.QVBoxLayout())
            widget = EviGround.EviGroundWidget(parent)
            widget.setup()
        self.assertIsNone(widget.workspace)
        self.assertIn("needs 3D Slicer 5.12", parent.findChildren("QLabel")[-1].text)
