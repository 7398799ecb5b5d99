"""Every weight comes from the files, and the identity follows them."""

import argparse
import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from physlm_bench.backends.hf import checkpoint, placement
from physlm_bench.backends.hf.backend import LocalBackend
from physlm_bench.core.backend import GenerateRequest, LikelihoodRequest
from physlm_bench.errors import InputError, StoppedError
from tests.backends.hf import tiny


def measure(backend):
    return tiny.loglikelihood(backend, [LikelihoodRequest("Hello", ("there",))])[0].logprobs[0]


def expected(made):
    tokens = tiny.tokenizer()
    return pytest.approx(tiny.likelihood(made, tokens.encode("Hello"), tokens.encode("there")), abs=1e-3)


def rewrite(file, change):
    save_file(
        change({name: tensor.clone() for name, tensor in load_file(file).items()}), file, {"format": "pt"}
    )


def configure(file, **settings):
    file.write_text(json.dumps({**json.loads(file.read_text()), **settings}))


def without(part):
    return lambda weights: {name: tensor for name, tensor in weights.items() if part not in name}


def refused(match, *arguments, **options):
    with pytest.raises(InputError, match=match) as caught:
        measure(LocalBackend(*arguments, **options))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
def test_a_folder_loads_its_own_weights(tmp_path, kind, prefix):
    made = tiny.model(kind)
    folder = tiny.save(tmp_path, made)
    rewrite(tmp_path / "model.safetensors", lambda weights: {prefix + k: v for k, v in weights.items()})
    assert measure(LocalBackend(folder)) == expected(made)


def test_missing_misshapen_and_spare_weights_are_refused(tmp_path):
    folder = tiny.save(tmp_path)
    configure(tmp_path / "config.json", n_layer=1)
    refused("no place", folder)
    configure(tmp_path / "config.json", n_layer=2, n_inner=8)
    refused("wrong shape", folder)
    configure(tmp_path / "config.json", n_inner=None)
    rewrite(tmp_path / "model.safetensors", without("h.1.mlp.c_fc.weight"))
    refused("missing.*h.1.mlp.c_fc.weight", folder)
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    refused("Cannot load", folder)


