"""A few prompts on published models."""

import transformers

from physlm_bench.core.backend import GenerateRequest, LikelihoodRequest
from tests.backends.hf import tiny

CITIES = (" Paris", " Rome", " Valparaíso", " Łódź", " Ŋaoundere")


def test_distilgpt2_replies_as_transformers_does():
    name = "distilbert/distilgpt2"
    backend = tiny.from_hub(name)
    made = transformers.AutoModelForCausalLM.from_pretrained(name).to(tiny.DEVICE)
    tokens = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [f"France: Paris\nSpain: Madrid\n{land}:" for land in ("Italy", "The United States")]
    replies = tiny.generate(backend, [GenerateRequest(prompt, 4, ("\n",)) for prompt in prompts])
    assert [reply.text for reply in replies] == [
        tiny.greedy(made, tokens, p, 4)[0].split("\n")[0] for p in prompts
    ]
    assert backend.settings()["weights"].startswith(f"{name}@")
    assert not backend.chats


def test_flan_t5_keeps_its_head_and_reads_no_chinese():
    backend = tiny.from_hub("google/flan-t5-small")
    requests = [
        GenerateRequest("Translate to German: Thank you", 9),
        GenerateRequest("Who’s Antonín Dvořák?\n", 2),
        GenerateRequest("Next: 一心一", 4),
    ]
    thanks, accented, chinese = tiny.generate(backend, requests)
    assert "dank" in thanks.text.lower()
    assert (accented.error, accented.completion_tokens) == (None, 2)
    assert "cannot represent" in chinese.error
    cities, chinese = tiny.loglikelihood(
        backend,
        [LikelihoodRequest("A city:", CITIES, True), LikelihoodRequest("A city:", (" Rome", " 北京"))],
    )
    assert cities.error is None
    assert "cannot represent" in chinese.error


def test_bert_ranks_the_capital_first():
    backend = tiny.from_hub("google-bert/bert-base-uncased")
    requests = [
        LikelihoodRequest("The capital of France is", CITIES, whole=True),
        LikelihoodRequest("画蛇添", ("足",)),
    ]
    cities, chinese = tiny.loglikelihood(backend, requests)
    assert max(cities.logprobs) == cities.logprobs[0]
    assert "cannot represent" in chinese.error


def test_a_chat_model_answers_and_ends_its_turn():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    backend = tiny.from_hub(name, dtype="float32")
    turns = [{"role": "user", "content": "What is the capital of France?"}]
    (reply,) = tiny.generate(backend, [GenerateRequest(turns, 12)])
    assert backend.chats
    assert "Paris" in reply.text and not reply.truncated
    (weights,) = tiny.loglikelihood(
        backend, [LikelihoodRequest(turns, (reply.text, reply.text[:-1]), whole=True)]
    )
    assert weights.greedy == (True, False)
    assert weights.tokens[0] == reply.completion_tokens
    assert weights.prompt_tokens == reply.prompt_tokens
