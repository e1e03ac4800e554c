import textwrap

import pytest

from EviGroundLib.errors import InputError
from EviGroundLib.language import read_report, remove_header
from EviGroundLib.language.limits import MAX_CHARACTERS, MAX_SENTENCES

PROSE = (
    "There is a 6.5 mm solid nodule in the posterior segment of the right upper lobe. No pleural effusion or "
    "pneumothorax is seen. Patchy ground-glass opacities involve the left upper and lower lobes, approx. 2 cm across."
)
MARKDOWN = """\
# Chest CT

**Indication:** Lung nodule.

## Findings

### Lungs
- **Right upper lobe:**
  - 6 mm solid nodule
- **Left lung**
  - Consolidation in the lower lobe.
- **Nodules:**
  - RML: 4 mm
- Emphysema: none

### Upper abdomen
- 12 mm nodule on the left.

## Impression

| Finding | Location | Size |
|---|---|---|
| Mass | Lingula | 4 cm |

## Recommendations
1. Repeat CT for the nodule.
"""


def read_texts(report):
    return [sentence.text for sentence in read_report(report)]


def read_findings(report):
    claims = [claim for sentence in read_report(report) for claim in sentence.claims]
    return [(claim.category, claim.assertion, claim.side, claim.lobes, claim.size_mm) for claim in claims]


def read_categories(report):
    return [finding[0] for finding in read_findings(report)]


def test_decimals_and_abbreviations_do_not_end_sentence():
    assert len(read_texts(PROSE)) == 3


@pytest.mark.parametrize("width", range(30, 100, 3))
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_hard_wraps_and_case_do_not_change_claims(width, case):
    report = "\r\n".join(textwrap.wrap(case(PROSE), width))
    assert read_findings(report) == read_findings(PROSE)
    assert all(text in report for text in read_texts(report))


@pytest.mark.parametrize(
    "lines",
    [
        ["9 mm nodule in the left lower lobe.", "4 mm nodule in the middle lobe.", "Large left effusion."],
        ["No pneumothorax", "Right effusion", "Mild emphysema"],
        ["no pneumothorax", "5 mm nodule lul", "left basal atelectasis"],
    ],
)
def test_each_line_of_a_list_is_a_sentence(lines):
    assert read_texts("\n".join(lines)) == lines


def test_sentences_exclude_titles_bullets_and_numbers():
    report = "\ufeffFINDINGS:\nLUNGS AND PLEURA\n• Mild emphysema.\nIMPRESSION: 1. Emphysema. 2. No mass."
    sentences = [(sentence.section, sentence.text) for sentence in read_report(report)]
    assert sentences == [("findings", "Mild emphysema."), ("impression", "Emphysema."), ("impression", "No mass.")]


def test_quotation_marks_separate_impressions_of_translated_report():
    assert read_texts('The ribs are intact. " No effusion " Scar in the lingula')[1:] == [
        "No effusion",
        "Scar in the lingula",
    ]


def test_markdown_headings_bullets_and_tables_give_location():
    assert read_findings(MARKDOWN) == [
        ("nodule", "present", "right", ("RUL",), 6),
        ("consolidation", "present", "left", ("LLL",), None),
        ("nodule", "present", "right", ("RML",), 4),
        ("emphysema", "absent", None, (), None),
        ("abdominal_nodule", "present", "left", (), 12),
        ("mass", "present", "left", ("LUL",), 40),
    ]


def test_history_section_extends_to_findings_title():
    assert read_categories("History: cough.\nKnown mass.\n\nLeft effusion.\nFindings: Emphysema.") == ["emphysema"]


def test_history_section_ends_before_untitled_findings():
    assert read_categories("History: lung mass.\nMild emphysema.") == ["emphysema"]


