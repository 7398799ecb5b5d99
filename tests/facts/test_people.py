import unicodedata
import zipfile

from physlm_bench.facts.people import join_people, load_famous, load_pantheon


def plain(text):
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def test_famous_people_are_many_and_distinct():
    people = load_famous().subjects
    names = [name for person in people for name in person.accepted("name")]
    assert len(people) >= 600
    assert len(names) == len(set(names))
    assert min(person.values["birth_date"] for person in people) >= "1753"


def test_every_famous_person_agrees_with_pantheon(corpora):
    pantheon = {person.name: person.values for person in load_pantheon().subjects}
    for person in load_famous().subjects:
        cities = {plain(city.rpartition(",")[0] or city) for city in person.accepted("birth_city")}
        assert pantheon[person.name]["birth_date"] == person.values["birth_date"], person.name
        assert plain(pantheon[person.name]["birth_city"]) in cities, person.name


def test_the_real_join(corpora):
    people = load_pantheon().subjects
    assert (len(people), people[0].name) == (7403, "Barack Obama")


def test_the_join_keeps_only_people_with_one_believable_date(tmp_path):
    people = [
        ("Ann Low", "1900", "Ulm", "POET", 1, ["Ann_Low\t1900-02-03"]),
        ("Bob High", "1950", "Rome", "ACTOR", 9, ["Bob_High_(actor)\t1950-04-05", "Bob_High\t1801-06-07"]),
        ("Two Dates", "1900", "Ulm", "POET", 5, ["Two_Dates\t1900-02-03", "Two_Dates\t1901-02-03"]),
        ("New Year", "1900", "Ulm", "POET", 5, ["New_Year\t1900-01-01"]),
        ("Julian", "1700", "Ulm", "POET", 5, ["Julian\t1700-02-03"]),
        ("Vague", "530s", "Ulm", "POET", 5, ["Vague\t0530-02-03"]),
        ("Nowhere", "1900", "Other", "POET", 5, ["Nowhere\t1900-02-03"]),
        ("Boss", "1900", "Ulm", "MAFIOSO", 5, ["Boss\t1900-02-03"]),
        ("Twin", "1900", "Ulm", "POET", 5, ["Twin\t1900-02-03"]),
        ("Twin", "1960", "Ulm", "ACTOR", 5, []),
    ]
    lines = [
        "name\tbirthyear\tbirthcity\toccupation\tPageViewsEnglish",
        *("\t".join(map(str, p[:5])) for p in people),
    ]
    (tmp_path / "people.tsv").write_text("\n".join(lines))
    with zipfile.ZipFile(tmp_path / "dates.zip", "w") as archive:
        archive.writestr("thousands/001.tsv", "\n".join(line for person in people for line in person[5]))
    joined = join_people(tmp_path / "people.tsv", tmp_path / "dates.zip")
    assert [(p.label, p.values["birth_date"]) for p in joined] == [
        ("Bob High (actor)", "1950-04-05"),
        ("Ann Low (poet)", "1900-02-03"),
    ]
