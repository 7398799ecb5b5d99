"""Both ways to vLLM agree with the local back end where back ends tend to differ."""

import pytest

from physlm_bench.core.backend import GenerateRequest, LikelihoodRequest
from physlm_bench.facts.world import create_world
from physlm_bench.lab.measures.capacity import measure_capacity
from tests.backends.hf.tiny import generate, loglikelihood
from tests.vllm.conftest import CONTEXT

CHAT = [{"role": "user", "content": "Is it"}]


@pytest.fixture(scope="module")
def folder(puppet):
    return puppet


def test_a_cut_inside_a_chinese_character_is_marked(way, local):
    for backend in (local, way(chat=False)):
        (reply,) = generate(backend, [GenerateRequest("z", 4)])
        assert (reply.text.rstrip("\ufffd"), reply.truncated, reply.completion_tokens) == ("汉", True, 4)


def test_a_reply_that_ends_with_its_last_token_is_whole(way, local):
    for backend in (local, way(chat=False)):
        (reply,) = generate(backend, [GenerateRequest("a:", 2)])
        assert (reply.text, reply.truncated) == ("Y", False)


def test_no_prompt_is_cut_at_the_edge_of_the_context(way, local):
    # With the BOS the prompts leave room for 3 tokens, for 1, for none, and for less.
    requests = [GenerateRequest("z" * (CONTEXT - 1 - room), 3) for room in (3, 1, 0, -1)]
    for backend in (local, way(chat=False)):
        fits, *others = generate(backend, requests)
        assert fits.text == "汉"
        assert all(reply.error and not reply.text for reply in others)


def test_a_template_that_opens_a_reasoning_block_thinks_only_where_it_may(way, local):
    requests = [GenerateRequest(CHAT, 8, ("\n",)), GenerateRequest(CHAT, 8, ("\n",), direct=False)]
    for backend in (local, way(chat=True)):
        direct, free = generate(backend, requests)
        assert (direct.text, direct.hidden_reasoning) == ("Y", False)
        assert (free.text, free.hidden_reasoning) == ("<think>h\n</think>N", True)


def test_reasoning_gets_more_room(way):
    (reply,) = generate(way(chat=True), [GenerateRequest(CHAT, 2, direct=False)])
    assert (reply.text, reply.truncated, reply.completion_tokens) == ("<think>h\n</think>N", False, 2 + 5)


def test_a_prompt_gets_a_bos_only_if_it_is_framed(way, local):
    requests = [LikelihoodRequest("<bos>", (" Ada", " 汉", "x"), framed=framed) for framed in (True, False)]
    framed, bare = (weights.logprobs for weights in loglikelihood(local, requests))
    assert framed != pytest.approx(bare, abs=0.01)
    for ours, theirs in zip((framed, bare), loglikelihood(way(chat=False), requests), strict=True):
        assert theirs.logprobs == pytest.approx(ours, abs=1e-3)


def test_capacity_has_the_local_losses(way, local, tmp_path):
    create_world(tmp_path / "world", 50, seed=1)
    ours, theirs = (
        measure_capacity(backend, tmp_path / "world", people=3, start="<bos>", leading_space=True)
        for backend in (local, way(chat=False))
    )
    assert (theirs.name_loss, theirs.value_loss) == pytest.approx((ours.name_loss, ours.value_loss), abs=1e-3)


def test_likelihoods_of_whole_replies_and_at_the_edge_of_the_context(engine, local):
    requests = [
        LikelihoodRequest(CHAT, ("Y", "N", "Yes", ""), whole=True),
        LikelihoodRequest("a:", ("Y", "Yes"), whole=True),
        LikelihoodRequest("z", ("汉", "汉字", "")),
        LikelihoodRequest("z", ("",)),
        *(LikelihoodRequest("z" * (CONTEXT - 1 - room), ("ab",)) for room in (2, 1)),
    ]
    for ours, theirs in zip(loglikelihood(local, requests), loglikelihood(engine, requests), strict=True):
        assert theirs.logprobs == pytest.approx(ours.logprobs, abs=1e-3)
        assert (theirs.tokens, theirs.greedy, theirs.error) == (ours.tokens, ours.greedy, ours.error)
    assert "too long" in theirs.error


def test_samples_follow_their_seeds(engine):
    requests = [
        GenerateRequest("a", 4, temperature=1.5, seed=seed, extra={"top_k": 20}) for seed in (0, 1, 0)
    ]
    first, second, again = (reply.text for reply in generate(engine, requests))
    assert first == again != second


def test_logits_that_are_not_numbers_are_errors(engine):
    assert "NaN" in generate(engine, [GenerateRequest("!", 4)])[0].error
    assert "NaN" in loglikelihood(engine, [LikelihoodRequest("!", ("ab",))])[0].error
