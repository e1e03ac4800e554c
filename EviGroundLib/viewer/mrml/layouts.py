"""The slice views, their arrangements, and what a host provides to display them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from EviGroundLib.imaging import Array
from EviGroundLib.viewer.mrml.conversion import Node


class ViewContent(Enum):
    """The volumes that a view displays."""

    CURRENT = "current"  # the CT, with the PET over it if there is one
    CT = "CT"
    PET = "PET"  # in inverted gray
    PROJECTION = "MIP"
    PRIOR = "Prior"


@dataclass(frozen=True)
class ViewSpec:
    name: str  # the layout name of its slice node
    orientation: str
    content: ViewContent

    @property
    def node_id(self) -> str:
        return f"vtkMRMLSliceNode{self.name}"


AXIAL_VIEW = ViewSpec("Red", "Axial", ViewContent.CURRENT)
CORONAL_VIEW = ViewSpec("Green", "Coronal", ViewContent.CURRENT)
SAGITTAL_VIEW = ViewSpec("Yellow", "Sagittal", ViewContent.CURRENT)
CT_VIEW = ViewSpec("EviGroundCT", "Axial", ViewContent.CT)
PET_VIEW = ViewSpec("EviGroundPET", "Axial", ViewContent.PET)
PROJECTION_VIEW = ViewSpec("EviGroundMIP", "Coronal", ViewContent.PROJECTION)
PRIOR_AXIAL_VIEW = ViewSpec("EviGroundPriorAxial", "Axial", ViewContent.PRIOR)
PRIOR_CORONAL_VIEW = ViewSpec("EviGroundPriorCoronal", "Coronal", ViewContent.PRIOR)

CURRENT_SLICE_VIEWS = (AXIAL_VIEW, CORONAL_VIEW, SAGITTAL_VIEW, CT_VIEW, PET_VIEW)
PRIOR_VIEWS = (PRIOR_AXIAL_VIEW, PRIOR_CORONAL_VIEW)


@dataclass(frozen=True)
class Layout:
    """Columns of views, each from top to bottom, with their relative widths."""

    name: str
    columns: tuple[tuple[ViewSpec, ...], ...]
    column_weights: tuple[int, ...]

    @property
    def views(self) -> list[ViewSpec]:
        return [view for column in self.columns for view in column]


THREE_PLANE_LAYOUT = Layout("Three planes", ((AXIAL_VIEW,), (CORONAL_VIEW, SAGITTAL_VIEW)), (3, 2))
PET_LAYOUT = Layout("PET/CT", ((PROJECTION_VIEW,), (PET_VIEW, CT_VIEW), (AXIAL_VIEW, CORONAL_VIEW)), (1, 1, 1))
PRIOR_LAYOUT = Layout("With prior", ((AXIAL_VIEW, CORONAL_VIEW), PRIOR_VIEWS), (1, 1))


@dataclass(frozen=True, eq=False)
class Click:
    """A press and release of the left mouse button without a drag."""

    view: ViewSpec
    point_lps: Array
    is_exclusion: bool  # with Ctrl held


class ViewHost(Protocol):
    """The application that owns the slice views."""

    def set_layout(self, layout: Layout) -> None:
        """Arrange the views, creating those that do not exist. They have their final size on return."""

    def get_slice_logic(self, view: ViewSpec) -> Node | None:
        """Return the `vtkMRMLSliceLogic` of a view, or None if the view does not exist."""

    def observe_clicks(self, on_click: Callable[[Click], None]) -> None:
        """Call `on_click` for each click in any view, also in views that are created later."""

    def set_picking(self, is_picking: bool) -> None:
        """Show, or stop showing, that the next click picks a point."""
