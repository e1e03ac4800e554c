"""The PET part of the panel: the selected lesion's location, the physiological uptake and the SUV scale."""

from html import escape

import numpy as np

from EviGroundLib.core.candidates import CandidateStatus, UptakeCandidate
from EviGroundLib.imaging.fusion import PET_OPACITY, apply_heat_colormap
from EviGroundLib.language.locations import get_location_hierarchy
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.factory import (
    Widget,
    create_button,
    create_column,
    create_combo_box,
    create_expander,
    create_label,
    create_row,
    create_toggle,
    make_shrinkable,
    set_items,
)
from EviGroundLib.viewer.widgets.toolkit import _, qt

_MAX_SUV_SCALE = 500


class PetBox:
    def __init__(self, session: ViewerSession) -> None:
        self._session = session
        self._state = session.state
        self._uptake = session.uptake
        self._locations = sorted(get_location_hierarchy())
        guard = session.with_error_handling
        self.total = create_label()

        self.predictions = create_label(is_rich=True)
        self.predictions.setToolTip(_("The most likely locations. Click one to choose it"))
        self.predictions.linkActivated.connect(self._set_location)
        self.location_box = make_shrinkable(create_combo_box(self._locations, _("Location")))
        self.location_box.setToolTip(_("Where the lesion is. Its sentence and its window follow your choice"))
        self.location_box.activated.connect(lambda index: self._set_location(self._locations[index]))
        self.accept_button = create_button(
            _("Accept"), guard(self._set_status, CandidateStatus.ACCEPTED), _("It is a lesion")
        )
        self.reject_button = create_button(
            _("Reject"), guard(self._set_status, CandidateStatus.REJECTED), _("It is no lesion")
        )
        self.lesion_controls = create_column(
            self.predictions, create_row(self.location_box, self.accept_button, self.reject_button, stretch_index=0)
        )

        self.physiological_button = create_toggle(
            _("Physiological"),
            self._uptake.set_physiological_shown,
            _("Outline the uptake that was set aside as normal"),
        )
        self.physiological_box = make_shrinkable(create_combo_box((), _("Physiological uptake")))
        self.physiological_box.activated.connect(self._jump_to_physiological)
        self.report_button = create_button(
            _("Report"), guard(self._accept_physiological), _("It is a lesion after all")
        )

        self.lateral_button = create_toggle(
            _("Lateral MIP"), self._uptake.set_projection_lateral, _("Project from the side")
        )
        self.scale_max = qt.QDoubleSpinBox()
        self.scale_max.setRange(1, _MAX_SUV_SCALE)
        self.scale_max.setDecimals(1)
        self.scale_max.setToolTip(_("The SUV at the top of the scale"))
        self.scale_max.valueChanged.connect(session.scene.pet.set_scale)
        self.opacity = qt.QSlider(qt.Qt.Horizontal)
        self.opacity.setRange(0, 100)
        self.opacity.setValue(round(100 * PET_OPACITY))
        self.opacity.setFixedWidth(60)
        self.opacity.setToolTip(_("The opacity of the PET over the CT"))
        self.opacity.valueChanged.connect(lambda percent: session.scene.set_pet_opacity(percent / 100))

        self.body = create_column(
            self.lesion_controls,
            create_row(self.physiological_button, self.physiological_box, self.report_button, stretch_index=1),
            create_row(
                self.lateral_button,
                qt.QLabel(_("SUV 0")),
                _create_color_bar(),
                self.scale_max,
                self.opacity,
                stretch_index=2,
            ),
        )
        heading = create_row(create_expander(_("PET"), self.body, is_expanded=True), self.total, stretch_index=1)
        self.widget = create_column(heading, self.body)

    def refresh(self) -> None:
        study = self._state.study
        self.widget.setVisible(bool(study and study.analysis.pet))
        if not (study and study.analysis.pet):
            return
        self.widget.setEnabled(self._state.job is None)
        self.total.setText(_format_total(study.analysis))
        lesion = self._uptake.lesion
        self.lesion_controls.setEnabled(lesion is not None)
        self.predictions.setText(_format_predictions(lesion))
        self.location_box.setCurrentIndex(self.location_box.findText(lesion.location or "") if lesion else -1)
        self.accept_button.setEnabled(lesion is not None and lesion.status is CandidateStatus.PROPOSED)
        self._refresh_physiological()
        self.scale_max.blockSignals(True)
        self.scale_max.setValue(self._session.scene.pet.suv_scale_max)
        self.scale_max.blockSignals(False)

    def _refresh_physiological(self) -> None:
        candidates = self._uptake.physiological_candidates
        self.physiological_button.setText(_("Physiological ({})").format(len(candidates)))
        titles = [f"{item.location or _('unlocated')}, SUVmax {item.uptake.suv_max:.1f}" for item in candidates]
        set_items(self.physiological_box, titles)
        for widget in (self.physiological_box, self.report_button):
            widget.setEnabled(self._uptake.shows_physiological and bool(candidates))

    def _set_status(self, status: CandidateStatus) -> None:
        if self._uptake.lesion:
            self._uptake.set_status(self._uptake.lesion, status)

    def _set_location(self, location: str) -> None:
        self._session.with_error_handling(self._uptake.set_location, location)()

    def _jump_to_physiological(self, index: int) -> None:
        self._session.scene.jump_to_point(self._uptake.physiological_candidates[index].centroid_lps)

    def _accept_physiological(self) -> None:
        candidate = self._uptake.physiological_candidates[self.physiological_box.property("currentIndex")]
        self._uptake.set_status(candidate, CandidateStatus.ACCEPTED)


def _format_predictions(lesion: UptakeCandidate | None) -> str:
    if lesion is None:
        return escape(_("Select a lesion's sentence, or click a hot spot in the MIP."))
    if not lesion.location_predictions:
        return escape(_("The CT does not reach this lesion, so its location is yours to choose."))
    links = []
    for prediction in lesion.location_predictions:
        location = escape(prediction.location)
        links.append(
            f'<a href="{location}" style="text-decoration:none">{location}</a>&nbsp;{prediction.confidence:.0%}'
        )
    return " · ".join(links)


def _format_total(analysis: ScanAnalysis) -> str:
    total = analysis.total_uptake
    if total is None:
        return _("No lesion")
    return _("{} reported: {:.1f} ml, TLG {:.1f} g").format(
        len(analysis.reported_uptake_candidates), total.volume_ml, total.tlg
    )


def _create_color_bar() -> Widget:
    fractions = np.linspace(0, 1, 9)
    colors = apply_heat_colormap(fractions)
    stops = ", ".join(
        f"stop:{at} rgb({red},{green},{blue})" for at, (red, green, blue) in zip(fractions, colors, strict=True)
    )
    return create_label(style=f"background: qlineargradient(x1:0, y1:0, x2:1, y2:0, {stops}); border: 1px solid gray")
