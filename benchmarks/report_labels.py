"""Score the parser on labelled CT-RATE reports: F1 for each of the 18 labels, location coverage and speed.

python benchmarks/report_labels.py LABELLED.csv [FIRST_ROW]

LABELLED.csv is `text_classifier/data/train.csv` of the CT-CLIP repository. Rows before FIRST_ROW are skipped.
"""

import csv
import sys
import time
from pathlib import Path
from statistics import mean

from EviGroundLib.language import Assertion, read_report

CATEGORIES_BY_LABEL = {
    "Emphysema": {"emphysema"},
    "Atelectasis": {"atelectasis"},
    "Lung nodule": {"nodule"},
    "Lung opacity": {"ground_glass", "opacity"},
    "Pulmonary fibrotic sequela": {"fibrosis"},
    "Pleural effusion": {"pleural_effusion"},
    "Consolidation": {"consolidation"},
    "Medical material": {"medical_device"},
    "Arterial wall calcification": {"arterial_calcification", "atherosclerosis"},
    "Cardiomegaly": {"cardiomegaly"},
    "Pericardial effusion": {"pericardial_effusion"},
    "Coronary artery wall calcification": {"coronary_calcification"},
    "Hiatal hernia": {"hiatal_hernia", "hernia"},
    "Lymphadenopathy": {"lymphadenopathy", "lymph_node"},
    "Mosaic attenuation pattern": {"mosaic_attenuation"},
    "Peribronchial thickening": {"bronchial_wall_thickening"},
    "Bronchiectasis": {"bronchiectasis"},
    "Interlobular septal thickening": {"septal_thickening"},
}
LUNG_LABEL_COUNT = 7


def main(table_path: Path, first_row: int) -> None:
    with table_path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[first_row:]
    start_time = time.process_time()
    reports = [read_report(row["report_text"]) for row in rows]
    elapsed_seconds = time.process_time() - start_time
    positive_categories = [
        {claim.category for sentence in report for claim in sentence.claims if claim.assertion is not Assertion.ABSENT}
        for report in reports
    ]
    scores = []
    for label, categories in CATEGORIES_BY_LABEL.items():
        expected = {index for index, row in enumerate(rows) if float(row[label]) == 1}
        predicted = {index for index, found in enumerate(positive_categories) if found & categories}
        scores.append(2 * len(expected & predicted) / (len(expected) + len(predicted)))
        print(f"{label:36} F1 {scores[-1]:.3f}")
    located_fraction = mean(sentence.location is not None for report in reports for sentence in report)
    print(f"Macro F1: {mean(scores):.3f}; lung and pleural labels: {mean(scores[:LUNG_LABEL_COUNT]):.3f}")
    print(f"Sentences with a location: {located_fraction:.3f}")
    print(f"{len(rows)} reports, {len(rows) / elapsed_seconds:.0f} per second of CPU time")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
