"""The report's page, in a browser."""

import re
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import pytest
import yaml

from physlm_bench.core.backend import Completion
from physlm_bench.results import diagnosis
from physlm_bench.results.folder import read_run
from physlm_bench.results.report import write_report
from physlm_bench.results.scores import score_task
from tests.results.test_diagnosis import CLASSIFY, DIGIT, EVEN, failing, right, run_of, wrong

HOSTILE = "</script><script>alert(1)</script><!-- <img src=x onerror=alert(2)> &amp; \u2028"

# The pairs of visible texts that cover each other, and the texts that leave their plot.
CLASHES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
  const boxes = [], found = [];
  for (let node; (node = walker.nextNode()); ) {
    const text = node.data.trim(), parent = node.parentElement;
    if (!text || !parent.checkVisibility() || parent.closest("select, dd")) continue;
    if (parent.matches("details:not([open])")) continue;
    range.selectNode(node);
    const frame = parent.closest("svg")?.getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (frame && (box.left < frame.left || box.right > frame.right)) found.push([text]);
      boxes.push({ text, left: box.left, right: box.right, top: box.top, bottom: box.bottom });
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((a, at) => {
    for (let next = at + 1, b; (b = boxes[next]) && b.top < a.bottom - 3; next++)
      if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1) found.push([a.text, b.text]);
  });
  return found;
}"""


def draw(item, share):
    return crc32(item.id.encode()) % 100 < share


def mixed(item):
    """Each operation fails in its own way."""
    fails = {
        DIGIT: ("classify",),
        EVEN: ("classify",),
        "birth_date.earlier": ("compare", "compare_cot", "compare_open"),
        "symbol+atomic_number": ("dual",),
        "atomic_number.name": ("inverse",),
    }
    if item.question == "atomic_number.sum" and item.task == "physlm_compare":
        return Completion(right(item), hidden_reasoning=True)
    if item.question == EVEN and item.task == "physlm_classify_cot":
        return item.working.removesuffix(item.target) + wrong(item)
    if item.question == "capital.name":
        return wrong(item) if draw(item, 18) else right(item)
    return wrong(item) if item.task.removeprefix("physlm_") in fails.get(item.question, ()) else right(item)


def patchy(item):
    """Knows four facts in five, and now and then gives no reply."""
    if item.task == "physlm_classify" and draw(item, 5):
        return Completion(None, error="the server hung up")
    return wrong(item) if item.task == "physlm_extract" and draw(item, 20) else mixed(item)


REPORTS = {
    "mixed": (
        (mixed, "physlm_facts", {}),
        "recalled retrievable not_retrievable usable reasoned needs_cot cannot_combine no_skill "
        "irreversible shown unclear",
    ),
    "ignorant": ((wrong, "physlm_extract,physlm_classify*,physlm_inverse", {}), "not_stored unknown chance"),
    "latent": (
        (failing("extract"), "physlm_extract,physlm_recognise,physlm_inverse", {}),
        "not_recalled opposite",
    ),
    "sparse": (
        (lambda item: right(item) if draw(item, 30) else wrong(item), "physlm_extract", {}),
        "few_recalled",
    ),
    "unexplained": ((wrong, "physlm_hop", {}), "fails"),
    "tiny": ((right, "physlm_extract,physlm_hop*,physlm_inverse", {"suite": "mini", "limit": 12}), "thin"),
}


@pytest.fixture
def report(tmp_path):
    def write(run, name=None):
        if name:
            run = replace(run, summary=run.summary.model_copy(update={"model": name}))
        write_report(run, tmp_path / "report.html")
        return tmp_path / "report.html"

    return write


def texts(found):
    return [" ".join(text.split()) for text in found.all_inner_texts()]


def rows(page, title):
    found = page.locator(f'figure[aria-label="{title}"] .plot-row')
    return found.evaluate_all(
        "rows => rows.map(r => [...r.querySelectorAll('text')].map(t => t.textContent).join(' '))"
    )


def count(page):
    return int(page.text_content("#count").replace("No items", "0").split()[-1])


def test_the_reports_below_hold_every_verdict():
    words = yaml.safe_load(Path(diagnosis.__file__).with_suffix(".yaml").read_bytes())
    topics = (topic for topic in words.values() if isinstance(topic, dict))
    labelled = {
        key for topic in topics for key, one in topic.items() if isinstance(one, dict) and "label" in one
    }
    assert labelled == {verdict for _, verdicts in REPORTS.values() for verdict in verdicts.split()}


@pytest.mark.parametrize("kind", REPORTS)
def test_no_text_covers_another(report, browse, kind):
    (reply, tasks, choices), verdicts = REPORTS[kind]
    page = browse(report(run_of(reply, tasks, **choices), "an-organisation/" + "W" * 70))
    shown = page.locator("[data-verdict]").evaluate_all("found => found.map(one => one.dataset.verdict)")
    assert set(verdicts.split()) <= set(shown)
    page.evaluate("for (const one of document.querySelectorAll('tbody button, section summary')) one.click()")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CLASHES) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.add_style_tag(content="#profile { margin-top: -2rem }")
    assert page.evaluate(CLASHES), "the check would miss a clash"


def test_the_first_screen_gives_the_profile_and_no_gap_looks_like_a_gain(report, browse):
    page = browse(report(run_of(failing("classify", question=DIGIT), "physlm_facts")))
    assert "must write a fact down" in page.text_content("#headline")
    assert texts(page.locator("#profile .status")) == ["yes", "yes", "yes", "partly", "yes", "yes", "yes"]
    failure = page.locator("#failures li").bounding_box()
    assert failure["y"] + failure["height"] < 800
    (row,) = texts(page.locator("#operations tr[data-failed]"))
    figures = r"60 known, of 60 0\.0 .* 100\.0 .* 100\.0 .* 100\.0 \S+ to 100\.0"
    assert re.fullmatch(f"Classification, birth date: year last digit {figures} The model must write .*", row)
    assert "+" not in "".join(texts(page.locator("#operations, #reversals")))
    assert rows(page, "Classification, by question")[3:6] == [
        "direct 0.0 of 60",
        "CoT 100.0 of 60",
        "open book 100.0 of 60",
    ]
    assert "author 100.0 of 65" in rows(page, "From recognised to usable")[:2]
    marker = page.locator(".plot-published", has_text="GPT-4: 81.6")
    track = marker.locator("..").locator(".plot-bar").bounding_box()  # at 100%
    box = marker.bounding_box()
    assert (box["x"] + box["width"] / 2 - track["x"]) / track["width"] == pytest.approx(0.816, abs=0.01)


def test_an_operation_with_too_few_known_items_is_plotted_on_all(report, browse):
    page = browse(report(run_of(failing("extract"), CLASSIFY)))
    assert rows(page, "Classification, by question")[0] == "direct 100.0 of 60"
    assert page.locator("figure text", has_text="all items, as too few are known").count() == 3
    assert "0 known, of 60 few few few" in texts(page.locator("#operations tbody tr"))[0]


def test_every_bar_and_count_leads_to_just_its_items(report, browse):
    page = browse(report(run_of(patchy, f"{CLASSIFY},physlm_dual,physlm_inverse")))
    page.add_style_tag(content="body { display: none }")  # laying out each view would take most of the time
    followed = page.evaluate("""() => {
      const found = (hash) => {
        location.replace(hash);
        return Number(document.getElementById("count").textContent.split(" ").pop()) || 0;
      };
      const bars = [...document.querySelectorAll(".plot-row")].map((row) => {
        const [share, size] = [...row.querySelectorAll("text")].slice(-2).map((text) => text.textContent);
        const hash = row.querySelector("a").getAttribute("href"), all = found(hash);
        return [[Number(size.slice(3)), share], [all, ((100 * found(hash + "&outcome=correct")) / all).toFixed(1)]];
      });
      const counts = [...document.querySelectorAll(":is(#operations, #scores) tr:not(.part) td a")]
        .filter((a) => /^\\d+( |$)/.test(a.text));
      return [bars, counts.map((a) => [parseInt(a.text), found(a.getAttribute("href"))])];
    }""")
    bars, counts = followed
    assert len(bars) > 20 and len(counts) > 20
    for (size, share), (listed, correct) in bars:
        assert size == listed
        assert float(share) == pytest.approx(float(correct), abs=0.11)  # the two round halves differently
    assert [shown for shown, _ in counts] == [listed for _, listed in counts]
    assert page.locator("tbody th:not(:has(a))").count() == 0


def test_the_view_lives_in_the_address(report, browse):
    run = run_of(patchy, CLASSIFY)
    page = browse(report(run))
    total = count(page)

    def state():
        values = page.locator("select").evaluate_all("all => all.map(one => one.selectedOptions[0].text)")
        return values, page.text_content("#count"), page.locator(".sample").first.text_content()

    link = page.locator("#operations tr", has_text="last digit").locator("td a").nth(2)
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    assert abs(page.locator("#browser").bounding_box()["y"]) < 2
    first = state()
    assert first[0][:2] == ["Classification, CoT", "birth date: year last digit"]
    page.click("#next")
    second = state()
    assert second[1].startswith("26 to")
    page.reload()
    assert state() == second
    page.locator("#search").press_sequentially("zzz")
    assert count(page) == 0
    page.click("#clear")
    assert (count(page), page.input_value("#search")) == (total, "")
    page.go_back()
    assert (count(page), page.input_value("#search")) == (0, "zzz")
    page.go_back()
    assert state() == second
    shared = page.url
    page.go_back()
    assert state() == first
    page.go_back()
    assert count(page) == total
    page.wait_for_function("(place) => Math.abs(scrollY - place) < 2", arg=place)
    page.goto("about:blank")
    page.goto(shared)
    assert state() == second
    assert abs(page.locator("#browser").bounding_box()["y"]) < 2
    page.goto(shared.partition("#")[0] + "#items?task=gone&counted=constructor&page=x")
    assert (count(page), page.input_value("#task")) == (0, "gone")


def test_filters_and_search(report, browse):
    def reply(item):
        if item.question == "symbol":
            return Completion(HOSTILE, truncated=True)
        return "Zebedee" if item.question == "birth_country" else right(item)

    run = run_of(reply, "physlm_extract,physlm_hop")
    asked = run.samples["physlm_extract"]
    page = browse(report(run, HOSTILE))
    assert page.text_content("h1") == HOSTILE
    page.select_option("#mark", "truncated")
    assert count(page) == 60
    page.fill("#search", "ONERROR")
    odd = next(sample for sample in asked if sample.question == "symbol")
    prompt, response, _, accepted = page.locator(".sample").first.locator("dd").all_text_contents()
    assert (prompt.removeprefix("Shots"), response, accepted) == (odd.prompt, HOSTILE, odd.answers[0])
    page.click("#clear")
    page.select_option("#known", label="facts not known")
    assert count(page) > 60  # no year of an author was asked alone
    page.select_option("#domain", "people")
    assert count(page) == 60
    assert "Two hops · birth country: capital" in page.locator(".sample").first.text_content()
    page.click("#clear")
    page.select_option("#question", label="birth country")
    page.fill("#search", "germany")  # it is only among the accepted answers
    assert count(page) == sum("Germany" in s.answers for s in asked if s.question == "birth_country") > 0
    accented = next(s.subjects[0] for s in asked if s.question == "birth_country" and "é" in s.subjects[0])
    page.fill("#search", accented.replace("é", "E"))
    assert count(page) == 1


def test_narrow_tables_keep_their_row_names_and_print_cuts_off_nothing(report, browse):
    run = run_of(patchy, "physlm_facts")
    ranked = [replace(sample, probability=0.625) for sample in run.samples["physlm_classify"]]
    run.summary.tasks["physlm_classify"] = score = score_task(ranked, {})
    page = browse(report(run), width=390)
    for table in page.locator(".scroll").all():
        name = table.locator("tbody th").first
        name.scroll_into_view_if_needed()
        table.evaluate("box => box.scrollLeft = 60")
        assert table.evaluate("box => box.scrollLeft") > 0
        assert name.bounding_box()["x"] == pytest.approx(table.bounding_box()["x"], abs=1)
        assert name.evaluate("""cell => {
          const box = cell.getBoundingClientRect();
          const onTop = cell.contains(document.elementFromPoint(box.right - 3, box.top + 12));
          return onTop && getComputedStyle(cell).backgroundColor === "rgb(255, 255, 255)";
        }""")
    errors, correct = score.outcomes["error"], score.outcomes["correct"]
    bounds = f"{100 * correct / len(ranked):.1f} to {100 * (correct + errors) / len(ranked):.1f}"
    assert (
        errors and f"{bounds} 62.5" in texts(page.locator("#scores tr", has_text="Classification").first)[0]
    )

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 960})  # A4, inside margins of 15 mm
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") == 680
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(b => b.scrollWidth <= b.clientWidth)"
    )
    assert page.locator("#failures li").count() == page.locator("#failures li:visible").count() > 4
    assert page.evaluate(CLASHES) == []


@pytest.mark.parametrize(("choices", "series", "size"), [({}, 1, 34), ({"size": 60}, 2, 30)])
def test_tiers_are_pooled_only_where_they_are_too_small(report, browse, corpora, choices, series, size):
    run = run_of(lambda item: right(item) if item.question[-1] < "3" else "1001", "physlm_tail", **choices)
    fall = [f"tier {tier} {100.0 * (tier < 3)} of {size}" for tier in range(1, 6)]
    page = browse(report(run))
    assert rows(page, "Accuracy against popularity") == fall * series
    page.click("#scores button")
    assert ("few" in texts(page.locator("#scores .part").first)[0]) == (series == 1)
    assert texts(page.locator("#domains th")) == ["Task", "People", "Books", "Long tail"]


def test_texts_are_plotted_by_position_and_by_work(report, browse, corpora):
    def reply(item):
        return "不知道" if "inverse" in item.task or item.question == "position1" else right(item)

    page = browse(report(run_of(reply, "physlm_idiom,physlm_austen*", size=30)))
    assert rows(page, "Idioms by position")[:2] == ["position 1 0.0 of 30", "position 2 100.0 of 30"]
    whole = ["forward 100.0 of 30", "backward 0.0 of 30"]
    assert rows(page, "Forward against backward")[:3] == [*whole, "forward few of 5"]
    assert page.evaluate(CLASHES) == []


def test_a_world_has_remedies_but_no_published_figure_and_swapped_pairs_are_left_out(report, world, browse):
    def reply(item):
        turned = item.question == "major+university"
        return "; ".join(right(item).split("; ")[::-1]) if turned else failing("inverse")(item)

    page = browse(report(run_of(reply, "physlm_extract,physlm_dual,physlm_inverse", size=30, facts=world)))
    assert page.locator(".plot-published").count() == 0
    assert "+reverse6" in page.locator("#failures .remedy").first.text_content()
    assert {"university first 100.0 of 30", "major first few of 0"} <= {
        *rows(page, "Dual retrieval by order")
    }
    page.locator("figure a", has_text="30 swapped").click()
    assert count(page) == 30


@pytest.mark.parametrize("name", ["run-1", "run-1-outcomes", "run-2"])
def test_old_runs_and_exports_report(report, browse, name):
    run = read_run(Path(__file__).parents[1] / "formats" / name)
    page = browse(report(run))
    assert page.locator("#scores tbody").count() == len(run.summary.tasks)
    linked = page.locator('a[href^="#items"]').count() > 0
    assert linked == page.locator("#browser").is_visible() == (name == "run-1")


def test_the_page_offers_the_same_files_as_figures(tmp_path, browse):
    run = run_of(mixed, "physlm_extract,physlm_inverse")
    write_report(run, tmp_path / "report.html", tmp_path / "figures")
    page = browse(tmp_path / "report.html")
    offered = page.locator("a[download]").evaluate_all("links => links.map(link => link.download)")
    assert sorted(offered) == sorted(path.name for path in (tmp_path / "figures").iterdir())
    for name in ("forward-against-backward.svg", "reversals.csv"):
        with page.expect_download() as download:
            page.click(f'a[download="{name}"]')
        assert download.value.path().read_bytes() == (tmp_path / "figures" / name).read_bytes()
