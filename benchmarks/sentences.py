"""Compare the verifier's CPU time for ten sentences on one scan with that of ten full passes.

python benchmarks/sentences.py VERIFIER
"""

import sys
import time
from pathlib import Path

from EviGroundLib.core.locations import Lobe
from EviGroundLib.evidence.interfaces import SentenceGrounder
from EviGroundLib.imaging import Volume
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.models.eviground_ct.grounding import load_verifier
from EviGroundLib.resources import SAMPLE_CT

SENTENCES = [f"{finding} in the {lobe.phrase}." for finding in ("Nodule", "Consolidation") for lobe in Lobe]


def measure_seconds(verifier: SentenceGrounder, scan: Volume, sentences: list[str]) -> float:
    """Time the grounding of `sentences` on a new `Volume`, which the verifier has not cached."""
    start = time.process_time()
    list(verifier.ground(Volume(scan.array, scan.grid), sentences))
    return time.process_time() - start


def main(model_directory: Path) -> None:
    verifier = load_verifier(model_directory)
    scan = read_ct(SAMPLE_CT)
    measure_seconds(verifier, scan, SENTENCES[:1])  # warm-up
    batched_seconds = measure_seconds(verifier, scan, SENTENCES)
    separate_seconds = sum(measure_seconds(verifier, scan, [sentence]) for sentence in SENTENCES)
    ratio = batched_seconds / separate_seconds
    print(f"together {batched_seconds:.2f} s, separately {separate_seconds:.2f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
