"""Short ways to put requests to a back end."""

from collections.abc import Sequence
from typing import Any

from physlm_bench.backends.api.backend import ApiBackend
from physlm_bench.core.backend import Completion, GenerateRequest
from tests.loopback import Loopback


def key_of(preset: str) -> str:
    return f"sk-{preset}-0123456789"


def backend_for(server: Loopback, preset: str = "openai", **options: Any) -> ApiBackend:
    return ApiBackend("m", preset, server.url, **options)


def numbered(count: int, **fields: Any) -> list[GenerateRequest]:
    return [GenerateRequest(f"q{number}", 8, **fields) for number in range(count)]


def generate(backend: ApiBackend, requests: Sequence[GenerateRequest]) -> list[Completion]:
    delivered: list[tuple[int, Completion]] = []
    backend.generate(requests, lambda index, completion: delivered.append((index, completion)))
    assert sorted(index for index, _ in delivered) == list(range(len(requests)))
    return [completion for _, completion in sorted(delivered, key=lambda pair: pair[0])]


def all_answered(completions: Sequence[Completion]) -> bool:
    return all(c.text == f"re q{number}" and c.error is None for number, c in enumerate(completions))
