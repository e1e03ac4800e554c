"""A study as one HTML page that needs no script and no other file."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from EviGroundLib.core.locations import Lobe
from EviGroundLib.core.verdicts import VERDICT_LABELS, Check, Finding, SentenceLocation, VerifiedSentence
from EviGroundLib.figures.rows import frame_finding, get_finding_suv_scale_max, split_text_runs
from EviGroundLib.figures.selection import is_reader_outline
from EviGroundLib.figures.slices import PLANES, SliceFrame, draw_outline, draw_overlay
from EviGroundLib.figures.style import PALETTES
from EviGroundLib.imaging import Array, Volume
from EviGroundLib.imaging.fusion import blend_pet_over_ct
from EviGroundLib.pipeline.verification.reasons import format_measurements
from EviGroundLib.study import Study
from EviGroundLib.study.aortic_root_text import format_risk_summary, list_disclaimers
from EviGroundLib.study.redaction import redact_header
from EviGroundLib.study.segments import SUPPORT_COLOR, get_support_mask

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>EviGround study</title>
<style>
body { font: 16px/1.4 system-ui, sans-serif; margin: 1em; color: #1c1e21 }
h1 { font-size: 1.3em } h2 { font-size: .85em; color: #667; text-transform: uppercase; margin: 1.2em 0 .3em }
input { position: absolute; opacity: 0 }
label { display: block; padding: .45em; border-bottom: 1px solid #e3e5e8; cursor: pointer; overflow-wrap: anywhere }
input:checked + label { background: #e1ecfd; outline: 1px solid #3c82f0 }
section { display: none; overflow-wrap: anywhere } input:checked + label + section { display: block }
.finding { background: #ffe9a8; font-weight: 600 } .location { background: #c9ecf5; text-decoration: underline }
.badge { color: white; background: #667080; padding: 0 .4em; border-radius: 3px; font-weight: 600; white-space: nowrap }
.found { background: #1a7f37 } .mismatch { background: #b35900 } .not_found { background: #c62828 }
table { border-collapse: collapse; margin-bottom: .8em } td, th { padding: .1em .8em .1em 0; text-align: left }
.slices { display: grid; grid-template-columns: repeat(auto-fit, minmax(220px, 1fr)); gap: 4px }
.slices:has(figure:only-child) { max-width: 512px }
figure { position: relative; margin: 0 } img { width: 100%; display: block } small, figcaption { color: #667 }
figure b { position: absolute; top: 44%; color: white; background: #0009; padding: 0 3px; font-size: .8em }
figure b + b { right: 0 } figure b + b + b { top: 0; right: 48% }
@media (min-width: 900px) {
  main { width: 34% } section { position: fixed; inset: 1em 1em 1em 37%; overflow: auto }
}
</style>
<main><h1>Report and evidence</h1>
<small>Click a sentence to see its key slices. For research use. Not a medical device.</small>
"""
_GENERATED_NOTICE = "EviGround wrote this report from its own detections, so the verdicts are not an independent check."
_LOCATION_COLOR = (0.2, 0.8, 0.9)
_LOCATION_RING_RADIUS_PIXELS = 18


def write_page(study: Study, scan: Volume, path: Path, pet: Volume | None = None) -> None:
    """Write every sentence but those of the report's header, each with its evidence or else its location."""
    study = redact_header(study)
    parts = [_HEAD]
    if any(sentence.is_generated for sentence in study.sentences):
        parts.append(f"<p>{_GENERATED_NOTICE}</p>")
    prediction = study.analysis.aortic_root
    if prediction and prediction.risk:
        disclaimer = escape(" ".join(list_disclaimers(prediction)))
        parts.append(f"<p><b>{escape(format_risk_summary(prediction))}</b> {disclaimer} Green: support region.</p>")

    selected_id = next((study.get_sentence(finding).id for finding in study.findings() if finding.candidate_ids), None)
    previous_heading = None
    for index, sentence in enumerate(study.all_sentences):
        is_unreported = index >= len(study.sentences)
        heading = "Not in the report" if is_unreported else sentence.section
        if heading and heading != previous_heading:
            parts.append(f"<h2>{escape(heading)}</h2>")
        previous_heading = heading
        element_id = escape(sentence.id)
        parts.append(
            f'<input type="radio" name="sentence" id="{element_id}"{" checked" if sentence.id == selected_id else ""}>'
        )
        parts.append(f'<label for="{element_id}">{_format_sentence(sentence, is_unreported)}</label>')
        parts.append(f"<section>{_format_details(study, scan, pet, sentence)}</section>")
    path.write_text("\n".join([*parts, "</main></html>\n"]), encoding="utf-8", errors="replace")


def _format_sentence(sentence: VerifiedSentence, is_unreported: bool) -> str:
    verdicts = () if is_unreported else dict.fromkeys(finding.verdict for finding in sentence.findings)
    badges = [f'<span class="badge {verdict}">{VERDICT_LABELS[verdict].lower()}</span> ' for verdict in verdicts]
    runs = split_text_runs(sentence.text, [finding.claim for finding in sentence.findings])
    return "".join([*badges, *(f'<span class="{role}">{escape(text)}</span>' for text, role in runs)])


