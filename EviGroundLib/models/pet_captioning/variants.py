"""The captioner's baseline and ablations, and the files of a PET model directory."""

from enum import StrEnum

LOCATOR_FILE_NAME = "locator.safetensors"


class CaptionerVariant(StrEnum):
    """The CNN-LSTM baseline, and the transformer with neither, one or both of the location prompt and window."""

    CNN_LSTM = "cnn-lstm"
    PLAIN = "plain"
    PROMPT = "prompt"
    WINDOW = "window"
    FULL = "full"

    @property
    def uses_prompt(self) -> bool:
        return self in (CaptionerVariant.PROMPT, CaptionerVariant.FULL)

    @property
    def uses_location_window(self) -> bool:
        return self in (CaptionerVariant.WINDOW, CaptionerVariant.FULL)

    @property
    def file_name(self) -> str:
        """The name of the weights file. Only the full model has the name that `inspect` loads."""
        return "captioner.safetensors" if self is CaptionerVariant.FULL else f"{self}-captioner.safetensors"
