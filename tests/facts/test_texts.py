from physlm_bench.facts.texts import (
    NOVELS,
    find_couplets,
    load_chapters,
    load_couplets,
    load_idioms,
    load_scenes,
    split_scenes,
    unambiguous_idioms,
    unique_neighbours,
)

BOOK = """Front matter. By a lady.

VOLUME I

CHAPTER I

Mr. Gale met Mrs. B. at the _very_ gate. "Go home!" said she.  "It rains.
It pours."--He went. [An editor's
note.]

          * * * * *

Night fell.

VOLUME II

CHAPTER I

So did I. Day came.

THE END

Donate today.
"""


def test_a_novel_is_cut_into_sentences_that_never_pair_across_a_break():
    scenes = split_scenes(BOOK, "Gale")
    assert [[sentence.text for sentence in scene] for scene in scenes] == [
        [
            "Mr. Gale met Mrs. B. at the very gate.",
            '"Go home!" said she.',
            '"It rains.',
            'It pours."',
            "He went.",
        ],
        ["Night fell."],
        ["So did I.", "Day came."],
    ]
    assert [scene[0].reference for scene in scenes] == ["Gale 1:1", "Gale 1:6", "Gale 2:1"]


def test_the_real_novels_hold_only_austens_words(corpora):
    chapters = []
    for novel in NOVELS:
        sentences = [sentence for scene in load_scenes(novel) for sentence in scene]
        chapters.append(int(sentences[-1].reference.split()[-1].split(":")[0]))
        text = " ".join(sentence.text for sentence in sentences)
        assert not [
            dirt for dirt in ("Gutenberg", "VOLUME", "CHAPTER", "_", "*", "[", "Signet") if dirt in text
        ]
    assert chapters == [61, 50, 24, 31, 55, 48]


def test_the_bible_is_whole_and_plain():
    chapters = load_chapters()
    verses = [verse for chapter in chapters for verse in chapter]
    assert (len(chapters), len(verses), len(unique_neighbours(chapters))) == (1189, 31_102, 29_160)
    assert (verses[0].reference, verses[-1].reference) == ("Genesis 1:1", "Revelation 22:21")
    assert not [verse for verse in verses if "[" in verse.text or "  " in verse.text]


def test_idioms_with_two_fills_or_a_repeated_character_are_left_out():
    listing = "甲乙丙丁 \t 9\n子丑寅卯 \t 8\n子丑寅辰 \t 7\n东东南北 \t 6\n金木水火土 \t 5\n"
    assert [idiom.text for idiom in unambiguous_idioms(listing)] == ["甲乙丙丁"]


def test_couplets_take_variant_readings_but_not_other_poems_lines():
    poems = [
        "春风过东门，秋月照西楼。(西楼 一作：南楼)三言句，不成对。",
        "春风过北门，冬雪满前川？",
        "一二三四五，六七八九十。",
    ]
    couplets = find_couplets(poems, {"春风过东门", "秋月上西楼", "春风过北门"})
    (first, second), _ = couplets.famous
    assert (first.text, first.readings) == ("春风过东门", ())
    assert set(second.readings) == {"秋月上西楼", "秋月照南楼"}
    assert [line.text for line in couplets.others[0]] == ["一二三四五", "六七八九十"]


def test_the_real_chinese_corpora(corpora):
    assert (len(load_idioms()), len(load_couplets().famous)) == (2074, 744)
