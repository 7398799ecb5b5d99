"""vLLM's engines, one in each child process.

vLLM's offline interface has no data parallelism, prints pages of log, and often leaves a fault's cause only there.
A child's output goes to a file, its end frees the GPU, and whatever stops it can be told in one line.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from physlm_bench.backends.hf.checkpoint import one_line
from physlm_bench.errors import InputError, StoppedError, first_problem

_OPEN_REQUESTS = 2048  # in one engine, which batches them as it sees fit
_POINTS_TO_LOG = "root cause"
_LOGGED_FAULT = re.compile(r" ERROR .*?\] [\w.]*(?:Error|Exception): (.+)")


@dataclass(frozen=True, slots=True)
class VllmRequest:
    tokens: list[int]
    sampling: Mapping[str, Any]
    """Arguments of vLLM's SamplingParams."""


@dataclass(frozen=True, slots=True)
class Output:
    """What one step of the engine added to a request."""

    request: int
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """At each new token: its own, and those of the tokens that were asked for."""
    prompt_scores: list[tuple[float, bool]]
    """For each scored token of the prompt, its log-probability and whether it was the likeliest."""
    finish_reason: str | None


@dataclass(frozen=True, slots=True)
class _Fault:
    cause: str
    of_input: bool


class Replica:
    """The child answers each message with one of its own, so neither side can block the other."""

    def __init__(self, arguments: Mapping[str, Any], adapter: str | None) -> None:
        self.connection, theirs = Pipe()
        self.open: set[int] = set()
        self.unwanted: list[int] = []
        self._started = self._failed = False
        with theirs, tempfile.NamedTemporaryFile(prefix="physlm-vllm-", suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self._process = subprocess.Popen(
                [sys.executable, "-uPc", f"from {__name__} import serve; serve({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that vLLM's own workers can be ended with it
            )
        self.send((dict(arguments), adapter))

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # `receive` tells why
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            message = self.connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            how = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise self._error(f"its process ended ({how})", StoppedError) from None
        if isinstance(message, _Fault):
            raise self._error(message.cause, InputError if message.of_input else StoppedError)
        self._started = True
        return message

    def _error(self, cause: str, kind: type[Exception]) -> Exception:
        self._failed = True
        if _POINTS_TO_LOG in cause:
            logged = _LOGGED_FAULT.findall(self._log.read_text(errors="replace"))
            cause = next((line for line in reversed(logged) if _POINTS_TO_LOG not in line), cause)
        return kind(f"vLLM {'stopped' if self._started else 'cannot start'}: {cause} (log: {self._log})")

    def close(self) -> None:
        self.connection.close()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.wait()
        if not self._failed:
            self._log.unlink(missing_ok=True)


class Replicas:
    """Whole copies of one model, which share out the requests."""

    def __init__(self, arguments: Sequence[Mapping[str, Any]], adapter: str | None) -> None:
        self._all = [Replica(own, adapter) for own in arguments]

    def start(self) -> int:
        """Waits for the weights, and gives the most tokens in one sequence."""
        return min(int(replica.receive()) for replica in self._all)

    def run(self, requests: Sequence[VllmRequest]) -> Iterator[Output]:
        """Outputs as they come, each request's in order, until it finishes or is dropped."""
        most = min(_OPEN_REQUESTS, -(-len(requests) // len(self._all)))
        sent, idle = 0, list(self._all)
        busy: dict[Any, Replica] = {}
        while True:
            for replica in idle:
                new = range(sent, min(len(requests), sent + most - len(replica.open)))
                sent = new.stop
                replica.open.update(new)
                if replica.open or replica.unwanted:
                    replica.send(({at: requests[at] for at in new}, replica.unwanted))
                    replica.unwanted = []
                    busy[replica.connection] = replica
            if not busy:
                return
            idle = [busy.pop(connection) for connection in wait(list(busy))]
            for replica in idle:
                for output in replica.receive():
                    if output.request in replica.open:
                        if output.finish_reason:
                            replica.open.remove(output.request)
                        yield output

    def drop(self, request: int) -> None:
        for replica in self._all:
            if request in replica.open:
                replica.open.remove(request)
                replica.unwanted.append(request)

    def close(self) -> None:
        while self._all:
            self._all.pop().close()


def serve(descriptor: int) -> None:
    """The child's side. It ends when the parent closes the connection, or dies."""
    connection = Connection(descriptor)
    # A worker that kept the connection open would hide this process's death.
    os.register_at_fork(after_in_child=connection.close)
    engine = None
    try:
        arguments, adapter = connection.recv()
        from vllm import LLM, SamplingParams
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind

        engine = LLM(**arguments).llm_engine
        lora = LoRARequest("adapter", 1, adapter) if adapter else None
        connection.send(engine.model_config.max_model_len)
        while True:
            new, unwanted = connection.recv()
            engine.abort_request([str(at) for at in unwanted])
            for at, request in new.items():
                sampling = SamplingParams(
                    **request.sampling, detokenize=False, output_kind=RequestOutputKind.DELTA
                )
                prompt = {"type": "token", "prompt_token_ids": request.tokens}
                engine.add_request(str(at), prompt, sampling, lora_request=lora)
            outputs = engine.step() if engine.has_unfinished_requests() else []
            connection.send([_plain(output) for output in outputs])
    except Exception as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else one_line(error)
        sys.excepthook(type(error), error, error.__traceback__)
        refused = any(kind.__name__ == "VLLMClientError" for kind in type(error).__mro__)
        with suppress(ConnectionError):
            connection.send(_Fault(cause, of_input=engine is None or refused))


def _plain(output: Any) -> Output:
    (reply,) = output.outputs
    scored = [place for place in output.prompt_logprobs or [] if place]
    own = output.prompt_token_ids[len(output.prompt_token_ids) - len(scored) :]
    return Output(
        int(output.request_id),
        list(reply.token_ids),
        [{token: entry.logprob for token, entry in place.items()} for place in reply.logprobs or []],
        [(place[token].logprob, place[token].rank == 1) for token, place in zip(own, scored, strict=True)],
        reply.finish_reason,
    )
