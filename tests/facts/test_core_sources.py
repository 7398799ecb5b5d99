"""The shipped tables are model-written, so each is checked against an independent source."""

import csv
import json
import os
import unicodedata
from pathlib import Path

import pytest

from physlm_bench.facts import downloads
from physlm_bench.facts.downloads import DOWNLOADS, Download, fetch

DATA = Path(downloads.__file__).parent / "data"
MIRROR = os.environ.get("PHYSLM_MIRROR")  # read early, as every test is given a value of its own
SOURCES = {
    "periodic_table": Download(
        "Bowserinator/Periodic-Table-JSON/ea41119626581350fdcdd9c873de233645a43023/PeriodicTableCSV.csv",
        "13b2829d58755e1a4b65fbdb8945f085c7623c6812258e95f8c01025615d9c3e",
    ),
    "world_countries": Download(
        "mledoze/countries/5e9f370050f83ad2ba4cb885f75d66114badf72c/countries.json",
        "69e45428770b8750c89a54ac6e6c91131c56cac930ec63551f9ee6d2a179f2da",
    ),
}


@pytest.fixture
def sources(corpora, monkeypatch):
    """Lets `fetch` get the sources that only these tests use."""
    if not MIRROR:
        pytest.skip("the sources of the cross-checks are not here: set PHYSLM_MIRROR")
    for name, download in SOURCES.items():
        monkeypatch.setitem(DOWNLOADS, name, download)


def rows(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def plain(text):
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if c.isalnum())


def spellings(row, column):
    return {plain(text) for text in [row[column], *row[f"other_{column}s"].split("|")] if text}


def test_the_elements_are_complete():
    assert [int(row["atomic_number"]) for row in rows(DATA / "elements.csv")] == list(range(1, 119))


@pytest.mark.parametrize("column", ["name", "capital"])
def test_countries_are_many_and_share_no_spelling(column):
    countries = rows(DATA / "countries.csv")
    texts = [text for country in countries for text in spellings(country, column)]
    assert len(countries) >= 170
    assert len(texts) == len(set(texts))


def test_countries_of_birth_belong_to_famous_people_and_link_to_countries():
    births = rows(DATA / "birth_countries.csv")
    famous = {row["name"] for row in rows(DATA / "famous.csv")}
    countries = {row["name"] for row in rows(DATA / "countries.csv")}
    without_one_capital = {"Indonesia", "Israel", "South Africa"}
    assert len({row["name"] for row in births} & famous) == len(births) >= 600
    assert {row["birth_country"] for row in births} - countries == without_one_capital


def test_every_element_agrees_with_the_periodic_table(sources):
    source = {row["number"]: row for row in rows(fetch("periodic_table"))}
    for element in rows(DATA / "elements.csv"):
        theirs = source[element["atomic_number"]]
        assert plain(theirs["name"]) in spellings(element, "name")
        assert theirs["symbol"] == element["symbol"]


def test_every_country_is_sovereign_and_has_the_one_capital_of_the_source(sources):
    source = json.loads(fetch("world_countries").read_bytes())
    wrong = []
    for country in rows(DATA / "countries.csv"):
        [theirs] = [entry for entry in source if plain(entry["name"]["common"]) in spellings(country, "name")]
        capitals = {plain(capital) for capital in theirs["capital"]}
        if not (theirs["independent"] and len(capitals) == 1 and capitals <= spellings(country, "capital")):
            wrong.append((country["name"], theirs["capital"]))
    assert wrong == []


def test_every_country_of_birth_agrees_with_pantheon(sources):
    # Pantheon gives some countries a code and no name.
    coded = {one["cca2"]: one["name"]["common"] for one in json.loads(fetch("world_countries").read_bytes())}
    pantheon = {
        (row["name"], row["birthyear"]): row["countryCode"] for row in rows(fetch("pantheon_people"), "\t")
    }
    years = {row["name"]: row["birth_date"][:4] for row in rows(DATA / "famous.csv")}
    names = {row["name"]: spellings(row, "name") for row in rows(DATA / "countries.csv")}
    wrong = []
    for row in rows(DATA / "birth_countries.csv"):
        ours, theirs = row["birth_country"], coded[pantheon[row["name"], years[row["name"]]]]
        if plain(theirs) not in names.get(ours, {plain(ours)}):
            wrong.append((row["name"], ours, theirs))
    assert wrong == []
