"""EviGround verifies each sentence of a chest CT or PET/CT report against the scan.

The public names are imported on first use, so that commands which need no images start quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from EviGroundLib.errors import EviGroundError, InputError
from EviGroundLib.version import __version__

if TYPE_CHECKING:
    from EviGroundLib.pipeline.click_segmentation import segment
    from EviGroundLib.pipeline.editing import with_report, with_sentence
    from EviGroundLib.pipeline.run import inspect
    from EviGroundLib.study import Study, open_study, save_study

__all__ = [
    "EviGroundError",
    "InputError",
    "Study",
    "__version__",
    "inspect",
    "open_study",
    "save_study",
    "segment",
    "with_report",
    "with_sentence",
]

_MODULE_BY_NAME = {
    "inspect": "pipeline.run",
    "segment": "pipeline.click_segmentation",
    "with_report": "pipeline.editing",
    "with_sentence": "pipeline.editing",
    "Study": "study",
    "open_study": "study",
    "save_study": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
