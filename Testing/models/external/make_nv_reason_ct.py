"""Writes a repository with remote code, as NV-Reason-CT's is, and a bigram language model."""

import itertools
import sys
from pathlib import Path

import torch
from remote_code import BigramModel, Config
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

OUTPUT = "<think> Perhaps effusion? </think> FINDINGS: Mass in the {} lung. <answer> Nodule </answer> <end>"
TEMPLATE = "<image> {{ messages[0].content[1].text }}{% if enable_thinking %} <think>{% endif %}"

directory = Path(sys.argv[1], "NV-Reason-CT")
ids = {word: n for n, word in enumerate(["<unknown>", *OUTPUT.format("left right").split()])}
tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<unknown>"))
tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>", chat_template=TEMPLATE).save_pretrained(
    directory
)

classes = {"AutoConfig": "Config", "AutoModelForImageTextToText": "BigramModel", "AutoProcessor": "Processor"}
auto_map = {auto: f"remote_code.{name}" for auto, name in classes.items()}
config = Config(
    vocab_size=len(ids), left=ids["left"], eos_token_id=ids["<end>"], auto_map=auto_map, num_hidden_layers=1
)
network = BigramModel(config)
with torch.no_grad():
    for side in ("left", "right"):
        for word, next_token in itertools.pairwise(OUTPUT.format(side).split()):
            network.next_token.weight[ids[word], ids[next_token]] = 10
network.save_pretrained(directory)
(directory / "remote_code.py").write_bytes(Path(__file__).with_name("remote_code.py").read_bytes())
