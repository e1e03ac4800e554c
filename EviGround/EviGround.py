"""The module that 3D Slicer loads."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# CMake installs EviGroundLib beside this file. In a checkout it is in the parent directory.
_MODULE_DIRECTORY = Path(__file__).resolve().parent
_LIBRARY_DIRECTORY = _MODULE_DIRECTORY if (_MODULE_DIRECTORY / "EviGroundLib").is_dir() else _MODULE_DIRECTORY.parent
for _directory in (_MODULE_DIRECTORY, _LIBRARY_DIRECTORY):
    if str(_directory) not in sys.path:
        sys.path.append(str(_directory))

MIN_SLICER_VERSION = (5, 12)
IS_SLICER_SUPPORTED = (slicer.app.majorVersion, slicer.app.minorVersion) >= MIN_SLICER_VERSION


class EviGround(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "EviGround"
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["Markups", "SampleData", "Segmentations", "Terminologies"]
        parent.contributors = ["The EviGround project"]
        parent.helpText = _(
            "Checks each sentence of a chest CT report against the scan. Choose a CT or press <b>Load sample</b>, "
            "paste the report, press <b>Run</b>, and click a sentence to see its evidence. "
            "Everything runs on this computer. For research use. Not a medical device. "
            'See the <a href="{}">documentation</a>.'
        ).format(_get_documentation_url())
        parent.acknowledgementText = _(
            "The sample is LIDC-IDRI-0001 (Armato et al. 2011, CC BY 3.0). The bundled weights are for "
            "non-commercial use (CC BY-NC-SA 4.0); their model card credits the data."
        )
        if IS_SLICER_SUPPORTED:
            import qt

            from EviGroundLib.resources import get_resource_path
            from EviGroundSlicer.sample import register_sample

            parent.icon = qt.QIcon(str(get_resource_path("Icons", "EviGround.png")))
            slicer.app.connect("startupCompleted()", register_sample)


def _get_documentation_url() -> str:
    """Return the URL of the directory with the manual, which CMake installs inside `EviGroundLib`."""
    installed_directory = _LIBRARY_DIRECTORY / "EviGroundLib" / "docs"
    return (installed_directory if installed_directory.is_dir() else _LIBRARY_DIRECTORY / "docs").as_uri()


class EviGroundWidget(ScriptedLoadableModuleWidget):
    workspace: Any = None

    def setup(self) -> None:
        super().setup()
        if not IS_SLICER_SUPPORTED:
            import qt

            message = _("EviGround needs 3D Slicer {}.{} or later. This is {}.")
            self.layout.addWidget(qt.QLabel(message.format(*MIN_SLICER_VERSION, slicer.app.applicationVersion)))
            return
        # Imported only now, because SciPy and SimpleITK would add seconds to every start of Slicer.
        from EviGroundSlicer.workspace import Workspace

        self.workspace = Workspace()
        self.logic = self.workspace.logic
        self.layout.addWidget(self.workspace.widget, 1)
        if self.parent.property("isEntered"):  # after a reload
            self.enter()

    def enter(self) -> None:
        if self.workspace:
            self.workspace.window_layout.apply()

    def exit(self) -> None:
        if self.workspace:
            self.workspace.window_layout.restore()
            self.workspace.stop_tools()

    def cleanup(self) -> None:
        if self.workspace:
            self.workspace.close()
            self.workspace = None


class EviGroundTest(ScriptedLoadableModuleTest):
    """The test behind Reload and Test. `Testing/application` has the complete self-test."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_sample_report_is_verified(self) -> None:
        from EviGroundSlicer.sample import load_sample

        logic = slicer.util.getModuleWidget("EviGround").logic
        study = logic.inspect(load_sample(), "A mass in the right lower lobe. No pleural effusion.")
        self.assertEqual([sentence.findings[0].verdict for sentence in study.sentences], ["mismatch", "found"])


def __getattr__(name: str) -> Any:
    """Provide `from EviGround import EviGroundLogic` without importing it when Slicer starts."""
    if name != "EviGroundLogic":
        raise AttributeError(name)
    from EviGroundSlicer.logic import EviGroundLogic

    return EviGroundLogic
