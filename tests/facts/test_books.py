import csv
import re
import unicodedata
from collections import Counter, defaultdict
from importlib.resources import files

from physlm_bench.facts.books import load_goodbooks, read_goodbooks
from physlm_bench.facts.downloads import fetch
from physlm_bench.facts.people import load_pantheon


def rows(path, **options):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **options))


BOOKS, AUTHORS, FAMOUS = (
    rows(files("physlm_bench.facts") / "data" / f"{name}.csv") for name in ("books", "authors", "famous")
)


def plain(text):
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def key(text):
    return re.sub(r"^(the|an?) |\W", "", plain(text).strip())


def listed(row, main, others):
    return [row[main], *filter(None, row[others].split("|"))]


def test_books_are_many_distinct_and_linked_to_people():
    born = {person["name"]: int(person["birth_date"][:4]) for person in AUTHORS + FAMOUS}
    linked = [book for book in BOOKS if book["author"] in born]
    assert len({key(book["title"]) for book in BOOKS}) == len(BOOKS) >= 400
    assert max(Counter(book["author"] for book in BOOKS).values()) <= 4
    assert len(linked) >= 220
    assert len({book["author"] for book in linked}) >= 135
    for book in linked:  # a namesake would show as an impossible age
        assert 18 <= int(book["year"]) - born[book["author"]] <= 90, book


def test_authors_are_new_people_who_wrote_the_books():
    names = [name for person in AUTHORS + FAMOUS for name in listed(person, "name", "other_names")]
    assert len(names) == len(set(names))
    assert list(AUTHORS[0]) == [*FAMOUS[0], "birth_country"]
    assert {person["name"] for person in AUTHORS} <= {book["author"] for book in BOOKS}
    assert min(person["birth_date"] for person in AUTHORS) >= "1753"


def test_every_book_agrees_with_goodbooks(corpora):
    known = defaultdict(set)
    for row in rows(fetch("goodbooks")):
        writer = key(row["authors"].split(",")[0])  # translators and illustrators follow
        for title in (re.sub(r"\s*\([^()]*#.*", "", row["title"]), row["original_title"]):
            for form in (title, re.split(r":|[,;]? or,? ", title)[0]):
                known[key(form)].add((writer, row["original_publication_year"].removesuffix(".0")))
    for book in BOOKS:
        ours = {(key(name), book["year"]) for name in listed(book, "author", "other_authors")}
        assert ours & known[key(book["title"])], book


def test_every_author_agrees_with_pantheon(corpora):
    pantheon = {person.name: person.values for person in load_pantheon().subjects}
    countries = {row["name"]: row["countryName"] for row in rows(fetch("pantheon_people"), delimiter="\t")}
    for person in AUTHORS:
        name = person["name"]
        cities = {plain(city.rpartition(",")[0]) for city in listed(person, "birth_city", "other_cities")}
        assert pantheon[name]["birth_date"] == person["birth_date"], name
        assert plain(pantheon[name]["birth_city"]) in cities, name
        assert plain(person["birth_country"]) in ("", plain(countries[name])), name


def test_the_real_goodbooks(corpora):
    books = load_goodbooks()
    assert (books[0].name, books[0].values) == ("The Hunger Games", {"author": "Suzanne Collins"})
    assert len({book.name for book in books}) == len(books) > 6500
    assert not [book.name for book in books if re.search(r"\(.*#|  ", book.name + book.values["author"])]


def test_only_books_with_one_hidden_author_are_kept(tmp_path):
    with (tmp_path / "books.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [
                ("title", "authors", "original_publication_year", "ratings_count"),
                ("A  Low Tide (Tides, #1)", "A.B.  Shore", "1990.0", 9),
                ("High Noon", "Ann C. Day Jr.", "1500.0", 10),
                ("Joint Work", "Ann Day, Bob Night", "1990.0", 5),
                ("Twin (Pairs, #2)", "Ann Day", "1990.0", 5),
                ("TWIN", "Bob Night, Cy Dusk", "1990.0", 5),
                ("Café", "Ann Day", "1990.0", 5),
                ("Old", "Ann Day", "1499.0", 5),
                ("Undated", "Ann Day", "", 5),
                ("Unsigned", "Anonymous", "1990.0", 5),
                ("Tides (Tides, #1-3)", "Ann Day", "1990.0", 5),
                ("Noon Boxed Set", "Ann Day", "1990.0", 5),
                ("Tides, Vol. 2", "Ann Day", "1990.0", 5),
                ("Selected Poems", "Ann Day", "1990.0", 5),
                ("Bronte's Garden", "Ann Brontë", "1990.0", 5),
            ]
        )
    assert [(book.name, book.accepted("author")) for book in read_goodbooks(tmp_path / "books.csv")] == [
        ("High Noon", ("Ann C. Day Jr.", "Ann C. Day", "Ann Day")),
        ("A Low Tide", ("A.B. Shore", "A. B. Shore")),
    ]
