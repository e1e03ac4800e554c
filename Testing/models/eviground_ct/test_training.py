import csv
import sys
from dataclasses import replace
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pytest
import torch

from EviGroundLib.cli import main
from EviGroundLib.datasets import Split, find
from EviGroundLib.datasets.splits import load_splits
from EviGroundLib.models.checkpoints import read_checkpoint
from EviGroundLib.models.eviground_ct.config import EviGroundConfig
from EviGroundLib.models.eviground_ct.generation import build_generator, load_generator
from EviGroundLib.models.eviground_ct.grounding import load_verifier
from EviGroundLib.models.eviground_ct.networks.swin import SwinEncoder
from EviGroundLib.models.eviground_ct.text_encoder import SentenceEncoder
from EviGroundLib.models.eviground_ct.training.cache import ScanCache
from EviGroundLib.models.eviground_ct.training.tasks import TaskData, create_generation_task
from EviGroundLib.models.language_models import load_language_model
from EviGroundLib.models.loading import load_models
from EviGroundLib.pipeline.analysis import analyze_scan
from miniatures import SENTENCES


def read_config(directory):
    return read_checkpoint(directory / "model.safetensors").parse_config(EviGroundConfig)


def load_weights(directory, prefix):
    weights = read_checkpoint(directory / "model.safetensors").load_weights()
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}


def test_quantized_generator_learns_and_streams_report(run_training, datasets, tmp_path):
    settings = ["quantised=true", "gradient_checkpointing=true", "steps=50", "lora_dropout=0.05"]
    assert run_training("generator", tmp_path, *settings) == 0
    generator = load_generator(tmp_path)
    scan = find(datasets[0])[0].read_scan()
    partial_texts = []
    report = generator.write(scan, partial_texts.append)
    assert report.startswith("FINDINGS: Nodule in the ")
    assert len(partial_texts) > 5
    assert partial_texts[-1] == report
    assert generator.write(scan, partial_texts.append) == report
    assert all("lora" in name for name in load_weights(tmp_path, "language."))


def test_generation_targets_are_not_truncated_to_max_tokens(trained_variants, datasets, tmp_path):
    config = replace(read_config(trained_variants / "no-adapters"), max_new_tokens=512)
    case = replace(find(datasets[0])[0], report="Nodule in the left lower lobe. " * 100 + "Emphysema.")
    cache = ScanCache(tmp_path, config.shape)
    cache.prepare([case])
    generator, tokenizer = build_generator(config, SwinEncoder(config))
    task = create_generation_task(generator, tokenizer, TaskData([case], [], cache), config)
    _, _, target_ids, _ = task.generate_sample(np.random.default_rng(0))
    assert len(target_ids) > 512
    assert tokenizer.decode(target_ids) == case.report + tokenizer.eos_token


def test_bitsandbytes_is_imported_without_access_to_hub_kernels(monkeypatch):
    kernels_module = ModuleType("kernels")
    monkeypatch.setitem(sys.modules, "kernels", kernels_module)
    visible_kernels = {}
    monkeypatch.setattr(
        "EviGroundLib.models.language_models.import_module",
        lambda name: visible_kernels.setdefault(name, sys.modules["kernels"]),
    )
    monkeypatch.setattr("EviGroundLib.models.language_models._load_frozen_model", lambda config: None)
    config = EviGroundConfig(quantized=True, lora_rank=0, gradient_checkpointing=False)
    load_language_model(config.language_model_config)
    assert visible_kernels == {"bitsandbytes": None}
    assert sys.modules["kernels"] is kernels_module


def test_verifier_encodes_scan_once_for_all_sentences(trained_variants, chest):
    verifier = load_verifier(trained_variants / "verifier")
    with patch.object(SwinEncoder, "forward", autospec=True, side_effect=SwinEncoder.forward) as forward:
        results = [*verifier.ground(chest.scan, ["A mass.", "A nodule."]), *verifier.ground(chest.scan, ["A mass."])]
    assert forward.call_count == 1
    assert all(mask.grid is chest.scan.grid and 0 <= score <= 1 for mask, score in results)
    assert results[0][1] != results[1][1]


def test_analyze_scan_prompts_trained_verifier(trained_variants, chest):
    models = load_models(trained_variants / "verifier", trained_variants / "generator", pet=False)
    request = replace(chest.request, report="A left mass.", additional_reports=("A right nodule.",))
    analysis = analyze_scan(request, replace(models, anatomy_segmenter=chest)).analysis
    assert analysis.prompts == ("A left mass.", "A right nodule.")
    assert {"verifier", "generator"} <= analysis.model_versions.keys()


