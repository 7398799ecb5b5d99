"""Manipulation: a function of one subject's fact (classification), or of two subjects' (comparison)."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from string import ascii_uppercase
from typing import Literal

from physlm_bench.core.item import Item, Step, Subtask
from physlm_bench.errors import UnsupportedError
from physlm_bench.facts.table import Attribute, AttributeType, Subject
from physlm_bench.grading import Fact, Key
from physlm_bench.tasks.kinds import FactTask
from physlm_bench.tasks.split import Split
from physlm_bench.tasks.wording import MONTHS, Wording, phrase, worked

_SAMPLED, _FEWEST_LETTERS = 1000, 3

Quantity = Literal["ordinal", "day", "month", "year", "number"]


@dataclass(frozen=True)
class Function:
    name: str
    """The question key, after the attribute."""
    of: Quantity
    kind: Literal["yes_no", "integer", "name"]
    compute: Callable[..., int]
    wording: str = ""
    """The sentence in `wordings.yaml`, if not the one under `name`."""
    modulus: int | None = None
    within: int | None = None
    """Only subjects whose quantities are at most this far apart are paired."""
    uniform_days: bool = False
    easy: bool = False
    """One of the forms that weak models can show, and that the paper lacks."""


def _is_even(number: int) -> bool:
    return number % 2 == 0


def _last_digit(number: int) -> int:
    return abs(number) % 10


def _modulo(name: str, of: Quantity, modulus: int, wording: str = "") -> Function:
    return Function(name, of, "integer", lambda number: number % modulus, wording, modulus)


_CLASSIFICATIONS: dict[AttributeType, list[Function]] = {
    "date": [
        Function("month.even", "month", "yes_no", _is_even),
        _modulo("month.mod6", "month", 6),
        Function("month.number", "month", "integer", int),
        Function("day.even", "day", "yes_no", _is_even),
        Function("year.even", "year", "yes_no", _is_even),
        Function("year.last_digit", "year", "integer", _last_digit, easy=True),
    ],
    "category": [_modulo(f"mod{modulus}", "number", modulus, "mod") for modulus in (5, 20, 100)],
    "integer": [
        Function("even", "number", "yes_no", _is_even),
        Function("last_digit", "number", "integer", _last_digit, easy=True),
    ],
}

_COMPARISONS: dict[AttributeType, list[Function]] = {
    "date": [
        Function("earlier", "ordinal", "yes_no", operator.lt),
        # The paper takes people born from 1900 to 1950, and to 1910; a distance works for any table.
        Function("earlier_50y", "ordinal", "yes_no", operator.lt, "earlier", within=18_262),
        Function("earlier_10y", "ordinal", "yes_no", operator.lt, "earlier", within=3_652),
        Function("month.later", "month", "yes_no", operator.gt),
        Function("month.minus", "month", "integer", operator.sub),
        Function("day.later", "day", "yes_no", operator.gt, uniform_days=True),
        Function("day.minus", "day", "integer", operator.sub, uniform_days=True),
        Function("year.which", "year", "name", min, easy=True),
    ],
    "category": [
        Function("greater", "number", "yes_no", operator.gt, "number.greater"),
        Function("minus", "number", "integer", operator.sub, "number.minus"),
    ],
    "integer": [
        Function("greater", "number", "yes_no", operator.gt),
        Function("minus", "number", "integer", operator.sub),
        Function("which", "number", "name", min, easy=True),
        Function("sum", "number", "integer", operator.add, easy=True),
    ],
}


@dataclass(frozen=True, slots=True)
class _Operand:
    """What one subject brings to a function."""

    number: int
    stated: tuple[str, ...]
    hints: tuple[Fact, ...]
    steps: tuple[Step, ...]


class _Asker:
    """One function of one attribute."""

    def __init__(self, wording: Wording, function: Function, terse: bool) -> None:
        self.terse = terse
        self.wording, self.attribute, self.function = wording, wording.attribute, function
        self.key = f"{self.attribute.name}.{function.name}"

    def cues(self, whose: Literal["one", "both"]) -> tuple[str, str]:
        noun = self.wording.month_noun if self.function.of == "month" else self.wording.noun
        if self.attribute.type == "category":
            noun = self.wording.say("number.noun")
        if self.function.easy and self.function.of == "year":
            noun = "year"
        if (kind := self.function.kind) == "name":
            facts = phrase(whose, noun=noun)
            return phrase("only.noun", noun="name"), phrase("working.noun", facts=facts, noun="name")
        return phrase(f"only.{kind}"), phrase(f"working.{kind}", facts=phrase(whose, noun=noun))

    def number(self, subject: Subject) -> int:
        value = subject.values[self.attribute.name]
        if self.attribute.type != "date":
            return self.attribute.numbers[value] if self.attribute.type == "category" else int(value)
        day = date.fromisoformat(value)
        return day.toordinal() if self.function.of == "ordinal" else int(getattr(day, self.function.of))

    def fits(self, a: Subject, b: Subject) -> bool:
        if self.function.kind == "name":  # a tie has no answer
            return self.number(a) != self.number(b)
        return self.function.within is None or abs(self.number(a) - self.number(b)) <= self.function.within

    def repeats(self, split: Split) -> bool:
        """Where all of a table's dates are near enough, this would only ask `earlier` again."""
        if self.function.within is None or not split.table.sparse:
            return False
        name = self.attribute.name
        dated = [subject for subject in (*split.eligible, *split.withheld) if name in subject.values]
        ends = (end(dated, key=lambda subject: subject.values[name]) for end in (min, max))
        return not dated or self.fits(*ends)

    def operand(self, subject: Subject) -> _Operand:
        number, wording = self.number(subject), self.wording
        if self.function.easy and self.function.of == "year":
            return _Operand(number, (), (wording.fact(subject, "year"),), (wording.step(subject, "year"),))
        step = wording.step(subject)
        if self.function.of == "month":
            month = MONTHS[number - 1]
            return _Operand(number, (month,), (Fact("text", (month,), "month"),), (step,))
        if self.attribute.type == "category":
            luck = Step(wording.say("number", subject), str(number), wording.say("number.stated"))
            hints = (wording.fact(subject), Fact("integer", (luck.value,)))
            return _Operand(number, (step.value, luck.value), hints, (step, luck))
        # A day or a year is hard to recall without the start of its date, so the whole date is the hint.
        return _Operand(number, (step.value,), (wording.fact(subject),), (step,))

    def needs(self, subjects: Sequence[Subject]) -> tuple[str, ...]:
        """The year is enough to tell which of two dates is earlier, unless it is the same."""
        name, of = self.attribute.name, self.function.of
        if of == "ordinal" and len({subject.values[name][:4] for subject in subjects}) > 1:
            of = "year"
        return (f"{name}.{of}" if of in ("day", "month", "year") else name,)

    def item(self, *subjects: Subject) -> Item:
        function = self.function
        operands = [*map(self.operand, subjects)]
        numbers = [operand.number for operand in operands]
        result = function.compute(*numbers)
        answer = ("No", "Yes")[result] if function.kind == "yes_no" else str(result)
        names = tuple(subject.name for subject in subjects)
        hints = tuple(hint for operand in operands for hint in operand.hints)
        steps = tuple(step for operand in operands for step in operand.steps)
        key, shown = Key(function.kind, (answer,), given=names, hints=hints), names[:0]
        form = f"reasoning.{function.name.replace('year.last', 'last')}"
        reasoning = phrase(form, a=numbers[0], b=numbers[-1], answer=answer) if function.easy else ""
        if function.kind == "name":
            chosen, other = subjects if numbers[0] == result else subjects[::-1]
            key = Key("name", _callings(chosen, other), hints=hints, rivals=_callings(other, chosen))
            answer, shown = chosen.name, names
        bare = "; ".join([*(fact for operand in operands for fact in operand.stated), answer])
        text = self.wording.say(function.wording or function.name, *subjects, modulus=function.modulus)
        working = bare if self.terse else worked(steps, reasoning, answer)
        return Item(names, text, key, answer, working, steps, shown=shown, needs=self.needs(subjects))


