"""Print the largest errors of the aortic root's measurements, on randomly rotated phantoms.

python benchmarks/tavr_measuring.py
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from EviGroundLib.imaging.aortic_root import segment_calcium
from EviGroundLib.models.tavr_vlm.synthetic import AorticRootPhantom
from EviGroundLib.study.aortic_root_measurements import measure_structure

PHANTOM_COUNT = 40

for spacing_mm in (0.6, 1.0, 1.5):
    errors = defaultdict(list)
    for seed in range(PHANTOM_COUNT):
        rng = np.random.default_rng([7, seed])
        root = AorticRootPhantom.sample(rng)
        root = replace(root, rotation=Rotation.random(rng=rng), offset_lps=rng.uniform(-1, 1, 3))
        scan, masks = root.render_scan(rng, spacing_mm)
        calcium = segment_calcium(scan)
        for structure, expected in root.expected_measurements.items():
            for quantity, value in measure_structure(structure, masks, calcium).items():
                errors[quantity].append(abs(value / expected[quantity] - 1))
    print(f"{spacing_mm} mm:", ", ".join(f"{quantity.phrase} {max(own):.1%}" for quantity, own in errors.items()))
