"""The positive findings of a report (section IV-C of EviGround-CT), and their F1 against a reference report."""

from collections.abc import Sequence

from EviGroundLib.core.claims import Assertion, Category, Claim, Sentence
from EviGroundLib.language.reading import parse_report
from EviGroundLib.metrics.bootstrap import BootstrapMetric
from EviGroundLib.metrics.classification import compute_micro_f1

# The order is that of the classifier's outputs, so it is part of the checkpoint format.
PAPER_CATEGORIES = (
    Category.NODULE,
    Category.MASS,
    Category.GROUND_GLASS,
    Category.CONSOLIDATION,
    Category.ATELECTASIS,
    Category.PLEURAL_EFFUSION,
    Category.EMPHYSEMA,
    Category.FIBROSIS,
    Category.OPACITY,
)


def parse_sentences(report: str) -> tuple[Sentence, ...]:
    """Parse a report. Generated text may be empty or unreadable, and then has no claims."""
    return tuple(sentence for sentence, _ in parse_report(report))


def get_positive_claims(sentences: Sequence[Sentence]) -> list[Claim]:
    """Return the claims of the paper's nine categories that are not negated."""
    return [
        claim
        for sentence in sentences
        for claim in sentence.claims
        if claim.category in PAPER_CATEGORIES and claim.assertion is not Assertion.ABSENT
    ]


def extract_positive_findings(report: str) -> list[tuple[Category, str]]:
    """Return the category and the sentence of each positive finding, in report order."""
    sentences = parse_sentences(report)
    return [(category, sentence.text) for sentence in sentences for category in _get_categories([sentence])]


def extract_categories(text: str) -> list[Category]:
    """Return the distinct categories of the positive findings in `text`."""
    return _get_categories(parse_sentences(text))


def compute_finding_f1(predictions: Sequence[str], references: Sequence[str]) -> BootstrapMetric:
    """Compute the F1 of the positive categories of each report, micro-averaged."""
    predicted_categories = [set(extract_categories(report)) for report in predictions]
    reference_categories = [set(extract_categories(report)) for report in references]
    return compute_micro_f1(predicted_categories, reference_categories)


def _get_categories(sentences: Sequence[Sentence]) -> list[Category]:
    return list(dict.fromkeys(Category(claim.category) for claim in get_positive_claims(sentences)))
