"""Chance: what a model that knows nothing can score on a question, by the best constant reply or by a guess."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from physlm_bench.core.item import Item
from physlm_bench.grading import Key, gist, grade, halves

_FEWEST_TRIED, _GRADES = 8, 1000
"""The commonest constants are tried on a group of like values: this many, or as many as so many grades allow."""


def chance_of(items: Sequence[Item]) -> float:
    """For the items of one question: the best constant answer, and at least a guess among the candidates."""
    best = max(Counter(answer for item in items for answer in set(item.answers)).values())
    if items[0].kind in ("text", "pair"):
        best = _best_constant(items, best)
    guessed = sum(1 / count for item in items if (count := item.choices or len(item.shown)))
    return max(best, guessed) / len(items)


def _best_constant(items: Sequence[Item], best: int) -> int:
    """`Cambridge` is right for two places, but `Smith` for no "Smith, John". So the grader is asked."""
    keys = Counter(replace(item.key, given=(), question="") for item in items)
    groups: dict[tuple[str, ...], list[tuple[Key, int]]] = defaultdict(list)
    gist_of = cache(gist)
    for key, count in keys.items():
        for shared in {tuple(map(gist_of, _values(answer, key))) for answer in key.answers}:
            groups[shared].append((key, count))
    for size, group in sorted(((sum(n for _, n in g), g) for g in groups.values()), key=lambda g: -g[0]):
        if size <= best:
            break
        constants: Counter[str] = Counter()
        for key, count in group:
            constants.update(dict.fromkeys(_constants(key), count))
        for constant, _ in constants.most_common(max(_FEWEST_TRIED, _GRADES // len(group))):
            if best < size:
                best = max(best, sum(n for key, n in group if grade(constant, key).outcome == "correct"))
    return best


def _values(answer: str, key: Key) -> tuple[str, ...]:
    return halves(answer, key.part_kinds) if key.kind == "pair" else (answer,)


def _constants(key: Key) -> Iterator[str]:
    """Each accepted answer, also without what follows a comma."""
    for answer in key.answers:
        forms = (
            (value, value.rsplit(", ", 1)[0], value.partition(", ")[0]) for value in _values(answer, key)
        )
        yield from map("; ".join, product(*forms))
