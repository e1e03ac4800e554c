"""The encoders of the CT, the echo clip and the clinical table. A missing input is NaN."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from EviGroundLib.models.tavr_vlm.config import TavrConfig

MODALITY_COUNT = 3
_MAX_Z_SCORE = 5


class CtEncoder(nn.Module):
    """A 3D vision transformer with overlapping patches and a position embedding for each axis."""

    def __init__(self, config: TavrConfig) -> None:
        super().__init__()
        width = config.width
        overlap = config.patch_size // 4
        self.patches = nn.Conv3d(2, width, config.patch_size + 2 * overlap, stride=config.patch_size, padding=overlap)
        self.places = nn.ParameterList(0.2 * torch.randn(length, width) for length in config.token_grid_shape)
        layers = [
            nn.TransformerEncoderLayer(
                d_model=width,
                nhead=config.head_count,
                dim_feedforward=4 * width,
                dropout=0,
                activation="gelu",
                batch_first=True,
                norm_first=True,
            )
            for _ in range(config.layer_count)
        ]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))

    def forward(self, hu: Tensor) -> Tensor:
        contrast_window = (hu / 400).clamp(-0.5, 1.25) - 0.25
        calcium_window = ((hu - 550) / 200).clamp(0, 5)
        tokens = self.patches(torch.stack([contrast_window, calcium_window], dim=1)).flatten(2).mT
        z_embedding, y_embedding, x_embedding = self.places
        position_embedding = z_embedding[:, None, None] + y_embedding[:, None] + x_embedding
        return self.layers(tokens + position_embedding.flatten(0, 2))


class EchoEncoder(nn.Module):
    """A 2D CNN on each frame and its difference from the mean frame, then a temporal convolution."""

    def __init__(self, config: TavrConfig) -> None:
        super().__init__()
        self.frames = nn.Sequential()
        for input_width, width in pairwise((2, *config.echo_widths)):
            self.frames.append(nn.Sequential(nn.Conv2d(input_width, width, 3, stride=2, padding=1), nn.GELU()))
        self.time = nn.Conv1d(config.echo_widths[-1], config.width, 3, padding=1)

    def forward(self, clip: Tensor) -> Tensor:
        motion = clip - clip.mean(1, keepdim=True)
        channels = 4 * torch.stack([clip - 0.25, 4 * motion], dim=2)
        frame_features = self.frames(channels.flatten(0, 1)).mean((2, 3)).unflatten(0, clip.shape[:2])
        return self.time(frame_features.mT).amax(2)


class TableEncoder(nn.Module):
    """An MLP on standardized values. A missing value is imputed with the training mean and flagged."""

    def __init__(self, config: TavrConfig) -> None:
        super().__init__()
        width = config.width
        column_count = len(config.clinical_columns)
        self.mean = nn.Buffer(torch.zeros(column_count))
        self.spread = nn.Buffer(torch.ones(column_count))
        self.layers = nn.Sequential(nn.Linear(2 * column_count + 1, width), nn.GELU(), nn.Linear(width, width))

    def fit_standardization(self, rows: Tensor) -> None:
        """Store the mean and the standard deviation of each column of the training `rows`."""
        self.mean[:] = rows.nanmean(0)
        standard_deviation = (rows - self.mean).square().nanmean(0).sqrt()
        self.spread[:] = standard_deviation.where(standard_deviation > 0, 1)

    def forward(self, values: Tensor) -> Tensor:
        z_scores = ((values - self.mean) / self.spread).nan_to_num().clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        is_missing = values.isnan()
        return self.layers(torch.cat([z_scores, is_missing, is_missing.all(1, keepdim=True)], dim=1))


class MultimodalEncoder(nn.Module):
    """Returns the CT's tokens, a vector for each modality, and whether each modality is present."""

    def __init__(self, config: TavrConfig) -> None:
        super().__init__()
        self.ct = CtEncoder(config)
        self.echo = EchoEncoder(config)
        self.table = TableEncoder(config)
        self.pool = nn.Linear(2 * config.width, config.width)

    def forward(self, ct: Tensor, clip: Tensor, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        tokens = self.ct(ct)
        ct_vector = self.pool(torch.cat([tokens.mean(1), tokens.amax(1)], dim=1))
        vectors = torch.stack([ct_vector, self.echo(clip.nan_to_num()), self.table(table)], dim=1)
        is_present = torch.stack([~inputs.flatten(1).isnan().all(1) for inputs in (ct, clip, table)], dim=1)
        return tokens, vectors * is_present[..., None], is_present
