"""The local decoder with vLLM in place of transformers: the same tokens go in, and the same rules end a reply."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator

from scipy.special import logsumexp

from physlm_bench.backends.hf.codec import Codec
from physlm_bench.backends.hf.decoder import Decoder
from physlm_bench.backends.hf.decoding import (
    END_OF_LINE,
    END_OF_TURN,
    Draft,
    GenerateJob,
    LikelihoodJob,
    TokenScore,
    total,
)
from physlm_bench.backends.vllm.process import Output, Replicas, VllmRequest
from physlm_bench.core.backend import Completion, Likelihoods

_LOGPROBS_A_REQUEST = 128  # vLLM's MAX_LOGPROB_TOKEN_IDS


class VllmEngine(Decoder):
    def __init__(self, codec: Codec, replicas: Replicas) -> None:
        self.codec, self._replicas = codec, replicas

    def _write(self, jobs: list[GenerateJob]) -> Iterator[tuple[GenerateJob, Completion]]:
        # vLLM's own stop strings would also end a reply inside its reasoning.
        drafts = [Draft(job, self.codec) for job in jobs]
        for output in self._replicas.run([self._reply_request(job) for job in jobs]):
            draft = drafts[output.request]
            for token, logprobs in zip(output.tokens, output.logprobs, strict=True):
                if reply := draft.add(None if math.isnan(logprobs[token]) else token):
                    self._replicas.drop(output.request)
                    yield draft.job, reply
                    break
            else:
                if output.finish_reason:
                    yield draft.job, Completion(error=_gave_up(output))

    def _reply_request(self, job: GenerateJob) -> VllmRequest:
        request = job.request
        # One seed for all prompts would give them all the same noise.
        seed = zlib.crc32(ascii((request.prompt, request.seed)).encode())
        sampling = {
            **request.extra,
            "max_tokens": job.budget,
            "temperature": request.temperature,
            "seed": seed if request.temperature else None,
            "ignore_eos": True,
            "stop_token_ids": sorted(self.codec.ends(chat=not job.continues)),
            "logprobs": 0,  # shows logits that are not numbers, from which vLLM would still pick a token
        }
        return VllmRequest(job.prompt, sampling)

    def _loglikelihood(self, prepared: list[LikelihoodJob]) -> Iterator[tuple[int, Likelihoods]]:
        requests: list[VllmRequest] = []
        owners: list[tuple[int, int]] = []
        for row, job in enumerate(prepared):
            if any(len(job.prompt + target) > (self.codec.context or 0) for target in job.targets):
                error = f"too long: a candidate and its end do not fit a context of {self.codec.context}"
                yield job.index, Likelihoods(error=error)
            elif not any(job.targets):
                yield job.index, total([[] for _ in job.targets], len(job.prompt))
            else:
                for at, target in enumerate(job.targets):
                    own = self._score_requests(job.prompt, target) if target else []
                    requests += own
                    owners += [(row, at)] * len(own)
        awaited = Counter(row for row, _ in owners)
        found: dict[int, list[list[Output]]] = {row: [[] for _ in prepared[row].targets] for row in awaited}
        for output in self._replicas.run(requests):
            row, at = owners[output.request]
            found[row][at].append(output)
            awaited[row] -= 1
            if not awaited[row]:
                yield prepared[row].index, self._likelihoods(prepared[row], found.pop(row))

    def _last_tokens(self, target: list[int]) -> list[int]:
        """The tokens that count as the target's last."""
        if target[-1] == END_OF_LINE:
            return sorted(self.codec.line_ends)
        return sorted(self.codec.ends(chat=True)) if target[-1] == END_OF_TURN else target[-1:]

    def _score_requests(self, prompt: list[int], target: list[int]) -> list[VllmRequest]:
        """All but the last token are scored as part of the prompt, and the last as the next token."""
        last = self._last_tokens(target)
        samplings: list[dict[str, object]] = [
            {"max_tokens": 1, "temperature": 0, "logprob_token_ids": last[at : at + _LOGPROBS_A_REQUEST]}
            for at in range(0, len(last), _LOGPROBS_A_REQUEST)
        ]
        if len(target) > 1:
            samplings[0] |= {
                "prompt_logprobs": 0,
                "prompt_logprob_start": len(prompt) - 1,
                "skip_reading_prefix_cache": False,
            }
        return [VllmRequest(prompt + target[:-1], sampling) for sampling in samplings]

    def _likelihoods(self, job: LikelihoodJob, outputs: list[list[Output]]) -> Likelihoods:
        if failed := [output for own in outputs for output in own if not output.tokens]:
            return Likelihoods(error=_gave_up(failed[0]))
        return total(map(self._scores, job.targets, outputs), len(job.prompt))

    def _scores(self, target: list[int], outputs: list[Output]) -> list[TokenScore]:
        if not target:
            return []
        inner = [score for output in outputs for score in output.prompt_scores]
        logprobs = {token: logprob for output in outputs for token, logprob in output.logprobs[0].items()}
        last = self._last_tokens(target)
        end = float(logsumexp([logprobs[token] for token in last])), outputs[0].tokens[0] in last
        # Counted from the end, as a runner that ignores `prompt_logprob_start` scores the whole prompt.
        return [*(inner[at] for at in range(1 - len(target), 0)), end]


def _gave_up(output: Output) -> str:
    return f"vLLM ended the request with the reason {output.finish_reason!r}"
