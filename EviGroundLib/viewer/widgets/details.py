"""The details of the selected sentence: its reason, checks, measurements, interval change and location."""

from html import escape

from EviGroundLib.study import Study
from EviGroundLib.study.segments import OVERLAP_COLOR, PREDICTION_COLOR, REFERENCE_COLOR
from EviGroundLib.viewer.mrml.focus import find_cited_point, find_focus
from EviGroundLib.viewer.mrml.overlays import LOCATION_COLOR
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.state import NavigationTarget
from EviGroundLib.viewer.widgets.factory import (
    RichTextArea,
    create_column,
    create_icon_button,
    create_label,
    create_row,
    make_shrinkable,
)
from EviGroundLib.viewer.widgets.follow_up import format_interval_change
from EviGroundLib.viewer.widgets.rich_text import (
    REFERENCE_LINK,
    format_finding,
    format_link,
    format_swatch,
    join_facts,
    join_paragraphs,
)
from EviGroundLib.viewer.widgets.toolkit import _, qt

_MIN_LINE_COUNT = 6
_CITED_IMAGE_LINK = "image"


class DetailsBox:
    def __init__(self, session: ViewerSession) -> None:
        self._state = session.state
        link_actions = {
            REFERENCE_LINK: session.with_error_handling(session.navigation.jump_to_reference),
            _CITED_IMAGE_LINK: session.navigation.jump_to_cited_image,
        }
        self.text_area = RichTextArea(_("The selected finding"), _MIN_LINE_COUNT, lambda link: link_actions[link]())
        self.text_area.allow_growth()
        self.legend = make_shrinkable(create_label(is_rich=True))
        self.legend.setWordWrap(False)
        self.position = qt.QLabel()
        step_target = session.navigation.step_target
        previous_button = create_icon_button("◀", lambda: step_target(-1), _("Previous lesion (left arrow)"))
        next_button = create_icon_button("▶", lambda: step_target(1), _("Next lesion (right arrow)"))
        for button in (previous_button, next_button):
            button.setFocusPolicy(qt.Qt.NoFocus)
        self.stepper = create_row(previous_button, self.position, next_button)
        self.legend.setMinimumHeight(next_button.property("sizeHint").height())
        self.widget = create_column(
            self.text_area.widget, create_row(self.legend, self.stepper, stretch_index=0), stretch_index=0
        )

    def refresh(self) -> None:
        state = self._state
        target = state.target
        self.stepper.setVisible(len(state.targets) > 1)
        self.position.setText(_("{} of {}").format(state.target_index + 1, len(state.targets)))
        self.text_area.set_html(_format_target(state.study, target) if state.study and target else "")
        self.legend.setText(_format_legend(state.study, target) if state.study and target else "")


def _format_target(study: Study, target: NavigationTarget) -> str:
    if target.finding:
        paragraphs = format_finding(study, target.finding)
    else:
        paragraphs = [f"<b>{escape(_('This sentence makes no claim that can be checked.'))}</b>"]
    paragraphs.insert(1, format_interval_change(study.analysis, target.candidate_id))
    return join_paragraphs([*paragraphs, _format_position(study, target)])


def _format_position(study: Study, target: NavigationTarget) -> str:
    focus = find_focus(study, target)
    location = target.sentence.location
    if focus.point_lps is None:
        return escape(_("The {} was not located in this scan.").format(location.name)) if location else ""
    facts = []
    if location and (focus.location_masks or focus.is_landmark):
        facts.append(_("Location: {}").format(location.name))
    image_number = study.analysis.get_image_number(focus.point_lps)
    if image_number is not None:
        facts.append(_("image {}").format(image_number))
    cited_point_lps = find_cited_point(study.analysis, target)
    cited_number = image_number if cited_point_lps is None else study.analysis.get_image_number(cited_point_lps)
    if cited_number == image_number:
        return join_facts(facts)
    return f"{join_facts(facts)} · {format_link(_CITED_IMAGE_LINK, _('go to the cited image {}').format(cited_number))}"


def _format_legend(study: Study, target: NavigationTarget) -> str:
    """Name only the colors that are on display."""
    finding = target.finding
    has_prediction = finding is not None and bool(finding.candidate_ids)
    has_reference = finding is not None and study.get_reference_mask(finding).voxel_count > 0
    focus = find_focus(study, target)
    is_by_reader = focus.candidate is not None and focus.candidate.source == "reader"
    entries = [
        (has_prediction, format_swatch(PREDICTION_COLOR, _("Reader's lesion") if is_by_reader else _("Prediction"))),
        (has_reference, format_swatch(REFERENCE_COLOR, _("Reference"))),
        (has_prediction and has_reference, format_swatch(OVERLAP_COLOR, _("Overlap"))),
        (
            bool(focus.location_masks) or focus.is_landmark,
            format_swatch(LOCATION_COLOR, _("Location, not evidence"), "□"),
        ),
    ]
    return " &nbsp;".join(swatch for is_shown, swatch in entries if is_shown)
