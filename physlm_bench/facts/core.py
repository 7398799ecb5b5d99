"""The default facts: people, elements, countries and books, linked to each other. Model-written and cross-checked."""

import csv
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from physlm_bench.facts.people import listed, read_people
from physlm_bench.facts.seeded import digest
from physlm_bench.facts.table import Attribute, FactTable, Subject
from physlm_bench.facts.tables.likeness import words_of

_DATA = Path(__file__).parent / "data"
_RESERVED, _RESERVED_PEOPLE = 16, 48
_MOST_LINKS = 3
"""Of a subject that is reserved for shots, since all who link to it are reserved too."""
_HOME_NATIONS = ("England", "Scotland", "Wales", "Northern Ireland")


def _rows(name: str) -> list[dict[str, str]]:
    with (_DATA / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _shuffled(subjects: Iterable[Subject]) -> list[Subject]:
    return sorted(subjects, key=lambda subject: digest("panel", subject.name))


def _elements() -> list[Subject]:
    return _shuffled(
        Subject(
            row["name"],
            {"symbol": row["symbol"], "atomic_number": row["atomic_number"]},
            {"name": listed(row["other_names"])},
        )
        for row in _rows("elements")
    )


def _countries() -> list[Subject]:
    return _shuffled(
        Subject(
            row["name"],
            {"capital": row["capital"]},
            {"name": listed(row["other_names"]), "capital": listed(row["other_capitals"])},
            mention=row["mention"],
        )
        for row in _rows("countries")
    )


def _names_its_capital(country: Subject) -> bool:
    """As Mexico, Algeria and Guinea-Bissau do, whose capitals need no knowledge in either direction."""
    own, capital = (
        {word[:4] for word in words_of(text)} for text in (country.name, country.values["capital"])
    )
    return bool(own & capital)


def _people(countries: Sequence[Subject]) -> list[Subject]:
    born = {row["name"]: row["birth_country"] for row in (*_rows("birth_countries"), *_rows("authors"))}
    names = {country.name: country.spellings["name"] for country in countries}

    def with_country(person: Subject) -> Subject:
        if not (country := born.get(person.name)):
            return person
        nations = (nation for nation in _HOME_NATIONS if person.values["birth_city"].endswith(f", {nation}"))
        spellings = {**person.spellings, "birth_country": (*names.get(country, ()), *nations)}
        return replace(person, values={**person.values, "birth_country": country}, spellings=spellings)

    return _shuffled(map(with_country, (*read_people("famous"), *read_people("authors"))))


def _books(people: Collection[str]) -> list[Subject]:
    """Those by a person of the table come first, and one book of each author before any second one."""
    rows = _rows("books")
    surnames = Counter(author.split()[-1] for author in {row["author"] for row in rows})
    seen: Counter[str] = Counter()
    placed = []
    for row in rows:
        title, author = row["title"], row["author"]
        surname = [last for last in author.split()[1:][-1:] if surnames[last] == 1 and not last.endswith(".")]
        book = Subject(
            title,
            {"author": author, "publication_year": row["year"]},
            {"author": (*listed(row["other_authors"]), *surname)},
            mention=f'the book "{title}"',
        )
        placed.append(((author not in people, seen[author], digest("panel", title)), book))
        seen[author] += 1
    return [book for _, book in sorted(placed, key=lambda entry: entry[0])]


def _bridges(sources: Iterable[Subject], link: str, targets: Iterable[Subject]) -> tuple[set[str], set[str]]:
    """Subjects for the shots of a two-hop question: some that are linked to, and all that link to them."""
    linking = defaultdict(list)
    for source in sources:
        linking[source.values.get(link)].append(source.name)
    chosen = [target.name for target in targets if 0 < len(linking[target.name]) <= _MOST_LINKS]
    chosen = chosen[-(_RESERVED + _RESERVED // 2) :]
    return {name for target in chosen for name in linking[target]}, set(chosen)


def load_core() -> FactTable:
    attributes = yaml.safe_load((_DATA / "core.yaml").read_bytes())
    countries = _countries()
    people = _people(countries)
    countries = [country for country in countries if not _names_its_capital(country)]
    books = _books({person.name for person in people})
    kept_books, kept_authors = _bridges(books, "author", people)
    kept_people, kept_countries = _bridges(people, "birth_country", countries)

    def domain(
        name: str, noun: str, subjects: Sequence[Subject], kept: Collection[str], **traits: object
    ) -> FactTable:
        own = tuple(Attribute(**fields) for fields in attributes[name])
        subjects = [
            replace(subject, split="train") if subject.name in kept else subject for subject in subjects
        ]
        return replace(FactTable(name, own, subjects, noun=noun, domain=name, ordered=True), **traits)  # type: ignore[arg-type]

    elements = _elements()
    spare = [person.name for person in people[-_RESERVED_PEOPLE // 2 :]]
    return FactTable(
        "core",
        (),
        (),
        public=True,
        reversible=False,
        domains=(
            domain(
                "people",
                "person",
                people,
                {*kept_people, *kept_authors, *spare},
                duals=(("birth_date", "birth_city"),),
                clues=(("birth_date",),),
            ),
            domain(
                "elements",
                "element",
                elements,
                {e.name for e in elements[-_RESERVED:]},
                duals=(("symbol", "atomic_number"),),
                clues=(("symbol",), ("atomic_number",)),
            ),
            domain("countries", "country", countries, kept_countries, clues=(("capital",),), echoes=True),
            domain("books", "book", books, kept_books, duals=(("author", "publication_year"),)),
        ),
    )
