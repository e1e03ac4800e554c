import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_demo_runs_from_built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    subprocess.run([sys.executable, "-m", "EviGroundLib", "demo", "-o", "study"], cwd=tmp_path, check=True)
    assert '"path": "../EviGroundLib/Resources/Sample/ct.nii.gz"' in (tmp_path / "study/study.json").read_text()
