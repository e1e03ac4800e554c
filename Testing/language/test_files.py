import io
import random
import zipfile

import pydicom
import pytest
from dicom_objects import create_dataset
from matplotlib import rc_context
from matplotlib.figure import Figure
from pydicom import uid

from EviGroundLib import InputError
from EviGroundLib.language import read_report
from EviGroundLib.language.files import is_dicom_report, load_report

FIRST = "A 5\u00d74 mm nodule in the right upper lobe."
SECOND = "No pleural effusion."
TEXT = f"FINDINGS:\n{FIRST}\n\nIMPRESSION:\n{SECOND}\n"
WRAPPED_TEXT = TEXT.replace(" upper", "\nupper")
HTML = f"""<html><head><title>Mass</title><style>p {{color: red}}</style></head><body><h2>FINDINGS:</h2>
<table><tr><td>A 5&times;4&nbsp;mm <b>nod</b>ule in the<br>right <del>lower</del> upper lobe.</td><td></td></tr></table>
<!-- A mass. --><p style="display: none">A mass.</p><h2>IMPRESSION:</h2><p>{SECOND}</p></body></html>"""
RTF = (
    r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Calibri;}}\f0 FINDINGS:\par A 5\'d74 mm {\b nod}ule in the right upper lobe."
    r"\par\par IMPRESSION:\par No pleural effusion.\par}"
)


def create_docx():
    def create_run(text, element="t"):
        return f'<w:r><w:{element} xml:space="preserve">{text}</w:{element}></w:r>'

    tracked_change = f"<w:del>{create_run('Large', 'delText')}</w:del><w:ins>{create_run('No')}</w:ins>"
    body = (
        f"<w:p>{create_run('FINDINGS:')}</w:p>"
        f"<w:tbl><w:tr><w:tc><w:p>{create_run(FIRST)}</w:p></w:tc></w:tr></w:tbl>"
        f"<w:sdt><w:sdtContent><w:p>{create_run('IMPRESSION:')}</w:p></w:sdtContent></w:sdt>"
        f"<w:p>{tracked_change}{create_run(' pleural effusion.')}</w:p>"
    )
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>')
    return buffer.getvalue()


def create_pdf(text=WRAPPED_TEXT):
    figure = Figure()
    figure.text(0.1, 0.5, text)
    if not text:
        figure.figimage([[0, 1], [1, 0]])
    buffer = io.BytesIO()
    with rc_context({"pdf.use14corefonts": True}):
        figure.savefig(buffer, format="pdf")
    return buffer.getvalue()


def create_dicom(sop_class, **attributes):
    dataset = create_dataset(
        SOPClassUID=sop_class, SOPInstanceUID="1.2", SpecificCharacterSet="ISO_IR 100", **attributes
    )
    dataset.file_meta = pydicom.FileMetaDataset()
    buffer = io.BytesIO()
    dataset.save_as(buffer, implicit_vr=True, enforce_file_format=True)
    return buffer.getvalue()


def create_sr():
    def create_item(name, value_type, relationship="CONTAINS", **attributes):
        names = [create_dataset(CodeMeaning=name)]
        return create_dataset(
            ConceptNameCodeSequence=names, ValueType=value_type, RelationshipType=relationship, **attributes
        )

    content = [
        create_item("Observer", "TEXT", "HAS OBS CONTEXT", TextValue="Observer name"),
        create_item("Findings", "CONTAINER", ContentSequence=[create_item("Finding", "TEXT", TextValue=FIRST)]),
        create_item("Impression", "TEXT", TextValue=SECOND),
    ]
    return create_dicom(uid.BasicTextSRStorage, Modality="SR", ContentSequence=content)


def create_encapsulated_pdf():
    attributes = {"EncapsulatedDocument": create_pdf(), "MIMETypeOfEncapsulatedDocument": "application/pdf"}
    return create_dicom(uid.EncapsulatedPDFStorage, **attributes)


DOCUMENTS = {
    "html": HTML.encode,
    "rtf": RTF.encode,
    "docx": create_docx,
    "pdf": create_pdf,
    "sr": create_sr,
    "encapsulated pdf": create_encapsulated_pdf,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [TEXT, "5\u00d74 mm", "Size <5 mm, or >3 mm."])
def test_load_report_decodes_text(tmp_path, text, encoding):
    path = tmp_path / "résumé 报告.txt"
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert load_report(path) == text


@pytest.mark.parametrize("format_name", DOCUMENTS)
def test_load_report_gives_the_same_sentences_in_any_format(tmp_path, format_name):
    (tmp_path / "report.txt").write_bytes(DOCUMENTS[format_name]())
    sentences = read_report(load_report(tmp_path / "report.txt"))
    actual = [(sentence.section, " ".join(sentence.text.split())) for sentence in sentences]
    assert actual == [("findings", FIRST), ("impression", SECOND)]


@pytest.mark.parametrize(
    ("create_content", "cause"),
    [
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save it as .docx"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\r", "not text"),
        (lambda: b"No nodule. " * 20_000, "longer than 200,000"),
        (lambda: rb"{\rtf1 {\deleted No} nodule.}", "deleted"),
        (lambda: create_docx()[:300], "not a readable Word"),
        (lambda: create_pdf(""), "page 1 is an image"),
        (lambda: create_sr()[:-10], "truncated"),
        (lambda: create_dicom(uid.CTImageStorage, Modality="CT"), "a DICOM CT file"),
    ],
)
def test_load_report_names_the_cause_of_a_refusal(tmp_path, create_content, cause):
    (tmp_path / "report").write_bytes(create_content())
    with pytest.raises(InputError, match=cause):
        load_report(tmp_path / "report")


@pytest.mark.parametrize(("name", "cause"), [("missing.txt", "no such file"), (".", "directory")])
def test_load_report_refuses_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        load_report(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format_name", DOCUMENTS)
def test_load_report_returns_text_or_refuses_a_damaged_document(tmp_path, format_name):
    generator = random.Random(0)
    original = DOCUMENTS[format_name]()
    for _ in range(10):
        content = bytearray(original)
        content[generator.randrange(len(content))] = generator.randrange(256)
        (tmp_path / "report").write_bytes(content)
        try:
            assert isinstance(load_report(tmp_path / "report"), str)
        except InputError as error:
            assert str(tmp_path / "report") in str(error)


def test_is_dicom_report_tells_a_report_from_an_image(tmp_path):
    (tmp_path / "report").write_bytes(create_sr())
    (tmp_path / "image").write_bytes(create_dicom(uid.CTImageStorage))
    assert [is_dicom_report(tmp_path / name) for name in ("report", "image")] == [True, False]
