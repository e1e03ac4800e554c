"""Chooses a figure's findings and style, with a preview. The worker draws it, since Slicer has no matplotlib."""

import tempfile
from pathlib import Path

from EviGroundLib.core.verdicts import Finding
from EviGroundLib.evidence.interfaces import ProgressCallback
from EviGroundLib.figures.rows import build_row
from EviGroundLib.figures.selection import list_default_findings, list_findings_with_masks
from EviGroundLib.figures.slices import PLANES
from EviGroundLib.figures.style import COLUMN_WIDTHS_MM, FIGURE_SUFFIXES, PALETTES, FigureStyle
from EviGroundLib.study import Study, open_study
from EviGroundLib.viewer.case import Case, load_saved_case
from EviGroundLib.viewer.job import POLL_INTERVAL_MS, POLL_TIMEOUT_SECONDS, Job
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_directory, choose_output_path, format_error
from EviGroundLib.viewer.widgets.factory import (
    Widget,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
)
from EviGroundLib.viewer.widgets.toolkit import _, qt

_PREVIEW_WIDTH_PIXELS = 720
_MM_PER_INCH = 25.4


class FigureDialog:
    def __init__(self, parent: Widget, session: ViewerSession) -> None:
        assert session.state.case and session.state.study
        self._worker = session.jobs.figure_worker
        self._selected_finding = session.state.finding
        self._slice_points = session.scene.views.get_slice_points()
        self._findings: list[tuple[Case, Study, Finding]] = []
        self._second_studies: dict[str, Study] = {}  # another model's study of a scan, by the scan's hash
        self.job: Job | None = None
        self._is_preview_stale = True
        self.widget = qt.QDialog(parent)
        self.widget.setWindowTitle(_("Figure"))
        self.finding_list = qt.QListWidget()
        self.finding_list.setWordWrap(True)
        self._add_findings(session.state.case, session.state.study)
        self.finding_list.itemChanged.connect(self._invalidate_preview)
        self.add_button = create_button(_("Add a study…"), self._choose_study, _("Offer its findings too"))
        self.compare_button = create_button(
            _("Compare…"), self._choose_second_study, _("Another model's study of the same scan")
        )
        self.save_button = create_button(_("Save…"), self._choose_output, _("As PNG, PDF or SVG"))
        self.message = create_label()
        self.preview = qt.QLabel()
        self.preview.setAlignment(qt.Qt.AlignTop)
        scroll_area = qt.QScrollArea()
        scroll_area.setWidget(self.preview)
        scroll_area.setWidgetResizable(True)
        buttons = create_row(self.add_button, self.compare_button)
        controls = create_column(
            self.finding_list, buttons, self._create_options(), self.save_button, self.message, stretch_index=0
        )
        controls.setFixedWidth(320)
        qt.QVBoxLayout(self.widget).addWidget(create_row(controls, scroll_area, stretch_index=1))
        self.widget.resize(_PREVIEW_WIDTH_PIXELS + 380, 680)
        self._timer = qt.QTimer(self.widget)
        self._timer.timeout.connect(self._poll)
        self._timer.start(POLL_INTERVAL_MS)
        self.widget.finished.connect(self._on_finished)

    def _create_options(self) -> Widget:
        self.plane_box = create_combo_box(PLANES, _("Plane"))
        self.palette_box = create_combo_box(PALETTES, _("Colours"))
        self.width_box = create_combo_box(COLUMN_WIDTHS_MM, _("Column width"))
        self.width_box.setCurrentIndex(len(COLUMN_WIDTHS_MM) - 1)
        self.zoom = qt.QSpinBox()
        self.zoom.setRange(0, 20)
        self.zoom.setSpecialValueText(_("fit each finding"))
        self.dpi = qt.QSpinBox()
        self.dpi.setRange(50, 2400)
        self.dpi.setValue(300)
        self.outline_checkbox = qt.QCheckBox(_("Outlines only"))
        self.letters_checkbox = qt.QCheckBox(_("Panel letters"))
        self.slice_checkbox = qt.QCheckBox(_("Use the displayed slice"))
        self.slice_checkbox.setToolTip(_("Draw the selected finding on the slice that you have scrolled to"))
        self.slice_checkbox.setEnabled(
            any(finding is self._selected_finding for _case, _study, finding in self._findings)
        )
        options = qt.QWidget()
        form = qt.QFormLayout(options)
        for title, widget, signal in (
            (_("Plane:"), self.plane_box, self.plane_box.currentIndexChanged),
            ("", self.slice_checkbox, self.slice_checkbox.toggled),
            (_("Zoom:"), self.zoom, self.zoom.valueChanged),
            (_("Colours:"), self.palette_box, self.palette_box.currentIndexChanged),
            ("", self.outline_checkbox, self.outline_checkbox.toggled),
            ("", self.letters_checkbox, self.letters_checkbox.toggled),
            (_("Column width:"), self.width_box, self.width_box.currentIndexChanged),
        ):
            form.addRow(title, widget)
            signal.connect(self._invalidate_preview)
        form.addRow(_("Dots per inch:"), self.dpi)
        return options

    def _add_findings(self, case: Case, study: Study) -> None:
        default_findings = list_default_findings(study)
        for finding in list_findings_with_masks(study):
            self._findings.append((case, study, finding))
            is_default = finding in default_findings or finding is self._selected_finding
            item = qt.QListWidgetItem(f"{finding.id}  {' '.join(study.get_sentence(finding).text.split())}")
            item.setCheckState(qt.Qt.Checked if is_default else qt.Qt.Unchecked)
            self.finding_list.addItem(item)
        self._is_preview_stale = True

    def _build_style(self, is_preview: bool) -> FigureStyle:
        width_mm = COLUMN_WIDTHS_MM[self.width_box.property("currentText")]
        return FigureStyle(
            plane=self.plane_box.property("currentText"),
            zoom=self.zoom.property("value") or None,
            outline=self.outline_checkbox.isChecked(),
            palette=self.palette_box.property("currentText"),
            width_mm=width_mm,
            has_panel_letters=self.letters_checkbox.isChecked(),
            dpi=round(_PREVIEW_WIDTH_PIXELS * _MM_PER_INCH / width_mm) if is_preview else self.dpi.property("value"),
        )

    def _draw(self, output_path: Path | None) -> None:
        """Start to draw the figure into `output_path`, or with None the preview."""
        style = self._build_style(is_preview=output_path is None)
        slice_point_lps = self._slice_points.get(style.plane) if self.slice_checkbox.isChecked() else None
        checked = [
            entry
            for index, entry in enumerate(self._findings)
            if self.finding_list.item(index).checkState() == qt.Qt.Checked
        ]

        def draw(report_progress: ProgressCallback) -> bytes:
            rows = [
                build_row(
                    case.scan,
                    study,
                    finding,
                    style,
                    self._second_studies.get(study.scan.sha256),
                    case.suv,
                    slice_point_lps if finding is self._selected_finding else None,
                )
                for case, study, finding in checked
            ]
            with tempfile.TemporaryDirectory(prefix="eviground-") as directory:
                preview_path = Path(directory, "preview.png")
                self._worker.draw_figure(rows, style, output_path or preview_path, report_progress)
                return b"" if output_path else preview_path.read_bytes()

        def show(png: bytes) -> None:
            self.message.setText(_("Saved as {}").format(output_path) if output_path else "")
            if png:
                pixmap = qt.QPixmap()
                pixmap.loadFromData(qt.QByteArray(png))
                self.preview.setPixmap(pixmap)

        self.message.setText(_("Drawing…"))
        self.job = Job("", draw, show)

    def _poll(self) -> None:
        job = self.job
        if job and job.wait(POLL_TIMEOUT_SECONDS):
            self.job = None
            try:
                job.deliver_result()
            except Exception as error:
                self.message.setText(format_error(error))
        if self._is_preview_stale and not self.job:
            self._is_preview_stale = False
            self._draw(None)
        for button in (self.add_button, self.compare_button, self.save_button):
            button.setEnabled(self.job is None)

    def _invalidate_preview(self, _value: object) -> None:
        self._is_preview_stale = True

    def _on_finished(self, _result: int) -> None:
        self._timer.stop()
        if self.job:
            self.job.wait(None)

    def _choose_study(self) -> None:
        directory = choose_directory(self.widget, _("Open a study's folder"))
        if directory:
            self.job = Job("", lambda _: load_saved_case(directory), lambda result: self._add_findings(*result))

    def _choose_second_study(self) -> None:
        def compare(second_study: Study) -> None:
            scan_hash = second_study.scan.sha256
            self._second_studies[scan_hash] = second_study
            self._is_preview_stale = any(study.scan.sha256 == scan_hash for _case, study, _finding in self._findings)
            self.message.setText("" if self._is_preview_stale else _("That study is of another scan."))

        directory = choose_directory(self.widget, _("Open the other model's study"))
        if directory:
            self.job = Job("", lambda _: open_study(directory), compare)

    def _choose_output(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in FIGURE_SUFFIXES)
        path = choose_output_path(self.widget, _("Save the figure"), Path("figure.pdf"), patterns)
        if path:
            self._draw(path)
