import gzip
import logging

from EviGroundLib import inspect
from EviGroundLib.cli import main
from phantoms import write_dicom

SECRETS = {"PatientName": "Zyzzyva^Quill", "PatientID": "QX7734901", "AccessionNumber": "ACC5512873"}


def test_patient_identifiers_reach_only_the_dicom_export(chest, tmp_path, capfd, caplog):
    caplog.set_level(logging.INFO)
    write_dicom(chest.scan, ct := tmp_path / "ct", range(5), SeriesDescription="Zyzzyva", **SECRETS)
    write_dicom(chest.scan, ct, **SECRETS)
    study = str(out := tmp_path / "out") + "/study"
    inspect(ct, output=study, models=chest.models, embed_scan=True)
    inspect(ct, output=tmp_path / "linked", models=chest.models)
    for name in ("figure.png", "figure.pdf", "figure.svg"):
        assert main(["figure", study, "-o", str(out / name)]) == 0
    for export_format, name in {"html": "page.html", "csv": "table.csv", "nifti": "nifti", "rex": "rex"}.items():
        assert main(["export", str(tmp_path / "linked"), "--format", export_format, "-o", str(out / name)]) == 0
    assert main(["export", str(tmp_path / "linked"), "--format", "dicom", "-o", str(tmp_path / "dicom")]) == 0

    files = [path for directory in (out, tmp_path / "linked") for path in directory.rglob("*") if path.is_file()]
    contents = [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files]
    written = b" ".join([*contents, *map(bytes, files), *map(str.encode, (caplog.text, *capfd.readouterr()))])
    assert "Of 2 CT series" in caplog.text
    assert not [word for secret in SECRETS.values() for word in secret.split("^") if word.encode() in written]
    assert b"QX7734901" in (tmp_path / "dicom" / "segmentation.dcm").read_bytes()
