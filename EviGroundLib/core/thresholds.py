"""The thresholds that detection, verification and report generation share."""

DETECTION_THRESHOLD = 0.5
"""From this score a candidate counts by itself: it is reported, and it contradicts a negation."""
PROMPTED_THRESHOLD = 0.35
"""From this score a candidate supports a claim that states both its location and its size."""
SECOND_LOOK_THRESHOLD = 0.2
"""From this score a candidate that fits such a claim is shown, and the claim is `not_checked`."""
MIN_REPORTABLE_DIAMETER_MM = 4.5
"""A smaller lesion is neither reported nor held against a negation."""
NEAR_CERTAIN_SCORE = 0.9
"""From this score, even a lesion under `MIN_REPORTABLE_DIAMETER_MM` leaves the negation of nodules undecided."""
MIN_MASS_DIAMETER_MM = 30
"""A larger lesion is a mass, as in the Fleischner Society's glossary."""
SOLID_HU = -250
"""Voxels above this attenuation are solid."""
