"""Measure how many errors planted in full reports are flagged, and how many true claims are.

    python benchmarks/planted_errors/planted_errors.py STYLES.toml STUDY_DIRECTORY CASE_DIRECTORY... [--seed 0] [-v]

Each case directory has a `case.json` that lists expert masks. Each case gets a true report in the next style, with
sizes and sides from those masks, and then one copy for each kind of error. STUDY_DIRECTORY caches the models' output.
"""

import argparse
import json
import random
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import EviGroundLib
from EviGroundLib.core.locations import Lobe, Side
from EviGroundLib.core.thresholds import MIN_MASS_DIAMETER_MM
from EviGroundLib.core.verdicts import Verdict, VerifiedSentence
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.pipeline.lesion_measurement import measure_lesion
from EviGroundLib.pipeline.verification.geometry import get_distance_mm
from EviGroundLib.study import Study

Style = dict[str, Any]
MIN_FISSURE_DISTANCE_MM = 20
COUNT_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
)
SIDES = (Side.RIGHT, Side.LEFT)


@dataclass(frozen=True)
class Fact:
    """One abnormality, as a report states it."""

    group: str
    side: Side
    lobe: Lobe | None = None
    long_axis_mm: float = 0
    short_axis_mm: float = 0
    texture: str = ""
    grade: str = ""
    count: int = 0
    is_reported: bool = True
    has_wrong_unit: bool = False


def read_facts(case_directory: Path, study: Study) -> tuple[list[Fact], list[str]]:
    """Return the labelled abnormalities of a case, and the groups that are labelled completely."""
    case = json.loads((case_directory / "case.json").read_text(encoding="utf-8"))
    facts = []
    for finding in case["findings"]:
        mask = Mask.union([own.mask for own in read_segments(case_directory / finding["mask"], study.analysis.grid)])
        lobes = {lobe: own for lobe, own in study.analysis.lobes.items() if own.voxel_count}
        distances = sorted((get_distance_mm(own, mask.centroid_lps), lobe) for lobe, own in lobes.items())
        fact = Fact(finding["group"], distances[0][1].side, is_reported="sentence" in finding)
        if fact.group == "focal":
            sizes = measure_lesion(mask.cropped.resample_nearest(mask.grid), mask, "focal")
            textures = [word for word in ("solid", "ground-glass", "calcified") if word in finding.get("sentence", "")]
            fact = replace(
                fact,
                lobe=distances[0][1] if distances[1][0] > MIN_FISSURE_DISTANCE_MM else None,
                long_axis_mm=sizes.long_axis_mm,
                short_axis_mm=sizes.short_axis_mm or 0,
                texture=textures[0] if textures else "",
            )
        elif fact.group == "effusion":
            fact = replace(
                fact, grade="small" if mask.volume_ml < 300 else "moderate" if mask.volume_ml < 500 else "large"
            )
        facts.append(fact)
    return facts, case["complete"]


def format_fact(fact: Fact, template: str, style: Style, number: int) -> str:
    unit = "cm" if style["size"] == "cm" else "mm"
    values = [fact.long_axis_mm, fact.short_axis_mm] if style["size"] == "axes" else [fact.long_axis_mm]
    size = " x ".join(f"{value / 10:.1f}" if unit == "cm" else f"{value:.0f}" for value in values)
    if fact.has_wrong_unit:
        unit = "mm" if unit == "cm" else "cm"
    lobe_name = fact.lobe and (fact.lobe.value if style["location"] == "short" else fact.lobe.phrase)
    text = template.format(
        size=f"{size} {unit}",
        texture=f"{fact.texture} " if fact.texture else "",
        noun="mass" if fact.long_axis_mm > MIN_MASS_DIAMETER_MM else "nodule",
        location=lobe_name or f"{fact.side} lung",
        side=fact.side,
        grade=fact.grade,
        count=COUNT_WORDS[fact.count],
        number=number,
    )
    return text[0].upper() + text[1:]


def write_report(facts: list[Fact], complete: list[str], style: Style, summarized: list[Fact] | None = None) -> str:
    """Write the Findings from `facts`, and the Impression from `summarized`, which is `facts` by default."""

    def write(group: str, key: str, source: list[Fact]) -> list[str]:
        selected = [fact for fact in source if fact.group == group and fact.is_reported]
        return [format_fact(fact, style[key], style, number) for number, fact in enumerate(selected, start=1)]

    groups = {fact.group for fact in facts}
    lungs = write("count", "count", facts) + write("focal", "lesion", facts) + write("opacity", "opacity", facts)
    if "focal" in complete:
        lungs.append(style["no_other_lesion" if "focal" in groups else "no_lesion"])
    if "opacity" in complete and "opacity" not in groups:
        lungs.append(style["no_opacity"])
    pleura = write("effusion", "effusion", facts) or ([style["no_effusion"]] if "effusion" in complete else [])
    source = facts if summarized is None else summarized
    impression = write("focal", "summary", source)[:2] + write("opacity", "opacity", source)
    impression += write("effusion", "effusion", source)
    separator = style.get("separator", " ")
    sections = {"lungs": lungs, "pleura": pleura, "impression": impression or ["See above."]}
    report: str = style["report"].format(**{name: separator.join(lines) for name, lines in sections.items()})
    return report.upper() if style.get("is_upper_case") else report


def is_false(statement: Fact, facts: list[Fact]) -> bool:
    """Return whether no labelled abnormality, reported or not, comes near what `statement` says."""
    return not any(
        (fact.group, fact.side) == (statement.group, statement.side)
        and (fact.lobe is None or statement.lobe in (None, fact.lobe))
        and 0.6 * fact.long_axis_mm <= statement.long_axis_mm <= fact.long_axis_mm / 0.6
        for fact in facts
    )


