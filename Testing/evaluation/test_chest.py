from dataclasses import replace

import pytest

from EviGroundLib.datasets import find
from EviGroundLib.evaluation.chest.baselines import LungPrior, PipelineModel
from EviGroundLib.evaluation.chest.entries import ModelEntries, ModelEntry
from EviGroundLib.evaluation.chest.runner import evaluate_models
from EviGroundLib.evaluation.chest.tables import build_tables
from EviGroundLib.imaging import Mask
from EviGroundLib.metrics.bootstrap import Estimate
from miniatures import NODULES, SENTENCES, write_ct_rate, write_rex

NODULE_HU = 100


class OracleModel:
    """Finds the miniature scans' nodules, and reports a false effusion. With `side`, it segments only that side."""

    def __init__(self, side=None):
        self.side = side

    def write(self, scan, on_text):
        sides = [side for side, box in NODULES.items() if scan.array.T[box].min() == NODULE_HU]
        return " ".join([*(f"{SENTENCES[side]}." for side in sides), "Left pleural effusion."])

    def ground(self, scan, sentences):
        for sentence in sentences:
            is_nodule = scan.array == NODULE_HU
            other_side = slice(16, None) if "right" in (self.side or sentence) else slice(16)
            is_nodule[..., other_side] = False
            yield Mask.from_array(is_nodule, scan.grid), 1.0


@pytest.fixture(autouse=True)
def without_java(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Three cases: a left nodule, a right nodule, and one on each side."""
    directory = tmp_path_factory.mktemp("data")
    scans = {"train_0_a_1": ["left"], "train_1_a_1": ["right"], "train_2_a_1": ["right", "left"]}
    return find(write_rex(directory / "masks", {"train": scans}), write_ct_rate(directory / "scans", scans))


def get_table_values(results):
    return {
        table.name: [
            [round(cell.value, 3) if isinstance(cell, Estimate) else cell for cell in row] for row in table.rows
        ]
        for table in build_tables(results)
    }


def test_build_tables_matches_worked_example(cases):
    entries = ModelEntries(
        generators={"generator": ModelEntry("Full", OracleModel)},
        grounders={
            "verifier": ModelEntry("Sentence", OracleModel),
            "category": ModelEntry("Category", lambda: OracleModel("right")),
        },
    )
    cases = [replace(cases[0], category_codes=("2c",)), *cases[1:]]
    tables = get_table_values(evaluate_models(entries, cases, cases))
    assert tables["table-1"][0][-1] == 0.667
    assert [row[:4] for row in tables["table-2"]] == [["Category", 0.5, 0.5, 0.5], ["Sentence", 1, 1, 1]]
    assert tables["table-3"] == [
        ["Full", "Category", 7, 0.286, 0.714, 0.5, 0.5],
        ["Full", "Sentence", 7, 0.571, 0.429, 1, 1],
    ]
    assert tables["table-4"][1] == ["Default: IoU 0.10 or 30 mm", 7, 2, 4, 0.286, 0.571, 0.286]
    assert tables["table-5"] == [["Full model", 0.667, 1, 0.571]]
    assert tables["rex"][0] == ["Sentence", 1, 1, 1, 0.5, 0.667]
    assert tables["gains"] == [["Sentence", "Category", 0.5, 0.5]]
    assert tables["swaps"] == [["Sentence", 0, 0.5, 1], ["Category", 0.5, 0.25, 0]]
    assert tables["codes"] == [["train_0_a_1", SENTENCES["left"], "2c", "nodule"]]


def test_evaluate_models_excludes_training_patients(cases):
    entries = ModelEntries(grounders={"custom": ModelEntry("Custom", OracleModel, frozenset({"train_1"}))})
    results = evaluate_models(entries, [], cases)
    assert [case.patient for case in results.mask_cases] == ["train_0", "train_2"]
    assert results.excluded_count == 1


def test_shuffled_table_never_pairs_case_with_itself(cases):
    reports = ["A nodule.", "Emphysema.", "Pleural effusion."]
    remaining_reports = iter(reports)

    class ReferenceCopier:
        def write(self, scan, on_text):
            return next(remaining_reports)

    cases = [replace(case, report=report) for case, report in zip(cases, reports, strict=True)]
    results = evaluate_models(ModelEntries(generators={"custom": ModelEntry("Custom", ReferenceCopier)}), cases, [])
    assert get_table_values(results)["shuffled"] == [["Custom", 0, 1]]


def test_pipeline_model_gives_no_mask_for_mismatch(chest):
    sentences = ["A mass in the left lower lobe.", "A mass in the right lower lobe."]
    results = PipelineModel(chest.models).ground(chest.scan, sentences)
    assert [mask.voxel_count > 0 for mask, _ in results] == [True, False]


def test_lung_prior_is_central_half_of_lungs(chest):
    ((mask, _),) = LungPrior().ground(chest.scan, ["Anything."])
    assert mask.voxel_count / (chest.scan.array < -400).sum() == pytest.approx(0.5, abs=0.03)
    assert (mask.get_values(chest.scan) < -400).mean() > 0.95
