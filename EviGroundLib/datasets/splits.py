"""The paper's splits (section V-A). They are by patient, and a patient held out anywhere is trained on nowhere."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from EviGroundLib.datasets.case import Case, Split
from EviGroundLib.datasets.ct_rate import find_ct_rate_root
from EviGroundLib.datasets.discovery import find, is_rex_dataset
from EviGroundLib.errors import InputError

CasesBySplit = dict[Split, list[Case]]

SEED = 42
CT_RATE_SIZES = {Split.TEST: 1000, Split.VALID: 1000, Split.TRAIN: 8000}
REX_TRAINING_SIZE = 2992
REX_TEST_SIZE = 100
_PATIENTS_PER_HELD_OUT_PATIENT = 10


@dataclass(frozen=True)
class Corpus:
    """The cases with reports, for report generators, and the cases with masks, for verifiers."""

    reports: CasesBySplit
    masks: CasesBySplit


def load_splits(paths: Sequence[Path], held_out: Collection[str] = ()) -> Corpus:
    """Read datasets and split them together.

    Args:
        paths: The datasets, as `find` takes them.
        held_out: The test patients of the datasets other than CT-RATE and ReXGroundingCT.
    """
    ct_rate_path = next((path for path in paths if find_ct_rate_root(path) and not is_rex_dataset(path)), None)
    ct_rate_cases: list[Case] = []
    custom_cases: list[Case] = []
    mask_splits = []
    for path in dict.fromkeys(paths):
        cases = find(path, ct_rate_path)
        if is_rex_dataset(path):
            mask_splits.append(_split_rex(cases))
        elif path == ct_rate_path:
            ct_rate_cases = cases
        else:
            custom_cases += cases

    custom_splits = _split_custom_cases(custom_cases, held_out)
    mask_splits.append({split: [case for case in cases if case.masks] for split, cases in custom_splits.items()})
    masks = _merge_splits(mask_splits, excluded_patients=())
    excluded_patients = _get_held_out_patients(masks)
    report_splits = [{split: [case for case in cases if case.report] for split, cases in custom_splits.items()}]
    if ct_rate_path:
        report_splits.append(_split_ct_rate(ct_rate_cases, excluded_patients))
    return Corpus(reports=_merge_splits(report_splits, excluded_patients), masks=masks)


def group_by_patient[CaseT: Case](cases: Iterable[CaseT]) -> list[list[CaseT]]:
    """Group cases by patient, shuffled by a hash, so that neither library versions nor file order change the order."""
    cases_by_patient = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        cases_by_patient[case.patient].append(case)
    patients = sorted(cases_by_patient, key=lambda patient: hashlib.sha256(f"{SEED} {patient}".encode()).digest())
    return [cases_by_patient[patient] for patient in patients]


def stratify_groups[CaseT: Case](groups: Sequence[list[CaseT]]) -> list[list[CaseT]]:
    """Order groups so that every run of them has the overall mix of normal patients and of rarest labels."""
    label_counts = Counter(label for group in groups for case in group for label in case.labels)
    strata = defaultdict(list)
    for group in groups:
        rarest_label = min(((label_counts[label], label) for case in group for label in case.labels), default=None)
        strata[rarest_label].append(group)
    ranked_groups = [
        ((index + 0.5) / len(stratum), group) for stratum in strata.values() for index, group in enumerate(stratum)
    ]
    return [group for _, group in sorted(ranked_groups, key=lambda ranked_group: ranked_group[0])]


def _split_ct_rate(cases: Sequence[Case], excluded_patients: Collection[str]) -> CasesBySplit:
    """Split the first reconstruction of each scan, since all share a report. A partial download is scaled down."""
    reversed_cases = sorted(cases, key=lambda case: case.name, reverse=True)
    case_by_scan = {case.name.rpartition("_")[0]: case for case in reversed_cases if case.report}
    fraction = min(len(case_by_scan) / sum(CT_RATE_SIZES.values()), 1)
    remaining_groups = stratify_groups(group_by_patient(case_by_scan.values()))
    splits = {}
    for split, size in CT_RATE_SIZES.items():
        groups = remaining_groups
        if split is Split.TEST:  # other models were trained on the published training split
            groups = sorted(groups, key=lambda group: group[0].split is Split.TRAIN)
        elif split is Split.TRAIN:
            groups = [group for group in groups if group[0].patient not in excluded_patients]
        splits[split] = _take_groups(groups, max(round(size * fraction), 1))
        assigned_patients = _get_patients(splits[split])
        remaining_groups = [group for group in remaining_groups if group[0].patient not in assigned_patients]
    return splits


def _split_rex(cases: Sequence[Case]) -> CasesBySplit:
    """Hold out training cases for the test, because the private test split has no masks."""
    cases = sorted((case for case in cases if case.sentences), key=lambda case: case.name)
    training_cases = [case for case in cases if case.split is Split.TRAIN]
    validation_cases = [case for case in cases if case.split is Split.VALID]
    validation_patients = _get_patients(validation_cases)
    groups = [group for group in group_by_patient(training_cases) if group[0].patient not in validation_patients]
    fraction = min(len(training_cases) / REX_TRAINING_SIZE, 1)
    test_cases = _take_groups(groups, max(round(REX_TEST_SIZE * fraction), 1))
    return {Split.TRAIN: training_cases, Split.VALID: validation_cases, Split.TEST: test_cases}


def _split_custom_cases(cases: Sequence[Case], held_out: Collection[str]) -> CasesBySplit:
    """Keep the stated splits. If there is no test or no validation case, draw a tenth of the patients for it."""
    unknown_patients = set(held_out) - _get_patients(cases)
    if unknown_patients:
        raise InputError(f"--hold-out names {', '.join(sorted(unknown_patients))}, but no such patient was found.")
    splits: CasesBySplit = {split: [] for split in Split}
    for case in cases:
        splits[Split.TEST if case.patient in held_out else case.split or Split.TRAIN].append(case)
    for split in (Split.TEST, Split.VALID):
        if splits[split]:
            continue
        held_out_patients = _get_held_out_patients(splits)
        groups = group_by_patient(case for case in splits[Split.TRAIN] if case.patient not in held_out_patients)
        group_count = math.ceil(len(groups) / _PATIENTS_PER_HELD_OUT_PATIENT)
        splits[split] = [case for group in groups[:group_count] for case in group]
    return splits


def _merge_splits(datasets: Sequence[CasesBySplit], excluded_patients: Collection[str]) -> CasesBySplit:
    """Concatenate each split, and remove held-out and `excluded_patients` from the training split."""
    merged = {split: [case for dataset in datasets for case in dataset[split]] for split in Split}
    unseen_patients = _get_held_out_patients(merged) | set(excluded_patients)
    merged[Split.TRAIN] = [case for case in merged[Split.TRAIN] if case.patient not in unseen_patients]
    return merged


def _take_groups(groups: Iterable[list[Case]], case_count: int) -> list[Case]:
    """Take whole groups up to `case_count` cases, and skip the groups that would exceed it."""
    cases: list[Case] = []
    for group in groups:
        if len(cases) + len(group) <= case_count:
            cases += group
    return cases


def _get_held_out_patients(splits: CasesBySplit) -> set[str]:
    return _get_patients([*splits[Split.VALID], *splits[Split.TEST]])


def _get_patients(cases: Iterable[Case]) -> set[str]:
    return {case.patient for case in cases}
