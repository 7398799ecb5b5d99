"""Chat templates that open a reasoning block, and Ollama's own routes."""

from typing import Any

import pytest

from physlm_bench.core.backend import GenerateRequest
from tests.backends.api.asking import all_answered, backend_for, generate, numbered
from tests.loopback import NOT_JSON, Loopback, Response, completion, error

CHAT = [{"role": "user", "content": "Capital of France?"}]


def render_as(server: Loopback, prompt: str) -> None:
    server.pages["tokenize"] = Response({"tokens": [1, 2]})
    server.pages["detokenize"] = server.pages["apply-template"] = Response({"prompt": prompt})


@pytest.mark.parametrize("preset", ["vllm-server", "llama-cpp"])
@pytest.mark.parametrize("thought", ["Maybe Lyon\nNo.", "Maybe Lyon" + " or not" * 9])
def test_a_thought_that_the_template_opened_is_no_answer(server: Loopback, preset: str, thought: str) -> None:
    render_as(server, "assistant\n<think>\n")
    server.reply = lambda prompt: f"{thought}</think>Paris\nmore"
    (reply,) = generate(backend_for(server, preset), [GenerateRequest(CHAT, 8, ("\n",))])
    assert (reply.text, reply.hidden_reasoning) == (f"<think>{thought}</think>Paris", True)


@pytest.mark.parametrize(
    ("ending", "response"),
    [
        ("<think>\n\n</think>\n\n", completion("Paris")),
        ("<think>", completion("Paris", reasoning="Hm")),
        ("<think>", completion("Paris", reasoning_content="")),
    ],
)
def test_a_closed_or_parsed_thought_leaves_the_answer_alone(
    server: Loopback, ending: str, response: Response
) -> None:
    render_as(server, ending)
    server.script(response)
    assert generate(backend_for(server, "vllm-server"), [GenerateRequest(CHAT, 8)])[0].text == "Paris"
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "page", [NOT_JSON, error(502, "no route"), error(403, "no"), Response({"name": "x"})]
)
def test_a_gateway_with_only_the_openai_routes_works(server: Loopback, page: Response) -> None:
    server.pages["version"] = server.pages["tokenize"] = page
    for preset in ("ollama", "vllm-server"):
        assert all_answered(generate(backend_for(server, preset, api="chat"), numbered(1)))
    assert {call.path for call in server.calls} == {"/v1/chat/completions"}


def be_ollama(server: Loopback, version: str = "0.24.0", **said: Any) -> None:
    server.pages["version"] = Response({"version": version})
    done = {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 5, "eval_count": 2}
    server.rule = lambda call: Response(done | said)


def test_ollama_gets_a_plain_prompt_raw_whole_and_without_a_penalty(server: Loopback) -> None:
    through_gateway = backend_for(server, "ollama").identity
    be_ollama(server, response=" Paris")
    backend = backend_for(server, "ollama")
    (reply,) = generate(backend, [GenerateRequest("word " * 5000, 8, ("\n",), extra={"num_ctx": 8192})])
    (call,) = server.calls
    assert (reply.text, reply.prompt_tokens, reply.completion_tokens) == (" Paris", 5, 2)
    assert (call.path, call.body["raw"], call.body["truncate"]) == ("/api/generate", True, False)
    options = {"num_predict": 8, "temperature": 0, "repeat_penalty": 1, "stop": ["\n"], "num_ctx": 8192}
    assert options.items() <= call.body["options"].items()
    assert backend.identity != through_gateway


def test_ollama_is_told_not_to_think_and_its_thought_is_noticed(server: Loopback) -> None:
    be_ollama(server, message={"content": "Paris", "thinking": "Hm"})
    requests = [GenerateRequest(CHAT, 8), GenerateRequest(CHAT, 8, direct=False)]
    replies = generate(backend_for(server, "ollama", concurrency=1), requests)
    assert [(reply.text, reply.hidden_reasoning) for reply in replies] == [("Paris", True)] * 2
    assert [call.body.get("think") for call in server.calls] == [False, None]


def test_an_ollama_that_would_cut_a_prompt_is_not_sent_it(server: Loopback) -> None:
    be_ollama(server, "0.12.5", response="x")
    (reply,) = generate(backend_for(server, "ollama"), [GenerateRequest("word " * 5000, 8)])
    assert "too long" in str(reply.error) and not server.calls
