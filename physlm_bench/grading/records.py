"""The values that enter the grader, pass between its stages and leave it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["date", "integer", "yes_no", "text", "name", "pair", "passage", "character"]
Outcome = Literal["correct", "wrong", "abstained", "unparsed", "error"]
Part = Literal["day", "month", "year", "first_name"]

OUTCOMES: tuple[Outcome, ...] = ("correct", "wrong", "abstained", "unparsed", "error")


@dataclass(frozen=True)
class Fact:
    """One fact that an answer is computed from."""

    kind: Kind
    answers: tuple[str, ...]
    part: Part | None = None


@dataclass(frozen=True)
class Key:
    """All that the grader knows about a question."""

    kind: Kind
    answers: tuple[str, ...]
    """Every accepted answer, canonical first. A pair has "A; B" for each accepted combination."""
    part_kinds: tuple[Kind, ...] = ()
    """A pair's two kinds: date, text or integer. Empty means text and text."""
    part: Part | None = None
    """Only this piece of a larger value is asked."""
    given: tuple[str, ...] = ()
    """Text from the question that a reply may echo and that is never the answer."""
    hints: tuple[Fact, ...] = ()
    """The facts that the answer is computed from, in order."""
    rivals: tuple[str, ...] = ()
    """Other values of the same column. A reply that commits to one is wrong, however like the answer."""
    labels: tuple[str, ...] = ()
    """What a pair's two values are called, if one could be taken for the other. Their order then counts."""
    question: str = ""
    """As it was asked. It tells the value that answers it from the others in a reply."""


@dataclass(frozen=True)
class Grade:
    """The judgement of one reply."""

    outcome: Outcome
    parsed: str | None
    """What the model committed to, short and canonical."""
    swapped: bool = False
    """A pair's values were right but in the other order."""
    reasoned: bool = False
    """Hidden reasoning, stated working or a self-correction came before the answer."""
    hints_right: bool | None = None
    """Whether the reply states every hint rightly and in order; None without hints."""
    opens: bool = False
    """The reply's first clause is the bare answer, and no thought came before it."""


class Mention(NamedTuple):
    """A value of the wanted kind, at a place in the reply."""

    start: int
    end: int
    value: str | None
    """Canonical; None where the text reads in more than one way."""
    weight: int = 1
    """0: counts only if labelled or standing alone; 1: a possible answer; 2: worded as the answer."""
    attached: tuple[str, ...] = ()
    """Other values in the same statement, as MIT is in "Biology at MIT"."""
    known: bool = False
    """It is an accepted answer or a rival."""


class Reading(NamedTuple):
    """What a reply committed to, and whether the key accepts it."""

    value: str
    start: int
    right: bool
    corrected: bool = False
    swapped: bool = False
