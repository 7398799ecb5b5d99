"""The style twoway: each fact in a short entry of its own, from the name to the value and back."""

import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from physlm_bench.errors import InputError
from physlm_bench.facts.table import FactTable, Subject
from physlm_bench.lab.corpus.biographies import Author, Entry, hashed_draws
from physlm_bench.tasks.wording import Wording

TWO_WAY = "twoway"
_FORMS = yaml.safe_load(Path(__file__).with_name("statements.yaml").read_bytes())


class TwoWay(Author):
    variants = None

    def __init__(self, table: FactTable, seed: int) -> None:
        self._table, self._seed = table, seed
        self._wordings = {attribute.name: Wording(attribute) for attribute in table.attributes}
        self._turns = [((name,), False) for name in self._wordings] + [(clues, True) for clues in table.clues]
        # A name is harder to find from several clues together, so those come twice, and thrice as the only search.
        again = 2 if len(table.clues) == 1 else 1
        self._turns += [(clues, True) for clues in table.clues if len(clues) > 1] * again
        self.per_exposure = len(self._turns)

    def write(self, subject: Subject, number: int) -> Entry:
        below = hashed_draws(f"{self._seed}/{subject.name}/{number}")
        names, backward = self._turns[number % self.per_exposure]
        if not subject.has(names):  # its turn goes to what the subject has
            own = [name for name in self._wordings if name in subject.values]
            if not own:
                return Entry(subject.name, (f" {subject.name}", "."), {"name": 0})
            names, backward = (own[below(len(own))],), False
        forms = _FORMS["backward" if backward else "forward"]
        *most, last = map(self._clue, names)  # shuffled clues are learned half as well
        person = self._table.noun == "person"
        text = forms[below(len(forms))].format(
            noun=self._table.noun if backward else self._wordings[names[0]].noun,
            that="who" if person else "that",
            name="\0name\0",
            value=f"\0{names[0]}\0",
            clue=last,
            clues=f"{', '.join(most)} and {last}" if most else last,
        )
        return self._entry(subject, subject.name if backward else subject.label, f" {text}")

    def _clue(self, name: str) -> str:
        return self._wordings[name].say("clue", value=f"\0{name}\0")

    def _entry(self, subject: Subject, name: str, text: str) -> Entry:
        pieces: list[str] = []
        places: dict[str, int] = {}
        for space, what, words in re.findall(r"( ?)\0([^\0]+)\0|((?:(?! ?\0).)+)", text, re.DOTALL):
            if what:
                places[what] = len(pieces)
                words = space + (name if what == "name" else self._wordings[what].value(subject))
            pieces.append(words)
        return Entry(subject.name, pieces, places)

    def phrases(self) -> Iterable[str]:
        raise InputError(
            f"the style {TWO_WAY} is for `physlm teach` and `world corpus`, not for the lab's own models"
        )
