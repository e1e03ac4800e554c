"""PySide6 accepts calls that Slicer's PythonQt does not, so the code that both run is read for them."""

import ast
import re
from pathlib import Path

import pytest

from EviGroundLib.viewer.widgets.toolkit import qt

ROOT = Path(__file__).parents[2]
SHARED_FILES = [*ROOT.glob("EviGroundLib/viewer/widgets/*.py"), *ROOT.glob("EviGround/**/*.py")]
WIDGETS = [kind for kind in vars(qt).values() if isinstance(kind, type) and issubclass(kind, qt.QWidget | qt.QTimer)]
PROPERTIES = {
    meta.property(index).name()
    for meta in (kind.staticMetaObject for kind in WIDGETS)
    for index in range(meta.propertyCount())
}
HIDDEN_GETTERS = {name for name in PROPERTIES if any(callable(getattr(kind, name, None)) for kind in WIDGETS)}
# Receivers that are no QObject, so that no property hides their methods; and our own records.
VALUE_RECEIVERS = {"item", "event", "size", "Path", "np"}
OWN_RECEIVERS = {"self", "state", "_state", "parent", "nodes", "inputs"}


def is_qt(node):
    return isinstance(node, ast.Attribute) and (ast.unparse(node.value) == "qt" or is_qt(node.value))


def is_value(receiver):
    """Return whether a receiver is known not to be a QObject: a list item, a QSize or an event."""
    return receiver in VALUE_RECEIVERS or bool(re.search(r"(\.item\(\w+\)|[sS]ize(Hint)?(\(|')\))$", receiver))


def find_call_faults(node, functions):
    target = node.func
    if is_qt(target) and node.keywords:
        yield "keyword arguments to Qt"
    if ast.unparse(target) in ("int", "bool") and node.args and is_qt(node.args[0]):
        yield "an enum as a number"
    if not isinstance(target, ast.Attribute):
        return
    receiver = ast.unparse(target.value)
    if target.attr in HIDDEN_GETTERS and not node.args and not node.keywords and not is_value(receiver):
        yield f'use property("{target.attr}")'
    if target.attr == "connect" and receiver != "slicer.app":
        slot = node.args[0]
        slot = functions.get(getattr(slot, "attr", getattr(slot, "id", None)), slot)
        if isinstance(slot, ast.Constant):
            yield "a signal named by a string"
        if isinstance(slot, ast.Lambda | ast.FunctionDef) and (slot.args.defaults or slot.args.vararg):
            yield "a slot with default or variable arguments"


def find_faults(source):
    tree = ast.parse(source)
    functions = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            yield from (f"line {node.lineno}: {fault}" for fault in find_call_faults(node, functions))
        elif isinstance(node, ast.ClassDef) and any(map(is_qt, node.bases)) and "super()" in ast.unparse(node):
            yield f"line {node.lineno}: super() in a Qt subclass"
        elif isinstance(node, ast.Compare) and {is_qt(side) for side in (node.left, *node.comparators)} == {
            True,
            False,
        }:
            if any(isinstance(side, ast.Constant) for side in (node.left, *node.comparators)):
                yield f"line {node.lineno}: an enum compared with a number"
        elif isinstance(node, ast.Attribute):
            if isinstance(node.ctx, ast.Store) and ast.unparse(node.value).split(".")[-1] not in OWN_RECEIVERS:
                yield f"line {node.lineno}: an attribute set on what may be a Qt object"
            if is_qt(node) and (ast.unparse(node).count(".") > 2 or node.attr == "Signal"):
                yield f"line {node.lineno}: a scoped enum or a signal of our own"


@pytest.mark.parametrize("path", SHARED_FILES, ids=lambda path: path.name)
def test_shared_code_uses_only_qt_subset(path):
    source = path.read_text(encoding="utf-8")
    assert "PySide6" not in source or path.name == "toolkit.py"
    assert list(find_faults(source)) == []


@pytest.mark.parametrize(
    "code",
    [
        "entry.text()",
        "self.list.currentRow()",
        "box.width()",
        "qt.QLabel(text='x')",
        "label.text = 'x'",
        "label.mine = 1",
        "b.connect('clicked()', f)",
        "b.clicked.connect(lambda n=1: n)",
        "def f(*args): pass\nb.clicked.connect(f)",
        "int(qt.Qt.Checked)",
        "qt.Qt.Checked == 2",
        "qt.Qt.Key.Key_Up",
        "changed = qt.Signal()",
        "class A(qt.QWidget):\n def keyPressEvent(self, e): super().keyPressEvent(e)",
    ],
)
def test_find_faults_reports(code):
    assert list(find_faults(code))
