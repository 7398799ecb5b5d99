"""The working in a reply: whether there is any before the answer, and whether its facts are right."""

from .dates import date_mentions, dates
from .integers import plain_numbers
from .lexicon import pattern
from .phrases import name_mentions, text_mentions
from .records import Fact, Key, Mention
from .spelling import fold
from .values import accepted_value


def shows_working(before: str, key: Key) -> bool:
    """Whether the text before an answer holds a value of a hint's sort, or a calculation."""
    if not key.hints or not before.strip():
        return False
    lower = before.lower()
    if key.kind == "passage":
        return pattern("<<reference>>").search(lower) is not None
    if dates(before) or plain_numbers(before) or pattern("<<working>>").search(lower):
        return True
    for hint in key.hints:
        if hint.kind == "text" and hint.part is None:
            stated = _stated(before, hint)
            if any(mention.weight == 2 or _is(mention, hint) for mention in stated):
                return True
    return False


def hints_right(text: str, key: Key) -> bool | None:
    """Whether each hint is the next value of its sort that the reply states."""
    if not key.hints:
        return None
    if key.kind == "name":  # Fahrenheit 451 states no year
        for name in sorted((*key.answers, *key.rivals), key=len, reverse=True):
            text = text.replace(name, " ")
    lower = text.lower()
    position = 0
    earlier: list[Fact] = []
    for hint in key.hints:
        for mention in _stated(text, hint):
            if mention.start < position or lower.endswith(("not ", "n't "), 0, mention.start):
                continue
            if pattern("<<option_after>>").match(lower, mention.end) and _is(mention, hint):
                return False
            if _is(mention, hint):
                position = mention.end
                break
            # Text has no sort to recognise a wrong value by, and a reply may repeat a hint.
            open_ended = hint.kind == "text" and hint.part is None and not _is_reference(hint)
            if not open_ended and not any(_is(mention, fact) for fact in earlier):
                return False
        else:
            return False
        earlier.append(hint)
    return True


def _stated(text: str, hint: Fact) -> list[Mention]:
    if hint.kind == "date":
        return date_mentions(text)
    if hint.part == "month":
        return [
            mention
            for mention in date_mentions(text, "month")
            if not text[mention.start : mention.end].isdigit()
        ]
    if hint.part:
        return date_mentions(text, hint.part)
    if hint.kind == "integer":
        return plain_numbers(text)
    if _is_reference(hint):
        found = pattern("<<reference>>").finditer(text.lower())
        return [Mention(*reference.span(), fold(reference[0])) for reference in found]
    if "," in "".join(hint.answers):
        return text_mentions(text, _key(hint))
    names = [m for m in name_mentions(text, Key("name", hint.answers)) if m.known and text[m.start].isupper()]
    return sorted(text_mentions(text.replace(",", ";"), _key(hint)) + names, key=lambda m: m.start)


def _key(hint: Fact) -> Key:
    return Key(hint.kind, hint.answers, part=hint.part)


def _is_reference(hint: Fact) -> bool:
    return any(pattern(r"\d:\d").search(answer) for answer in hint.answers)


def _is(mention: Mention, hint: Fact) -> bool:
    if _is_reference(hint):
        said = pattern(r"\b(?:chapter|verse) ").sub("", mention.value or "")
        return said in map(fold, hint.answers)
    return accepted_value(mention, _key(hint)) is not None
