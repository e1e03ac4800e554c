"""The text at the edges of a slice view: orientation, position, window and the value under the pointer."""

import numpy as np
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkTextActor

from EviGroundLib.imaging import Array
from EviGroundLib.viewer.mrml.conversion import Node, vtk_matrix_to_array
from EviGroundLib.viewer.mrml.layouts import ViewContent, ViewSpec

# As fractions of the view's width and height.
_POSITIONS = {"left": (0, 0.5), "right": (1, 0.5), "top": (0.5, 1), "slice": (0, 1), "window": (1, 1), "probe": (0, 0)}
_MARGIN_FRACTION = 0.012
_SUV_CONTENTS = (ViewContent.PET, ViewContent.PROJECTION)


class CornerText:
    def __init__(self, renderer: vtkRenderer, view: ViewSpec, logic: Node) -> None:
        self._view = view
        self._logic = logic
        self.actors = {name: _add_text_actor(renderer, *position) for name, position in _POSITIONS.items()}

    def update(self, pointer_ras: Array | None, image_number: int | None) -> None:
        texts = dict.fromkeys(_POSITIONS, "") | self._build_texts(pointer_ras, image_number)
        for name, text in texts.items():
            self.actors[name].SetInput(text)

    def _build_texts(self, pointer_ras: Array | None, image_number: int | None) -> dict[str, str]:
        volume = self._logic.GetBackgroundLayer().GetVolumeNode()
        if not (volume and volume.GetDisplayNode()):
            return {"slice": self._view.orientation}
        display = volume.GetDisplayNode()
        rightward_ras, upward_ras = vtk_matrix_to_array(self._logic.GetSliceNode().GetSliceToRAS())[:3, :2].T
        is_suv = self._view.content in _SUV_CONTENTS
        window = f"W {display.GetWindow():.0f}  L {display.GetLevel():.0f}"
        return {
            "left": _get_direction_letter(-rightward_ras),
            "right": _get_direction_letter(rightward_ras),
            "top": _get_direction_letter(upward_ras),
            "slice": self._describe_slice(image_number),
            "window": f"SUV 0 to {display.GetWindowLevelMax():.3g}" if is_suv else window,
            "probe": "" if pointer_ras is None else self._describe_values(pointer_ras),
        }

    def _describe_slice(self, image_number: int | None) -> str:
        node = self._logic.GetSliceNode()
        if self._view.content is ViewContent.CURRENT:
            position = f"{self._logic.GetSliceOffset():.1f} mm" if image_number is None else f"Image {image_number}"
            lines = [self._view.orientation, position]
        else:
            lines = [self._view.content.value]
        if node.GetSlabReconstructionEnabled():
            lines.append(f"MIP {node.GetSlabReconstructionThickness():.0f} mm")
        return "\n".join(lines)

    def _describe_values(self, point_ras: Array) -> str:
        background_template = "SUV {:.2f}" if self._view.content in _SUV_CONTENTS else "{:.0f} HU"
        layers = (
            (self._logic.GetBackgroundLayer(), background_template),
            (self._logic.GetForegroundLayer(), "SUV {:.2f}"),
        )
        texts = []
        for layer, template in layers:
            value = _read_voxel(layer.GetVolumeNode(), point_ras)
            if value is not None:
                texts.append(template.format(value))
        return "  ".join(texts)


def _read_voxel(volume: Node | None, point_ras: Array) -> float | None:
    if volume is None:
        return None
    local_ras = [0.0, 0.0, 0.0]
    volume.TransformPointFromWorld(point_ras[:3].tolist(), local_ras)
    ras_to_ijk = vtkMatrix4x4()
    volume.GetRASToIJKMatrix(ras_to_ijk)
    index = (vtk_matrix_to_array(ras_to_ijk) @ [*local_ras, 1])[:3].round().astype(int)
    image = volume.GetImageData()
    if (index < 0).any() or (index >= image.GetDimensions()).any():
        return None
    return float(image.GetScalarComponentAsDouble(*index.tolist(), 0))


def _get_direction_letter(direction_ras: Array) -> str:
    axis = int(np.abs(direction_ras).argmax())
    return ("LR", "PA", "IS")[axis][int(direction_ras[axis] > 0)]


def _add_text_actor(renderer: vtkRenderer, x_fraction: float, y_fraction: float) -> vtkTextActor:
    actor = vtkTextActor()
    actor.GetPositionCoordinate().SetCoordinateSystemToNormalizedViewport()
    actor.SetPosition(*(_MARGIN_FRACTION + (1 - 2 * _MARGIN_FRACTION) * value for value in (x_fraction, y_fraction)))
    style = actor.GetTextProperty()
    style.SetFontSize(13)
    style.SetColor(0.95, 0.95, 0.95)
    style.SetBackgroundColor(0, 0, 0)
    style.SetBackgroundOpacity(0.55)
    style.SetJustification(round(2 * x_fraction))
    style.SetVerticalJustification(round(2 * y_fraction))
    renderer.AddViewProp(actor)
    return actor