@pytest.mark.parametrize(
    "report",
    [
        "Thyroid: Heterogeneous. A 9 mm nodule.\nLungs: A 4 mm nodule.",
        "THYROID\nA 9 mm nodule.\n\nA 4 mm nodule.",
        "The thyroid is heterogeneous. It holds a 9 mm nodule. A 4 mm nodule lies in the lingula.",
    ],
)
def test_organ_heading_applies_only_to_its_own_sentences(report):
    assert read_categories(report) == ["thyroid_nodule", "nodule"]


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (" \n", "empty"),
        ("FINDINGS:\nIMPRESSION:", "empty"),
        ("x" * (MAX_CHARACTERS + 1), "longer than"),
        ("No mass. " * (MAX_SENTENCES + 1), "sentences"),
        ("N\0o\0", "UTF-8"),
        ("Kein Pleuraerguss.", "English"),
        ("Nodule de 6 mm du lobe supérieur droit.", "English"),
        ("Derrame pleural izquierdo.", "English"),
        ("右肺上叶结节。", "English"),
        ("Mapafu yote mawili yanaonekana kawaida hakuna uvimbe wala maji kwenye kifua cha mgonjwa huyu.", "English"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_read_report_refuses_unreadable_text_with_cause(report, cause):
    with pytest.raises(InputError, match=cause):
        read_report(report)


@pytest.mark.parametrize("report", ["NAD", "Normal.", "STABLE EXAM", "Nodule w/o spiculations", "No nodules. " * 9])
def test_telegraphic_english_is_read(report):
    assert read_report(report)


@pytest.mark.parametrize(
    "report",
    [
        "HISTORY: Cough.\nCOMPARISON: None.\nThere is a mass.\nIMPRESSION: See above.",
        "Clinical history:\nCough\nCT chest:\nThere is a mass.",
        "FINDINGS:\nRECOMMENDATION:\nNone.\nADDENDUM 1/7/2027:\nThere is a mass.",
        "FINDINGS:\nLimitations: motion.\nLungs: There is a mass.\nAdditional findings: None.",
        "COMPARISON: None.\n\nLUNGS: A mass.\n\nOTHER FINDINGS: None.",
        "COMPARISON: None. There is a mass.",
        "FINDINGS:\nNECK:\nCHEST:\nThere is a mass.",
        "Mass General Hospital\nReason for exam: lung nodule\n\nFINDINGS:\nA mass.",
        "Name: John Doe MRN: 123 FINDINGS: A mass.",
    ],
)
def test_sections_neither_hide_nor_invent_findings(report):
    assert read_categories(report) == ["mass"]


@pytest.mark.parametrize(
    "report",
    [
        "ST. MARY'S MEDICAL CENTER\nDOE, JANE A\n445566\nCT CHEST\nFINDINGS:\nA 6 mm nodule.",
        "Patient: Jane Doe\nMRN: 445566\nthere is a 6 mm nodule.",
        "**Patient name:** Jane Doe | **ID:** 445566\n\nA 6 mm nodule.",
        "Jane Doe, 64 F\nA 6 mm nodule.",
        "Patient Jane Doe, MRN 445566. A 6 mm nodule.",
        "Name:\nJane Doe\nFindings: A 6 mm nodule.",
        "A 6 mm nodule.\n\nElectronically signed by:\nJane Doe\n445566",
        "FINDINGS:\nA 6 mm nodule.\nPatient name: Jane Doe   Page 2\nIMPRESSION:\nSee above.",
    ],
)
def test_header_holds_every_identifier_and_no_finding(report):
    body = " ".join(sentence.text for sentence in read_report(report) if sentence.section != "header")
    for text in (body, remove_header(report)):
        assert "6 mm nodule" in text
        assert not any(identifier in text.lower() for identifier in ("doe", "445566", "mary"))


@pytest.mark.parametrize(
    "text",
    [
        "Hospital-acquired pneumonia.",
        "Mass verified by biopsy.",
        "THE LUNGS DO NOT SHOW A MASS.",
        "Left Upper Lobe Mass",
    ],
)
def test_clinical_text_is_not_header(text):
    sentence = read_report(f"{text}\nNo effusion.")[0]
    assert sentence.section is None
    assert sentence.claims
