"""Converts the raw scores of the networks to the probability that a detection is a true positive."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from EviGroundLib.errors import InputError
from EviGroundLib.imaging import Array

CALIBRATION_FILE_NAME = "calibration.json"
PRIOR_PRECISION = 4
ITERATION_COUNT = 300


class FocalFeatures(NamedTuple):
    """The inputs of the score of a nodule or mass."""

    proposal_logit: float
    refiner_logit: float
    pneumonia_weight: float
    """From 0 to 1: whether the lungs have extensive opacities, of which the lesion may be one."""


@dataclass(frozen=True)
class Calibration:
    """Platt scaling of opacities and effusions, and a logistic regression on both stages for nodules and masses."""

    slope: float = 1
    offset: float = 0
    proposal_slope: float = 0.5
    refiner_slope: float = 0.5
    pneumonia_slope: float = -3
    focal_offset: float = 0

    def calibrate_region(self, score: float) -> float:
        return float(expit(self.slope * compute_logit(score) + self.offset))

    def calibrate_focal(self, features: FocalFeatures) -> float:
        return float(expit(self._focal_weights @ (*features, 1)))

    @property
    def _focal_weights(self) -> Array:
        return np.array([self.proposal_slope, self.refiner_slope, self.pneumonia_slope, self.focal_offset])

    @classmethod
    def fit(
        cls, regions: Sequence[tuple[float, bool]], focal_lesions: Sequence[tuple[FocalFeatures, bool]]
    ) -> Calibration:
        """Fit to the raw scores of detections, each paired with whether it is a true positive."""
        prior = cls()
        slope, offset = _fit_logistic_regression(
            inputs=[(compute_logit(score), 1) for score, _ in regions],
            targets=[is_true for _, is_true in regions],
            prior_weights=np.array([prior.slope, prior.offset], float),
        )
        proposal_slope, refiner_slope, pneumonia_slope, focal_offset = _fit_logistic_regression(
            inputs=[(*features, 1) for features, _ in focal_lesions],
            targets=[is_true for _, is_true in focal_lesions],
            prior_weights=prior._focal_weights,
        )
        return cls(
            slope=slope,
            offset=offset,
            proposal_slope=proposal_slope,
            refiner_slope=refiner_slope,
            pneumonia_slope=pneumonia_slope,
            focal_offset=focal_offset,
        )

    @classmethod
    def load(cls, directory: Path) -> Calibration:
        """Read the calibration of a model directory. Without one, the default applies."""
        path = directory / CALIBRATION_FILE_NAME
        if not path.exists():
            return cls()
        try:
            return cls(**{name: float(value) for name, value in json.loads(path.read_bytes()).items()})
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged.") from error

    def save(self, directory: Path) -> None:
        (directory / CALIBRATION_FILE_NAME).write_text(json.dumps(asdict(self)) + "\n", encoding="utf-8")


def compute_logit(probability: float) -> float:
    """Return the logit, limited to about -6 to 6 so that no saturated output dominates."""
    return float(logit(np.clip(probability, 0.002, 0.998)))


def _fit_logistic_regression(inputs: ArrayLike, targets: Sequence[bool], prior_weights: Array) -> list[float]:
    """Return the maximum a posteriori weights. The Gaussian prior limits the influence of a few patients."""
    matrix = np.reshape(inputs, (len(targets), len(prior_weights)))
    # The logistic curvature is at most 1/4, so Newton steps with this bound on the Hessian cannot overshoot.
    hessian_bound = matrix.T @ matrix / 4 + PRIOR_PRECISION * np.eye(len(prior_weights))
    weights = prior_weights
    for _ in range(ITERATION_COUNT):
        gradient = matrix.T @ (expit(matrix @ weights) - targets) + PRIOR_PRECISION * (weights - prior_weights)
        weights = weights - np.linalg.solve(hessian_bound, gradient)
    return [round(float(weight), 3) for weight in weights]
