"""The records of an aortic root."""

from dataclasses import dataclass, field

CALCIUM_MASK_ID = "calcium"
"""The mask of all the calcium in the scan."""
SUPPORT_MASK_ID = "support"
"""The mask of the region that a TAVR model's risk selects."""


@dataclass(frozen=True)
class AorticRootInputs:
    """The paths of the files that accompany the CT. A missing one is an empty string."""

    echo: str = ""
    table: str = ""


@dataclass(frozen=True)
class EntityAttentionMap:
    """An anatomical entity that a TAVR model read or wrote. Its map is `ScanAnalysis.masks[id]`."""

    id: str
    sentence: str
    start: int
    """The offset of the entity in `sentence`."""


@dataclass(frozen=True)
class TavrPrediction:
    """The output of a TAVR model. Without a model it is empty, and the report is verified by measurement alone."""

    risk: dict[str, float] = field(default_factory=dict)
    plan: dict[str, dict[str, float]] = field(default_factory=dict)
    """The probability distribution of each recommendation."""
    is_synthetic: bool = False
    """Whether the model was trained on phantoms."""
    inputs: AorticRootInputs = field(default_factory=AorticRootInputs)
    report: str = ""
    """The report that the model read or wrote."""
    is_generated: bool = False
    attention_maps: tuple[EntityAttentionMap, ...] = ()

    @property
    def mask_ids(self) -> list[str]:
        support_ids = [SUPPORT_MASK_ID] if self.risk else []
        return [CALCIUM_MASK_ID, *support_ids, *(attention_map.id for attention_map in self.attention_maps)]
