"""VoxTell as a `SentenceGrounder`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from nnunetv2.imageio.nibabel_reader_writer import NibabelIOWithReorient
from voxtell.inference.predictor import VoxTellPredictor

from EviGroundLib.devices import get_default_device
from EviGroundLib.evidence.progress import tell
from EviGroundLib.imaging import Grid, Mask, Volume
from EviGroundLib.models.external.nifti import write_temporary_nifti

# The sentences of a batch share one pass of the image encoder, but each keeps the whole scan's logits on the GPU.
SENTENCE_BATCH_SIZE = 8


def load_model(weights_directory: Path) -> "VoxTellModel":
    network_directory = weights_directory / "VoxTell" / "voxtell_v1.1"
    text_encoder_directory = weights_directory / "Qwen3-Embedding-4B"
    predictor = VoxTellPredictor(
        str(network_directory), get_default_device(), str(text_encoder_directory), use_precomputed_embeddings=False
    )
    return VoxTellModel(predictor)


class VoxTellModel:
    def __init__(self, predictor: VoxTellPredictor) -> None:
        self._predictor = predictor

    def ground(self, scan: Volume, sentences: Sequence[str]) -> Iterator[tuple[Mask, float]]:
        """Segment each sentence. The score of a mask is the mean probability inside it."""
        with write_temporary_nifti(scan) as path:  # this reader reorients the scan as it did the training scans
            array, properties = NibabelIOWithReorient().read_images([path])
        grid = Grid.from_ijk_to_ras(array.shape[1:], properties["nibabel_stuff"]["reoriented_affine"])
        image, bounds, _ = self._predictor.preprocess(array)
        box = tuple(slice(start, stop) for start, stop in bounds)
        tell(0, "VoxTell: reading the sentences")
        batches = self._predictor.embed_text_prompts(list(sentences)).split(SENTENCE_BATCH_SIZE, dim=1)
        for batch_index, embeddings in enumerate(batches):
            on_tile = partial(_report_tile, batch_index, len(batches))
            for logits in self._predictor.predict_sliding_window_return_logits(image, embeddings, on_tile).cpu():
                is_foreground = logits > 0
                mask = Mask.from_array(is_foreground.numpy(), grid, box)
                score = logits[is_foreground].float().sigmoid().mean().item() if mask.voxel_count else 0
                yield mask.resample_to(scan.grid), score


def _report_tile(batch_index: int, batch_count: int, tile_number: int, tiles_per_batch: int) -> None:
    completed_count = batch_index * tiles_per_batch + tile_number
    total_count = batch_count * tiles_per_batch
    tell(completed_count / total_count, f"VoxTell: tile {completed_count} of {total_count}")