def alter_fact(fact: Fact, kind: str, rng: random.Random) -> Fact | None:
    """Return `fact` with an error of `kind`, or None if that kind does not apply to it."""
    other_side = SIDES[fact.side is Side.RIGHT]
    if kind == "side":
        lobes = [lobe for lobe in Lobe if fact.lobe and lobe.side is other_side and lobe.level == fact.lobe.level]
        return replace(fact, side=other_side, lobe=lobes[0] if lobes else None)
    if kind == "lobe" and fact.lobe:
        return replace(fact, lobe=rng.choice([own for own in Lobe if own.side is fact.side and own != fact.lobe]))
    if kind == "size" and fact.group == "focal":
        factor = rng.choice([0.5, 2, 3] if fact.long_axis_mm > 12 else [2, 3])
        return replace(fact, long_axis_mm=fact.long_axis_mm * factor, short_axis_mm=fact.short_axis_mm * factor)
    if kind == "size" and fact.grade in ("small", "large"):
        return replace(fact, grade="large" if fact.grade == "small" else "small")
    if kind == "unit" and fact.group == "focal":
        return replace(fact, has_wrong_unit=True)
    if kind == "texture" and fact.texture:
        return replace(fact, texture=rng.choice(sorted({"ground-glass", "calcified"} - {fact.texture})))
    return None


def plant_errors(facts: list[Fact], complete: list[str], style: Style, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Yield a report for each kind of error that applies. Only "contradicted" makes the two sections differ."""
    reported = [fact for fact in facts if fact.is_reported]
    for kind in ("side", "lobe", "size", "unit", "texture", "contradicted"):
        for fact in reported[:1] if kind == "contradicted" else rng.sample(reported, len(reported)):
            altered = alter_fact(fact, "side" if kind == "contradicted" else kind, rng)
            if altered and (kind in ("unit", "texture") or altered.grade != fact.grade or is_false(altered, facts)):
                changed = [altered if own is fact else own for own in facts]
                yield kind, write_report(facts if kind == "contradicted" else changed, complete, style, changed)
                break
    lesions = [fact for fact in facts if fact.group == "focal"]
    if "focal" in complete:
        side = lesions[0].side if lesions else rng.choice(SIDES)
        count = sum(lesion.side is side for lesion in lesions) + rng.choice([2, 3])
        yield "count", write_report([Fact("count", side, count=count), *facts], complete, style)
    for group in complete:
        lobe = rng.choice(list(Lobe))
        diameter_mm = rng.choice([7, 9, 12, 18, 35]) if group == "focal" else 0
        invented = Fact(group, lobe.side, lobe, diameter_mm, 0.8 * diameter_mm, grade=rng.choice(["small", "moderate"]))
        if is_false(invented, facts):
            yield "invented", write_report([*facts, invented], complete, style)
        if any(fact.group == group for fact in reported):
            yield "omitted", write_report([fact for fact in facts if fact.group != group], complete, style)


def is_flagged(sentence: VerifiedSentence) -> bool:
    return any(finding.verdict.is_flagged for finding in sentence.findings)


def print_sentences(title: str, sentences: list[VerifiedSentence]) -> None:
    print(title)
    for sentence in sentences:
        print(f"  {sentence.text}", *(f"\n    {own.verdict}: {own.reason}" for own in sentence.findings))


def load_study(case_directory: Path, study_directory: Path) -> Study:
    if not (study_directory / "study.json").exists():
        scan_name = json.loads((case_directory / "case.json").read_text(encoding="utf-8"))["ct"]
        EviGroundLib.inspect(case_directory / scan_name, output=study_directory)
    return EviGroundLib.open_study(study_directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("styles", type=Path)
    parser.add_argument("studies", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-styles", action="store_true", help="write each case in every style")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each missed error and flagged true claim")
    arguments = parser.parse_args()
    styles = tomllib.loads(arguments.styles.read_text(encoding="utf-8"))["style"]
    rng = random.Random(arguments.seed)
    outcomes: dict[str, list[bool]] = {}
    true_verdicts: Counter[Verdict] = Counter()
    for index, case_directory in enumerate(arguments.cases):
        study = load_study(case_directory, arguments.studies / case_directory.name)
        facts, complete = read_facts(case_directory, study)
        for style in styles if arguments.all_styles else [styles[index % len(styles)]]:
            title = f"{case_directory.name}, {style['name']}"
            sentences = EviGroundLib.with_report(study, write_report(facts, complete, style)).sentences
            true_verdicts.update(
                own.verdict for s in sentences for own in s.findings if own.claim.in_scope or own.score
            )
            if arguments.verbose and any(map(is_flagged, sentences)):
                print_sentences(f"{title}: true, but flagged", list(filter(is_flagged, sentences)))
            true_texts = {sentence.text for sentence in sentences}
            for kind, report in plant_errors(facts, complete, style, rng):
                changed = [
                    own for own in EviGroundLib.with_report(study, report).sentences if own.text not in true_texts
                ]
                outcomes.setdefault(kind, []).append(any(map(is_flagged, changed)))
                if arguments.verbose and not outcomes[kind][-1]:
                    print_sentences(f"{title}: {kind} error missed", changed)
    for kind, flags in {**outcomes, "all errors": np.concatenate(list(outcomes.values()))}.items():
        print(f"{kind:14} {sum(flags)} of {len(flags)} flagged ({np.mean(flags):.1%})")
    flagged_count = true_verdicts[Verdict.MISMATCH] + true_verdicts[Verdict.NOT_FOUND]
    total = true_verdicts.total()
    print(f"true claims    {flagged_count} of {total} flagged ({flagged_count / total:.1%}), ", end="")
    print(f"{true_verdicts[Verdict.FOUND]} confirmed")


if __name__ == "__main__":
    main()
