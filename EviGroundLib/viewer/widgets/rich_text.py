"""Formats sentences and findings as Qt rich text. All text from a report or a file is escaped here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from textwrap import shorten

from EviGroundLib.core.verdicts import VERDICT_LABELS, Check, CheckStatus, Finding, Verdict, VerifiedSentence
from EviGroundLib.figures.rows import split_text_runs
from EviGroundLib.imaging.mask import Color
from EviGroundLib.pipeline.verification.reasons import format_measurements
from EviGroundLib.study import Decision, Review, Study
from EviGroundLib.study.summary import UNREPORTED
from EviGroundLib.viewer.widgets.toolkit import _

# Each badge has a symbol and a word, so that color is never the only cue.
BADGES = {
    Verdict.FOUND: ("✓", _(VERDICT_LABELS[Verdict.FOUND]), "#1a7f37"),
    Verdict.MISMATCH: ("≠", _(VERDICT_LABELS[Verdict.MISMATCH]), "#b35900"),
    Verdict.NOT_FOUND: ("✗", _(VERDICT_LABELS[Verdict.NOT_FOUND]), "#c62828"),
    Verdict.NOT_CHECKED: ("?", _(VERDICT_LABELS[Verdict.NOT_CHECKED]), "#667080"),
    UNREPORTED: ("+", _("Unreported"), "#7440c0"),
}
DECISION_LABELS = {
    Decision.CORRECT: ("☑", _("Correct")),
    Decision.WRONG: ("☒", _("Wrong")),
    Decision.UNSURE: ("☐", _("Unsure")),
}
REFERENCE_LINK = "reference"
_CHECK_BADGES = {
    CheckStatus.MISMATCH: Verdict.MISMATCH,
    CheckStatus.MATCH: Verdict.FOUND,
    CheckStatus.NOT_CHECKED: Verdict.NOT_CHECKED,
}
_SPAN_STYLES = {
    "finding": "font-weight:600; background-color:rgba(255,190,0,22%)",
    "location": "text-decoration:underline; background-color:rgba(0,170,200,20%)",
    "size": "font-style:italic",
}
_MAX_NAME_LENGTH = 40


def list_badges(study: Study, sentence_index: int) -> list[str]:
    """List the keys of `BADGES` that a sentence of `study.all_sentences` has."""
    if sentence_index >= len(study.sentences):
        return [UNREPORTED]
    return list(dict.fromkeys(finding.verdict for finding in study.sentences[sentence_index].findings))


def format_badge(badge: str, text: str | None = None) -> str:
    symbol, word, color = BADGES[badge]
    label = escape(f" {symbol} {word if text is None else text} ").replace(" ", "&nbsp;")
    return f'<span style="background-color:{color}; color:white; font-weight:600">{label}</span>'


def format_sentence(sentence: VerifiedSentence, badges: Sequence[str], review: Review) -> str:
    runs = split_text_runs(sentence.text, [finding.claim for finding in sentence.findings])
    text = "".join(f'<span style="{_SPAN_STYLES.get(role, "")}">{escape(run)}</span>' for run, role in runs)
    html = " ".join([*map(format_badge, badges), text])
    decision = f"<b>{'&nbsp;'.join(DECISION_LABELS[review.decision])}</b> " if review.decision else ""
    return f"{html}<br>{decision}<i>{escape(review.comment)}</i>" if decision or review.comment else html


def format_badge_counts(study: Study) -> str:
    counts = Counter(badge for index in range(len(study.all_sentences)) for badge in list_badges(study, index))
    return " ".join(format_badge(badge, str(counts[badge])) for badge in BADGES if counts[badge])


def format_finding(study: Study, finding: Finding) -> list[str]:
    """Return the paragraphs on a finding: its reason, its checks, its measurements and its reference."""
    checks = [check for status in _CHECK_BADGES for check in finding.checks if check.status is status]
    observation, separator, explanation = finding.reason.partition(". ")
    return [
        f"<b>{escape(observation + separator)}</b>{escape(explanation)}",
        " ".join(map(_format_check, checks)),
        join_facts(format_measurements(finding)),
        _format_reference(study, finding),
    ]


def join_facts(facts: Iterable[str]) -> str:
    return " · ".join(escape(fact).replace(" ", "&nbsp;") for fact in facts)


def join_paragraphs(paragraphs: Iterable[str]) -> str:
    return "".join(f'<div style="margin-bottom:3px">{paragraph}</div>' for paragraph in paragraphs if paragraph)


def format_link(target: str, text: str) -> str:
    return f'<a href="#{escape(target)}">{escape(text)}</a>'


def format_swatch(color: Color, name: str, symbol: str = "■") -> str:
    hex_color = "".join(f"{round(255 * value):02x}" for value in color)
    return f'<span style="color:#{hex_color}">{symbol}</span>&nbsp;{escape(name)}'


def _format_check(check: Check) -> str:
    """Return a badge that names the attribute. The finding's reason explains a mismatch."""
    text = check.attribute.replace("_", " ")
    if check.status is CheckStatus.NOT_CHECKED:
        text = _("{} not checked").format(text)
    return format_badge(_CHECK_BADGES[check.status], text)


def _format_reference(study: Study, finding: Finding) -> str:
    support = {True: _("Supported by a reference."), False: finding.support_reason, None: ""}[finding.supported]
    overlap = finding.reference
    reference = study.get_reference(finding)
    if not (overlap and reference) or study.get_dice(finding) is None:
        return escape(support)
    link = format_link(REFERENCE_LINK, shorten(reference.name, _MAX_NAME_LENGTH, placeholder="…"))
    if overlap.center_distance_mm is None:
        figures = _("one of the masks is empty.")
    else:
        template = _("Dice {:.2f}, IoU {:.2f}, centres {:.1f} mm apart.")
        figures = template.format(overlap.dice, overlap.iou, overlap.center_distance_mm)
    return f"{_('Against')} {link}: {figures} {escape(support)}"
