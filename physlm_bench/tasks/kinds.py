"""The two kinds of task: over a fact table, and over a text."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache

from physlm_bench.core.item import Layout, Subtask
from physlm_bench.core.task import ALL, FACTS, TEXTS, Stage, Task, TaskConfig
from physlm_bench.errors import InputError, UnsupportedError
from physlm_bench.facts.table import FactTable
from physlm_bench.tasks.split import Split, draw_splits

CHINESE = Layout("已知：", "问：", "\n答：", "", "让我们一步一步地想。", "所以最终答案是什么？")


@dataclass(frozen=True)
class FactTask(Task):
    family: Callable[[Split], Sequence[Subtask]]
    """From the subjects to the questions about them."""
    _: KW_ONLY
    tags: tuple[str, ...] = (FACTS, ALL)
    stage: Stage | None = "usable"
    pairs: bool = False
    """Its items are about two subjects, so training can put it for several matchings."""

    def table(self, config: TaskConfig) -> FactTable:
        table, manifest = config.table, config.manifest
        if manifest and self.manner != "open" and table.name != manifest.facts:
            raise InputError(
                f"the checkpoint was trained on {manifest.facts}, so {self.name} cannot ask it about "
                f"{table.name}; leave out the facts, and its own are used"
            )
        return table

    def subtasks(self, config: TaskConfig, wording: int) -> Sequence[Subtask]:
        return _subtasks(self.family, config.table, config.size, wording)


@dataclass(frozen=True)
class TextTask(Task):
    family: Callable[[TaskConfig, int], Sequence[Subtask]]
    """From the user's choices and the number of the wording to the questions."""
    _: KW_ONLY
    tags: tuple[str, ...] = (TEXTS, ALL)

    def subtasks(self, config: TaskConfig, wording: int) -> Sequence[Subtask]:
        return self.family(config, wording)


# A task shares its questions with its variants.
@lru_cache(maxsize=6)
def _subtasks(
    family: Callable[[Split], Sequence[Subtask]], table: FactTable, size: int | None, wording: int
) -> Sequence[Subtask]:
    """Over each domain that can support the family."""
    subtasks: list[Subtask] = []
    reasons = []
    for split in _splits(table, size):
        try:
            subtasks += [
                replace(one, domain=split.table.domain) for one in family(replace(split, wording=wording))
            ]
        except UnsupportedError as error:
            reasons.append(error)
    if reasons and not subtasks:
        raise reasons[0]
    return subtasks


_splits = lru_cache(maxsize=1)(draw_splits)
