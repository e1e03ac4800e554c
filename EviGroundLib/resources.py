"""Where the icons, the sample and the bundled weights are."""

from pathlib import Path


def get_resource_path(*parts: str) -> Path:
    """A path under `Resources/`, which is inside the package in a wheel and beside it elsewhere."""
    package = Path(__file__).resolve().parent
    root = package if (package / "Resources").is_dir() else package.parent
    return root.joinpath("Resources", *parts)


SAMPLE_CT = get_resource_path("Sample", "ct.nii.gz")
SAMPLE_REPORT = get_resource_path("Sample", "report.txt")
SAMPLE_REFERENCE = get_resource_path("Sample", "reference.seg.nrrd")
