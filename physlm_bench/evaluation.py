"""The Python interface: scores a model that is in memory, or a function."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from physlm_bench.backends.function import FunctionBackend, Replier
from physlm_bench.backends.hf.backend import LocalBackend
from physlm_bench.core.backend import Backend
from physlm_bench.core.config import RunConfig, Scoring, StrategyName, Switch
from physlm_bench.core.task import TaskConfig, TaskItems, notes_on
from physlm_bench.errors import InputError
from physlm_bench.results.report import write_run_with_report
from physlm_bench.results.run import Run, run_tasks
from physlm_bench.storage import require_free

if TYPE_CHECKING:
    from torch.nn import Module

Names = str | Sequence[str] | None

_log = logging.getLogger(__name__)


def choose_items(tasks: Names, **choices: Any) -> list[TaskItems]:
    chosen = TaskConfig.of(**choices).items(tasks)
    for note in notes_on(chosen):
        _log.warning(note)  # shown by default, or a misread table would go unseen
    return chosen


def evaluate(
    model: "Module | Replier",
    tokenizer: Any = None,
    *,
    facts: str | PathLike[str] | None = None,
    texts: str | PathLike[str] | None = None,
    tasks: Names = None,
    questions: Names = None,
    suite: Literal["mini", "full"] | None = None,
    size: int | Literal["all"] | None = None,
    shots: int | None = None,
    shot_seed: int = 0,
    wordings: Literal["default", "all"] = "default",
    limit: int | None = None,
    scoring: Scoring | None = None,
    strategy: StrategyName = "plain",
    thinking: Switch | None = None,
    chat: bool | None = None,
    prefix_eos: bool = False,
    name: str | None = None,
    out: str | PathLike[str] | None = None,
) -> Run:
    """Score a transformers model with its tokenizer, or a function from a list of prompts to a list of replies.

    The keywords are those of `physlm run`. With `out`, the run folder and its report are written there.
    A model is left as it was found, also in the middle of training.
    """
    if facts is None and texts is None and suite is None:
        raise InputError("name the facts or the texts: a model in memory does not say what it was trained on")
    if not all(isinstance(one, str | PathLike | None) for one in (facts, texts)):
        raise InputError(
            "facts and texts take a name or a path; save a table first, as with to_csv(index=False)"
        )
    if tokenizer is not None and not hasattr(model, "parameters"):
        raise InputError("give the model first and then its tokenizer; a function takes no tokenizer")
    if out is not None:
        require_free(Path(out))
    config, _ = RunConfig.split({"scoring": scoring, "strategy": strategy, "thinking": thinking}, chat=chat)
    chosen = choose_items(
        tasks,
        facts=facts,
        texts=texts,
        questions=questions,
        suite=suite,
        shot_seed=shot_seed,
        size=size,
        shots=config.shots(shots),
        wordings=wordings,
        limit=limit,
    )
    backend: Backend
    if tokenizer is not None:
        backend = LocalBackend.in_memory(model, tokenizer, name=name, prefix_eos=prefix_eos)
    elif hasattr(model, "parameters") or not callable(model):
        raise InputError(
            "give a model with its tokenizer, or a function; `physlm run` takes a folder or hub id"
        )
    elif chat:
        raise InputError("a function gets plain prompts; let it wrap them in a chat itself")
    else:
        backend = FunctionBackend(model, name)
    run = run_tasks(backend, chosen, config)
    if tokenizer is None:  # a function chose its own generation settings
        unknown = {
            task: f.model_copy(update={"generation": None}) for task, f in run.summary.fingerprint.items()
        }
        run = replace(run, summary=run.summary.model_copy(update={"fingerprint": unknown}))
    if out is not None:
        write_run_with_report(run, Path(out))
    return run
