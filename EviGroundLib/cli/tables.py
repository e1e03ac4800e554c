"""Results as plain text."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from EviGroundLib.core.verdicts import summarize_checks

if TYPE_CHECKING:
    from EviGroundLib.core.verdicts import VerifiedSentence
    from EviGroundLib.language import Sentence
    from EviGroundLib.pipeline.verification.consistency import Contradiction
    from EviGroundLib.study import Study

_VERDICT_COLUMN_WIDTH = 13


def show_progress(fraction: float, message: str) -> None:
    if sys.stderr.isatty():
        print(f"{fraction:4.0%} {message}", file=sys.stderr)


def print_study(study: Study) -> None:
    prediction = study.analysis.aortic_root
    if prediction and prediction.risk:
        from EviGroundLib.study.aortic_root_text import format_risk_summary, list_disclaimers

        print(*map(sanitize_line, [format_risk_summary(prediction), *list_disclaimers(prediction)]), "", sep="\n")
    _print_line("VERDICT", "SENTENCE")
    for sentence in study.sentences:
        verdicts = dict.fromkeys(finding.verdict.replace("_", " ") for finding in sentence.findings)
        _print_sentence(study, sentence, ", ".join(verdicts) or "-")
    for sentence in study.unreported:
        _print_sentence(study, sentence, "unreported")
    if any(sentence.is_generated for sentence in study.sentences):
        print("\nEviGround wrote this report from its own detections, so the verdicts are not an independent check.")
    print("\nFor research use. Not a medical device.")


def print_claims(path: Path, sentences: Sequence[Sentence], contradictions: Sequence[Contradiction]) -> None:
    print(f"{sanitize_line(str(path))}:")
    for index, sentence in enumerate(sentences):
        location = f" [{sentence.location}]" if sentence.location else ""
        print(f"  {sanitize_line(sentence.text)}{location}")
        for claim in sentence.claims:
            size = f"{claim.size_mm:g} mm" if claim.size_mm else None
            print("    -", ", ".join(filter(None, [claim.category, claim.assertion, claim.side, *claim.lobes, size])))
        for contradiction in contradictions:
            if contradiction.sentence_index == index:
                print(f"    ! {sanitize_line(contradiction.reason)}")


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    """Print aligned columns under the keys of the first row."""
    lines = [list(rows[0])] + [[_format_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def sanitize_line(text: str) -> str:
    """Return `text` on one line, without control characters, and in what the terminal can encode."""
    line = "".join(character for character in " ".join(text.split()) if character.isprintable())
    return line.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def _print_sentence(study: Study, sentence: VerifiedSentence, label: str) -> None:
    _print_line(label, sanitize_line(sentence.text))
    for finding in sentence.findings:
        dice = study.get_dice(finding)
        overlap = "" if dice is None else f" Dice {dice:.2f} with the reference."
        _print_line("", f"  {sanitize_line(finding.reason)}{overlap}")
        if finding.checks:
            _print_line("", f"  {summarize_checks(finding.checks)}.")


def _print_line(label: str, text: str) -> None:
    print(f"{label:{_VERDICT_COLUMN_WIDTH - 1}} {text}")


def _format_cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" if isinstance(value, float) else sanitize_line(str(value))