def test_bad_sources_and_arguments_are_refused_in_one_line(tmp_path):
    refused("no such model", str(tmp_path / "absent"))
    refused(r"no config\.json", str(tmp_path))
    tiny.model().save_pretrained(tmp_path)
    refused("no tokenizer", str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    refused("tokenizer", str(tmp_path))
    folder = tiny.save(tmp_path)
    bad = {"dtype": "int3", "device": "abacus", "batch_size": 0, "prefix_eos": "no", "revision": "a"}
    for name, value in bad.items():
        refused(name, folder, **{name: value})
    refused("not a PEFT adapter", folder, peft=folder)
    configure(tmp_path / "config.json", model_type="unheard_of")
    refused("unheard_of", folder)


def test_a_tokenizer_larger_than_the_model_is_refused(tmp_path):
    refused("only 100", tiny.save(tmp_path, tiny.model(vocab_size=100)))


def test_without_torch_the_extra_is_named(monkeypatch):
    monkeypatch.setattr("physlm_bench.backends.hf.backend.find_spec", lambda name: None)
    refused(r"pip install '\.\[hf\]'", "any")


def test_importing_the_back_end_imports_no_torch():
    code = (
        "import sys, physlm_bench.backends.hf.backend, physlm_bench.backends.hf.checkpoint;"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("stored", "features", "used"),
    [
        ("bfloat16", {"avx512_bf16": True}, "bfloat16"),
        ("bfloat16", {"avx512_bf16": False, "avx512_f": True}, "float32"),
        ("float16", {"avx512_bf16": True, "f16c": True}, "float32"),
        ("float16", {"amx_fp16": True}, "float16"),
        ("float32", {"avx512_bf16": True}, "float32"),
        (None, {"avx512_bf16": True}, "float32"),
    ],
)
def test_a_cpu_keeps_the_checkpoints_dtype_if_it_is_native(tmp_path, monkeypatch, stored, features, used):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    folder = tiny.save(tmp_path, tiny.model().to(getattr(torch, stored or "bfloat16")))
    configure(tmp_path / "config.json", dtype=stored)
    backend = LocalBackend(folder, device="cpu")
    assert (backend.settings()["dtype"], backend.loaded()[0].dtype) == (used, getattr(torch, used))
    assert not any(
        reply.error for reply in tiny.generate(backend, [GenerateRequest(p, 3) for p in tiny.PROMPTS])
    )


def test_each_process_takes_the_gpu_of_its_rank(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert {str(placement.choose_device(name)) for name in (None, "cuda", "cuda:0")} == {"cuda:2"}


def test_the_identity_follows_content_and_settings(tmp_path):
    folder = tiny.save(tmp_path / "a")
    first = LocalBackend(folder).identity
    (tmp_path / "a" / "optimizer.pt").write_bytes(b"state")
    assert LocalBackend(str(shutil.copytree(folder, tmp_path / "b")), batch_size=3).identity == first
    others = [LocalBackend(folder, dtype="bfloat16").identity, LocalBackend(folder, prefix_eos=True).identity]
    assert not LocalBackend(folder).chats
    others.append(LocalBackend(tiny.save(folder, tokens=tiny.tokenizer(template=tiny.CHAT))).identity)
    assert LocalBackend(folder).chats
    others.append(LocalBackend(tiny.save(folder, tiny.model(seed=1))).identity)
    assert len({first, *others}) == 5


def test_one_changed_byte_of_a_sampled_file_changes_the_identity(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_READ_WHOLE", 0)
    monkeypatch.setattr(checkpoint, "_BLOCK", 8)
    before = LocalBackend(tiny.save(tmp_path)).identity
    assert LocalBackend(str(tmp_path)).identity == before
    with (tmp_path / "model.safetensors").open("r+b") as stream:
        stream.seek(-20, 2)
        stream.write(b"x")
    assert LocalBackend(str(tmp_path)).identity != before


def test_weights_that_change_before_loading_stop_the_run(tmp_path):
    backend = LocalBackend(tiny.save(tmp_path))
    tiny.save(tmp_path, tiny.model(seed=1))
    with pytest.raises(StoppedError, match="changed"):
        measure(backend)


def test_weights_that_change_after_loading_change_nothing(tmp_path):
    made = tiny.model()
    backend = LocalBackend(tiny.save(tmp_path, made))
    measure(backend)
    file = tmp_path / "model.safetensors"
    with file.open("r+b") as stream:
        stream.seek(-20_000, 2)
        stream.write(bytes(20_000))
    assert measure(backend) == expected(made)


FORGETFUL = """
from transformers import GPT2Config, GPT2LMHeadModel

class OwnConfig(GPT2Config):
    model_type = "own"

class OwnModel(GPT2LMHeadModel):
    config_class = OwnConfig

    def forward(self, input_ids, past_key_values=None, use_cache=None):
        return super().forward(input_ids, use_cache=use_cache)
"""


def test_custom_code_needs_consent_and_its_broken_cache_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    made = tiny.model()
    folder = tiny.save(tmp_path / "own", made)
    (tmp_path / "own" / "own.py").write_text(FORGETFUL)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    for kind in ("gpt2", "own"):
        configure(tmp_path / "own" / "config.json", model_type=kind, auto_map=classes)
        refused("trust_remote_code", folder, trust_remote_code="false")
    backend = LocalBackend(folder, trust_remote_code=True)
    assert (
        tiny.generate(backend, [GenerateRequest("Hi", 6)])[0].text
        == tiny.greedy(made, tiny.tokenizer(), "Hi", 6)[0]
    )
    assert measure(backend) == expected(made)
    assert backend.proof == "weights"
    configure(
        tmp_path / "own" / "config.json", auto_map=classes | {"AutoModelForCausalLM": "a/b--own.OwnModel"}
    )
    assert LocalBackend(folder, trust_remote_code=True).proof is None


def adapt(tmp_path, config, made=None, grow=None):
    import peft

    made = made or tiny.model("llama", vocab_size=320, tie_word_embeddings=True)
    made.name_or_path = tiny.save(tmp_path / "base", made)
    if grow:
        made.resize_token_embeddings(grow, mean_resizing=False)
    adapted = peft.get_peft_model(made, config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    return adapted, str(tmp_path / "base"), str(tmp_path / "adapter")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("targets", "grow"), [(["q_proj"], None), (["embed_tokens"], None), (["v_proj"], 330)]
)
def test_an_adapter_is_applied(tmp_path, targets, grow):
    config = pytest.importorskip("peft").LoraConfig(target_modules=targets, init_lora_weights=False)
    adapted, base, adapter = adapt(tmp_path, config, grow=grow)
    assert measure(LocalBackend(adapter)) == expected(adapted)
    assert measure(LocalBackend(base, peft=adapter)) == expected(adapted)
    assert measure(LocalBackend.in_memory(adapted, tiny.tokenizer())) == expected(adapted)
    assert measure(LocalBackend(base)) != expected(adapted)
    before = LocalBackend(adapter).identity
    tiny.save(base, tiny.model("llama", seed=1))
    assert LocalBackend(adapter).identity != before


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["PromptTuningConfig", "PrefixTuningConfig"])
def test_an_adapter_of_virtual_tokens_is_applied(tmp_path, method):
    config = getattr(pytest.importorskip("peft"), method)(task_type="CAUSAL_LM", num_virtual_tokens=3)
    adapted, _, adapter = adapt(tmp_path, config)
    backend = LocalBackend(adapter)
    assert measure(backend) == expected(adapted)
    assert (
        tiny.generate(backend, [GenerateRequest("Hi", 6)])[0].text
        == tiny.greedy(adapted, tiny.tokenizer(), "Hi", 6)[0]
    )


def test_an_adapter_that_does_not_fit_is_refused(tmp_path):
    _, _, adapter = adapt(tmp_path, pytest.importorskip("peft").LoraConfig(target_modules=["q_proj"]))
    refused("no place", tiny.save(tmp_path / "short", tiny.model("llama", num_hidden_layers=1)), peft=adapter)
    refused("mismatch", tiny.save(tmp_path / "wide", tiny.model("llama", hidden_size=64)), peft=adapter)
    rewrite(tmp_path / "adapter" / "adapter_model.safetensors", without("1.self_attn.q_proj.lora_B"))
    refused("lacks 1 weights", adapter)


def test_a_t5_with_its_own_head_keeps_it(tmp_path):
    made = tiny.model("t5", tie_word_embeddings=False)
    made.lm_head.weight = torch.nn.Parameter(torch.randn_like(made.lm_head.weight))
    folder = tiny.save(tmp_path, made)
    configure(tmp_path / "config.json", tie_word_embeddings=False)
    assert measure(LocalBackend(folder)) == expected(made)
    rewrite(tmp_path / "model.safetensors", without("lm_head"))
    refused("missing", folder)


def nanogpt(bias):
    torch.manual_seed(0)
    shapes = {"attn.c_attn": (48, 16), "attn.c_proj": (16, 16), "mlp.c_fc": (64, 16), "mlp.c_proj": (16, 64)}
    layers = {f"h.0.{name}": shape for name, shape in {**shapes, "ln_1": (16,), "ln_2": (16,)}.items()}
    weights = {"wte.weight": torch.randn(320, 16), "wpe.weight": torch.randn(32, 16)}
    for name, shape in {**layers, "ln_f": (16,)}.items():
        weights[f"{name}.weight"] = torch.randn(shape) * (0.4 if len(shape) == 2 else 1)
        if bias:
            weights[f"{name}.bias"] = torch.randn(shape[0])
    state = {f"_orig_mod.transformer.{name}": tensor for name, tensor in weights.items()}
    state["_orig_mod.lm_head.weight"] = weights["wte.weight"]
    state["_orig_mod.transformer.h.0.attn.bias"] = torch.ones(1, 1, 32, 32).tril()
    arguments = {"n_layer": 1, "n_head": 2, "n_embd": 16, "block_size": 32, "vocab_size": 320, "bias": bias}
    return weights, {"model": state, "model_args": arguments, "iter_num": 1}


def nanogpt_logprobs(weights, ids):
    def norm(x, name):
        return functional.layer_norm(x, (16,), weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def linear(x, name):
        return functional.linear(x, weights[f"h.0.{name}.weight"], weights.get(f"h.0.{name}.bias"))

    x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
    heads = [
        part.view(-1, 2, 8).transpose(0, 1)
        for part in linear(norm(x, "h.0.ln_1"), "attn.c_attn").split(16, 1)
    ]
    mixed = functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(0, 1).flatten(1)
    x = x + linear(mixed, "attn.c_proj")
    x = x + linear(functional.gelu(linear(norm(x, "h.0.ln_2"), "mlp.c_fc")), "mlp.c_proj")
    return (norm(x, "ln_f") @ weights["wte.weight"].T).log_softmax(-1)


@pytest.mark.parametrize("bias", [True, False])
def test_a_nanogpt_file_computes_what_nanogpt_does(tmp_path, bias):
    weights, saved = nanogpt(bias)
    torch.save(saved, tmp_path / "ckpt.pt")
    tiny.tokenizer().save_pretrained(tmp_path / "tokens")
    ids = tiny.tokenizer().encode("Hellothere")
    by_hand = nanogpt_logprobs(weights, ids)[range(4, 9), ids[5:]].sum().item()
    backend = LocalBackend(str(tmp_path / "ckpt.pt"), tokenizer=str(tmp_path / "tokens"))
    assert measure(backend) == pytest.approx(by_hand, abs=2e-4)


def test_bad_nanogpt_files_are_refused(tmp_path):
    file, (_, saved) = tmp_path / "ckpt.pt", nanogpt(bias=True)
    tiny.tokenizer().save_pretrained(tmp_path / "tokens")
    del saved["model"]["_orig_mod.transformer.h.0.mlp.c_fc.bias"]
    torch.save(saved, file)
    refused("cannot be GPT-2's", str(file))
    refused("missing", str(file), tokenizer=str(tmp_path / "tokens"))
    torch.save({**saved, "config": argparse.Namespace()}, file)
    refused("could run code", str(file))
    torch.save(saved["model"], file)
    refused("not a nanoGPT checkpoint", str(file))
