"""Yes and No, where those words are answers and not parts of a sentence."""

import re

from .commitment import abstains
from .lexicon import pattern, table
from .records import Key, Mention, Reading
from .spelling import fold, unaccent


def yes_no_mentions(text: str) -> list[Mention]:
    """Every word or short sentence that answers a yes-or-no question."""
    lower = text.lower()
    mentions = [
        Mention(*word.span(), "Yes" if word[1] else "No", weight=2)
        for word in pattern("(<<yes>>)|<<no>>").finditer(lower)
    ]
    # "True" and "she was" also occur in explanations, so they count only in a reply without Yes or No.
    return mentions or [
        Mention(*word.span(), "Yes" if word[1] else "No")
        for word in pattern("(<<like_yes>>)|<<like_no>>").finditer(lower)
    ]


def restated(written: str, key: Key) -> Reading | None:
    """The verdict of a reply that answers in the question's own words: "So she was born later than he was"."""
    asked, lower = unaccent(key.question).lower(), unaccent(written).lower().replace("*", "")
    for poles in table("words")["opposites"]:
        either = _either(poles)
        if (wanted := either.search(asked)) and (said := [*either.finditer(lower)][-1:]):
            clause = re.split(
                r"[.,;:!?\n] ?|\b(?:so|but|thus)\b", lower[max(0, said[0].start() - 200) : said[0].start()]
            )[-1]
            rest = re.match(r"[^.!?\n]*.?", lower[said[0].end() :])
            unsure = pattern(r"\b(?:if|whether|or|may|might|could)\b").search(
                clause + (rest[0] if rest else "")
            )
            named = [
                at for at, name in enumerate(key.given) if set(fold(name).split()) & set(fold(clause).split())
            ]
            if (
                unsure
                or (rest and rest[0].endswith("?"))
                or abstains(lower)
                or (len(key.given) > 1 and len(named) != 1)
            ):
                return None
            turns = (
                bool(wanted[1]) != bool(said[0][1]),
                pattern("<<negation>>").search(clause),
                named == [1],
            )
            value = "No" if sum(map(bool, turns)) % 2 else "Yes"
            return Reading(value, len(written), value in key.answers)
    return None


def side_taken(question: str, text: str, name: Mention) -> bool | None:
    """Whether the words at a name give it the question's side of a comparison, the other side, or neither."""
    after = re.split(r"[.,;\n]|\d(?!\d* years)", text[name.end : name.end + 50].lower())[0]
    lead = re.search(r"([a-z ]+)(?: is| was|:) (?:the book )?\W?(?:the )?$", text[: name.start][-60:].lower())
    for poles in table("words")["opposites"]:
        either = _either(poles)
        wanted, said = either.search(question.lower()), either.search(f"{after}; {lead[1] if lead else ''}")
        if wanted and said:
            return bool(wanted[1]) == bool(said[1])
    return None


def _either(poles: list[str]) -> re.Pattern[str]:
    return pattern(r"\b(?:({})|{})\b".format(*(pole.replace(" ", "|") for pole in poles)))
