"""The slips of a plugin's author, which must not end as a score."""

from dataclasses import replace

import pytest
from lm_eval.tasks import TaskManager

from physlm_bench.core import registry
from physlm_bench.core.backend import Backend, Completion, GenerateRequest
from physlm_bench.core.item import Item
from physlm_bench.core.journalled import JournalledBackend
from physlm_bench.core.task import FACTS, TaskConfig
from physlm_bench.errors import InputError
from physlm_bench.grading import Key
from physlm_bench.shipped import TASKS
from physlm_bench.tasks.kinds import FactTask

DOUBLE = Item((), "What is twice its number?", Key("integer", ("60",)), "60")


@pytest.mark.parametrize(
    ("item", "variant", "cause"),
    [
        (replace(DOUBLE, key=Key("integer", "60")), None, "needs a comma"),
        (replace(DOUBLE, key=Key("number", ("60",))), None, "the kind 'number'"),
        (DOUBLE, "with_cot", "lack `working`"),
        (DOUBLE, "with_open_book", "lack `steps`"),
        (replace(DOUBLE, working="30; 60"), "with_cot", "needs `hints`"),
    ],
)
def test_items_that_would_be_misgraded_are_refused(item, variant, cause):
    def family(split):
        return [split.about_each("double", (), lambda subject: replace(item, subjects=(subject.name,)))]

    task = FactTask("double", family)
    with pytest.raises(InputError, match=cause):
        (getattr(task, variant)() if variant else task).items(TaskConfig("famous", 3))


def replies(deliver_one):
    class Slipping(Backend):
        name = "slipping"

        def generate(self, requests, deliver):
            deliver_one(deliver)

    return JournalledBackend(Slipping()).generate([GenerateRequest("Question?", 8)])


@pytest.mark.parametrize("error", ["", TimeoutError()])
def test_an_error_without_text_is_still_an_error(error):
    assert (
        replies(lambda deliver: deliver(0, Completion(error=error)))[0].error == "the back end gave no reason"
    )


@pytest.mark.parametrize(
    ("deliver_one", "cause"),
    [(lambda deliver: deliver(0, "text"), "not Completion"), (lambda _: None, "nothing")],
)
def test_a_back_end_that_delivers_no_completion_gets_one_line(deliver_one, cause):
    with pytest.raises(InputError, match=cause):
        replies(deliver_one)


def test_a_later_folder_does_not_take_over_our_tags(tmp_path):
    (tmp_path / "mine.yaml").write_text(f"include: {TASKS / 'physlm_extract.yaml'}\ntask: mine\n")
    index = TaskManager(include_path=[TASKS, tmp_path], include_defaults=False).task_index
    assert index[FACTS].tags == {task.name for task in registry.choose_tasks([FACTS])}
