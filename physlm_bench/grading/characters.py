"""The masked character of an idiom."""

import re
from typing import NamedTuple

from .commitment import abstains
from .lexicon import pattern
from .records import Key, Reading
from .spelling import HAN, simplify, unaccent


class _Offer(NamedTuple):
    start: int
    end: int
    character: str


def read_character(text: str, key: Key) -> Reading | None:
    """The one character that a reply offers, alone or by filling in the idiom."""
    text = simplify(text)
    masked = [simplify(unaccent(idiom)) for idiom in key.given]
    filled = [offer for idiom in masked for offer in _filled(text, idiom)]
    named = [_Offer(*found.span(1), found[1]) for found in _named(text)]
    offers = [offer for offer in sorted({*named, *filled}) if not _denied(text, offer)]
    corrected = max((cue.end() for cue in pattern("<<chinese_correction>>").finditer(text)), default=0)
    offers = [offer for offer in offers if offer.start >= corrected] or offers
    if not offers:
        return None
    choice = _choose(text, offers, "".join(masked))
    if _hedged(text, choice, offers):
        return None
    accepted = {simplify(unaccent(answer)) for answer in key.answers}
    return Reading(choice.character, choice.start, choice.character in accepted)


def _choose(text: str, offers: list[_Offer], shown: str) -> _Offer:
    """The character that opens the reply, else one called the answer, else the first that is new."""
    new = [offer for offer in offers if offer.character not in shown] or offers
    if new[0].start <= 1:
        return new[0]
    return next((offer for offer in offers if _follows("<<character_label>>$", text, offer.start)), new[0])


def _hedged(text: str, choice: _Offer, offers: list[_Offer]) -> bool:
    if pattern("<<chinese_option>>").match(text, choice.end):
        return True
    if _follows("<<chinese_option_before>>$", text, choice.start):
        return True
    if abstains(text[: choice.start]) and not _follows("<<chinese_guess>>$", text, choice.start):
        return True
    rival = next((o for o in offers if o.start >= choice.end and o.character != choice.character), None)
    return bool(rival and pattern("<<chinese_list_gap>>").fullmatch(text, choice.end, rival.start))


def _named(text: str) -> list[re.Match[str]]:
    """Characters that stand apart from any sentence, or that a sentence names."""
    character = f"({HAN.pattern})(?=<<after_character>>|(?!{HAN.pattern}))"
    quoted = pattern("<<quotation>>").finditer(text)
    # Quotations become part of the sentence around them, so that 中 does not stand apart in “X辱不惊”中.
    prose = pattern("<<quotation>>").sub(lambda found: "\u53e3" * len(found[0]), text)
    found = [
        *(
            pattern(r"\W{1,2}" + character + r"(?![Xx])").match(text, *quotation.span())
            for quotation in quoted
        ),
        *pattern(f"(?<![Xx]|{HAN.pattern}){character}(?![Xx])").finditer(prose),
        *pattern(f"<<before_character>>{character}").finditer(prose),
    ]
    return [match for match in found if match and not pattern("<<no_character>>").match(text, match.start(1))]


def _filled(text: str, masked: str) -> list[_Offer]:
    holes = [position for position, character in enumerate(masked) if not HAN.match(character)]
    if len(holes) != 1:
        return []
    before, after = masked[: holes[0]], masked[holes[0] + 1 :]
    return [
        _Offer(found.start() - len(before), found.end() + len(after), found[0])
        for found in HAN.finditer(text)
        if text.endswith(before, 0, found.start()) and text.startswith(after, found.end())
    ]


def _denied(text: str, offer: _Offer) -> bool:
    if _follows("<<chinese_denial>>$", text, offer.start):
        return True
    return pattern("<<chinese_denial_after>>").match(text, offer.end) is not None


def _follows(cue: str, text: str, position: int) -> bool:
    return pattern(cue).search(text, max(0, position - 24), position) is not None
