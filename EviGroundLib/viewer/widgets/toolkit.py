"""Qt and the translation function, from whichever host this is.

Code that takes `qt` from here must keep to the calls that PythonQt and PySide6 share; `docs/development.md` lists them.
"""

import sys
from types import SimpleNamespace
from typing import Any

__all__ = ["_", "qt"]

qt: Any
if "PythonQt" in sys.modules:
    import qt  # type: ignore[no-redef]
    from slicer.i18n import tr as _
else:
    from functools import cache
    from gettext import gettext

    from PySide6 import QtCore, QtGui, QtWidgets

    _ = cache(gettext)  # which otherwise searches the disk for a catalog on every call
    qt = SimpleNamespace(
        **{name: getattr(part, name) for part in (QtCore, QtGui, QtWidgets) for name in dir(part) if name[0] == "Q"}
    )
