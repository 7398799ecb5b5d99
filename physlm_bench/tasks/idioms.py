"""The masked character of a Chinese idiom: the later its place, the more it is a forward search."""

from functools import partial

from physlm_bench.core.item import Item, Subtask
from physlm_bench.core.task import MAX_SHOTS, Reversal, TaskConfig
from physlm_bench.facts.seeded import digest
from physlm_bench.facts.texts import Passage, load_idioms, mask
from physlm_bench.grading import Key
from physlm_bench.tasks.kinds import CHINESE, TextTask
from physlm_bench.tasks.wording import phrase


def _item(wording: int, index: int, idiom: Passage) -> Item:
    masked, character = mask(idiom.text, index), idiom.text[index]
    key = Key("character", (character,), given=(masked,))
    return Item((idiom.reference,), phrase("idiom", wording, text=masked), key, character)


def idiom_questions(config: TaskConfig, wording: int) -> list[Subtask]:
    idioms = sorted(load_idioms(), key=lambda idiom: digest("idioms", idiom.text))
    reserved, eligible = idioms[:MAX_SHOTS], idioms[MAX_SHOTS:]

    def survey(index: int) -> list[Item]:
        return [_item(wording, index, idiom) for idiom in eligible]

    return [
        Subtask(
            f"position{index + 1}",
            [_item(wording, index, idiom) for idiom in eligible[: config.size]],
            [_item(wording, index, idiom) for idiom in reserved],
            partial(survey, index),
        )
        for index in range(4)
    ]


TASKS = [
    TextTask(
        "physlm_idiom",
        idiom_questions,
        budget=64,
        layout=CHINESE,
        reverses=Reversal(
            "physlm_idiom",
            "idioms",
            questions=("position4", "position1"),
            sides="{easier}% for the last character, {harder}% for the first",
        ),
        plot=("Idioms by position", "The later the masked character, the more it is a forward search."),
    )
]
