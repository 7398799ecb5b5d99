"""A task, a fact table and a back end for physlm-bench. Try `physlm run parrot:4 --facts spellings`."""

from collections.abc import Callable, Sequence

from physlm_bench.core.backend import Backend, Completion, GenerateRequest
from physlm_bench.core.item import Item, Subtask
from physlm_bench.facts.table import Attribute, FactTable, Subject
from physlm_bench.grading import Fact, Key
from physlm_bench.tasks.kinds import FactTask
from physlm_bench.tasks.split import Split


def count_characters(split: Split) -> list[Subtask]:
    def subtask(attribute: Attribute) -> Subtask:
        words = split.words(attribute)

        def item(subject: Subject) -> Item:
            value = words.value(subject)
            text, length = f"How many characters has the {words.noun} of {subject.label}?", str(len(value))
            key = Key("integer", (length,), given=(subject.name,), hints=(Fact("text", (value,)),))
            return Item((subject.name,), text, key, length, f"{value}; {length}", (words.step(subject),))

        cues = ("Answer only with the number.", f"First state the {words.noun}, then give the number.")
        return split.about_each(f"{attribute.name}.length", (attribute.name,), item, cues)

    return [subtask(attribute) for attribute in split.table.asked_attributes if attribute.type == "text"]


_LENGTH = FactTask("physlm_length", count_characters, title="Counting characters")
TASKS = [_LENGTH, _LENGTH.with_cot(), _LENGTH.with_open_book()]


def load_numbers() -> FactTable:
    subjects = [Subject(f"the number {n}", {"hexadecimal_form": f"0x{n:x}"}) for n in range(200, 300)]
    return FactTable("spellings", (Attribute("hexadecimal_form"),), subjects)


class Parrot(Backend):
    def __init__(self, reply: str) -> None:
        self.name, self._reply = f"parrot:{reply}", reply

    def generate(
        self, requests: Sequence[GenerateRequest], deliver: Callable[[int, Completion], None]
    ) -> None:
        for index in range(len(requests)):
            deliver(index, Completion(self._reply))
