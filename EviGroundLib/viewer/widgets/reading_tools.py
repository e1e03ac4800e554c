"""The reading tools: overlay, zoom, ruler, crosshair, slab MIP, window, layout and image number."""

from functools import partial

from EviGroundLib.core.windows import WINDOWS
from EviGroundLib.viewer.controllers.clicks import ClickTool
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.factory import (
    MenuActions,
    create_column,
    create_menu_button,
    create_row,
    create_toggle,
    make_shrinkable,
)
from EviGroundLib.viewer.widgets.keys import KeyBindings
from EviGroundLib.viewer.widgets.toolkit import _, qt

SLAB_THICKNESSES_MM = (5, 10, 20)
DEFAULT_SLAB_THICKNESS_MM = 10


class ReadingTools:
    """Two rows, `toggle_row` and `menu_row`, which a host with room for a toolbar may move there."""

    def __init__(self, session: ViewerSession, keys: KeyBindings) -> None:
        self._session = session
        self._state = session.state
        self._scene = session.scene
        scene = session.scene
        self._slab_thickness_mm = DEFAULT_SLAB_THICKNESS_MM
        self.overlay_button = create_toggle(_("Overlay"), scene.set_overlays_visible, _("Show or hide the overlay (H)"))
        self.overlay_button.setChecked(True)
        self.zoom_button = create_toggle(_("Zoom"), session.navigation.set_zoom, _("Zoom in on the finding (Z)"))
        self.crosshair_button = create_toggle(
            _("Crosshair"), scene.crosshair.set_visible, _("Show the crosshair (X). Hold Shift and point to move it")
        )
        self.slab_button = create_toggle(_("Slab MIP"), self._set_slab, _("Maximum intensity within a slab (I)"))
        self.ruler_button = create_toggle(_("Ruler"), self._set_ruler, _("Measure a distance (D)"))
        self.view_menu = create_menu_button(_("Display"), self._list_view_actions)
        self.lesion_menu = create_menu_button(_("Lesion"), self._list_lesion_actions)
        self.image_number = qt.QSpinBox()
        self.image_number.setPrefix(_("Image "))
        self.image_number.setToolTip(_("The DICOM image number of the axial slice. Type one to go there"))
        self.image_number.setKeyboardTracking(False)
        self.image_number.valueChanged.connect(self._go_to_image)
        buttons = {
            "H": self.overlay_button,
            "Z": self.zoom_button,
            "X": self.crosshair_button,
            "I": self.slab_button,
            "D": self.ruler_button,
        }
        for key, button in buttons.items():
            button.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)
            keys.bind(key, button.click, lambda: self._state.case is not None)
        keys.bind("J", session.with_error_handling(session.navigation.jump_to_reference), self._has_study)
        keys.bind("K", session.with_error_handling(session.clicks.start, ClickTool.LESION), self._has_study)
        self.toggle_row = create_row(*buttons.values())
        self.menu_row = create_row(self.view_menu, self.lesion_menu, self.image_number)
        self.widget = create_column(make_shrinkable(self.toggle_row), self.menu_row)
        scene.views.call_on_move(self._show_image_number)
        scene.rulers.call_on_change(self._show_ruler_state)

    def refresh(self) -> None:
        state = self._state
        self.widget.setVisible(state.case is not None)
        for row in (self.toggle_row, self.menu_row):
            row.setEnabled(state.case is not None)
        self.lesion_menu.setEnabled(self._has_study())
        series = state.study.analysis.series if state.study else None
        self.image_number.setVisible(series is not None)
        if series:
            self.image_number.blockSignals(True)
            self.image_number.setRange(min(series.image_numbers), max(series.image_numbers))
            self.image_number.blockSignals(False)
            self._show_image_number()

    def _has_study(self) -> bool:
        return self._state.study is not None and self._state.job is None

    def _set_slab(self, is_enabled: bool) -> None:
        self._scene.views.set_slab_thickness(self._slab_thickness_mm if is_enabled else 0)

    def _choose_slab(self, thickness_mm: int) -> None:
        self._slab_thickness_mm = thickness_mm
        self.slab_button.setChecked(True)
        self._set_slab(True)

    def _set_ruler(self, is_enabled: bool) -> None:
        if is_enabled:
            self._session.drawing.stop()
            self._session.clicks.stop()
            self._scene.rulers.start_ruler()
        else:
            self._scene.rulers.cancel_ruler()

    def _show_ruler_state(self) -> None:
        self.ruler_button.setChecked(self._scene.rulers.is_placing)

    def _list_view_actions(self) -> MenuActions:
        scene = self._scene
        layouts = scene.list_layouts()
        return {
            **{_("{} window").format(item.name.capitalize()): partial(scene.set_window, item) for item in WINDOWS},
            **{_("Layout: {}").format(item.name): partial(scene.set_layout, item) for item in layouts if layouts[1:]},
            **{_("Slab of {} mm").format(mm): partial(self._choose_slab, mm) for mm in SLAB_THICKNESSES_MM},
            _("Fit to the scan"): scene.views.fit,
            _("Remove the rulers"): scene.rulers.clear,
        }

    def _list_lesion_actions(self) -> MenuActions:
        tools = {_("Add on the CT, by a click\tK"): ClickTool.LESION}
        if self._state.case and self._state.case.pet:
            tools[_("Add a hot spot, at 41% of its maximum")] = ClickTool.RELATIVE_HOTSPOT
            tools[_("Add a hot spot, at SUV 4")] = ClickTool.FIXED_HOTSPOT
        session = self._session
        actions = {title: session.with_error_handling(session.clicks.start, tool) for title, tool in tools.items()}
        if self._state.candidate:
            actions[_("Reject the selected lesion")] = session.with_error_handling(session.review.reject_lesion)
        return actions

    def _show_image_number(self) -> None:
        study = self._state.study
        center_lps = self._scene.views.get_slice_points().get("axial") if study and study.analysis.series else None
        image_number = study.analysis.get_image_number(center_lps) if study and center_lps is not None else None
        if image_number is not None:
            self.image_number.blockSignals(True)
            self.image_number.setValue(image_number)
            self.image_number.blockSignals(False)

    def _go_to_image(self, image_number: int) -> None:
        center_lps = self._state.study.analysis.get_image_center(image_number) if self._state.study else None
        if center_lps is not None:
            self._scene.views.jump_axial_to(center_lps)
