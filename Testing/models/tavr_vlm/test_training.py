import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import transformers
from PIL import Image

from EviGroundLib import open_study, with_sentence
from EviGroundLib.cli import main
from EviGroundLib.core.claims import AorticRootStructure
from EviGroundLib.datasets.tavr_cohort import read_tavr_cohort
from EviGroundLib.imaging.io.scans import read_ct
from EviGroundLib.imaging.io.segments import read_segments
from EviGroundLib.imaging.io.volume_files import write_volume_file
from EviGroundLib.models.language_models import load_tokenizer
from EviGroundLib.models.tavr_vlm.config import TavrConfig, TavrVariant, create_config
from EviGroundLib.models.tavr_vlm.inference import TavrPredictor, read_tavr_checkpoint
from EviGroundLib.models.tavr_vlm.preprocessing import (
    STRUCTURES,
    compute_reference_masks,
    preprocess_case,
    resample_token_mask,
)
from EviGroundLib.models.tavr_vlm.training.dataset import TavrDataset
from EviGroundLib.study.segments import SUPPORT_COLOR

SMALL_CONFIG = create_config("small")
TOKENIZER_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "models-format-1" / "tavr" / "vocabulary"


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("EviGroundLib.figures.plots.plot_table", lambda table, *paths: None)


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    """30 phantoms, a model trained just long enough to use their wording, and the study of a test phantom."""
    directory = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("EviGroundLib.cli.tavr.has_display", lambda: False)
        assert run_command("tavr", "demo", "--count", 30, "-o", directory, "--set", "steps=90", "batch=4") == 0
    return directory


@pytest.fixture(scope="module")
def cohort_path(demo_directory):
    return demo_directory / "phantoms" / "cohort.csv"


@pytest.fixture(scope="module")
def run_training(demo_directory, cohort_path):
    def train_two_steps(output_directory, *settings, variant="full", cohort=cohort_path):
        options = ["--preset", "small", "--variant", variant, "--cache", demo_directory / "model" / "cache"]
        return run_command(
            "train", "tavr", cohort, *options, "-o", output_directory, "--set", "steps=2", "batch=4", *settings
        )

    return train_two_steps


