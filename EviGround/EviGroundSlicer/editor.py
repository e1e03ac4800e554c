"""Slicer's Segment Editor as the `MaskEditor` of the panel."""

from collections.abc import Callable

import qt
import slicer
from slicer.util import VTKObservationMixin

from EviGroundLib.viewer.mrml.conversion import Node
from EviGroundLib.viewer.mrml.editable import DRAWN_SEGMENT_ID
from EviGroundLib.viewer.mrml.registry import CT, DRAWING, NodeRegistry

_EFFECT_NAMES = ("Paint", "Erase", "Draw", "Level tracing", "Threshold", "Scissors", "Smoothing", "Margin")
_BRUSH_EFFECT_NAMES = ("Paint", "Erase", "Smoothing")
_HIDDEN_WIDGET_NAMES = ("AddSegmentButton", "RemoveSegmentButton", "Show3DButton", "SegmentsTableResizableFrame")
_DISABLED_PROPERTIES = (
    "segmentationNodeSelectorVisible",
    "sourceVolumeNodeSelectorVisible",
    "switchToSegmentationsButtonVisible",
    "undoEnabled",  # the study's own undo covers strokes too
    "autoShowSourceVolumeNode",
    "unorderedEffectsVisible",
)
_BRUSH_DIAMETER_MM = 6  # Slicer's default brush is wider than most nodules
_LAYOUT_DELAY_MS = 50


class SegmentEditor(VTKObservationMixin):
    """Edits the one segment of the scene's canvas, and calls `on_stroke` after each stroke."""

    def __init__(self, nodes: NodeRegistry, on_stroke: Callable[[], None]) -> None:
        VTKObservationMixin.__init__(self)
        self._nodes = nodes
        self.widget = slicer.qMRMLSegmentEditorWidget()
        for name in _DISABLED_PROPERTIES:
            self.widget.setProperty(name, False)
        self.widget.setEffectNameOrder(_EFFECT_NAMES)
        for name in _HIDDEN_WIDGET_NAMES:
            slicer.util.findChild(self.widget, name).hide()
        slicer.util.findChild(self.widget, "MaskingGroupBox").setProperty("collapsed", True)
        # An effect changes the segment in several steps, which count as one stroke.
        self._stroke_timer = qt.QTimer(self.widget)
        self._stroke_timer.setSingleShot(True)
        self._stroke_timer.timeout.connect(on_stroke)

    def set_active(self, is_active: bool) -> None:
        self.removeObservers()
        self._stroke_timer.stop()
        self.widget.setActiveEffect(None)
        node = self._nodes.get(DRAWING) if is_active else None
        if node is None:
            self.widget.removeViewObservations()
            self.widget.setMRMLScene(None)  # otherwise it selects another segmentation
            return
        self.widget.setMRMLSegmentEditorNode(_ensure_editor_node())
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.widget.setSegmentationNode(node)
        self.widget.setSourceVolumeNode(self._nodes.get(CT))
        self.widget.setCurrentSegmentID(DRAWN_SEGMENT_ID)
        self.widget.setupViewObservations()
        self.select_brush(erases=False)
        self.addObserver(node, slicer.vtkSegmentation.SourceRepresentationModified, self._on_segment_modified)
        qt.QTimer.singleShot(_LAYOUT_DELAY_MS, self._scroll_into_view)

    def select_brush(self, erases: bool) -> None:
        self.widget.setActiveEffectByName("Erase" if erases else "Paint")

    def resize_brush(self, factor: float) -> None:
        effect = self.widget.activeEffect()
        if effect and effect.name in _BRUSH_EFFECT_NAMES:
            is_relative = effect.integerParameter("BrushDiameterIsRelative")
            parameter_name = "BrushRelativeDiameter" if is_relative else "BrushAbsoluteDiameter"
            effect.setCommonParameter(parameter_name, effect.doubleParameter(parameter_name) * factor)

    def _scroll_into_view(self) -> None:
        window = slicer.util.mainWindow()
        if window and self.widget.isVisible():
            for area in window.findChildren(qt.QScrollArea):
                if area.isAncestorOf(self.widget):
                    area.ensureWidgetVisible(self.widget, 0, 0)

    def _on_segment_modified(self, *_event: object) -> None:
        self._stroke_timer.start(0)


def _ensure_editor_node() -> Node:
    node = slicer.vtkMRMLSegmentEditorNode()
    node.SetSingletonTag("EviGround")
    node.SetSaveWithScene(False)
    node = slicer.mrmlScene.GetSingletonNode(node) or slicer.mrmlScene.AddNode(node)
    if not node.GetAttribute("EviGround.HasBrushSize"):  # closing the scene resets the attributes
        node.SetAttribute("EviGround.HasBrushSize", "1")
        node.SetAttribute("BrushDiameterIsRelative", "0")
        node.SetAttribute("BrushAbsoluteDiameter", str(_BRUSH_DIAMETER_MM))
    node.SetOverwriteMode(node.OverwriteNone)
    return node
