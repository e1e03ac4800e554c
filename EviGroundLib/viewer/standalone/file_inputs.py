"""Chooses the CT, the PET and the masks from files."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFormLayout, QWidget

from EviGroundLib.imaging.io.volume_files import VOLUME_FILE_SUFFIXES
from EviGroundLib.viewer.session import ViewerSession
from EviGroundLib.viewer.widgets.dialogs import choose_directory, choose_file, choose_files
from EviGroundLib.viewer.widgets.factory import create_button, create_label, create_row

_IMAGE_PATTERNS = " ".join(f"*{suffix}" for suffix in (*VOLUME_FILE_SUFFIXES, ".dcm", ".zip"))
_MAX_NAMED_REFERENCES = 2


class FileInputs:
    """The `InputSelector` of the standalone window."""

    def __init__(self, session: ViewerSession, open_scan: Callable[[Path], None]) -> None:
        self._session = session
        self._open_scan = open_scan
        self.ct_label = create_label()
        self.pet_label = create_label()
        self.references_label = create_label()
        self.pet_button = create_button("File…", self.choose_pet, "A file in SUV, or any one file of a DICOM series")
        self.lesions_button = create_button("Lesions…", self.choose_lesions, "A mask, a DICOM SEG or an RTSTRUCT")
        rows = {
            "CT:": (
                self.ct_label,
                create_button("File…", self.choose_ct_file),
                create_button("DICOM…", self.choose_dicom),
            ),
            "PET:": (self.pet_label, self.pet_button, self.lesions_button),
            "References:": (self.references_label, create_button("Files…", self.choose_references)),
        }
        self.widget = QWidget()
        form = QFormLayout(self.widget)
        form.setContentsMargins(0, 0, 0, 0)
        for title, widgets in rows.items():
            form.addRow(title, create_row(*widgets, stretch_index=0))
        session.state.listeners.append(self._refresh)
        self._refresh()

    def run(self) -> None:
        self._session.analysis.run()

    def choose_ct_file(self) -> None:
        path = choose_file(self.widget, "Open a CT", _IMAGE_PATTERNS)
        if path:
            self._open_scan(path)

    def choose_dicom(self) -> None:
        directory = choose_directory(self.widget, "Open a DICOM folder")
        if directory:
            self._open_scan(directory)

    def choose_pet(self) -> None:
        path = choose_file(self.widget, "Open a PET", _IMAGE_PATTERNS)
        if path:
            self._session.inputs.open_pet(path)

    def choose_lesions(self) -> None:
        path = choose_file(self.widget, "Open the lesions", _IMAGE_PATTERNS)
        if path:
            self._session.inputs.open_pet(None, path)

    def choose_references(self) -> None:
        paths = choose_files(self.widget, "Open reference masks", _IMAGE_PATTERNS)
        if paths:
            self._session.inputs.open_references(paths)

    def _refresh(self) -> None:
        case = self._session.state.case
        self.ct_label.setText(case.name if case else "none")
        pet_text = "none (optional)"
        if case and case.pet:
            lesion_count = len(case.pet.scan.lesions)
            pet_text = f"SUV, lesions: {lesion_count}" if lesion_count else "SUV"
        self.pet_label.setText(pet_text)
        names = [reference.name for reference in case.references] if case else []
        references_text = f"{len(names)} masks" if len(names) > _MAX_NAMED_REFERENCES else ", ".join(names)
        self.references_label.setText(references_text or "none (optional)")
