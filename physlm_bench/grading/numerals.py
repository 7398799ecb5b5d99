"""Whole numbers, in digits or in words."""

import re
from decimal import Decimal
from functools import cache

from .lexicon import pattern, table
from .records import Mention

# One full stop is a decimal point; two or more separate thousands. Indian groups have two digits.
_GROUPED = r"\d{1,3}(?:(?:,\d{3})+|(?:,\d\d)+,\d{3}|(?:'\d{3})+|(?: \d{3})+|(?:\.\d{3}){2,})(?!\d)"
_UNIT = r"[km]?g|[kcm]m|ml|[kmgt]b|[kmg]?hz|kw|mah|lbs?|oz|ft"
_NUMBER = (
    r"(?<![a-z\d.])(?P<sign>(?<![a-z\d)])-|[+±]|(?<!\d )(?<!\) )(?:negative|minus) |(?<=[=:;] )- )?"
    rf"[€£¥₹]?(?:(?P<digits>{_GROUPED}|\d+)(?P<fraction>[.,]\d+)?(?:e\+?(?P<power>\d\d?))?"
    rf"(?:st|nd|rd|th|{_UNIT}| (?P<scale>hundred|thousand|million|billion|trillion)|(?P<k>k))?"
    r"|(?P<words>SPELLED))(?![a-z\d]|(?<=\d)\.\d)"
)
_LONGEST = 28  # characters; Decimal is exact up to here


@cache
def spelled() -> str:
    """A pattern for a number in words."""
    values: dict[str, int] = table("words")["numbers"]

    def between(low: int, high: int) -> str:
        return "(?:" + "|".join(word for word, value in values.items() if low <= value <= high) + r")\b"

    small = f"(?:{between(20, 90)}(?:[ -]{between(1, 9)})?|{between(0, 19)})"
    year = f"{between(13, 20)} (?={between(10, 90)}){small}"
    return f"(?:{year}|{small}(?: {between(100, 10**12)}(?:,? (?:and )?{small})?){{0,3}})"


def to_integer(text: str) -> int:
    """The value of digits, with or without an ordinal ending, or of words that match `spelled`."""
    if text[0].isdigit():
        return int(re.sub(r"\D", "", text))
    values: dict[str, int] = table("words")["numbers"]
    total = group = 0
    for value in (values[word] for word in re.findall("[a-z]+", text) if word != "and"):
        if value >= 1000:
            total, group = total + group * value, 0
        elif value == 100 or (group >= 10 and group < 100 and value >= 10):
            # Years are read in two halves: nineteen ninety-six.
            group = group * 100 + (0 if value == 100 else value)
        else:
            group += value
    return total + group


@cache
def _number() -> re.Pattern[str]:
    return re.compile(_NUMBER.replace("SPELLED", spelled()))


def numbers(lower: str, counts: bool = False) -> list[Mention]:
    """Every number in lower-case text. One that is not whole has no value. With `counts`, "one season" is a number."""
    found = _number().finditer(lower)
    return [Mention(*n.span(), _whole(n)) for n in found if not _is_ordinary_word(lower, n, counts)]


def _whole(number: re.Match[str]) -> str | None:
    if number["sign"] == "±" or (number["digits"] and len(number[0]) > _LONGEST):
        return None
    if number["fraction"] == ".000" and len(number["digits"]) <= 3 and number["digits"] != "0":
        return None  # 1.000 is one in English and a thousand in German
    if number["words"]:
        size = Decimal(to_integer(number["words"]))
    else:
        size = Decimal(re.sub(r"\D", "", number["digits"]) + (number["fraction"] or "").replace(",", "."))
        size *= table("words")["numbers"].get(number["scale"], 1000 if number["k"] else 1)
        size = size.scaleb(int(number["power"] or 0))
    sign = 1 if number["sign"] in (None, "+") else -1
    return str(sign * int(size)) if size == int(size) else None


def _is_ordinary_word(lower: str, number: re.Match[str], counts: bool) -> bool:
    """As in "no one", "the two of them" and "first minus second"."""
    if number["words"] not in ("one", "two", "first", "second") or number["sign"]:
        return False
    if pattern("<<before_pronoun>>$").search(lower, max(0, number.start() - 12), number.start()):
        return True
    if counts and number["words"] in ("one", "two"):
        return lower.startswith(" of ", number.end())
    return not pattern("<<after_number_word>>").match(lower, number.end())
