"""A 3D Swin encoder with absolute position embeddings."""

import torch
from monai.networks.nets.swin_unetr import BasicLayer, PatchMergingV2
from torch import Tensor, nn

from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.hyperparameters import ATTENTION_HEAD_WIDTH
from EviGroundLib.models.layers.unet import ConvBlock

_POSITION_FREQUENCIES = (0.5, 1, 2)
_POSITION_FEATURE_COUNT = 3 * 2 * len(_POSITION_FREQUENCIES)  # a sine and a cosine for each axis and frequency


class SwinStage(nn.Module):
    """Swin blocks on channels-last tokens, after adding a Fourier embedding of each token's position.

    Window attention encodes only relative positions, and FiLM is the same at every voxel. Without the absolute
    position, a sentence could not select the left one of two similar lesions.
    """

    def __init__(self, width: int, depth: int, config: EviGroundConfig) -> None:
        super().__init__()
        self.position = nn.Linear(_POSITION_FEATURE_COUNT, width)
        self.blocks = BasicLayer(
            dim=width,
            depth=depth,
            num_heads=width // ATTENTION_HEAD_WIDTH,
            window_size=(config.window_size,) * 3,
            drop_path=[0.0] * depth,
            qkv_bias=True,
            use_checkpoint=config.gradient_checkpointing,
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        axes = [torch.linspace(-torch.pi, torch.pi, length, device=tokens.device) for length in tokens.shape[1:4]]
        coordinates = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
        position_features = []
        for frequency in _POSITION_FREQUENCIES:
            position_features += [torch.sin(frequency * coordinates), torch.cos(frequency * coordinates)]
        tokens = tokens + self.position(torch.cat(position_features, dim=-1))
        return self.norm(self.blocks(tokens.movedim(-1, 1)).movedim(1, -1))


class SwinEncoder(nn.Module):
    """Returns the stem's feature map at half resolution, then each stage's at a quarter, an eighth and so on."""

    def __init__(self, config: EviGroundConfig) -> None:
        super().__init__()
        stage_widths = [config.width * 2**index for index in range(len(config.depths))]
        stem_width = config.width // 2
        self.widths = (stem_width, *stage_widths)
        self.stem = ConvBlock(1, stem_width, 4, stride=2)
        self.embed = ConvBlock(stem_width, config.width, 2, stride=2)
        self.merges = nn.ModuleList([nn.Identity(), *(PatchMergingV2(width) for width in stage_widths[:-1])])
        self.stages = nn.ModuleList(
            SwinStage(width, depth, config) for width, depth in zip(stage_widths, config.depths, strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        feature_maps = [self.stem(image[:, None].contiguous(memory_format=torch.channels_last_3d))]
        tokens = self.embed(feature_maps[0]).movedim(1, -1)
        for merge, stage in zip(self.merges, self.stages, strict=True):
            tokens = stage(merge(tokens))
            feature_maps.append(tokens.movedim(-1, 1))
        return feature_maps
