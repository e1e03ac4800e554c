"""CT-RATE and ReXGroundingCT in miniature, in their published layouts. nibabel writes them, as it did the originals."""

import csv
import json

import nibabel
import numpy as np

SHAPE = (32, 24, 20)  # right to left, front to back, feet to head
SPACING = (8.0, 8.0, 10.0)
NODULES = {"right": np.s_[6:10, 8:12, 12:15], "left": np.s_[22:26, 10:14, 4:7]}
SENTENCES = {"right": "Nodule in the right upper lobe", "left": "Nodule in the left lower lobe"}


def create_hu_array(sides):
    hu = np.full(SHAPE, 40, np.int16)
    hu[3:14, 4:20, 2:18] = hu[18:29, 4:20, 2:18] = -850
    for side in sides:
        hu[NODULES[side]] = 100
    return hu


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_ct_rate(directory, scans, version=2, brains=()):
    """`scans` gives the sides of the nodules by name, such as valid_1_a_1."""
    root = directory / "dataset"
    for name, sides in scans.items():
        split, patient, scan, _ = name.split("_")
        scan_directory = root / (split + "_fixed" * (version == 2)) / f"{split}_{patient}" / f"{split}_{patient}_{scan}"
        scan_directory.mkdir(parents=True, exist_ok=True)
        fixed = nibabel.Nifti1Image(create_hu_array(sides), np.diag([-SPACING[0], -SPACING[1], SPACING[2], 1]))
        stored = nibabel.Nifti1Image((create_hu_array(sides) + 1024.0) / 2, np.eye(4))
        nibabel.save(fixed if version == 2 else stored, scan_directory / f"{name}.nii.gz")
    for split, table_prefix in (("train", "train"), ("valid", "validation")):
        split_scans = {f"{name}.nii.gz": sides for name, sides in scans.items() if name.startswith(split)}
        if split_scans:
            for path, create_cells in (
                (f"radiology_text_reports/{table_prefix}_reports.csv", _create_report_cells),
                (f"metadata/{table_prefix}_metadata.csv", _create_metadata_cells),
                (f"multi_abnormality_labels/{split}_predicted_labels.csv", _create_label_cells),
            ):
                write_csv(
                    root / path, [{"VolumeName": name, **create_cells(sides)} for name, sides in split_scans.items()]
                )
            brain_lines = [f"{split}/x/y/{name}.nii.gz\n" for name in brains if name.startswith(split)]
            (root / f"metadata/no_chest_{split}.txt").write_text("".join(brain_lines))
    return directory


def write_rex(directory, splits):
    """`splits` gives, for train, val and test, the sides of the findings by name."""
    (directory / "segmentations").mkdir(parents=True)
    index = {split: [] for split in ("train", "val", "test")}
    for split, scans in splits.items():
        for name, sides in scans.items():
            masks = np.zeros((len(sides), *SHAPE), np.uint8)
            for mask, side in zip(masks, sides, strict=True):
                mask[NODULES[side]] = [1, 2, 2]  # two instances that touch
            keys = sorted(map(str, range(len(sides))))  # as text, "10" comes before "2"
            index[split].append(
                {
                    "name": f"{name}.nii.gz",
                    "findings": {key: SENTENCES[sides[int(key)]] for key in keys},
                    "categories": dict.fromkeys(keys, "2d"),
                    "entity_counts": dict.fromkeys(keys, 2),
                    "pixels": dict.fromkeys(keys, 48),
                    "shape": SHAPE,
                }
            )
            if split != "test":
                nibabel.save(nibabel.Nifti1Image(masks, np.eye(4)), directory / "segmentations" / f"{name}.nii.gz")
    (directory / "dataset.json").write_text(json.dumps(index))
    return directory


def _create_report_cells(sides):
    return {
        "ClinicalInformation_EN": "Known mass?",
        "Technique_EN": "Unenhanced, 1.5 mm.",
        "Findings_EN": " ".join(f"{SENTENCES[side]}." for side in sides) or "No nodule.",
        "Impressions_EN": " Nodule." if sides else "Not given.",
    }


def _create_metadata_cells(sides):
    return {"RescaleSlope": 2, "RescaleIntercept": -1024, "XYSpacing": str(list(SPACING[:2])), "ZSpacing": SPACING[2]}


def _create_label_cells(sides):
    return {"Lung nodule": int(bool(sides)), "Emphysema": 0}
