"""The cap on tokens."""

from typing import Any

import pytest

from physlm_bench.core.backend import Completion
from physlm_bench.errors import StoppedError
from tests.backends.api.asking import all_answered, backend_for, generate, numbered
from tests.loopback import Loopback, completion


def until_stopped(server: Loopback, cap: int) -> list[Completion]:
    replies: list[Completion] = []
    with pytest.raises(StoppedError, match="max_tokens_total"):
        backend_for(server, max_tokens_total=cap).generate(
            numbered(500), lambda _, reply: replies.append(reply)
        )
    return replies


@pytest.mark.parametrize(
    ("usage", "requests"),
    [
        ({"prompt_tokens": 1, "completion_tokens": 8}, 23),
        ({"prompt_tokens": 60, "completion_tokens": 1}, 4),
        ({}, 23),
    ],
)
def test_overshoot_is_less_than_one_request(server: Loopback, usage: dict[str, Any], requests: int) -> None:
    server.rule, server.latency = lambda call: completion("ok", usage=usage), 0.02
    assert len(until_stopped(server, 200)) == len(server.calls) == requests


def test_the_smallest_cap_still_buys_a_reply_that_needs_two_requests(server: Loopback) -> None:
    server.script(completion("", "length"))
    assert [reply.text for reply in until_stopped(server, 1)] == ["re q0"]


def test_the_cap_spans_batches_and_does_not_stop_finished_work(server: Loopback) -> None:
    backend = backend_for(server, max_tokens_total=9)
    assert all_answered(generate(backend, numbered(3)))
    with pytest.raises(StoppedError, match="spent 9 tokens"):
        generate(backend, numbered(1))
    assert len(server.calls) == 3


def test_items_that_fail_do_not_carry_a_run_past_the_cap(server: Loopback) -> None:
    server.rule = lambda call: completion("", "length", usage={"completion_tokens": call.limit})
    assert (len(until_stopped(server, 10_000)), len(server.calls)) == (1, 5)
