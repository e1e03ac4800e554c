"""Writes TotalSegmentator's weights directory with tiny networks, which give each voxel the class nearest in HU."""

import json
import sys
from pathlib import Path

import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from totalsegmentator.map_tasks_config import TASK_ID_WEIGHTS_CONFIGS

ORGANS = {0: 40, 12: -950, 13: -850, 14: -750, 10: -650, 11: -550, 5: 700}  # the lobes in our order, and the liver
BACKGROUND_ONLY = {0: 40, 1: 3000}
NETWORKS = {
    291: ("nnUNetTrainerNoMirroring", 1.5, ORGANS),
    **dict.fromkeys((292, 294, 295), ("nnUNetTrainerNoMirroring", 1.5, BACKGROUND_ONLY)),
    297: ("nnUNetTrainer_4000epochs_NoMirroring", 3, ORGANS),
    298: ("nnUNetTrainer_4000epochs_NoMirroring", 6, ORGANS),
    913: ("nnUNetTrainer_MOSAIC_1k_QuarterLR_NoMirroring", 1.5, {0: 40, 1: -750, 2: 300}),
    315: ("nnUNetTrainer", 1.5, {0: 40, 1: -750, 2: -150}),
}
ARCHITECTURE = {
    "n_stages": 2,
    "features_per_stage": [2, 2],
    "kernel_sizes": [[1, 1, 1]] * 2,
    "strides": [[1, 1, 1], [2, 2, 2]],
    "n_conv_per_stage": [1, 1],
    "n_conv_per_stage_decoder": [1],
}


@torch.no_grad()
def create_network(hu_by_label):
    network = PlainConvUNet(1, conv_op=torch.nn.Conv3d, num_classes=max(hu_by_label) + 1, **ARCHITECTURE)
    network.encoder.stages[0][0].convs[0].conv.weight[0] = 1
    network.decoder.stages[0].convs[0].conv.weight[0] = torch.tensor([0, 0, 1, 0]).view(4, 1, 1, 1)
    head = network.decoder.seg_layers[0]
    head.weight.zero_()
    head.bias.fill_(-500)
    for label, hu in hu_by_label.items():
        normalized_hu = (hu + 750) / 1000
        head.weight[label, 0], head.bias[label] = 400 * normalized_hu, -200 * normalized_hu**2
    return network


def create_plans(spacing):
    architecture = {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": ARCHITECTURE | {"conv_op": "torch.nn.Conv3d"},
        "_kw_requires_import": ["conv_op"],
    }
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": [round(144 / spacing)] * 3,
        "spacing": [spacing] * 3,
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "architecture": architecture,
    }
    for data_type in ("data", "seg", "probabilities"):
        configuration[f"resampling_fn_{data_type}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{data_type}_kwargs"] = {"is_seg": data_type == "seg", "order": 1}
    window = {"mean": -750, "std": 1000, "percentile_00_5": -1000, "percentile_99_5": 1000}
    return {
        "image_reader_writer": "NibabelIOWithReorient",
        "transpose_forward": [0, 1, 2],
        "transpose_backward": [0, 1, 2],
        "foreground_intensity_properties_per_channel": {"0": window},
        "configurations": {"3d_fullres": configuration},
    }


for task_id in (291, 292, 293, 294, 295, 297, 298, 315, 913):
    root = Path(sys.argv[1], TASK_ID_WEIGHTS_CONFIGS[task_id]["foldername"])
    root.mkdir(parents=True)
    if task_id in NETWORKS:
        trainer, spacing, hu_by_label = NETWORKS[task_id]
        fold = root / f"{trainer}__nnUNetPlans__3d_fullres" / "fold_0"
        fold.mkdir(parents=True)
        labels = {str(label or "background"): label for label in range(max(hu_by_label) + 1)}
        dataset = {"channel_names": {"0": "CT"}, "labels": labels, "file_ending": ".nii.gz"}
        fold.with_name("dataset.json").write_text(json.dumps(dataset))
        fold.with_name("plans.json").write_text(json.dumps(create_plans(spacing)))
        checkpoint = {"trainer_name": trainer, "init_args": {"configuration": "3d_fullres"}}
        torch.save(
            checkpoint | {"network_weights": create_network(hu_by_label).state_dict()}, fold / "checkpoint_final.pth"
        )