def _format_details(study: Study, scan: Volume, pet: Volume | None, sentence: VerifiedSentence) -> str:
    parts = []
    review = study.get_review(sentence)
    if review.decision or review.comment:
        parts.append(f"<p><b>Review:</b> {review.decision or ''} <i>{escape(review.comment)}</i></p>")
    has_evidence = False
    for finding in sentence.findings:
        parts.append(f"<p><b>{escape(finding.reason)}</b><br>{escape(' · '.join(format_measurements(finding)))}</p>")
        parts.append(_format_checks(finding.checks))
        evidence = _format_evidence(study, scan, pet, finding)
        has_evidence = has_evidence or bool(evidence)
        parts.append(evidence)
    if sentence.location and not has_evidence:
        parts.append(_format_location(study, scan, sentence.location))
    return "".join(parts)


def _format_checks(checks: Sequence[Check]) -> str:
    rows = []
    for check in checks:
        cells = (check.attribute.replace("_", " "), check.stated, check.observed or "", check.status.replace("_", " "))
        rows.append("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>")
    header = "<tr><th>Attribute</th><th>Report</th><th>Scan</th><th>Result</th></tr>"
    return f"<table>{header}{''.join(rows)}</table>" if rows else ""


def _format_evidence(study: Study, scan: Volume, pet: Volume | None, finding: Finding) -> str:
    """Return a key image in each plane, or an empty string for a finding without a mask or a reference."""
    evidence = study.analysis.get_display_mask(finding.candidate_ids)
    reference = study.get_reference_mask(finding).resample_to(evidence.grid)
    if not evidence.voxel_count and not reference.voxel_count:
        return ""
    suv_scale_max = get_finding_suv_scale_max(finding)
    figures = []
    for plane_name, plane in PLANES.items():
        frame = frame_finding(study, finding, [evidence, reference], plane)
        picture = frame.render_ct(scan, finding.window)
        if pet:
            picture = blend_pet_over_ct(picture, frame.sample_volume(pet, 0), suv_scale_max)
        picture = draw_outline(picture, frame.sample_mask(get_support_mask(study.analysis)), SUPPORT_COLOR)
        picture = draw_overlay(
            picture, frame.sample_mask(evidence), frame.sample_mask(reference), PALETTES["paper"], as_outline=True
        )
        figures.append(_format_figure(picture, frame, plane_name))

    legend = ["Red: the reader's outline." if is_reader_outline(study, finding) else "Red: prediction."]
    if pet:
        legend.append(f"PET from SUV 0 (dark) to {suv_scale_max:g} (white).")
    if finding.reference:
        legend.append("Blue: reference. Yellow: both.")
    dice = study.get_dice(finding)
    if dice is not None:
        legend.append(f"Dice {dice:.2f}.")
    return f'<div class="slices">{"".join(figures)}</div><p><small>{" ".join(legend)}</small></p>'


def _format_location(study: Study, scan: Volume, location: SentenceLocation) -> str:
    """Return the axial image at a location, with its structures outlined or else with a ring at its point."""
    if location.point_lps is None:
        return f"<p><small>Location: {escape(location.name)}, which was not located in this scan.</small></p>"
    analysis = study.analysis
    frame = SliceFrame.from_points(np.array([location.point_lps]), analysis.grid.corners, PLANES["axial"], zoom=1)
    picture = frame.render_ct(scan, location.window)
    masks_by_id = {**{lobe.value: analysis.lobes[lobe] for lobe in Lobe}, **analysis.anatomy_segments}
    sections = [frame.sample_mask(masks_by_id[key]) for key in location.segment_ids if key in masks_by_id]
    if not sections:
        _, row, column = frame.grid.points_to_array(location.point_lps)
        disk = Image.new("1", picture.shape[:2])
        ImageDraw.Draw(disk).circle((column, row), _LOCATION_RING_RADIUS_PIXELS, fill=1)
        sections = [np.array(disk)]
    picture = draw_outline(picture, np.any(sections, axis=0), _LOCATION_COLOR)
    legend = f"Cyan: {escape(location.name)}. This is where to look, and no evidence."
    return f'<div class="slices">{_format_figure(picture, frame, "axial")}</div><p><small>{legend}</small></p>'


def _format_figure(picture: Array, frame: SliceFrame, plane_name: str) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(picture).save(jpeg, "JPEG", quality=88, subsampling=0)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    letters = "".join(f"<b>{letter}</b>" for letter in PLANES[plane_name].letters)
    caption = f"<figcaption>{plane_name.capitalize()}, {frame.field_mm:.0f} mm wide</figcaption>"
    return f'<figure><img alt="{plane_name} slice" src="{source}">{letters}{caption}</figure>'
