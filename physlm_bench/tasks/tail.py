"""The long tail: extraction in five tiers of popularity, from the best known people and books to the least."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

from physlm_bench.core import registry
from physlm_bench.core.item import Item, Subtask
from physlm_bench.core.task import ALL, MAX_SHOTS, TaskConfig
from physlm_bench.facts.books import load_goodbooks
from physlm_bench.facts.seeded import digest
from physlm_bench.facts.table import Attribute, FactTable, Subject
from physlm_bench.tasks.kinds import TextTask
from physlm_bench.tasks.retrieval import extraction_item, part_item
from physlm_bench.tasks.split import Split

_TIERS = (0, 0.03, 0.1, 0.3, 0.7, 1)
"""Their bounds, as shares of the list from its most popular subject down."""
_IN_MINI = 17
"""Subjects of a tier. Elsewhere it asks about half as many as the size."""


@cache
def _books() -> FactTable:
    author = next(a for domain in registry.load_facts("core").domains for a in domain.attributes if a.person)
    return FactTable("goodbooks", (replace(author, link=None, hops=()),), load_goodbooks())


def _tiers(
    table: FactTable,
    domain: str,
    question: str,
    ask: Callable[[Split, Attribute, Subject], Item],
    size: int | None,
    wording: int,
) -> list[Subtask]:
    """Subjects are recorded by their rank, so that published outcomes quote nothing of the source."""
    ranks = {subject.name: f"{domain} {rank}" for rank, subject in enumerate(table.subjects, start=1)}
    attribute, count = table.attributes[0], len(table.subjects)
    tiers: list[Sequence[Subject]] = [
        sorted(
            table.subjects[round(start * count) : round(end * count)], key=lambda s: digest("tail", s.name)
        )
        for start, end in pairwise(_TIERS)
    ]
    reserved, tiers[0] = tiers[0][-MAX_SHOTS:], tiers[0][:-MAX_SHOTS]
    shown = {subject.values[attribute.name] for subject in reserved}  # a shot must not name an item's author
    tiers = [[subject for subject in tier if subject.values[attribute.name] not in shown] for tier in tiers]
    subtasks = []
    for number, tier in enumerate(tiers, start=1):
        split = Split(table, tier, tier[:size], reserved, wording)
        item = partial(ask, split, attribute)
        subtask = split.about_each(
            question,
            (attribute.name,),
            lambda subject, item=item: replace(item(subject), subjects=(ranks[subject.name],)),  # type: ignore[misc]
            asks=(attribute.name,),
        )
        subtasks.append(replace(subtask, name=f"{question}.tier{number}", domain=domain, needs=()))
    return subtasks


def tail_questions(config: TaskConfig, wording: int) -> list[Subtask]:
    def year(split: Split, attribute: Attribute, subject: Subject) -> Item:
        return part_item(split.words(attribute), "year", subject)

    def author(split: Split, attribute: Attribute, subject: Subject) -> Item:
        return extraction_item(split, split.words(attribute), subject)

    size = _IN_MINI if config.suite == "mini" else config.size and -(-config.size // 2)
    return [
        *_tiers(registry.load_facts("pantheon"), "people", "birth_year", year, size, wording),
        *_tiers(_books(), "books", "author", author, size, wording),
    ]


TASKS = [
    TextTask(
        "physlm_tail",
        tail_questions,
        title="Long tail",
        tags=(ALL,),
        mini=("*",),
        plot=(
            "Accuracy against popularity",
            "Tier 1 holds the best known people and books, and tier 5 the least known.",
        ),
    )
]
