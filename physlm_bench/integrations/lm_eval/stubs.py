"""The YAML files by which lm-eval finds a task. `make stubs` renews ours."""

import atexit
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from physlm_bench.core import registry
from physlm_bench.core.task import Task
from physlm_bench.shipped import TASKS


def stub(task: Task) -> str:
    return (
        "# Generated from the task's declaration. A file that includes it may give the task a new name.\n"
        "class: !function physlm_bench.integrations.lm_eval.task.LMEvalTask\n"
        f"task: {task.name}\n"
        f"physlm_task: {task.name}\n"
        f"tag: [{', '.join(task.tags)}]\n"
        "output_type: generate_until\n"
    )


def _write(tasks: Iterable[Task], folder: Path) -> None:
    for task in tasks:
        (folder / f"{task.name}.yaml").write_text(stub(task), encoding="utf-8")


@cache
def plugins_folder() -> Path:
    """Holds the stubs of the tasks that other packages add, for as long as this process lives."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    _write(
        (t for t in registry.tasks().values() if not (TASKS / f"{t.name}.yaml").exists()), Path(folder.name)
    )
    return Path(folder.name)


if __name__ == "__main__":
    from physlm_bench import tasks

    _write(tasks.TASKS, TASKS)
