"""The `case.json` of a labeled case. `docs/datasets.md` gives its format."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from EviGroundLib.errors import InputError

CASE_FILE_NAME = "case.json"


@dataclass(frozen=True)
class LabeledFinding:
    """One mask of a labeled case.

    Attributes:
        group: Such as "focal", "opacity", "effusion" or "anatomy".
        name: The structure's name, in the group "anatomy".
        sentence: A true sentence about the finding.
    """

    mask: Path
    group: str | None = None
    name: str | None = None
    sentence: str | None = None


@dataclass(frozen=True)
class CaseFile:
    """The content of a `case.json`, with its paths resolved against `directory`.

    Attributes:
        complete_groups: The groups in which everything present is labeled.
        lungs: An optional mask of the lungs.
        ignore: An optional mask of the voxels to leave out of the training loss.
    """

    directory: Path
    ct: Path
    findings: tuple[LabeledFinding, ...]
    complete_groups: frozenset[str] = frozenset()
    false_sentences: tuple[str, ...] = ()
    lungs: Path | None = None
    ignore: Path | None = None

    @property
    def name(self) -> str:
        return self.directory.name


def find_case_directories(parent: Path) -> list[Path]:
    """List the subdirectories of `parent` that hold a `case.json`, by name."""
    return sorted(path.parent for path in parent.glob(f"*/{CASE_FILE_NAME}"))


def read_case_file(directory: Path) -> CaseFile:
    """Read the `case.json` in `directory`. Raise `InputError` if it is missing or malformed."""
    path = directory / CASE_FILE_NAME
    try:
        record = json.loads(path.read_bytes())
        return CaseFile(
            directory=directory,
            ct=directory / record["ct"],
            findings=tuple(_parse_finding(finding, directory) for finding in record["findings"]),
            complete_groups=frozenset(_get_texts(record, "complete")),
            false_sentences=_get_texts(record, "false_sentences"),
            lungs=directory / record["lungs"] if record.get("lungs") else None,
            ignore=directory / record["ignore"] if record.get("ignore") else None,
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {str(error.strerror).lower()}.") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} needs ct, and findings with a mask each ({error!r:.80}).") from error


def _parse_finding(record: dict[str, Any], directory: Path) -> LabeledFinding:
    return LabeledFinding(
        mask=directory / record["mask"],
        group=record.get("group"),
        name=record.get("name"),
        sentence=record.get("sentence"),
    )


def _get_texts(record: dict[str, Any], key: str) -> tuple[str, ...]:
    values = record.get(key, [])
    if not isinstance(values, list):
        raise TypeError(f"{key} must be a list, got {values!r}")
    return tuple(map(str, values))
