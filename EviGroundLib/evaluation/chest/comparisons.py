"""The rows of the paper's tables (section VI) that a set of models can fill."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from EviGroundLib.models.eviground_ct.config import Variant

PRIOR = "prior"


class ModelPair(NamedTuple):
    """The keys of a generator and of the grounder that verifies its reports."""

    generator: str
    grounder: str


FULL_MODEL = ModelPair(Variant.GENERATOR, Variant.VERIFIER)
CATEGORY_MODEL = ModelPair(Variant.GENERATOR, Variant.CATEGORY)
_PAPER_GENERATORS: tuple[str, ...] = (Variant.CT2REP, Variant.FROZEN_LLM, Variant.GENERATOR)
_PAPER_GROUNDERS = (PRIOR, Variant.GRAD_CAM, Variant.CATEGORY, Variant.ROBERTA, Variant.VERIFIER)
_PAPER_PAIRS = (*(ModelPair(name, Variant.GRAD_CAM) for name in _PAPER_GENERATORS), CATEGORY_MODEL, FULL_MODEL)
_PAPER_ABLATIONS = {
    "Full model": FULL_MODEL,
    "No LLM adapters": ModelPair(Variant.NO_ADAPTERS, Variant.VERIFIER),
    "No visual compression": ModelPair(Variant.NO_COMPRESSION, Variant.VERIFIER),
    "No text conditioning": ModelPair(Variant.GENERATOR, Variant.NO_TEXT),
    "RoBERTa-base": ModelPair(Variant.GENERATOR, Variant.ROBERTA),
    "Shared encoder": ModelPair(Variant.SHARED, Variant.SHARED),
}


@dataclass(frozen=True)
class Comparisons:
    """The rows of Table I (`generators`), Table II (`grounders`), Table III (`pairs`) and Table V (`ablations`)."""

    generators: list[str]
    grounders: list[str]
    pairs: list[ModelPair]
    ablations: dict[str, ModelPair]

    @property
    def all_pairs(self) -> list[ModelPair]:
        return [*self.pairs, *self.ablations.values()]


def select_comparisons(generators: Collection[str], grounders: Collection[str]) -> Comparisons:
    """Select the paper's rows whose models are available, and append a row for each remaining model."""
    available_pairs = [ModelPair(generator, grounder) for generator in generators for grounder in grounders]
    ablations = {title: pair for title, pair in _PAPER_ABLATIONS.items() if pair in available_pairs}
    ablation_keys = {key for pair in ablations.values() for key in pair}
    extra_generators = [key for key in generators if key not in {*_PAPER_GENERATORS, *ablation_keys}]
    extra_grounders = [key for key in grounders if key not in {*_PAPER_GROUNDERS, *ablation_keys}]
    extra_pairs = [
        pair
        for pair in available_pairs
        if pair.generator in (*extra_generators, FULL_MODEL.generator)
        and pair.grounder in (*extra_grounders, FULL_MODEL.grounder)
        and not set(pair) <= set(Variant)
    ]
    return Comparisons(
        generators=[key for key in _PAPER_GENERATORS if key in generators] + extra_generators,
        grounders=[key for key in _PAPER_GROUNDERS if key in grounders] + extra_grounders,
        pairs=[pair for pair in _PAPER_PAIRS if pair in available_pairs] + extra_pairs,
        ablations=ablations,
    )
