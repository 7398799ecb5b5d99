"""The tables of real people: `famous`, which is shipped, and `pantheon`, which is downloaded."""

import csv
import re
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

from physlm_bench.facts.downloads import fetch
from physlm_bench.facts.table import Attribute, FactTable, Subject

_DATA = Path(__file__).parent / "data"
_ATTRIBUTES = (
    Attribute("birth_date", "date"),
    Attribute("birth_city"),
    Attribute("occupation", clue_only=True),
)


def read_people(name: str) -> list[Subject]:
    with (_DATA / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [
            Subject(
                name=row["name"],
                values={attribute.name: row[attribute.name] for attribute in _ATTRIBUTES},
                spellings={"name": listed(row["other_names"]), "birth_city": listed(row["other_cities"])},
                note=row["occupation"],
            )
            for row in csv.DictReader(file)
        ]


def load_famous() -> FactTable:
    return FactTable(
        "famous",
        _ATTRIBUTES,
        read_people("famous"),
        duals=(("birth_date", "birth_city"),),
        clues=(("birth_date", "birth_city", "occupation"),),
        public=True,
        reversible=False,
    )


def listed(cell: str) -> tuple[str, ...]:
    return tuple(cell.split("|")) if cell else ()


_FIRST_YEAR = 1753  # Britain and its colonies kept the Julian calendar until 1752
_NO_CITY = {"", "Other", "Unknown"}
_LEFT_OUT = {"EXTREMIST", "MAFIOSO", "PORNOGRAPHIC ACTOR", "COMPANION"}


def load_pantheon() -> FactTable:
    return FactTable(
        "pantheon",
        (
            Attribute("birth_date", "date"),
            Attribute("birth_city", clue_only=True),  # sometimes a palace, a region or a country
            Attribute("occupation", clue_only=True),
        ),
        join_people(fetch("pantheon_people"), fetch("pantheon_dates")),
        duals=(),
        clues=(("birth_date", "birth_city", "occupation"),),
        public=True,
        reversible=False,
        ordered=True,
    )


def join_people(people: Path, dates: Path) -> list[Subject]:
    """Everyone with exactly one believable birth date, by falling English page views."""
    born = _dates_by_name(dates)
    with people.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    joined = []
    for row in rows:
        titles = [found for found in born[row["name"]] if found[1][:4] == row["birthyear"]]
        if len(titles) != 1:
            continue
        title, date = titles[0]
        other_dates = any(other == title and when != date for other, when in born[row["name"]])
        stand_in = date.endswith("-01-01")  # what the source writes when it knows only the year
        if not (other_dates or stand_in or int(date[:4]) < _FIRST_YEAR or row["birthcity"] in _NO_CITY):
            joined.append((row, date))
    namesakes = Counter(row["name"] for row in rows)
    joined.sort(key=lambda pair: -int(pair[0]["PageViewsEnglish"]))
    return [
        Subject(
            name=row["name"],
            values={
                "birth_date": date,
                "birth_city": row["birthcity"],
                "occupation": row["occupation"].lower(),
            },
            note=row["occupation"].lower(),
        )
        for row, date in joined
        if namesakes[row["name"]] == 1 and row["occupation"] not in _LEFT_OUT
    ]


def _dates_by_name(path: Path) -> dict[str, list[tuple[str, str]]]:
    born = defaultdict(list)
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            for line in archive.read(member).decode().splitlines() if member.endswith(".tsv") else ():
                title, date = line.split("\t")[:2]
                name = re.sub(r"_\(.*\)|%22", "", title).replace("_", " ")
                born[name].append((title, date))
    return born