def _callings(subject: Subject, other: Subject) -> tuple[str, ...]:
    """Between two people, a surname is enough. Only people have a note."""
    surname = subject.name.split()[-1:] if subject.note and not subject.name.endswith(".") else []
    taken = {*other.accepted("name"), *other.name.split()}
    return tuple(
        dict.fromkeys(
            (subject.name, *(name for name in (*subject.accepted("name"), *surname) if name not in taken))
        )
    )


def _first_letter(split: Split, attribute: Attribute) -> Subtask | None:
    """None where values are no words, or mostly begin as the name does."""
    wording = split.words(attribute)

    def letter(subject: Subject) -> str | None:
        forms = wording.fact(subject).answers
        first = {form[0].upper() for form in forms}
        plain = forms[0][:2].isalpha() and forms[0][0].isascii() and not forms[0].lower().startswith("the ")
        return first.pop() if plain and len(first) == 1 else None

    def item(subject: Subject) -> Item | None:
        if not (answer := letter(subject)):
            return None
        step = wording.step(subject)
        key = Key("text", (answer,), given=(subject.name,), hints=(wording.fact(subject),))
        reasoning = phrase("reasoning.first_letter", a=step.value, answer=answer)
        return Item(
            (subject.name,),
            wording.say("first_letter", subject),
            key,
            answer,
            worked([step], reasoning, answer),
            (step,),
        )

    sample = [subject for subject in split.eligible[:_SAMPLED] if attribute.name in subject.values]
    telling = [subject for subject in sample if letter(subject) not in (None, subject.name[0].upper())]
    if 2 * len(telling) <= len(sample) or len({letter(subject) for subject in telling}) < _FEWEST_LETTERS:
        return None
    facts = phrase("one", noun=wording.noun)
    cues = phrase("only.noun", noun="letter"), phrase("working.noun", facts=facts, noun="letter")
    subtask = split.about_each(f"{attribute.name}.first_letter", (attribute.name,), item, cues)
    return replace(subtask, values=lambda: ascii_uppercase)


