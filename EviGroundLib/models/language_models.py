"""Loading of language models and tokenizers, from the Hugging Face Hub or from a directory."""

import logging
import sys
from importlib import import_module
from typing import Any

import torch
import transformers

from EviGroundLib.devices import get_default_device, supports_bfloat16
from EviGroundLib.errors import InputError
from EviGroundLib.models.hyperparameters import ATTENTION_HEAD_WIDTH, LanguageModelConfig

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """Call `auto_class.from_pretrained`, and raise `InputError` if `name` cannot be loaded."""
    try:
        return auto_class.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"{name} is neither a model directory nor available on the Hub: {error!s:.150}") from error


def load_tokenizer(name: str) -> Any:
    """Load the tokenizer of the model `name`."""
    return load_pretrained(transformers.AutoTokenizer, name)


def load_language_model(config: LanguageModelConfig) -> Any:
    """Load a causal language model in which only the parameters to be trained require gradients."""
    if config.lora_rank or config.quantized:
        _import_bitsandbytes_offline()
    model = _create_scratch_decoder(config) if config.scratch_layers else _load_frozen_model(config)
    if config.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if not config.lora_rank:
        return model
    import peft

    lora_config = peft.LoraConfig(
        r=config.lora_rank,
        lora_alpha=config.lora_alpha,
        lora_dropout=config.lora_dropout,
        target_modules="all-linear",
    )
    return peft.get_peft_model(model, lora_config)


def prepare_for_generation(model: Any, tokenizer: Any, config: LanguageModelConfig) -> Any:
    """Return the trained `model` configured for greedy decoding."""
    if config.lora_rank:
        # Merging is faster, but merging into 4-bit weights would round the adapters away.
        model = model.get_base_model() if config.quantized else model.merge_and_unload()
    # The model's own generation config samples and penalizes repetition.
    model.generation_config = transformers.GenerationConfig(
        max_new_tokens=config.max_new_tokens,
        do_sample=False,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.eos_token_id,
    )
    return model


def _import_bitsandbytes_offline() -> None:
    """Import bitsandbytes with the package `kernels` hidden, before peft or transformers import it.

    On some CPUs the import downloads code from the Hub through `kernels` and runs it. Without that package it logs a
    warning and uses its own code.
    """
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    modules: dict[str, Any] = sys.modules
    kernels_module = modules.get("kernels")
    modules["kernels"] = None
    try:
        import_module("bitsandbytes")
    finally:
        del modules["kernels"]
        if kernels_module:
            modules["kernels"] = kernels_module


def _load_frozen_model(config: LanguageModelConfig) -> Any:
    device = get_default_device()
    dtype = torch.bfloat16 if supports_bfloat16(device) else torch.float32
    options: dict[str, Any] = {"dtype": dtype, "device_map": {"": device}}
    if config.quantized:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
        )
    is_vision_language_model = hasattr(load_pretrained(transformers.AutoConfig, config.name), "vision_config")
    if not is_vision_language_model:
        return load_pretrained(transformers.AutoModelForCausalLM, config.name, **options).requires_grad_(False)
    model = load_pretrained(transformers.AutoModelForImageTextToText, config.name, **options)
    for module_name, _ in list(model.model.named_children()):
        if module_name != "language_model":  # the 2D vision encoder is not used for a CT
            delattr(model.model, module_name)
    return model.requires_grad_(False)


def _create_scratch_decoder(config: LanguageModelConfig) -> Any:
    llama_config = transformers.LlamaConfig(
        vocab_size=len(load_tokenizer(config.name)),
        num_hidden_layers=config.scratch_layers,
        tie_word_embeddings=True,
        hidden_size=config.scratch_width,
        intermediate_size=4 * config.scratch_width,
        num_attention_heads=config.scratch_width // ATTENTION_HEAD_WIDTH,
    )
    return transformers.LlamaForCausalLM(llama_config)
