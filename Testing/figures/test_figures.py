import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from EviGroundLib import open_study, save_study
from EviGroundLib.cli import main
from EviGroundLib.figures import fonts
from EviGroundLib.figures.rows import build_row, load_rows
from EviGroundLib.figures.selection import list_findings_with_masks
from EviGroundLib.figures.slices import PICTURE_SIZE
from EviGroundLib.figures.style import FigureStyle
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.mask import Segment
from petct import SPOTS, pet_of, pet_study
from phantoms import CENTRES, Phantom, ball, nodule

MASS = "Left lung mass, $x^y$ & <script>alert(x)</script>."
REFERENCE = "A mass in the left lower lobe."


@pytest.fixture
def directory(chest, chest_file):
    references = [Segment("x", REFERENCE, ball(np.add(CENTRES["LLL"], (14, 0, 0)), 44))]
    references.append(Segment("y", "Doe Jane 123 nodule", ball(CENTRES["RUL"], 10)))
    report = f"Patient: Doe, Jane\nFINDINGS:\n{MASS}\n10 mm RUL nodule.\nRight effusion.\nIMPRESSION:\nLeft lung mass."
    save_study(chest.study(report, references, chest_file), chest_file.parent / "Doe")
    return chest_file.parent / "Doe"


def run_figure(directory, name, *options):
    assert main(["figure", str(directory), "-o", str(directory.parent / name), *map(str, options)]) == 0
    return directory.parent / name