def _askers(split: Split, functions: dict[AttributeType, list[Function]]) -> list[_Asker]:
    table = split.table
    askers = [
        _Asker(split.words(attribute), function, table.terse)
        for attribute in table.asked_attributes
        for function in functions.get(attribute.type, ())
        if (table.uniform_days or not function.uniform_days)
        and not (table.terse and function.easy)
        and (attribute.amount or function.name not in ("greater", "minus", "sum"))
    ]
    return [asker for asker in askers if not asker.repeats(split)]


def _require_some(subtasks: list[Subtask]) -> list[Subtask]:
    if not subtasks:
        raise UnsupportedError("these facts have no date or number to compute with")
    return subtasks


def classification_questions(split: Split) -> list[Subtask]:
    subtasks = [
        split.about_each(asker.key, (asker.attribute.name,), asker.item, asker.cues("one"))
        for asker in _askers(split, _CLASSIFICATIONS)
    ]
    words = [
        a for a in split.table.asked_attributes if a.type == "text" and not (a.person or split.table.terse)
    ]
    return _require_some([*subtasks, *filter(None, (_first_letter(split, attribute) for attribute in words))])


def comparison_questions(split: Split) -> list[Subtask]:
    return _require_some(
        [
            split.about_pairs(
                a.key, (a.attribute.name,), a.item, a.fits, a.cues("both"), a.function.name == "sum"
            )
            for a in _askers(split, _COMPARISONS)
        ]
    )


_CLASSIFY = FactTask(
    "physlm_classify",
    classification_questions,
    title="Classification",
    mini=("birth_date.month.even", "birth_date.year.last_digit", "capital.*"),
)
_COMPARE = FactTask(
    "physlm_compare",
    comparison_questions,
    title="Comparison",
    pairs=True,
    mini=("birth_date.earlier", "birth_date.year.which", "*.sum"),
)
TASKS = [
    variant for task in (_CLASSIFY, _COMPARE) for variant in (task, task.with_cot(), task.with_open_book())
]
