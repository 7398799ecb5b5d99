"""Models that reject parameters, and spend their tokens before they answer."""

from typing import Any

import pytest

from physlm_bench.core.backend import GenerateRequest
from physlm_bench.errors import InputError
from tests.backends.api.asking import all_answered, backend_for, generate, numbered
from tests.loopback import Call, Loopback, Response, completion, error


def spent(reasoning: int, shown: int = 0) -> dict[str, Any]:
    details = {"reasoning_tokens": reasoning}
    return {"prompt_tokens": 10, "completion_tokens": reasoning + shown, "completion_tokens_details": details}


def thinker(call: Call) -> Response:
    if call.limit <= 500:
        return completion("", "length", usage=spent(call.limit))
    return completion(f"re {call.prompt}", usage=spent(500, 2))


def fussy(call: Call) -> Response | None:
    for name in ("max_tokens", "stop", "temperature"):
        if name in call.body:
            return error(
                400, f"Unsupported parameter: '{name}' is not supported with this model.", param=name
            )
    if call.body.get("reasoning_effort") in ("none", "minimal"):
        return error(400, "Unsupported value: 'reasoning_effort' does not support that with this model.")
    return None


def test_rejected_parameters_are_learned_once(server: Loopback, preset: str) -> None:
    server.rule = fussy
    backend = backend_for(server, preset, api="chat")
    replies = generate(backend, numbered(12, stop=("END",)))
    assert all_answered(replies)
    assert len(server.calls) <= 12 + 5
    assert all(reply.sent and reply.sent["max_completion_tokens"] == 8 for reply in replies)
    assert not any({"temperature", "stop"} & set(reply.sent or ()) for reply in replies)


@pytest.mark.parametrize(
    ("message", "tried"),
    [
        ("Unrecognized request argument supplied: reasoning_effort", ["none", None]),
        ("This model only works in thinking mode.", ["none", "minimal", "low", None]),
        ("Request contains an invalid argument.", ["none", "none", "minimal", "minimal", "low", "low", None]),
    ],
)
def test_the_least_effort_is_searched_for(server: Loopback, message: str, tried: list[str | None]) -> None:
    server.rule = lambda call: error(400, message) if "reasoning_effort" in call.body else None
    assert all_answered(generate(backend_for(server, "gemini"), numbered(3)))
    assert [call.body.get("reasoning_effort") for call in server.calls] == [*tried, None, None]


def test_only_direct_tasks_ask_for_less_reasoning(server: Loopback) -> None:
    for preset in ("vllm-server", "openrouter"):
        generate(
            backend_for(server, preset, api="chat", concurrency=1), numbered(1) + numbered(1, direct=False)
        )
    vllm, vllm_free, router, router_free = (call.body for call in server.calls)
    assert vllm["chat_template_kwargs"]["enable_thinking"] is False
    assert router["reasoning"] == {"effort": "none"}
    assert not {"chat_template_kwargs", "reasoning", "reasoning_effort"} & {*vllm_free, *router_free}


def test_what_the_user_chose_is_never_dropped(server: Loopback) -> None:
    server.script(error(400, "no", param="reasoning_effort"), error(400, "no", param="top_p"))
    with pytest.raises(InputError, match="reasoning_effort=high"):
        generate(backend_for(server, reasoning_effort="high"), numbered(1))
    with pytest.raises(InputError, match=r"top_p=0\.5"):
        generate(backend_for(server), numbered(1, extra={"top_p": 0.5}))


def test_no_request_goes_without_a_token_limit(server: Loopback) -> None:
    server.rule = lambda call: error(400, f"{next(name for name in call.body if 'max_' in name)} is unknown")
    with pytest.raises(InputError, match="rejects every request"):
        generate(backend_for(server), numbered(1))


def test_an_emptied_reply_gets_room_and_later_ones_start_with_it(server: Loopback, preset: str) -> None:
    server.rule = thinker
    replies = generate(backend_for(server, preset, api="chat"), numbered(4))
    assert all_answered(replies) and all(reply.hidden_reasoning for reply in replies)
    assert [(reply.prompt_tokens, reply.completion_tokens) for reply in replies] == [
        (30, 8 + 264 + 502),
        *[(10, 502)] * 3,
    ]
    assert [call.limit for call in server.calls] == [8, 264, *[1032] * 4]


def test_emptied_at_the_last_step_is_an_error(server: Loopback) -> None:
    server.rule = thinker
    (reply,) = generate(backend_for(server, reasoning_tokens=100), numbered(1))
    assert [call.limit for call in server.calls] == [8, 108]
    assert "108 tokens" in str(reply.error)
    assert (reply.text, reply.completion_tokens) == ("", 116)


@pytest.mark.parametrize(
    "first",
    [
        completion("Octo", "length", usage=spent(7, 1)),
        completion("<think>Hm", "length"),
        completion("<think>", "stop"),
        completion(None, "stop", reasoning="Hm"),
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
    ],
)
def test_an_answer_that_reasoning_crowded_out_is_asked_again(server: Loopback, first: Response) -> None:
    server.script(first)
    assert all_answered(generate(backend_for(server), numbered(1, stop=("\n",))))
    assert "stop" not in server.calls[1].body


def test_half_an_answer_after_the_last_step_is_an_error(server: Loopback) -> None:
    server.rule = lambda call: completion("Octo", "length", usage=spent(call.limit - 1, 1))
    assert generate(backend_for(server), numbered(1))[0].error
    server.rule = lambda call: completion(
        "October" + " and so on" * 9, "length", usage=spent(max(1, call.limit - 28), 28)
    )
    assert generate(backend_for(server), numbered(1))[0].text.startswith("October")


def test_the_word_none_turns_reasoning_off_although_lm_eval_reads_it_as_no_value(server: Loopback) -> None:
    generate(backend_for(server, reasoning_effort=None), numbered(1, direct=False))
    generate(backend_for(server), numbered(1, extra={"reasoning_effort": None}))
    assert [call.body["reasoning_effort"] for call in server.calls] == ["none", "none"]


def test_room_shrinks_to_the_context(server: Loopback) -> None:
    server.rule = lambda call: (
        error(400, "maximum context length is 2048") if call.limit > 2000 else thinker(call)
    )
    assert all_answered(generate(backend_for(server), numbered(1)))


@pytest.mark.parametrize(
    ("response", "text", "reasoned"),
    [
        (completion("\n\nParis\nmore", reasoning_content="Hm"), "Paris", True),
        (completion("<think>a\nb</think>\n\nParis\nmore"), "<think>a\nb</think>\n\nParis", True),
        (completion("a\nb</think>\nParis"), "a\nb</think>\nParis", True),
        (completion("<think>\n</think>\nParis"), "<think>\n</think>\nParis", False),
        (
            completion("Paris", usage={"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 20}),
            "Paris",
            True,
        ),
        (completion("Paris", usage={"prompt_tokens": 9, "completion_tokens": 200}), "Paris", True),
        (completion("Paris", usage=spent(0, 1), reasoning=""), "Paris", False),
        (completion("Paris", usage=spent(0, 100)), "Paris", True),
        (completion("Paris", usage={}), "Paris", False),
    ],
)
def test_reasoning_is_noticed_and_stops_begin_after_it(
    server: Loopback, response: Response, text: str, reasoned: bool
) -> None:
    server.script(response)
    (reply,) = generate(backend_for(server), [GenerateRequest("q", 300, ("\n",))])
    assert (reply.text, reply.hidden_reasoning) == (text, reasoned)
