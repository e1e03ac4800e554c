"""One scan of a dataset. Its image files are read only on request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import Segment, read_segments
from EviGroundLib.imaging.io.volume_files import is_volume_file


class Split(StrEnum):
    TRAIN = "train"
    VALID = "valid"
    TEST = "test"


@dataclass(frozen=True)
class Case:
    """A scan with its report and its reference findings.

    Attributes:
        split: The split that the dataset states, if any.
        ct: The scan's path. Read it with `read_scan`, because the header of a published file may be wrong.
        sentences: The sentence of each finding.
        masks: The files that hold the findings' masks, if they are published.
        labels: CT-RATE's abnormality labels.
        category_codes: ReXGroundingCT's category of each finding.
        mask_reader: Reads one mask per sentence from `masks`. By default, each file is one sentence's mask.
        instance_reader: Reads the instances of each finding, for datasets that number them.
    """

    name: str
    patient: str
    split: Split | None
    ct: Path
    report: str = ""
    sentences: tuple[str, ...] = ()
    masks: tuple[Path, ...] = ()
    labels: tuple[str, ...] = ()
    category_codes: tuple[str, ...] = ()
    scan_reader: Callable[[Path], Volume] = read_ct
    mask_reader: Callable[[Sequence[Path], Grid], list[Mask]] | None = None
    instance_reader: Callable[[Sequence[Path], Grid], list[list[Mask]]] | None = None

    def read_scan(self) -> Volume:
        """Read the CT in Hounsfield units, with the correct laterality."""
        return self.scan_reader(self.ct)

    def read_references(self, grid: Grid) -> list[Segment]:
        """Read one segment per sentence, named by that sentence. The list is empty for a case without masks.

        Args:
            grid: The grid of the volume that `read_scan` returns.
        """
        if not self.masks:
            return []
        masks = self.mask_reader(self.masks, grid) if self.mask_reader else self._read_mask_files(grid)
        return [
            Segment(id=f"R{number}", name=sentence, mask=mask)
            for number, (sentence, mask) in enumerate(zip(self.sentences, masks, strict=True), start=1)
        ]

    def _read_mask_files(self, grid: Grid) -> list[Mask]:
        # A SEG or an RTSTRUCT is checked against the patient and the slices in the scan's metadata.
        scan = grid if all(map(is_volume_file, self.masks)) else self.read_scan()
        masks = [Mask.union([segment.mask for segment in read_segments(path, scan)]) for path in self.masks]
        return [mask.resample_to(grid) for mask in masks]


PendingCase = tuple[str, Callable[[], Case]]
"""The name of a case, and the function that reads it, which may raise `InputError` for that case alone."""
