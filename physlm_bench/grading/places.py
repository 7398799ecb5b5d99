"""Whether two comma-separated names are the same city, given what is known of states and countries."""

import re
from collections.abc import Sequence
from functools import cache

from .lexicon import pattern, table
from .spelling import fold_value

_STATES = "United States/"


def canonical(name: str) -> str:
    """One spelling for a name, without the words that never tell two values apart."""
    folded = re.sub(r"\b([a-z]) (?=[a-z]\b)", r"\1", fold_value(name))
    short: dict[str, str] = table("words")["abbreviations"]
    folded = " ".join(short.get(word, word) for word in folded.split())
    folded = pattern("<<dispensable>>").sub("", folded) or folded
    return str(table("places")["aliases"].get(folded, folded))


@cache
def _regions() -> dict[str, frozenset[str]]:
    """Each name's readings, as "Country/" or "Country/State/". Georgia has two."""
    readings: dict[str, set[str]] = {}
    for section in ("regions", "provinces"):
        for path, names in table("places")[section].items():
            for name in (path.rpartition("/")[2], *names):
                readings.setdefault(canonical(name), set()).add(path + "/")
    for country in table("places")["other_countries"]:
        readings.setdefault(canonical(country), set()).add(country + "/")
    readings.pop("", None)
    return {name: frozenset(paths) for name, paths in readings.items()}


@cache
def _usual_names() -> dict[str, str]:
    return {
        canonical(name): canonical(path.rpartition("/")[2])
        for path, names in table("places")["regions"].items()
        for name in names
    }


def is_region(name: str) -> bool:
    """Whether a canonical name is a known country, state or province."""
    return name in _regions()


def lies_in(said: Sequence[str], region: str) -> bool:
    """Whether a place is said to lie in the region. Of two countries, neither lies in the other."""
    named = [_regions()[name] for name in said if is_region(name)]
    inside = region in said[1:] or (region == "united states" and _in_states(_readings(said[-1])))
    return inside and all(_overlap(paths, _regions()[region]) for paths in named)


def city_of(name: str) -> str:
    """The city of a listed district; any other canonical name as it is."""
    return _districts().get(name, name)


def join(segments: Sequence[str]) -> str:
    """Canonical segments as one value, with a state or country under its usual name."""
    city, *qualifiers = segments
    names = [_usual_names().get(name, name) for name in qualifiers]
    if len(names) > 1 and names[-1] == "united states" and _in_states(_regions().get(names[-2], frozenset())):
        names.pop()
    return ", ".join([city, *names])


def same_place(said: Sequence[str], accepted: Sequence[str], cities: frozenset[str]) -> bool:
    """Whether `said` names the accepted city. `cities` holds the city of every accepted answer."""
    home = next((_regions()[name] for name in accepted[1:] if is_region(name)), frozenset())
    if len(accepted) == 1 and is_region(accepted[0]):
        home = _regions()[accepted[0]]  # "France, Germany" is a list, not a place
    city, *qualifiers = _split_region(said, accepted[0]) if home else said
    parent = _districts().get(city)
    if city != accepted[0]:
        if parent == accepted[0]:
            city = parent
        elif qualifiers[1:] and qualifiers[0] == accepted[0] and not is_region(accepted[0]):
            return _names_building(city) and same_place(qualifiers, accepted, cities)
        else:
            return False
    unknown = 0
    for name in qualifiers:
        if name == city or (parent and name.endswith(parent)) or name in accepted or name in cities:
            continue
        if readings := _readings(name):
            if home and not _overlap(home, readings):
                return False
        elif pattern("<<realm>>").search(name):
            if _in_states(home) and not pattern("<<american_realm>>").search(name):
                return False
        elif not pattern("<<district>>").search(name):
            # One unlisted name is a province, unless it is known as a city.
            unknown += 1
            if unknown > 1 or not home or _in_states(home) or name in _large_cities():
                return False
    return True


def _readings(name: str) -> frozenset[str]:
    formal = pattern(r"^(?:\w+ )?republic of ").sub("", name)
    shire = frozenset({"United Kingdom/"} if name.endswith("shire") else ())
    return _regions().get(name) or _regions().get(formal) or shire


def _split_region(said: Sequence[str], city: str) -> Sequence[str]:
    """Supply the comma in "Portland Oregon"."""
    rest = said[0].removeprefix(city + " ")
    return [city, rest, *said[1:]] if rest != said[0] and is_region(rest) else said


def _names_building(name: str) -> bool:
    return pattern("<<building>>").search(name) is not None


def _overlap(first: frozenset[str], second: frozenset[str]) -> bool:
    return any(one.startswith(other) or other.startswith(one) for one in first for other in second)


def _in_states(paths: frozenset[str]) -> bool:
    return bool(paths) and all(path.startswith(_STATES) for path in paths)


@cache
def _districts() -> dict[str, str]:
    cities = table("places")["districts"].items()
    return {canonical(name): canonical(city) for city, names in cities for name in names}


@cache
def _large_cities() -> frozenset[str]:
    return frozenset(map(canonical, table("places")["large_cities"]))
