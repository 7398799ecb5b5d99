"""nanoGPT's `ckpt.pt`, read as the GPT-2 that it is."""

import pickle
import zipfile
from typing import Any

import torch
from transformers import GPT2Config

from physlm_bench.backends.hf.checkpoint import one_line
from physlm_bench.errors import InputError

TOKENIZER = "openai-community/gpt2"
_GPT2_VOCABULARY = 50257
_PADDED_UP_TO = 51200
_LINEAR = ("attn.c_attn.weight", "attn.c_proj.weight", "mlp.c_fc.weight", "mlp.c_proj.weight")


def read_config(path: str) -> Any:
    arguments, weights = _read(path)
    head, embedding = weights.get("lm_head.weight"), weights.get("transformer.wte.weight")
    settings = {
        "vocab_size": arguments["vocab_size"],
        "n_positions": arguments["block_size"],
        "n_embd": arguments["n_embd"],
        "n_layer": arguments["n_layer"],
        "n_head": arguments["n_head"],
        "activation_function": "gelu",  # GPT-2's own is the tanh approximation.
        "tie_word_embeddings": head is None or embedding is None or torch.equal(head, embedding),
        "bos_token_id": None,
        "eos_token_id": None,
    }
    return GPT2Config(**settings)


def require_gpt2_vocabulary(path: str, size: int) -> None:
    if not _GPT2_VOCABULARY <= size <= _PADDED_UP_TO:
        raise InputError(
            f"{path} has a vocabulary of {size} tokens, which cannot be GPT-2's: "
            "name its tokenizer with --model-args tokenizer=FOLDER."
        )


def read_weights(path: str) -> dict[str, torch.Tensor]:
    """Under the names and in the shapes of transformers' GPT-2."""
    arguments, stored = _read(path)
    unbiased = not arguments.get("bias", any(name.endswith(".bias") for name in stored))
    weights = {}
    for name, tensor in stored.items():
        weights[name] = tensor.t().contiguous() if name.endswith(_LINEAR) else tensor
        if unbiased and (name.endswith(_LINEAR) or ".ln_" in name):
            weights.setdefault(name.removesuffix("weight") + "bias", tensor.new_zeros(len(tensor)))
    return weights


def _read(path: str) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} is not a file of tensors and plain values, and loading anything else could run code."
        ) from error
    except Exception as error:
        raise InputError(f"{path} is not a nanoGPT checkpoint: {one_line(error)}") from error
    if not isinstance(saved, dict) or not all(
        isinstance(saved.get(k), dict) for k in ("model", "model_args")
    ):
        raise InputError(f"{path} is not a nanoGPT checkpoint: it needs the entries model and model_args.")
    arguments = saved["model_args"]
    for name in ("vocab_size", "block_size", "n_embd", "n_layer", "n_head"):
        if not isinstance(arguments.get(name), int):
            raise InputError(f"{path} is not a nanoGPT checkpoint: its model_args lack {name}.")
    weights = {
        name.replace("_orig_mod.", "").removeprefix("module."): tensor
        for name, tensor in saved["model"].items()
        if not name.endswith(".attn.bias")  # the causal mask
    }
    return arguments, weights
