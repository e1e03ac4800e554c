"""Sets up what the Slicer application otherwise provides around an MRML scene."""

import slicer
from vtkmodules.vtkCommonCore import vtkCollection

from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.layouts import ViewSpec

_DISPLAYABLE_MANAGERS = (
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLModelSliceDisplayableManager",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLCrosshairDisplayableManager",
    "vtkMRMLRulerDisplayableManager",
)


class MrmlEnvironment:
    """An MRML scene with the application logic, the module logics and the displayable managers that the views need."""

    def __init__(self) -> None:
        self.mrml = slicer.vtkMRMLScene()
        self.mrml.AddNode(slicer.vtkMRMLCrosshairNode())
        self.application_logic = slicer.vtkSlicerApplicationLogic()
        self.application_logic.SetMRMLScene(self.mrml)
        self.application_logic.SetSliceLogics(vtkCollection())
        color_logic = self.application_logic.GetColorLogic()
        self._module_logics = {
            "Colors": color_logic,
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
        }
        for name, logic in self._module_logics.items():
            logic.SetMRMLApplicationLogic(self.application_logic)
            logic.SetMRMLScene(self.mrml)  # which registers the module's node classes
            self.application_logic.SetModuleLogic(name, logic)
        color_logic.AddDefaultColorNodes()
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.mrml, True)  # the patient's right is on the left
        self.manager_factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        self.manager_factory.SetMRMLApplicationLogic(self.application_logic)
        for name in _DISPLAYABLE_MANAGERS:
            if not self.manager_factory.IsDisplayableManagerRegistered(name):
                self.manager_factory.RegisterDisplayableManager(name)

    def add_slice_logic(self, view: ViewSpec) -> Node:
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self.application_logic)
        logic.SetMRMLScene(self.mrml)
        logic.AddSliceNode(view.name).SetOrientation(view.orientation)
        self.application_logic.GetSliceLogics().AddItem(logic)
        return logic
