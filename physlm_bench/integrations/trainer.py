"""Logs probes while a transformers Trainer trains."""

from os import PathLike
from typing import Any

from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from physlm_bench.backends.hf.backend import LocalBackend
from physlm_bench.core.config import RunConfig
from physlm_bench.errors import InputError
from physlm_bench.evaluation import Names, choose_items
from physlm_bench.results.run import run_tasks


class ProbeCallback(TrainerCallback):
    """Logs each task's accuracy under its name: before the first step, every `every` steps, and after the last.

    trainer.add_callback(ProbeCallback(trainer, facts="products.csv", tasks="physlm_extract", every=200))
    """

    def __init__(
        self,
        trainer: Trainer,
        tokenizer: Any = None,
        *,
        facts: str | PathLike[str],
        tasks: Names = "physlm_extract",
        questions: Names = None,
        every: int = 500,
        size: int = 100,
        shots: int | None = None,
        chat: bool | None = None,
        prefix_eos: bool = False,
    ) -> None:
        self._trainer, self._every, self._prefix_eos = trainer, every, prefix_eos
        self._config = RunConfig(chat=chat)
        self._probed_at: int | None = None
        self._tokenizer = trainer.processing_class if tokenizer is None else tokenizer
        if self._tokenizer is None:
            raise InputError("give ProbeCallback the tokenizer, or the Trainer a processing_class")
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}")
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise InputError(
                "ProbeCallback needs the whole model in one process; run `physlm run` on the checkpoints"
            )
        self._chosen = choose_items(tasks, facts=facts, questions=questions, size=size, shots=shots)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if state.global_step == 0:
            self._probe(state, control)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if state.global_step % self._every == 0 or state.global_step == state.max_steps:
            self._probe(state, control)

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        # Stopped early. By `on_train_end`, the best checkpoint may have replaced the last step's weights.
        if control.should_training_stop and state.global_step != self._probed_at:
            self._probe(state, control)

    def _probe(self, state: TrainerState, control: TrainerControl) -> None:
        self._probed_at = state.global_step
        if not state.is_world_process_zero:
            return
        backend = LocalBackend.in_memory(self._trainer.model, self._tokenizer, prefix_eos=self._prefix_eos)
        scores = run_tasks(backend, self._chosen, self._config).summary.tasks
        logged = {task: score.accuracy for task, score in scores.items() if score.accuracy is not None}
        logged |= {
            f"{task}_errors": score.count - score.answered
            for task, score in scores.items()
            if score.many_errors
        }
        due = control.should_log  # logging clears it, and the step's own loss would be lost
        self._trainer.log(logged)
        control.should_log = due
