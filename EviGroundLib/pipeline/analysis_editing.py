"""Replaces the analysis of a study after an edit to its lesions or its prior, and updates the generated text."""

from EviGroundLib.language import read_report
from EviGroundLib.pipeline.editing import replace_analysis
from EviGroundLib.pipeline.pet.report import build_report_lines
from EviGroundLib.pipeline.report_generation import generate_report
from EviGroundLib.study import Study
from EviGroundLib.study.analysis import ScanAnalysis
from EviGroundLib.study.history import Change


def apply_analysis_edit(study: Study, analysis: ScanAnalysis, change: Change) -> Study:
    """Verify the report against `analysis`.

    A report that is wholly generated is generated again. In any other, only the generated PET sentences change.
    """
    is_generated = all(sentence.is_generated for sentence in study.sentences)
    if is_generated and study.report == generate_report(study.analysis):
        report = generate_report(analysis)
        return replace_analysis(study, analysis, report, change, [sentence.text for sentence in read_report(report)])
    report = study.report
    new_texts = {line.key: line.text for line in build_report_lines(analysis) if line.key}
    generated_texts = {sentence.text for sentence in study.sentences if sentence.is_generated}
    for line in build_report_lines(study.analysis):
        if line.key and line.text in generated_texts:
            report = report.replace(line.text, new_texts.get(line.key, ""), 1)
    return replace_analysis(study, analysis, report, change, list(new_texts.values()))
