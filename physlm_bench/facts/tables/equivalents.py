"""What a column of amounts or of yes and no is called, and the other ways to write its values."""

import math
import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import yaml

_DATA = yaml.safe_load((Path(__file__).parents[1] / "data" / "units.yaml").read_bytes())
_UNITS: dict[str, list[str]] = _DATA["currencies"] | _DATA["measures"]
_SPELLINGS = {unit.lower(): units for units in reversed(_UNITS.values()) for unit in units}
"""Where two units share a spelling, the first has it."""
_SPELLINGS[""] = []
_SIGNS = "$€£¥₹"
_CODES = [spellings[0] for spellings in _DATA["currencies"].values()]
_AMOUNT = re.compile(
    rf"(?P<sign>[{_SIGNS}]?|{'|'.join(_CODES)}) ?"
    r"(?P<number>-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[, '’]\d{3}){1,4})(?:\.\d{1,22})?)"
    rf" ?(?P<unit>[{_SIGNS}%]|[A-Za-z]{{0,11}})",
    re.ASCII,
)
_NOISY = 14
"""Digits."""
_TRUTHS = {word: words for words in (("yes", "true", "y"), ("no", "false", "n")) for word in words}


def is_yes_or_no(values: Collection[str]) -> bool:
    return all(value.lower() in _TRUTHS for value in values)


def other_truths(value: str) -> Iterator[str]:
    yield from _TRUTHS[value.lower()][:2]


def truths_and_digit(value: str) -> Iterator[str]:
    """For a column of 0 and 1, since a model may have been trained on its cells."""
    yield from (*other_truths(value), "1" if value == "yes" else "0")


def truth_noun(key: str) -> str:
    words = key.removeprefix("is_").removeprefix("has_").split("_")
    return " ".join(words + ["status"] * (words[-1] not in ("status", "flag", "answer")))


def read_amount(value: str) -> re.Match[str] | None:
    """A number, bare or with a known unit."""
    found = _AMOUNT.fullmatch(value)
    return found if found and (found["sign"] + found["unit"]).lower() in _SPELLINGS else None


def with_decimal_commas(others: Callable[[str], Iterable[str]], value: str) -> Iterator[str]:
    """For a file that has them, since a model may have been trained on its cells."""
    for form in (value, *others(value)):
        yield form
        # Only the likely forms, since a pair lists every combination of its two values' forms.
        if (found := re.search(r"(\d+)\.(\d+)", form)) and (form == value or form[0] in "-0123456789"):
            for sign in ("", ".", " ") if form == value or form.endswith(found[0]) else ("",):
                whole = f"{int(found[1]):,}".replace(",", sign)
                yield form.replace(found[0], f"{whole},{found[2]}")


def with_thousands_points(value: str) -> Iterator[str]:
    yield f"{int(value):,}".replace(",", ".")


def is_label(key: str) -> bool:
    """Whether the heading says that its numbers are no amounts."""
    return not set(key.split("_")).isdisjoint(_DATA["labels"])


def amount_noun(key: str) -> str | None:
    """None if the heading names no unit."""
    *words, unit = key.split("_")
    if not words or unit not in _UNITS:
        return None
    return f"{' '.join(words).removesuffix(' in')} in {_UNITS[unit][0]}"


def bracketed_unit(words: Collection[str], remark: str) -> list[str]:
    """The spellings of the unit that follows these words in a heading, unless its key tells them."""
    unit = remark.lower().replace("²", "2")
    if unit == "m" and not (remark == "m" and set(words) & set(_DATA["lengths"])):
        return []
    return _SPELLINGS[unit] if unit in (*_SIGNS, "%") else [*_DATA["bracketed"].get(unit, ())]


@dataclass(frozen=True)
class Amounts:
    """A column of decimals, or of numbers with one unit. Spreadsheets and models both add and drop zeros."""

    places: int
    units: tuple[str, ...]
    shares: bool
    """All lie from -1 to 1, so the sheet may have shown them as percentages."""

    @classmethod
    def of(cls, key: str, values: Collection[str], unit: Collection[str] = ()) -> "Amounts | None":
        """None unless most values are amounts, and equal amounts are the same fact."""
        amounts = [*filter(None, map(read_amount, values))]
        if 2 * len(amounts) <= len(values):
            return None
        words, units, fractions = key.split("_"), set(), set()
        numbers: set[Decimal] = set()
        for found in amounts:
            units.add(found["sign"] + found["unit"])
            fractions.add(found["number"].partition(".")[2])
            numbers.add(_number(found))
        lengths = set(map(len, fractions)) - {0}
        versions = len(lengths) > 1 and any(len(part) > 1 and part[-1] == "0" for part in fractions)
        if len(units) > 1 or len(numbers) < len(amounts) or is_label(key):
            return None
        named = _UNITS.get(words[-1]) if len(key) > 1 else None  # a lone G is seldom the gram
        spellings = [*unit] or named or _SPELLINGS[units.pop().lower()]
        if not spellings and set(words) & set(_DATA["money"]):
            spellings = [spelling for each in list(_UNITS.values())[:3] for spelling in each]
        if versions and not spellings:
            return None
        shares = not spellings and all(abs(number) <= 1 for number in numbers)
        return cls(max((2, *lengths)), tuple(spellings), shares)

    def __call__(self, value: str) -> Iterator[str]:
        if found := read_amount(value):
            for number in dict.fromkeys((_number(found), _without_noise(_number(found)))):
                yield from self._forms(number.normalize())

    def _forms(self, number: Decimal) -> Iterator[str]:
        short = f"{number:f}"
        fewest = len(short.partition(".")[2])
        forms = [
            short,
            *(f"{number:.{places}f}" for places in sorted({1, 2, self.places}) if places > fewest),
        ]
        yield from forms
        for unit in self.units:
            layout = f"{unit}{{}}" if unit in _SIGNS else "{}%" if unit == "%" else f"{{}} {unit}"
            yield from map(layout.format, forms)
            if unit in _CODES:
                yield from (f"{unit} {form}" for form in forms)
        if self.shares:
            yield f"{(100 * number).normalize():f}%"


def _without_noise(number: Decimal) -> Decimal:
    """3.9 for 3.9000000953674316 and for 3.9000000000000004, which is how programs write it from binary."""
    if len(number.as_tuple().digits) < _NOISY or number == number.to_integral():
        return number
    single = array("f", [float(number)])
    if not math.isclose(single[0], number, rel_tol=1e-14):
        return Decimal(f"{number:.15g}")
    rounded = (f"{number:.{digits}g}" for digits in range(1, 10))  # nine always suffice
    return Decimal(next(one for one in rounded if array("f", [float(one)]) == single))


def _number(found: re.Match[str]) -> Decimal:
    return Decimal(re.sub("[, '’]", "", found["number"]))
