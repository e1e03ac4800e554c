from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from EviGroundLib import InputError
from EviGroundLib.datasets import Case, Split, splits


def count_cases(parts):
    return [len(parts[split]) for split in Split]


def get_patients(*parts):
    return {case.patient for cases in parts for case in cases}


def create_scans(split, count):
    """Every fifth patient has two scans, and each scan two reconstructions."""
    for number in range(count):
        labels = ("rare", "common") if number % 100 == 0 else ("common",) if number % 4 else ()
        for name in ("a_1", "a_2", "b_1", "b_2")[: 2 if number % 5 else 4]:
            yield Case(f"{split}_{number}_{name}", f"{split}_{number}", split, Path(), "Text.", labels=labels)


@pytest.fixture(scope="module")
def published():
    ct_rate = [*create_scans(Split.TRAIN, 10_000), *create_scans(Split.VALID, 1304)]
    chosen = [case for case in ct_rate if case.name.endswith("_1")]
    ranges = {Split.TRAIN: chosen[:2992], Split.VALID: chosen[3000:3050], Split.TEST: chosen[4000:4100]}
    rex = [
        Case(case.name, case.patient, split, Path(), "Text.", ("Nodule",), () if split is Split.TEST else (Path(),))
        for split, cases in ranges.items()
        for case in cases
    ]
    return {"ct-rate": ct_rate, "rex": rex}


@pytest.fixture
def load_splits(published, monkeypatch):
    """The datasets at their real size, without their files."""
    monkeypatch.setattr(splits, "find_ct_rate_root", lambda path: path == "ct-rate")
    monkeypatch.setattr(splits, "is_rex_dataset", lambda path: path == "rex")

    def load(held_out=(), **datasets):
        datasets = datasets or published
        monkeypatch.setattr(splits, "find", lambda path, ct_rate: datasets[path])
        return splits.load_splits(list(datasets), held_out)

    return load


def test_splits_have_the_published_sizes_and_share_no_patient(load_splits):
    corpus = load_splits()
    assert (count_cases(corpus.reports), count_cases(corpus.masks)) == ([8000, 1000, 1000], [2892, 50, 100])
    for parts in (corpus.reports, corpus.masks):
        assert not any(get_patients(first) & get_patients(second) for first, second in combinations(parts.values(), 2))
    assert not get_patients(corpus.reports[Split.TRAIN]) & get_patients(
        corpus.masks[Split.VALID], corpus.masks[Split.TEST]
    )
    assert {case.split for case in corpus.reports[Split.TEST]} == {Split.VALID}


def test_each_part_of_ct_rate_keeps_the_mix_of_normal_and_rare(load_splits):
    for cases in load_splits().reports.values():
        assert np.mean([not case.labels for case in cases]) == pytest.approx(0.233, abs=0.02)
        assert np.mean(["rare" in case.labels for case in cases]) == pytest.approx(0.017, abs=0.004)


def test_the_order_of_the_files_does_not_matter(load_splits, published):
    assert load_splits(**{name: cases[::-1] for name, cases in published.items()}) == load_splits()


def create_custom_cases(count):
    return [Case(f"{index}", f"p{index // 2}", None, Path(), "Text.", ("Nodule",), (Path(),)) for index in range(count)]


def test_custom_data_is_split_by_patient(load_splits):
    corpus = load_splits(custom=create_custom_cases(100))
    assert count_cases(corpus.masks) == [80, 10, 10]
    assert corpus.reports == corpus.masks
    assert not any(
        get_patients(first) & get_patients(second) for first, second in combinations(corpus.masks.values(), 2)
    )


def test_test_patients_can_be_named(load_splits):
    assert get_patients(load_splits(["p3"], custom=create_custom_cases(20)).masks[Split.TEST]) == {"p3"}
    with pytest.raises(InputError, match="no such patient"):
        load_splits(["typo"], custom=create_custom_cases(20))
