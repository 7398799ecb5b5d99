"""A task's items never change without its version rising."""

import hashlib
import json
from pathlib import Path

import pytest

from physlm_bench.core import registry
from physlm_bench.core.task import TaskConfig
from physlm_bench.integrations.lm_eval.stubs import stub
from physlm_bench.shipped import TASKS

# Only ever add to this file: new items get a new version in their declaration, and a new entry here.
PINNED = json.loads((Path(__file__).parent / "pinned.json").read_text())
CASES = [
    *((choice, "physlm_facts", False) for choice in ("mini", "full", "famous", "world")),
    ("pantheon", "physlm_facts", True),
    ("full", "physlm_bible*", False),
    *((choice, "physlm_tail", True) for choice in ("mini", "full")),
    ("full", "physlm_austen*,physlm_poem*,physlm_idiom", True),
]


def digest(records):
    return hashlib.sha256(json.dumps(records, sort_keys=True).encode()).hexdigest()[:16]


def hashes(choice, tasks, world):
    """By task and version; None for a task that these facts or this suite lack."""
    facts = world if choice == "world" else choice
    config = TaskConfig.of(suite=choice) if choice in ("mini", "full") else TaskConfig.of(facts=facts)
    found = {}
    for task in registry.choose_tasks(tasks.split(",")):
        records = [item.record() for item in task.items(config).items]
        found[f"{task.name} v{task.version}"] = digest(records) if records else None
    return found


@pytest.mark.parametrize(("choice", "tasks", "downloaded"), CASES)
def test_items_match_their_version(choice, tasks, downloaded, world, request):
    if downloaded:
        request.getfixturevalue("corpora")
    found = hashes(choice, tasks, world)
    assert found == {task: PINNED[task].get(choice) for task in found}


def test_every_task_is_pinned():
    pinned = registry.choose_tasks([name for _, tasks, _ in CASES for name in tasks.split(",")])
    assert {task.name for task in pinned} == {task.name for task in registry.choose_tasks(["physlm_bench"])}


def test_each_task_has_the_yaml_file_that_its_declaration_gives():
    assert {path.stem: path.read_text() for path in TASKS.glob("*.yaml")} == {
        name: stub(task) for name, task in registry.tasks().items()
    }