def read_svg_texts(path):
    return [element.text for element in ET.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_svg_has_text_and_no_patient_name(directory):
    words = read_svg_texts(path := run_figure(directory, "figure.svg"))
    assert {REFERENCE, f"{MASS} [agrees]", "Dice 0.54", "Dice 1.00", "no reference", "R", "L", "20 mm"} <= set(words)
    assert sum(word.startswith("Report") for word in words) == 3
    assert "Soft tissue window, level 40 HU, width 350 HU" in words
    assert "Doe" not in " ".join(words) and directory.parent.name not in path.read_text()


def test_unreported_finding_is_labeled_unreported(directory):
    words = " ".join(read_svg_texts(run_figure(directory, "figure.svg", "--findings", "U1")))
    assert "Unreported" in words and "Report" not in words and "agrees" not in words


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg"])
def test_output_is_deterministic(directory, suffix):
    first, second = (run_figure(directory, f"{name}.{suffix}", "--findings", "F1").read_bytes() for name in "ab")
    assert first == second
    assert suffix != "pdf" or b"/FontFile2" in first


def test_width_dpi_and_colors(directory):
    path = run_figure(directory, "figure.png", "--findings", "f1", "--width", "single", "--dpi", 600, "--outline")
    picture = np.array(Image.open(path))[:500, -520:, :3]
    assert Image.open(path).width == pytest.approx(89 / 25.4 * 600, abs=1)
    red, blue = (np.argwhere((picture == color).all(axis=2)) for color in ((242, 38, 38), (38, 114, 255)))
    assert blue[:, 1].mean() - red[:, 1].mean() > 30  # the reference lies towards the patient's left


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_row_keeps_shape_and_side_for_any_orientation(chest, plane):
    turned = Volume.from_itk(sitk.DICOMOrient(chest.scan.to_itk(), "SRA")[::2, :, :])
    study = chest.study("Left lung mass.")
    finding = next(study.findings())
    row = build_row(turned, study, finding, FigureStyle(plane=plane, zoom=1))
    section = np.argwhere(row.results[0].section)
    assert np.ptp(section, axis=0) * row.field_mm / PICTURE_SIZE == pytest.approx(
        [44, 44], abs=5
    )  # a voxel and a pixel
    assert row.picture[*section.mean(axis=0).astype(int), 0] > 200
    assert plane == "sagittal" or section[:, 1].min() > PICTURE_SIZE / 2
    assert plane == "axial" or section[:, 0].min() > PICTURE_SIZE / 2


def test_compare_and_multiple_studies(chest, chest_file, directory):
    other = Phantom(nodule("LLL", 30))
    other.scan = chest.scan
    save_study(other.study("Mass on the left.", path=chest_file), second := directory.with_name("second"))
    words = read_svg_texts(
        run_figure(directory, "a.svg", "--findings", "F1", "--compare", second, "--labels", "Ours", "Theirs")
    )
    assert words[:8] == ["Ours", "Theirs", "CT", "Reference", *["Prediction", "Overlay"] * 2]
    assert {"Report Theirs:", "Mass on the left. [agrees]"} <= set(words)
    assert (
        main(["figure", str(directory), str(second), "--findings", "2:F1", "1:F2", "-o", str(directory / "b.svg")]) == 0
    )
    assert [w for w in read_svg_texts(directory / "b.svg") if "[" in w] == [
        "Mass on the left. [agrees]",
        "10 mm RUL nodule. [agrees]",
    ]


@pytest.mark.parametrize(
    "report", ["A 10 mm nodule in the right upper lobe and a 12 mm nodule in the left lower lobe.", "No effusion."]
)
def test_counterpart_is_the_same_lesion(report):
    chest = Phantom(nodule("RUL", 10), nodule("LLL", 12))
    study = chest.study(report)
    rows = [build_row(chest.scan, study, finding, FigureStyle(), study) for finding in list_findings_with_masks(study)]
    assert [np.array_equal(*(result.section for result in row.results)) for row in rows] == [True, True]


def test_long_labels_fit_their_columns(directory):
    labels = ("--labels", "TotalSegmentator, version 2.18", "Our own bundled model, retrained")
    path = run_figure(
        directory, "a.png", "--findings", "F1", "--compare", directory, *labels, "--width", "single", "--dpi", 600
    )
    titles = np.array(Image.open(path).convert("L"))[:125] < 128
    assert all(third.any() for third in np.array_split(titles[:60], 3, axis=1)[1:])
    assert not titles[:, [round(titles.shape[1] * n / 3) for n in (1, 2)]].any()


def test_character_without_any_font_is_logged_once_and_kept_in_svg(chest, chest_file, caplog, monkeypatch):
    monkeypatch.setattr(fonts, "find_font_families", lambda text: [fonts.DEFAULT_FAMILY])
    directory = chest_file.parent / "study"
    save_study(chest.study("Left lung mass (肿块, опухоль).", path=chest_file), directory)
    assert "Left lung mass (肿块, опухоль). [agrees]" in read_svg_texts(run_figure(directory, "a.svg"))
    run_figure(directory, "a.png")
    assert caplog.messages == ["No installed font has 块肿, so a.png shows boxes there."]


def test_fallback_font_draws_character_that_default_font_lacks(chest, chest_file, caplog):
    character = "\N{CIRCLED LATIN CAPITAL LETTER A}"  # matplotlib ships a second font that has it
    assert len(fonts.find_font_families(character)) == 2
    save_study(chest.study(f"Left lung mass {character}.", path=chest_file), chest_file.parent / "study")
    run_figure(chest_file.parent / "study", "a.png")
    assert not caplog.messages


def test_non_english_reference_name_is_left_out(chest, chest_file):
    reference = Segment("x", "Raumforderung im linken Unterlappen der Lunge und nicht mehr.", ball(CENTRES["LLL"], 44))
    save_study(chest.study("Left lung mass.", [reference], chest_file), chest_file.parent / "study")
    assert "Dice 1.00" in read_svg_texts(run_figure(chest_file.parent / "study", "a.svg"))


def test_letters_and_slice_options(directory):
    words = read_svg_texts(run_figure(directory, "a.svg", "--findings", "F1", "--letters"))
    assert [word for word in words if word in "abcde"] == list("abcd")
    central, polar = (load_rows([directory], FigureStyle(), ["F1"], slice_numbers=[number])[0] for number in (28, 37))
    assert central.results[0].section.sum() / polar.results[0].section.sum() == pytest.approx(
        22**2 / (22**2 - 18**2), rel=0.2
    )


@pytest.mark.parametrize(("size_mm", "expected_diameter_mm"), [(12, 12), (20, 20)])
def test_finding_with_several_lesions_is_shown_on_the_stated_one(size_mm, expected_diameter_mm):
    chest = Phantom(nodule("RUL", 12), nodule("LLL", 20))
    study = chest.study("Nodules in both lungs.")
    finding = next(study.findings())
    row = build_row(chest.scan, study, replace(finding, claim=replace(finding.claim, size_mm=size_mm)), FigureStyle())
    width_mm = np.ptp(np.argwhere(row.results[0].section)[:, 1]) * row.field_mm / PICTURE_SIZE
    assert width_mm == pytest.approx(expected_diameter_mm, abs=2.5)


def test_supplied_pet_lesion_is_not_titled_prediction(chest, tmp_path):
    save_study(pet_study(chest, given=["lung"]), tmp_path / "study", chest.scan, pet_of(SPOTS.values()))
    finding_id = next(finding.id for finding in open_study(tmp_path / "study").findings() if finding.uptake)
    words = read_svg_texts(run_figure(tmp_path / "study", "a.svg", "--findings", finding_id))
    assert "Reader's outline" in words and "Prediction" not in words


def test_page_keeps_clinical_sentences_without_findings_and_drops_the_header(chest, chest_file, tmp_path):
    clinical = ["Status post left mastectomy.", "Recommend surgical consultation."]
    report = "\n".join(["Patient: Doe, Jane", "MRN: 4471902", "FINDINGS:", *clinical])
    save_study(chest.study(report, path=chest_file), tmp_path / "study")
    assert main(["export", str(tmp_path / "study"), "-o", str(tmp_path / "page.html")]) == 0
    text = re.sub("<[^>]*>", "", (tmp_path / "page.html").read_text())
    assert all(sentence in text for sentence in clinical)
    assert "Doe" not in text and "4471902" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "a.jpg"], ".png, .pdf or .svg"),
        (["--findings", "F9"], "there are: F1"),
        (["--dpi", "99999"], "pixels"),
        (["--dpi", "3"], "at least 50 dpi"),
    ],
)
def test_invalid_option_error_names_the_cause(directory, capsys, options, message):
    assert main(["figure", str(directory), "-o", str(directory / "a.png"), *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_page_shows_images_of_clicked_sentence(directory, tmp_path):
    assert main(["export", str(directory), "-o", str(tmp_path / "page.html")]) == 0
    assert "Doe" not in re.sub(r'src="[^"]*"', "", (tmp_path / "page.html").read_text())
    (tmp_path / "driver.html").write_text(
        """<iframe src="page.html" width="1200" height="800"></iframe><pre></pre><script>
        onload = () => { const page = frames[0].document;
          for (const label of page.querySelectorAll("label")) { label.click();
            const shown = [...page.images].filter(image => image.offsetWidth && image.naturalWidth);
            const reason = [...page.querySelectorAll("section")].filter(s => s.offsetWidth).map(s => s.innerText);
            const line = [label.innerText, shown.length, reason].join("|").replace(/\\n/g, " ");
            document.querySelector("pre").append(line + "\\n")
        }}</script>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", tmp_path / "driver.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    lines = [line.split("|") for line in unescape(dom.partition("<pre>")[2].partition("</pre>")[0]).splitlines()]
    assert (lines[0][0], [line[1] for line in lines]) == (f"agrees {MASS}", ["3", "3", "3", "3", "3"])
    assert "right upper lobe" in lines[1][2] and "right pleural space" in lines[2][2]
