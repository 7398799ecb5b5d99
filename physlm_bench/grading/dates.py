"""Dates, whole or partial, and their parts."""

import re
from functools import cache
from typing import NamedTuple

from .known import stem, terms
from .lexicon import pattern, table
from .numerals import numbers, spelled, to_integer
from .records import Mention, Part


class Date(NamedTuple):
    """A date at a place in the text. What the text leaves out, or leaves open, is None."""

    start: int
    end: int
    year: int | None
    month: int | None
    day: int | None

    @property
    def iso(self) -> str | None:
        """The canonical form of a whole date."""
        return (
            f"{self.year:04}-{self.month:02}-{self.day:02}" if self.year and self.month and self.day else None
        )


@cache
def _months() -> dict[str, int]:
    spellings = table("words")["months"]
    return {word: number for number, line in enumerate(spellings, 1) for word in line.split()}


def month_name(number: int) -> str:
    """The English name of a month from 1 to 12."""
    return str(table("words")["months"][number - 1].split()[0].title())


@cache
def _around_month() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    day = rf"(?:(?!0\b)\d\d?(?: ?(?:st|nd|rd|th))?(?![\da-z]|:\d)|{spelled()})"
    year = rf"(?:\d{{3,4}}(?![\da-z])|(?=\w+teen |twenty |\w+ thousand){spelled()})"
    to_year = r"(?:,? (?:of |in )?(?:the year )?|[-/,])"
    return (
        re.compile(rf"(?<![a-z])(?:{'|'.join(_months())})(?![a-z])"),
        re.compile(
            rf"(?<![a-z\d])(?:(?P<day>{day})(?:\.| day)?(?: of)?[ /-]?|(?P<year>\d{{4}})(?:,? (?:on )?|[/-]))$"
        ),
        re.compile(
            rf"(?:\.?(?:[ /-]|, )?(?:the )?(?!\w+teen \w+t[ye])(?P<day>{day}))?(?:\.?{to_year}(?P<year>{year}))?"
        ),
    )


def dates(text: str) -> list[Date]:
    """Every date in the text, down to a month's name alone."""
    lower = text.lower()
    found = [_numeric(date) for date in pattern("<<numeric_date>>").finditer(lower)]
    month_word, before_month, after_month = _around_month()
    position = 0
    for month in month_word.finditer(lower):
        start, end = month.span()
        before = before_month.search(lower, max(position, start - 28), start)
        after = after_month.match(lower, end)
        day = year = None
        # "It is 1. July is the 7th month" is no date in the German manner.
        if before and not (before[0].endswith(". ") and before.start() and not (after and after["year"])):
            start, day, year = before.start(), before["day"], before["year"]
        # In "October, 10" the number is the month's own, not a day.
        if after and not (day and after["day"]) and (after["year"] or "," not in after[0]):
            end, day, year = after.end(), day or after["day"], after["year"] or year
        if month[0] == "may" and text[month.start()] == "m" and not (day or year) and _is_verb(lower, end):
            continue
        found.append(Date(start, end, _value(year), _months()[month[0]], _value(day)))
        position = end
    return sorted(found, key=lambda date: date.start)


def _is_verb(lower: str, end: int) -> bool:
    return pattern(" (?!or )[a-z]").match(lower, end) is not None


def _value(number: str | None) -> int | None:
    return to_integer(number) if number else None


def _numeric(date: re.Match[str]) -> Date:
    fields = re.findall(r"\d+", date[0])
    first, second, third = map(int, fields)
    if len(fields[0]) == 4:
        return Date(*date.span(), first, second, third)
    year = third if len(fields[2]) == 4 else None
    if year and (first > 12 or first == second):
        return Date(*date.span(), year, second, first)
    if year and second > 12:
        return Date(*date.span(), year, first, second)
    return Date(*date.span(), year, None, None)


def outside(mentions: list[Mention], found: list[Date]) -> list[Mention]:
    """The mentions that are no part of a date."""
    taken = {position for date in found for position in range(date.start, date.end)}
    return [mention for mention in mentions if mention.end - 1 not in taken]


def date_mentions(text: str, part: Part | None = None, question: str = "") -> list[Mention]:
    """Whole dates, or one part of each date. A part may also be given as a bare number."""
    lower = text.lower()
    found = dates(text)
    mentions: list[Mention] = []
    previous = None
    for date in found:
        value = _piece(date, part)
        if previous and previous.month is None and lower[previous.end : date.start] == " (" and mentions:
            mentions.pop()  # the brackets say which way the digits read
        if not _ends_lifespan(lower, previous, date) and (value or date.month is None):
            mentions.append(Mention(date.start, date.end, value))
        previous = date
    if part:
        mentions += _bare_parts(lower, found, part)
    return [_weigh(lower, mention, question) for mention in sorted(mentions, key=lambda m: m.start)]


def _piece(date: Date, part: Part | None) -> str | None:
    if part == "month":
        return month_name(date.month) if date.month and date.month <= 12 else None
    if part:
        number = date.year if part == "year" else date.day
        return str(number) if number else None
    return date.iso


def _ends_lifespan(lower: str, previous: Date | None, date: Date) -> bool:
    if not (previous and previous.year and date.year and date.year - previous.year > 10):
        return False
    return (
        pattern(r"(?:,[^\d\n]{1,60})? ?(?:-+|\u2014|to) ?").fullmatch(lower, previous.end, date.start)
        is not None
    )


def _bare_parts(lower: str, found: list[Date], part: Part) -> list[Mention]:
    low, high = {"day": (1, 31), "month": (1, 12)}.get(part, (100, 9999))
    mentions: list[Mention] = []
    for number in outside(numbers(lower), found):
        ordinal = part == "year" and lower.endswith(("st", "nd", "rd", "th"), 0, number.end)
        if number.value is None or ordinal or not low <= int(number.value) <= high:
            mentions.append(number._replace(weight=0))
        elif part == "month":
            mentions.append(number._replace(value=month_name(int(number.value))))
        elif part == "year" and mentions and _ends_years(lower, mentions[-1], number):
            continue
        else:
            mentions.append(number)
    return mentions


def _ends_years(lower: str, first: Mention, last: Mention) -> bool:
    """A lifespan such as (1879-1955). Outside brackets the same text is a range of guesses."""
    spans = int(last.value or 0) - int(first.value or 0) > 10
    return spans and lower[first.start - 1 : first.start] == "(" and last.start - first.end <= 3


def _weigh(lower: str, mention: Mention, question: str) -> Mention:
    """Prefer the date of the event that is asked, by default a birth, and set aside those of other events."""
    events = list(
        pattern("<<birth>>|<<other_event>>").finditer(lower, max(0, mention.start - 60), mention.start)
    )
    if not events or pattern(r"[\d\n]|[a-z]{4}\. ").search(lower[events[-1].end() : mention.start].rstrip()):
        return mention
    if stem(re.split(r"\W", events[-1][0])[0]) in terms(question or "born"):
        return mention._replace(weight=2) if mention.weight else mention
    of_a_life = terms(question or "born") & {"born", "died"}
    return mention._replace(weight=0) if of_a_life else mention
