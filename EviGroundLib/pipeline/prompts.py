"""Runs a sentence model, which segments whatever a sentence describes."""

from collections.abc import Collection, Iterator, Mapping

from EviGroundLib.core.candidates import CHEST_LABELS, Kind
from EviGroundLib.evidence.interfaces import Detection, SentenceGrounder
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.mask import components
from EviGroundLib.language import read_report
from EviGroundLib.models.chest.instances import size_weight
from EviGroundLib.pipeline.verification.sentence_models import add_unnamed_claims, get_prompt, get_prompt_label
from EviGroundLib.study.analysis import ScanAnalysis

MAX_COMPONENT_COUNT = 30


def get_prompts(report: str, labels: Collection[str] = CHEST_LABELS) -> dict[str, str]:
    """Return the sentences to give to a model that segments `labels`, each with the label of its mask."""
    label_by_prompt = {}
    for sentence in add_unnamed_claims(read_report(report), labels):
        for claim in sentence.claims:
            label = get_prompt_label(claim)
            if label is not None and label in labels:
                label_by_prompt[get_prompt(claim, sentence)] = label
    return label_by_prompt


def can_verify_report(analysis: ScanAnalysis, report: str) -> bool:
    """Return whether `report` can be verified without running the models again."""
    return analysis.prompts is None or set(get_prompts(report, analysis.searched_labels)) <= set(analysis.prompts)


def detect_prompted(model: SentenceGrounder, scan: Volume, label_by_prompt: Mapping[str, str]) -> Iterator[Detection]:
    """Yield the connected components of each prompt's mask.

    The model scores its whole mask. The largest component gets that score, and a small one beside it gets less.
    """
    outputs = model.ground(scan, list(label_by_prompt))
    for (prompt, label), (mask, score) in zip(label_by_prompt.items(), outputs, strict=True):
        parts = components(mask.array, mask.cropped.grid)[:MAX_COMPONENT_COUNT] if mask.voxel_count else []
        for part in parts:
            weight = size_weight(Kind(label), part.volume_ml) / size_weight(Kind(label), parts[0].volume_ml)
            yield Detection(label, part.resample_to(scan.grid), score * weight, prompt)
