"""The reference from a study to the file of one of its scans."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ScanSource:
    """The location of a scan and the hash of its voxels."""

    path: Path | None
    """None for a scan that exists only in memory, which has to be embedded when the study is saved."""
    sha256: str