def write_modified_cohort(cohort_path, name, modify_row):
    rows = [modify_row(row) for row in csv.DictReader(cohort_path.read_text("utf-8").splitlines())]
    with cohort_path.with_name(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return cohort_path.with_name(name)


def test_demo_saves_study_of_held_out_phantom_with_attention_maps(demo_directory):
    study = open_study(demo_directory / "study")
    prediction = study.analysis.aortic_root
    assert study.scan.path.parent.name not in read_tavr_checkpoint(demo_directory / "model").training_patients
    assert prediction.is_synthetic and prediction.is_generated
    assert sum(prediction.risk.values()) == pytest.approx(1, abs=0.01)
    assert len(prediction.attention_maps) >= 4
    support = study.analysis.masks["support"]
    for attention_map in prediction.attention_maps:
        mask = study.analysis.masks[attention_map.id]
        assert 0 < mask.voxel_count == mask.count_overlap(support)


def test_attention_maps_belong_to_findings_until_their_sentence_is_edited(demo_directory):
    study = open_study(demo_directory / "study")
    assert {finding.claim.category for finding in study.findings() if finding.candidate_ids} >= set(STRUCTURES)
    (finding,) = with_sentence(study, "The annulus measures 40 mm.", 0).sentences[0].findings
    assert (finding.verdict, finding.candidate_ids) == ("mismatch", ())


def test_figure_and_page_show_support_region_and_risk(demo_directory, tmp_path):
    study_directory = demo_directory / "study"
    assert run_command("figure", study_directory, "--findings", "F1", "--dpi", 400, "-o", tmp_path / "figure.png") == 0
    pixels = np.asarray(Image.open(tmp_path / "figure.png"))[..., :3]
    assert (np.abs(pixels - 255 * np.array(SUPPORT_COLOR)).max(axis=2) < 2).sum() > 100
    assert run_command("export", study_directory, "-o", tmp_path / "page.html") == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Risk: low" in page
    assert "Synthetic" in page


def test_inspect_refuses_phantom_model_for_other_scan(demo_directory, cohort_path, tmp_path, capsys):
    scan = read_ct(read_tavr_cohort(cohort_path)[0].ct)
    scan.array[0, 0] = 0
    write_volume_file(scan, tmp_path / "ct.nii")
    command = ["inspect", tmp_path / "ct.nii", "-o", tmp_path / "study"]
    assert run_command(*command, "--weights", demo_directory / "model") == 2
    output = capsys.readouterr()
    assert "trained on phantoms" in output.err
    assert not output.out
    assert not (tmp_path / "study").exists()
    assert run_command(*command, "--aortic-root") == 2
    assert "give a report" in capsys.readouterr().err


def test_reference_masks_cover_their_regions_and_follow_translation(cohort_path):
    case = next(case for case in read_tavr_cohort(cohort_path) if "Focal LVOT" in case.report)
    arrays = preprocess_case(case, SMALL_CONFIG)
    grid = case.read_scan().grid
    token_masks = dict(zip(STRUCTURES, compute_reference_masks(arrays["regions"], SMALL_CONFIG), strict=True))
    for segment in read_segments(case.masks[0], grid):
        mask = resample_token_mask(token_masks[segment.id], grid, SMALL_CONFIG)
        assert mask.count_overlap(segment.mask) > 0.3 * segment.mask.voxel_count
    dataset = TavrDataset(lambda case: arrays, None, replace(SMALL_CONFIG, max_shift_voxels=4))
    for seed in range(5):
        sample = dataset.create_sample(case, np.random.default_rng(seed))
        token_max_hu = sample.ct.view(7, 4, 6, 4, 6, 4).amax((1, 3, 5)).flatten()
        assert token_max_hu[sample.reference_masks[STRUCTURES.index(AorticRootStructure.LVOT_CALCIUM)]].max() > 850


def test_report_targets_are_not_truncated_to_max_tokens(cohort_path):
    case = read_tavr_cohort(cohort_path)[0]
    tokenizer = load_tokenizer(str(TOKENIZER_DIRECTORY))
    config = replace(SMALL_CONFIG, max_new_tokens=4)
    sample = TavrDataset(lambda case: preprocess_case(case, config), tokenizer, config).create_sample(case)
    assert tokenizer.decode(sample.report_ids) == case.report + tokenizer.eos_token


def test_variants_train_distinct_weights_and_are_evaluated(run_training, demo_directory, cohort_path, tmp_path, capsys):
    for variant in TavrVariant:
        assert run_training(tmp_path / "runs" / variant, variant=variant) == 0
    assert len({path.read_bytes() for path in tmp_path.glob("runs/*/model.safetensors")}) == len(TavrVariant)
    short_runs = [tmp_path / "runs" / name for name in ("no-prototypes", "late-fusion", "table-only")]
    options = ["--split", "all", "--models", demo_directory / "model", *short_runs, "-o", tmp_path / "tables"]
    assert run_command("evaluate", cohort_path, *options) == 0
    assert "9 synthetic phantoms" in capsys.readouterr().out  # the other 21 are training patients
    table_lines = (tmp_path / "tables" / "tavr.csv").read_text("utf-8-sig").splitlines()
    trained, untrained, *baselines = csv.DictReader(table_lines)
    assert float(trained["ROUGE-L"]) > 0.6 > float(untrained["ROUGE-L"])
    assert float(trained["mIoU"]) > 0.15
    assert all(row["AUROC"] and not row["CIDEr"] for row in baselines)


@pytest.mark.parametrize("family", ["InternVL", "Qwen3VL"])
def test_only_language_model_of_vision_language_model_is_adapted(family, run_training, cohort_path, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    text_config = sizes | {"vocab_size": 600, "num_key_value_heads": 1, "head_dim": 32}
    if family == "InternVL":
        config = transformers.InternVLConfig(text_config=text_config | {"model_type": "qwen3"}, vision_config=sizes)
    else:
        vision_config = {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 64}
        config = transformers.Qwen3VLConfig(text_config=text_config, vision_config=vision_config)
    language_model = shutil.copytree(TOKENIZER_DIRECTORY, tmp_path / "language")
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(language_model)
    settings = "scratch_layers=0 lora_rank=2 quantised=true gradient_checkpointing=true max_tokens=12 batch=1"
    assert run_training(tmp_path / "run", f"language_model={language_model}", *settings.split()) == 0

    checkpoint = read_tavr_checkpoint(tmp_path / "run")
    adapter_names = [name for name in checkpoint.load_weights() if name.startswith("language.")]
    assert adapter_names
    assert all("lora" in name and "language_model" in name for name in adapter_names)
    case = read_tavr_cohort(cohort_path)[0]
    predictor = TavrPredictor(checkpoint)
    inputs = [preprocess_case(case, SMALL_CONFIG)]
    assert predictor.predict_batch(inputs, [case.clinical])[0].support_mask.sum() == SMALL_CONFIG.support_size
    ((entity, attention),) = predictor.predict_batch(inputs, [case.clinical], "Annulus 24 mm.")[0].entity_maps
    assert entity.category == AorticRootStructure.ANNULUS
    assert attention.sum() == pytest.approx(1)


def test_model_trained_on_one_phantom_refuses_other_scans(run_training, demo_directory, cohort_path, tmp_path, capsys):
    def remove_signature(row):
        path = tmp_path / f"{row['patient']}.nrrd"
        if not path.exists():
            scan = read_ct(cohort_path.parent / row["ct"])
            scan.array[0, 0] = 0
            write_volume_file(scan, path, compress=False)
        return row | {"ct": path}

    training_patient = min(read_tavr_checkpoint(demo_directory / "model").training_patients)
    unsigned_cohort = write_modified_cohort(cohort_path, "unsigned.csv", remove_signature)
    mixed_cohort = write_modified_cohort(
        cohort_path, "mixed.csv", lambda row: row if row["patient"] == training_patient else remove_signature(row)
    )
    for cohort, is_synthetic in ((unsigned_cohort, False), (mixed_cohort, True)):
        directory = tmp_path / cohort.stem
        assert run_training(directory, variant="late-fusion", cohort=cohort) == 0
        assert read_tavr_checkpoint(directory).parse_config(TavrConfig).is_synthetic is is_synthetic
        status = run_command("evaluate", unsigned_cohort, "--models", directory, "-o", directory / "tables")
        assert status == (2 if is_synthetic else 0)
    assert "trained on phantoms" in capsys.readouterr().err


def test_cohort_with_only_scans_and_reports_trains(run_training, cohort_path, tmp_path):
    columns = ("patient", "ct", "risk", "report")
    cohort = write_modified_cohort(cohort_path, "minimal.csv", lambda row: {column: row[column] for column in columns})
    assert run_training(tmp_path / "run", cohort=cohort) == 0
    config = read_tavr_checkpoint(tmp_path / "run").parse_config(TavrConfig)
    assert (config.clinical_columns, config.plans, config.uses_echo) == ((), {}, False)
    assert run_command("evaluate", cohort, "--models", tmp_path / "run", "-o", tmp_path / "tables") == 0


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        ({"risk": "low"}, [], "all three classes"),
        ({"report": ""}, [], "No training patient has a report"),
        ({}, ["shape=[4,4,4]"], "outside the model's field"),
        ({}, ["rho=1.5"], "rho must be at most 1, got 1.5"),
        ({}, ["synthetic=false"], "no setting 'synthetic'"),
    ],
)
def test_train_command_refuses_unusable_input(cells, settings, message, run_training, cohort_path, tmp_path, capsys):
    cohort = write_modified_cohort(cohort_path, "invalid.csv", lambda row: row | cells)
    assert run_training(tmp_path / "run", *settings, cohort=cohort) == 2
    assert message in capsys.readouterr().err
