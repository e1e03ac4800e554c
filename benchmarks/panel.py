"""Times the panel on a 512 x 512 x 300 DICOM series: a run, clicks, long reports, strokes and click segmentation.

In the viewer's environment:

xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/panel.py [STUDY]

With STUDY, a saved study of that series, the models are not run.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from panel_timing import time_action, time_longest_stall
from PySide6.QtWidgets import QApplication
from scans import REPORT, create_long_report, write_dicom_series

from EviGroundLib.viewer.controllers.clicks import ClickTool
from EviGroundLib.viewer.controllers.drawing import InitialMask
from EviGroundLib.viewer.mrml.registry import CT
from reader import Reader

MASS_SENTENCE = "A 3 cm mass in the left lower lobe."
ANATOMY_SENTENCE = "No consolidation."  # which outlines both lungs


def time_run(reader: Reader, directory: Path) -> None:
    (directory / "report.txt").write_text(REPORT, encoding="utf-8")
    write_dicom_series(directory / "ct")
    with time_longest_stall("longest stall while opening the series"):
        reader.open(directory / "ct", directory / "report.txt")
    with time_longest_stall("longest stall during Run"):
        reader.run()
    with time_longest_stall("longest stall while saving"):
        reader.session.studies.save(directory / "study")
        reader.wait_until_idle()


def time_selection(reader: Reader) -> None:
    """Compare a click with MRML's own share of it: three new slices and a new window."""
    navigation = reader.session.navigation
    texts = [sentence.text for sentence in reader.state.sentences]
    indices = [texts.index(MASS_SENTENCE), texts.index(ANATOMY_SENTENCE)]
    positions = []
    for index in indices:
        navigation.select_sentence(index)
        positions.append(reader.get_position())
    bare_steps = itertools.cycle(zip(positions, (1500, 1400), strict=True))

    def redraw_bare_views() -> None:
        position, width = next(bare_steps)
        reader.scene.nodes.get(CT).GetDisplayNode().SetWindowLevel(width, -600)
        reader.scene.views.move_slices_to(position)

    def select_both() -> None:
        for index in indices:
            navigation.select_sentence(index)
            QApplication.processEvents()

    bare_seconds = 0.0
    for index, overlay in zip(indices, ("a lesion", "both lungs"), strict=True):
        navigation.select_sentence(index)
        bare_seconds += time_action(f"three MRML views redrawn, with {overlay}", redraw_bare_views, 20)
    two_clicks_seconds = time_action("two clicks, each to three redrawn views", select_both, 20)
    print(f"{'their ratio':52}{two_clicks_seconds / bare_seconds:8.2f}")


def time_editing(reader: Reader) -> None:
    reader.click_sentence(MASS_SENTENCE)
    position = reader.get_position()
    offsets_mm = itertools.count(0, 4)

    def draw_stroke() -> None:
        offset_mm = next(offsets_mm)
        reader.drag(reader.axial, position - (offset_mm, 0, 0), position - (offset_mm, 40, 0))

    reader.session.drawing.start(InitialMask.PREDICTION)
    time_action("a stroke", draw_stroke)
    reader.session.clicks.start(ClickTool.LESION)
    reader.click_point(reader.axial, position)  # which loads the network
    reader.wait_until_idle()
    start = time.perf_counter()
    reader.click_point(reader.axial, position)
    print(f"{'a lesion from a click, elapsed':52}{1000 * (time.perf_counter() - start):8.0f} ms")
    reader.session.clicks.stop()


def time_long_report(reader: Reader) -> None:
    def add_sentence() -> None:
        reader.session.analysis.edit_sentence("Left lung mass.")

    time_action("a typed sentence", add_sentence)
    reader.state.report = create_long_report(200)
    with time_longest_stall("longest stall with a report of 200 sentences"):
        reader.run()
    time_action("a typed sentence among 200", add_sentence)


if __name__ == "__main__":
    application = QApplication([])
    with tempfile.TemporaryDirectory() as temporary_directory:
        window_reader = Reader()
        if sys.argv[1:]:
            window_reader.open(Path(sys.argv[1]))
            window_reader.session.autosave.reset(Path(temporary_directory, "study"))
        else:
            time_run(window_reader, Path(temporary_directory))
        for measure in (time_selection, time_editing, time_long_report):
            assert window_reader.state.error is None, window_reader.state.error
            measure(window_reader)
        window_reader.wait_until_idle()
        window_reader.close()
