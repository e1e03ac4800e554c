import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from EviGroundLib.cli import main
from EviGroundLib.models.eviground_ct.config import VARIANT_SPECS, Variant
from miniatures import SENTENCES, write_ct_rate, write_rex

TINY_SETTINGS = (
    "shape=[16,16,16] depths=[1,1] compressor_width=32 compressor_layers=1 queries=2 max_tokens=24 prompt=: "
    "steps=2 priming_steps=1 batch=2 warm_up=1 learning_rate=0.01 optimiser=adamw"
)


@pytest.fixture(scope="session")
def pretrained_models(tmp_path_factory):
    """Random language models of the paper's two architectures, by setting name, so that no test needs the Hub."""
    directory = tmp_path_factory.mktemp("pretrained")
    tokenizer = ByteLevelBPETokenizer()
    reports = [f"FINDINGS: {sentence}.\nIMPRESSION: Nodule." for sentence in SENTENCES.values()]
    tokenizer.train_from_iterator(reports, min_frequency=1, special_tokens=["<end>"], show_progress=False)
    sizes = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": tokenizer.get_vocab_size() + 8,
    }
    torch.manual_seed(0)
    language_config = transformers.Qwen2Config(num_key_value_heads=1, initializer_range=0.2, **sizes)
    models = {
        "language_model": transformers.Qwen2ForCausalLM(language_config),
        "text_encoder": transformers.RobertaModel(transformers.RobertaConfig(**sizes)),
    }
    fast_tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<end>"
    )
    for name, model in models.items():
        model.save_pretrained(directory / name)
        fast_tokenizer.save_pretrained(directory / name)
    return {name: str(directory / name) for name in models}


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """A miniature CT-RATE, and a ReXGroundingCT for half of its scans."""
    directory = tmp_path_factory.mktemp("data")
    side_patterns = [["left"], ["right"], ["right", "left"]]
    scans = {f"train_{index}_a_1": side_patterns[index % 3] for index in range(16)}
    masked_scans = {"train": dict(list(scans.items())[:7]), "val": {"train_8_a_1": scans["train_8_a_1"]}}
    return [write_ct_rate(directory / "scans", scans), write_rex(directory / "masks", masked_scans)]


@pytest.fixture(scope="session")
def run_training(pretrained_models, datasets):
    """Runs `eviground train` with tiny networks. Further arguments continue `--set`."""
    settings = [*TINY_SETTINGS.split(), *(f"{name}={path}" for name, path in pretrained_models.items())]

    def run_command(model_name, output_directory, *arguments):
        options = ["--preset", "small", "--set", *settings, *arguments, "-o", output_directory]
        return main([str(argument) for argument in ["train", model_name, *datasets, *options]])

    return run_command


@pytest.fixture(scope="session")
def trained_variants(run_training, pretrained_models, tmp_path_factory):
    """A directory with every variant, after two steps."""
    directory = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(VARIANT_SPECS[Variant.ROBERTA].overrides, "text_encoder", pretrained_models["text_encoder"])
        assert run_training("paper", directory) == 0
    return directory
