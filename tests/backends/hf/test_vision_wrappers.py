"""The text model inside a vision model, against transformers run uncached on the whole."""

import json

import pytest
import torch
import transformers

from physlm_bench.backends.hf.backend import LocalBackend
from physlm_bench.core.backend import GenerateRequest, LikelihoodRequest
from physlm_bench.errors import InputError
from tests.backends.hf import tiny

SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SHAPE | {"num_key_value_heads": 2, "head_dim": 8, "vocab_size": 261, "max_position_embeddings": 56}
TEXT |= {"eos_token_id": 0, "bos_token_id": 1, "pad_token_id": 2}
VISION = SHAPE | {"image_size": 16, "patch_size": 8}
MROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}}
QWEN = {"depth": 1, "hidden_size": 32, "intermediate_size": 48, "num_heads": 4, "out_hidden_size": 32}
WRAPPERS = {
    "mistral3": ({"model_type": "mistral"}, VISION),
    "llava": ({"model_type": "llama"}, VISION),
    "idefics3": ({}, VISION),
    "gemma3": ({"sliding_window": 6}, VISION),
    "qwen2_5_vl": (MROPE, QWEN),
    "qwen3_vl": (MROPE, QWEN | {"deepstack_visual_indexes": [0]}),
    "qwen3_5": ({"layer_types": ["linear_attention", "full_attention"], "head_dim": 32} | MROPE, QWEN),
}


def wrapper(kind, text, vision, **settings):
    config = transformers.AutoConfig.for_model(
        kind, text_config=TEXT | text, vision_config=dict(vision), **settings
    )
    torch.manual_seed(0)
    return tiny.sharpened(transformers.AutoModelForImageTextToText.from_config(config))


@pytest.mark.parametrize("kind", WRAPPERS)
def test_replies_and_likelihoods_are_those_of_transformers(tmp_path, kind):
    made, tokens = wrapper(kind, *WRAPPERS[kind]), tiny.tokenizer()
    prompts = tiny.PROMPTS[3:]
    replies = [tiny.greedy(made, tokens, prompt, 4)[0] for prompt in prompts]
    likelihoods = [tiny.likelihood(made, tokens.encode(prompt), tokens.encode("Bo")) for prompt in prompts]
    tokens.save_pretrained(tmp_path / "tokens")  # beside a config, it could load as that model's own class
    loaded = LocalBackend(tiny.save(tmp_path / "model", made), tokenizer=str(tmp_path / "tokens"))
    for backend in (loaded, LocalBackend.in_memory(made, tokens)):
        assert [
            reply.text for reply in tiny.generate(backend, [GenerateRequest(p, 4) for p in prompts])
        ] == replies
        weights = tiny.loglikelihood(backend, [LikelihoodRequest(prompt, ("Bo",)) for prompt in prompts])
        assert [own.logprobs[0] for own in weights] == pytest.approx(likelihoods, abs=2e-3)


def test_a_dtype_under_text_config_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    folder = tiny.save(tmp_path, wrapper("mistral3", *WRAPPERS["mistral3"]).bfloat16())
    config = json.loads((tmp_path / "config.json").read_text())
    config["text_config"]["dtype"] = config.pop("dtype")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert LocalBackend(folder).loaded()[0].dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("paligemma", {"projection_dim": 32, "hidden_size": 32}, "not causal"),
        ("blip-2", {"qformer_config": SHAPE}, "text alone"),
    ],
)
def test_a_wrapper_without_a_causal_model_of_text_is_refused(tmp_path, kind, settings, cause):
    backend = LocalBackend(tiny.save(tmp_path, wrapper(kind, {}, VISION, **settings)))
    with pytest.raises(InputError, match=cause):
        backend.loaded()