@pytest.mark.parametrize(("variant", "expected_count"), [("verifier", 3), ("category", 2), ("no-text", 1)])
def test_conditioning_limits_distinct_embeddings(trained_variants, variant, expected_count):
    encoder = SentenceEncoder(read_config(trained_variants / variant))
    embeddings = encoder.encode([*SENTENCES.values(), "Left pleural effusion."])
    assert len(embeddings.unique(dim=0)) == expected_count


def test_ablations_train_only_their_own_parts(trained_variants):
    torch.manual_seed(42)
    initial_kernel = SwinEncoder(read_config(trained_variants / "frozen-llm")).stem.kernel
    assert torch.equal(load_weights(trained_variants / "frozen-llm", "visual.encoder.")["stem.kernel"], initial_kernel)
    trained_kernel = load_weights(trained_variants / "no-adapters", "visual.encoder.")["stem.kernel"]
    assert not torch.equal(trained_kernel, initial_kernel)
    assert not load_weights(trained_variants / "no-adapters", "language.")
    assert not load_weights(trained_variants / "no-compression", "visual.compressor.")
    assert load_weights(trained_variants / "ct2rep", "language.model.embed_tokens")
    torch.testing.assert_close(
        load_weights(trained_variants / "shared/generator", "visual.encoder."),
        load_weights(trained_variants / "shared/verifier", "encoder."),
    )


def test_encoder_from_copies_weights_and_training_patients(run_training, trained_variants, datasets, tmp_path):
    source = trained_variants / "verifier"
    assert run_training("generator", tmp_path, "--variant", "frozen-llm", "--encoder-from", source) == 0
    torch.testing.assert_close(
        load_weights(tmp_path, "visual.encoder.stages."), load_weights(source, "encoder.stages.")
    )
    corpus = load_splits(datasets)
    expected_patients = {case.patient for case in corpus.reports[Split.TRAIN] + corpus.masks[Split.TRAIN]}
    assert read_checkpoint(tmp_path / "model.safetensors").training_patients == expected_patients


def test_finished_run_resumes_to_same_weights(run_training, trained_variants):
    directory = trained_variants / "verifier"
    expected_weights = (directory / "model.safetensors").read_bytes()
    assert run_training("verifier", directory, "--cache", trained_variants / "cache") == 0
    assert (directory / "model.safetensors").read_bytes() == expected_weights


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("seed=7", "holds a run with other seed"),
        ("steps=0", "steps must be greater than 0, got 0"),
        ("shape=[16,16,20]", "shape must be three multiples of 8"),
        ("conditioning=words", "conditioning must be one of sentence, category, none, got 'words'"),
    ],
)
def test_train_command_names_invalid_setting(run_training, trained_variants, capsys, setting, message):
    assert run_training("verifier", trained_variants / "verifier", setting) == 2
    assert message in capsys.readouterr().err


def test_train_command_names_unavailable_text_encoder(run_training, tmp_path, capsys):
    assert run_training("verifier", tmp_path, "text_encoder=no/such/directory") == 2
    assert "neither a model directory" in capsys.readouterr().err


def test_evaluate_command_fills_all_five_tables(trained_variants, datasets, tmp_path, capsys, monkeypatch):
    plotted_names = []
    monkeypatch.setenv("PATH", "")  # METEOR's Java process takes seconds to start
    monkeypatch.setattr("EviGroundLib.figures.plots.plot_table", lambda table, *paths: plotted_names.append(table.name))
    # Scoring on the paper's full grid takes most of the time, and does not affect which rows appear.
    monkeypatch.setattr("EviGroundLib.evaluation.chest.case_metrics.PAPER_SHAPE", (24, 48, 48))
    command = [str(part) for part in ["evaluate", *datasets, "--models", trained_variants, "prior", "-o", tmp_path]]
    assert main(command) == 0
    table_names = [f"table-{number}" for number in range(1, 6)]
    tables = [
        list(csv.DictReader((tmp_path / f"{name}.csv").read_text("utf-8-sig").splitlines())) for name in table_names
    ]
    assert [len(rows) for rows in tables] == [3, 5, 5, 3, 6]
    expected_grounders = ["Centre/lung prior", "Grad-CAM", "Category", "Sentence, RoBERTa-base", "Sentence"]
    assert [row["Grounder"] for row in tables[1]] == expected_grounders
    assert {path.suffix for path in tmp_path.glob("table-4.*")} == {".md", ".csv", ".tex"}
    assert plotted_names[:5] == table_names
    assert "METEOR needs Java" in capsys.readouterr().out
    assert main(command) == 2  # the output directory is no longer empty
