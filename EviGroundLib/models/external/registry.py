"""The cards of the public models that have an adapter here, and of the plug-ins that other packages add."""

import functools
import json
import logging
import os
import sys
from importlib.metadata import EntryPoint, EntryPoints, entry_points

from EviGroundLib.core.candidates import Kind
from EviGroundLib.core.codec import decode, encode
from EviGroundLib.errors import InputError
from EviGroundLib.evidence.outside.cards import NON_COMMERCIAL, PICKLED, REMOTE_CODE, Card, Repository, Role

ENTRY_POINT_GROUP = "eviground.models"
_PLUGIN_CARDS_VARIABLE = "EVIGROUND_PLUGIN_CARDS"
# torch 2.16 removed torch.jit.interface, which MONAI and the timm of dynamic-network-architectures use on import.
_TORCH_REQUIREMENT = "torch>=2.9,<2.16"

logger = logging.getLogger(__name__)

TOTALSEGMENTATOR = Card(
    name="totalsegmentator",
    summary="lobes, nodules and effusions; organs for PET lesions",
    version="2.18.0",
    licence="Apache-2.0",
    roles=(Role.ANATOMY, Role.ORGANS, Role.LESIONS),
    load="EviGroundLib.models.external.totalsegmentator:load_model",
    kinds=(Kind.FOCAL, Kind.EFFUSION),
    gigabytes=2.4,
    requirements=("TotalSegmentator==2.18.0", "nnunetv2==2.8.1", _TORCH_REQUIREMENT),
    download="EviGroundLib.models.external.totalsegmentator:download_networks",
    cautions=(PICKLED,),
    required_modules=("totalsegmentator.nnunet", "dynamic_network_architectures.architectures.primus"),
)
VOXTELL = Card(
    name="voxtell",
    summary="a mask for any sentence",
    version="0.1.2",
    licence="CC BY-NC-SA 4.0",
    roles=(Role.SENTENCES,),
    load="EviGroundLib.models.external.voxtell:load_model",
    kinds=tuple(Kind),
    gigabytes=9.2,
    requirements=("voxtell==0.1.2", "nnunetv2==2.8.1", "torch<2.16"),
    repositories=(
        Repository("mrokuss/VoxTell", "0809ac94c5ed594198bf4e85d63245cf222464d7", patterns=("voxtell_v1.1/*",)),
        Repository("Qwen/Qwen3-Embedding-4B", "5cf2132abc99cad020ac570b19d031efec650f2b"),
    ),
    cautions=(NON_COMMERCIAL, PICKLED),
)
NV_REASON_CT = Card(
    name="nv-reason-ct",
    summary="writes a report",
    version="",
    licence="OpenMDW-1.1",
    roles=(Role.REPORT,),
    load="EviGroundLib.models.external.nv_reason:load_model",
    gigabytes=10.6,
    requirements=(
        "transformers==5.6.2",
        "dynamic-network-architectures==0.4.3",
        _TORCH_REQUIREMENT,
        "monai>=1.5.1",
        "nibabel>=5.3.3",
        "timm",
        "einops",
        "Pillow",
    ),
    repositories=(Repository("nvidia/NV-Reason-CT", "386b93e034983f6c1fc841a43833a1b6a0cd9c13"),),
    cautions=(REMOTE_CODE,),
    required_modules=("monai.transforms", "dynamic_network_architectures.architectures.primus"),
)
_BUILT_IN_CARDS = {card.name: card for card in (TOTALSEGMENTATOR, VOXTELL, NV_REASON_CT)}


def list_model_names() -> list[str]:
    plugin_names = {*_find_entry_points(*sys.path).names, *_get_inherited_cards()}
    return list(dict.fromkeys([*_BUILT_IN_CARDS, *sorted(plugin_names)]))


def get_card(name: str) -> Card:
    if name not in list_model_names():
        raise InputError(f"There is no model called {name!r}; there are {', '.join(list_model_names())}.")
    if name in _BUILT_IN_CARDS:
        return _BUILT_IN_CARDS[name]
    plugins = _find_entry_points(*sys.path)
    return _load_plugin_card(plugins[name]) if name in plugins.names else _get_inherited_cards()[name]


def list_cards() -> list[Card]:
    """Return every card. A plug-in that fails to import is logged and skipped."""
    cards = []
    for name in list_model_names():
        try:
            cards.append(get_card(name))
        except InputError as error:
            logger.warning("%s", error)
    return cards


def export_plugin_cards() -> dict[str, str]:
    """Return the environment variable that lets a window on another Python list the plug-ins of this one."""
    cards = [card for card in list_cards() if card.name not in _BUILT_IN_CARDS]
    return {_PLUGIN_CARDS_VARIABLE: json.dumps(encode(cards))}


def _get_inherited_cards() -> dict[str, Card]:
    cards = decode(tuple[Card, ...], json.loads(os.environ.get(_PLUGIN_CARDS_VARIABLE, "[]")))
    return {card.name: card for card in cards}


@functools.lru_cache(maxsize=1)
def _find_entry_points(*search_path: str) -> EntryPoints:
    """Cached by `search_path`, because the search takes longer than the rest of a refresh of the panel."""
    return entry_points(group=ENTRY_POINT_GROUP)


def _load_plugin_card(entry_point: EntryPoint) -> Card:
    name = entry_point.name
    try:
        card = entry_point.load()
    except Exception as error:  # another package's import can fail in any way
        raise InputError(f"The model {name} cannot be read from {entry_point.value}: {error!r}.") from error
    if not isinstance(card, Card) or card.name != name or not name.replace("-", "_").isidentifier():
        raise InputError(f"{entry_point.value} must be a Card named {name!r}, in letters, digits and hyphens.")
    return card
