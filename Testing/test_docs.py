"""The examples in the manual run, and its links and commands exist."""

import contextlib
import doctest
import re
import shlex
from pathlib import Path

import pytest

from EviGroundLib.cli.parser import build_parser
from EviGroundLib.core.finding_types import FindingType

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("Resources/*/README.md")])


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def run_python_blocks(page_name):
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page_name).read_text("utf-8"), re.DOTALL):
        exec(block, namespace)
    return namespace


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), f"{target}#{anchor}"


def test_example_commands_parse(subtests):
    parser = build_parser()
    commands = [
        command
        for page in PAGES
        for command in re.findall(r"^\s*eviground ([^\n]*[^\\\n])$", page.read_text("utf-8"), re.MULTILINE)
    ]
    assert len(commands) > 20
    for command in commands:
        with subtests.test(command):
            assert callable(parser.parse_args(shlex.split(command, comments=True)).run)


def test_api_example_runs(tmp_path):
    with contextlib.chdir(tmp_path):
        namespace = run_python_blocks("api.md")
    assert namespace["finding"].verdict == "mismatch"
    assert (tmp_path / "my-study" / "study.json").is_file()


def test_finding_type_example_runs():
    assert isinstance(run_python_blocks("extending.md")["PLEURAL_PLAQUE"], FindingType)


def test_language_example_gives_the_printed_output():
    result = doctest.testfile(str(ROOT / "docs" / "language.md"), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed
