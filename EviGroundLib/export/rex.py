"""Studies in the layout of ReXGroundingCT."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from EviGroundLib.core.claims import Assertion
from EviGroundLib.core.verdicts import Finding, Verdict, VerifiedSentence
from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.io.rex_masks import write_rex_masks
from EviGroundLib.study import Decision, Study


def write_rex_dataset(named_studies: Iterable[tuple[str, Study]], directory: Path, use_references: bool) -> None:
    """Write `dataset.json`, and a file in `segmentations/` with a channel for each sentence."""
    (directory / "segmentations").mkdir(parents=True)
    entries: dict[str, object] = {}
    for name, study in named_studies:
        file_name = name.removesuffix(".gz").removesuffix(".nii") + ".nii.gz"
        if file_name in entries:
            raise InputError(f"Two of the studies are named {name}.")
        channels = list(_list_reference_channels(study) if use_references else _list_prediction_channels(study))
        instances_by_key = {str(index): instances for index, (_, instances) in enumerate(channels)}
        if channels:
            write_rex_masks(
                list(instances_by_key.values()), study.analysis.grid, directory / "segmentations" / file_name
            )
        entries[file_name] = {
            "name": file_name,
            "findings": {str(index): " ".join(text.split()) for index, (text, _) in enumerate(channels)},
            "entity_counts": {key: len(masks) for key, masks in instances_by_key.items()},
            "pixels": {key: Mask.union(masks).voxel_count if masks else 0 for key, masks in instances_by_key.items()},
            "shape": study.analysis.grid.shape[::-1],
        }
    (directory / "dataset.json").write_text(json.dumps({"val": list(entries.values())}, indent=1), encoding="utf-8")


def _list_prediction_channels(study: Study) -> Iterator[tuple[str, list[Mask]]]:
    """A submission needs a channel for every sentence, in order, even if it is empty."""
    for sentence in study.sentences:
        confirmed = [finding for finding in _get_affirmed_findings(sentence) if finding.verdict is Verdict.FOUND]
        candidate_ids = dict.fromkeys(candidate_id for finding in confirmed for candidate_id in finding.candidate_ids)
        yield sentence.text, [study.analysis.masks[candidate_id] for candidate_id in candidate_ids]


def _list_reference_channels(study: Study) -> Iterator[tuple[str, list[Mask]]]:
    """A dataset has only the sentences that have a reference and that no reviewer disputes."""
    for sentence in study.all_sentences:
        findings = [finding for finding in _get_affirmed_findings(sentence) if _owns_reference(study, finding)]
        masks = [mask for mask in dict.fromkeys(map(study.get_reference_mask, findings)) if mask.voxel_count]
        if masks and study.get_review(sentence).decision in (None, Decision.CORRECT):
            yield sentence.text, masks


def _get_affirmed_findings(sentence: VerifiedSentence) -> list[Finding]:
    return [finding for finding in sentence.findings if finding.claim.assertion is not Assertion.ABSENT]


def _owns_reference(study: Study, finding: Finding) -> bool:
    """A reference near a false sentence is not that sentence's mask, unless a reviewer or its name says so."""
    if finding.verdict is Verdict.FOUND or finding.id in study.reference_assignments:
        return True
    reference = study.get_reference(finding)
    return reference is not None and reference.name.split() == study.get_sentence(finding).text.split()
