"""Registers the bundled scan in the Sample Data module."""

from typing import Any

import slicer

from EviGroundLib.resources import SAMPLE_CT, get_resource_path

SAMPLE_NAME = "EviGroundChestCT"


def register_sample() -> None:
    from SampleData import SampleDataLogic

    SampleDataLogic.registerCustomSampleDataSource(
        category="EviGround",
        sampleName=SAMPLE_NAME,
        uris=SAMPLE_CT.as_uri(),
        fileNames=SAMPLE_CT.name,
        nodeNames=SAMPLE_NAME,
        loadFileTypes="VolumeFile",
        thumbnailFileName=str(get_resource_path("Icons", "Sample.png")),
        customDownloader=load_sample,
    )


def load_sample(source: Any = None) -> Any:
    """Load the sample from the extension's own files, without a download. The Sample Data module passes `source`."""
    return slicer.util.loadVolume(str(SAMPLE_CT), {"name": SAMPLE_NAME})
