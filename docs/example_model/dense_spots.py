"""An example of a model from another package. It only applies a threshold, so it finds vessels too."""

from EviGroundLib.core.candidates import Kind
from EviGroundLib.evidence.interfaces import Detection
from EviGroundLib.evidence.outside import Card, Role
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Mask
from EviGroundLib.imaging.mask import components

CARD = Card(
    name="dense-spots",
    summary="whatever is dense within the lungs",
    version="1.0",
    licence="Apache-2.0",
    roles=(Role.LESIONS,),
    load="dense_spots:DenseSpots",
    kinds=(Kind.FOCAL,),
)


class DenseSpots:
    def __init__(self, weights):
        """`weights` is the directory of the card's downloads. This model has none."""

    def detect(self, scan, anatomy):
        tell(0.5, "Looking for dense spots")
        lungs = Mask.union(list(anatomy.lobes.values()))
        for spot in components(lungs.within() & (scan.array > -100), scan.grid):
            if spot.volume_ml > 0.1:
                yield Detection(Kind.FOCAL, spot, score=0.6)
