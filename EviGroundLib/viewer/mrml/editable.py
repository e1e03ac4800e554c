"""The segmentations that a user can draw on: the canvas of the review, and the result nodes in Slicer."""

from EviGroundLib.imaging import Grid, Mask
from EviGroundLib.imaging.mask import Segment
from EviGroundLib.study import Study
from EviGroundLib.study.segments import (
    REFERENCE_COLOR,
    build_anatomy_segments,
    build_evidence_segments,
    build_reference_segments,
)
from EviGroundLib.viewer.mrml.conversion import get_labelmap, mask_to_labelmap, read_mask, set_editing_grid
from EviGroundLib.viewer.mrml.layouts import CURRENT_SLICE_VIEWS
from EviGroundLib.viewer.mrml.registry import (
    CORRECTED_REFERENCES,
    DRAWING,
    EVIDENCE,
    LOBES,
    NodeRegistry,
    restrict_to_views,
)

DRAWN_SEGMENT_ID = "drawn"


class Canvas:
    """The one segment that a host's editor works on. Its node holds no other, so a stroke can change no other."""

    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self._modified_time = 0

    def show_mask(self, mask: Mask | None) -> None:
        labelmap = get_labelmap(self._nodes.get(DRAWING), DRAWN_SEGMENT_ID)
        if mask is None:
            self._nodes.remove(DRAWING)
            return
        if labelmap:
            labelmap.DeepCopy(mask_to_labelmap(mask))  # an editor would lose its segment if that were replaced
        else:
            self._nodes.remove(DRAWING)
            node = self._nodes.set_segments(DRAWING, [Segment(DRAWN_SEGMENT_ID, "Reference", mask, REFERENCE_COLOR)])
            set_editing_grid(node, mask.grid)
            restrict_to_views(node, CURRENT_SLICE_VIEWS)
            node.GetDisplayNode().SetOpacity2DFill(0)
            node.GetDisplayNode().SetSliceIntersectionThickness(2)
        self._modified_time = get_labelmap(self._nodes.get(DRAWING), DRAWN_SEGMENT_ID).GetMTime()

    def take_changed_mask(self, grid: Grid) -> Mask | None:
        """Return the mask on the canvas if an editor has changed it since the last call."""
        node = self._nodes.get(DRAWING)
        labelmap = get_labelmap(node, DRAWN_SEGMENT_ID)
        if labelmap is None or labelmap.GetMTime() == self._modified_time:
            return None
        self._modified_time = labelmap.GetMTime()
        return read_mask(node, DRAWN_SEGMENT_ID).resample_to(grid)


class ResultNodes:
    """The study's masks as hidden segmentation nodes, for the other modules of a host that has any."""

    def __init__(self, nodes: NodeRegistry) -> None:
        self._nodes = nodes
        self._anatomy_run_id = ""
        self._modified_times: dict[
            Mask, int
        ] = {}  # of the labelmap of each corrected reference, when it held that mask

    def show_study(self, study: Study) -> None:
        if study.analysis.run_id != self._anatomy_run_id or not self._nodes.get(LOBES):
            self._anatomy_run_id = study.analysis.run_id
            self._nodes.set_segments(LOBES, build_anatomy_segments(study.analysis), is_visible=False)
        self._nodes.set_segments(EVIDENCE, build_evidence_segments(study), is_visible=False)
        original_masks = {reference.mask for reference in study.original_references}
        corrected = [segment for segment in build_reference_segments(study) if segment.mask not in original_masks]
        if corrected or self._nodes.get(CORRECTED_REFERENCES):
            node = self._nodes.set_segments(CORRECTED_REFERENCES, corrected, is_visible=False)
            times = {segment.mask: get_labelmap(node, segment.id).GetMTime() for segment in corrected}
            # An unchanged reference keeps its time, so that a stroke made during a job is still found.
            self._modified_times = {mask: self._modified_times.get(mask, time) for mask, time in times.items()}

    def take_changed_references(self, study: Study) -> list[Segment]:
        """Return the corrected references that another module has edited since the last call."""
        node = self._nodes.get(CORRECTED_REFERENCES)
        changed = []
        for reference in study.references:
            labelmap = get_labelmap(node, reference.id) if reference.mask in self._modified_times else None
            if labelmap is None or labelmap.GetMTime() == self._modified_times[reference.mask]:
                continue
            self._modified_times[reference.mask] = labelmap.GetMTime()
            mask = read_mask(node, reference.id).resample_to(study.analysis.grid)
            if not mask.equals(reference.mask):
                edited = Segment(reference.id, reference.name, mask, REFERENCE_COLOR)
                self._nodes.record_edited_segment(CORRECTED_REFERENCES, edited)
                changed.append(edited)
        return changed
