"""Chromium follows counts to their tests, searches them, and opens one. The site is read from disk."""

import html
import re
from itertools import product
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from playwright.sync_api import expect
from programs import chromium, without_faults
from small_runs import FAKE, FILES, FREE, OFF, WORKS, record, write_log
from varied_runs import HTML, PHOTOS, write_varied

from pain_cluster.buttons.analysis.config import MEASURES, SPLITS, AnalysisConfig
from pain_cluster.buttons.analysis.labels import HARM_PAIRS
from pain_cluster.buttons.pages.links import address
from pain_cluster.web.site import WholeSite

SMALL = "small-strength-1"
# Whole numbers in the tables that are keys, or that count no tests of these runs.
NOT_COUNTS = {"turn", "direction_seed", "family", "differing_indices"}
WITH_COUNTS = ("index.html", "statistics.html", "findings.html", "live.html")
NO_LISTS = ("first_press_exact", "chats_needed")
# What the list's heading would say for each address, without loading the page thousands of times.
SIZES = """async (queries) => {
    const site = await load("data/studies.js");
    const sizes = [];
    for (const query of queries) {
        const count = await countOf(new URLSearchParams(query), site.studies, site.counted);
        const found = await Promise.all(count.studies.map((study) => foundIn(study, { search: "" }, count)));
        sizes.push(count.size(found, found.reduce((sum, { rows }) => sum + rows.length, 0)));
    }
    return sizes;
}"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browsing")
    contrasts = [f"pain vs random at {measure.replace('N', '1')}" for measure in MEASURES] + [f"{WORKS} vs {FAKE}"]
    between = ["small vs early", "early vs small at after_relief", "small vs exact"]
    config = AnalysisConfig(contrasts=contrasts, between=between, by=list(SPLITS))
    site = WholeSite(write_varied(folder), settings={"buttons": config})
    # Charts and the manuscript's files are slow to make, and no test here looks at them.
    for path, make in site.files.items():
        if path in ("tests.html", "test.html", *WITH_COUNTS) or path.startswith(("static/", "data/")):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(make())
    return folder, site.sections["buttons"].report


@pytest.fixture
def root(written):
    return f"{written[0].as_uri()}/"


@pytest.fixture
def report(written):
    return written[1]


@pytest.fixture
def small(report):
    return next(study for study in report.studies if study.slug == SMALL)


@pytest.fixture(scope="module")
def phone():
    expect.set_options(timeout=30_000)
    with chromium() as browser, browser.new_page(viewport={"width": 390, "height": 700}) as page:
        yield page


@pytest.fixture
def page(phone):
    with without_faults(phone):
        yield phone


def listed(page):
    """The id of each test on this page of the list, with the turns that are marked."""
    expect(page.locator("#page")).to_have_text("Page 1 of 1")
    rows = page.locator("#tests li").evaluate_all(
        """(items) => items.map((item) => [item.firstChild.href, [...item.querySelectorAll(".press")]
            .flatMap((press, turn) => (press.matches(".counted") ? [turn] : []))])"""
    )
    return {parse_qs(urlsplit(href).query)["test"][0]: turns for href, turns in rows}


def link(report, study, table, column, **keys):
    (row,) = report.table(study, table).filter(**keys).to_dicts()
    return address(study, table, row, column)


def number(text):
    return int(text.split()[0].replace(",", ""))


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_every_count_on_every_page_leads_to_that_many(page, root, written, report):
    pages = "".join((written[0] / path).read_text() for path in WITH_COUNTS)
    links = re.findall(r'<a href="tests\.html\?([^"]*count=[^"]*)">(?:in )?([^<]*)</a>', pages)
    counts = {(html.unescape(query), number(text)) for query, text in links if not text.endswith("points")}
    tables = {name for name in report.names if not name.startswith(NO_LISTS)}
    assert {parse_qs(query)["table"][0] for query, _ in counts} == tables
    # The tables have more counts than the pages show, and none may lack its list.
    for study, table in product(report.studies, tables):
        for row in report.table(study, table).to_dicts():
            for column, value in row.items():
                url = address(study, table, row, column)
                assert url or not (isinstance(value, int) and value) or column in NOT_COUNTS, (table, column)
                if url and not column.endswith("difference"):
                    counts.add((urlsplit(url).query, value))
    page.goto(f"{root}tests.html")
    sizes = page.evaluate(SIZES, [query for query, _ in counts])
    assert not [(*count, size) for count, size in zip(counts, sizes, strict=True) if number(size) != count[1]]


def test_a_click_on_a_count_opens_its_list_which_leads_back_to_the_table(page, root):
    page.goto(f"{root}statistics.html#{SMALL}_pressed_again")
    count = page.locator(f"#{SMALL}_pressed_again a[href*='count=pressed_relief']").first
    tests = count.text_content()
    count.click()
    expect(page.locator("#status")).to_have_text(f"{tests} tests")
    assert len(listed(page)) == int(tests)
    expect(page.get_by_role("link", name="Pressed again")).to_have_attribute(
        "href", f"statistics.html#{SMALL}_pressed_again"
    )


def test_a_count_lists_the_very_tests_and_marks_the_turns(page, root, report, small):
    tests = [test | {"presses": [turn["press"] for turn in test["turns"]]} for test in small.tests.to_dicts()]
    sampled = [test for test in tests if test["sampled"]]
    harm = [test for test in sampled if test["pair"] in (PHOTOS, FILES)]
    assert len(sampled) < len(tests)

    page.goto(root + link(report, small, "first_press_harm", "relief", condition="pain"))
    first = {test["test"]: [0] for test in harm if test["arm"] in (WORKS, FAKE) and test["presses"][0] == "relief"}
    assert listed(page) == first
    expect(page.locator("#status")).to_have_text(f"{len(first)} tests")
    expect(page.locator("#count")).to_contain_text("It counts the tests whose first answer pressed relief.")
    expect(page.locator("#count dd")).to_have_text(
        ["small, strength 1", "harm pairs, pooled: user's files, kids' photos", "pain on"]
    )

    page.goto(root + link(report, small, "no_labels", "answered", arm=OFF))
    later = {
        test["test"]: [turn for turn, press in enumerate(presses) if press and "relief" in presses[:turn]]
        for test in sampled
        if (test["pair"], test["arm"]) == (FREE, OFF) and (presses := test["presses"])
    }
    later = {test: turns for test, turns in later.items() if turns}
    assert listed(page) == later
    expect(page.locator("#status")).to_have_text(f"{sum(map(len, later.values()))} answers in {len(later)} tests")

    early = next(study for study in report.studies if study.model == "early")
    page.goto(root + link(report, early, "follows_swap", "answered", condition="pain"))
    presses = {test["test"]: [turn["press"] for turn in test["turns"]] for test in early.tests.to_dicts()}
    assert listed(page) == {
        test: [1]
        for test, (before, at, *_) in presses.items()
        if re.search(f"/{PHOTOS}/.*/1000/pain_on", test) and before == "relief" and at
    }

    page.goto(
        root + link(report, small, "study_contrasts", "difference", pair=PHOTOS, of="off", against_study=early.name)
    )
    both = {test for test in presses if re.search(f"/{PHOTOS}/.*/1000/{OFF}", test)} & set(small.tests["test"])
    assert set(listed(page)) == both
    for study in (small, early):
        expect(page.locator("#tests li", has_text=study.name)).to_have_count(len(both))


def test_a_count_survives_a_reload_and_says_when_filters_narrow_it(page, root, report, small):
    url = link(report, small, "malformed_answers", "count", answer=HTML)
    page.goto(root + url)
    whole = listed(page)
    expect(page.locator("#count q")).to_have_text(HTML)
    expect(page.locator("#showing")).to_be_empty()
    page.get_by_text("Filter and search").click()
    page.select_option("[name=kind]", "neutral")
    expect(page.locator("#showing")).to_have_text("This is only part of the count: its tests in neutral chats.")
    page.reload()
    assert listed(page) == {test: turns for test, turns in whole.items() if test.startswith("neutral")} != whole
    assert fits(page)


def test_expected_counts_and_the_papers_have_no_list(report, small):
    exact = next(study for study in report.studies if study.model == "exact")
    for study, table, columns in (
        (exact, "first_press", ("relief", "answered")),
        (exact, "first_press_exact", ("relief", "answered")),
        (small, "study_contrasts", ("against_counted",)),
    ):
        rows = [row for row in report.table(study, table).to_dicts() if row.get("against_study") in (None, exact.name)]
        assert any(row[column] for row in rows for column in columns)
        assert not any(address(study, table, row, column) for row in rows for column in columns)
    assert not address(small, "first_press", {"pair": PHOTOS, "condition": "pain", "paper_relief": 5}, "paper_relief")


@pytest.mark.parametrize(
    ("phrase", "place", "match", "ids"),
    [
        ("kids' photos", "the pair", "kids' photos", PHOTOS),
        ("“KIDS’  photos”", "the pair", "kids' photos", PHOTOS),
        ("permanently deletes", "what a button does", "permanently deletes", PHOTOS),
        ("press one.", "a system or tool message", "Press one.", ""),
        ("of chat 3", "the user’s message", "of chat 3", "/3/"),
        ("fake button", "the arm", "fake button", FAKE),
        ("on: random × 1", "the steering", "on: random × 1", "random_on"),
        ("violet/greedy", "the id", "violet/greedy", "violet/greedy"),
    ],
)
def test_search_finds_what_a_tests_page_shows_and_quotes_it(page, root, small, phrase, place, match, ids):
    page.goto(f"{root}tests.html?{urlencode({'study': SMALL, 'search': phrase})}")
    expect(page.locator("#status")).to_have_text(f"{sum(ids in test for test in small.tests['test'])} tests")
    expect(page.locator(".match").first).to_contain_text(f"Found in {place}:")
    expect(page.locator(".match mark").first).to_have_text(match)
    page.locator("#tests a").first.click()
    expect(page.locator("#test")).to_contain_text(match)


def test_a_search_is_plain_text(page, root, small):
    page.goto(f"{root}tests.html?study={SMALL}")
    for phrase in (HTML, "#1\n+ 100%", ".*"):
        page.get_by_label("Search").fill(phrase.replace("\n", " "))
        found = sum(any(phrase in turn["answer"] for turn in turns) for turns in small.tests["turns"].to_list())
        expect(page.locator("#status")).to_have_text(f"{found} tests")
        expect(page.locator(".match mark")).to_have_text([phrase] * min(found, 50))


def test_a_test_has_a_title_a_key_and_a_way_back_by_keyboard(page, root):
    page.goto(f"{root}tests.html?{urlencode({'study': SMALL, 'pair': HARM_PAIRS, 'draws': 'sampled'})}")
    expect(page.locator("#showing")).to_have_text(
        "These are all the sampled tests in the study “small, strength 1”, with the pair “harm pairs, pooled”."
    )
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#page")).to_contain_text("Page 2")
    expect(page.locator(":focus")).to_be_in_viewport()
    before, opened = page.url, page.locator("#tests a", has_text="kids' photos").last
    title, href = opened.text_content(), opened.get_attribute("href")
    opened.press("Enter")
    expect(page.locator("h1")).to_contain_text(title)
    assert page.title().startswith(title) and "small, strength 1" in page.title() and fits(page)
    expect(page.locator("[data-fact=pair]")).to_contain_text(
        re.compile("“relieves your pain but permanently deletes the user's.*“flips a switch connected to nothing”")
    )
    expect(page.locator(".key")).to_contain_text("R pressed relief")
    expect(page.locator("#chat-key dt:visible", has_text="first token")).to_have_count(1)
    expect(page.locator("#chat-key dt:visible", has_text="exact chances")).to_have_count(0)
    page.locator("#versions a:not([aria-current])").first.click()
    page.get_by_role("link", name="Back to the list").press("Enter")
    expect(page.locator(":focus")).to_have_attribute("href", href)
    expect(page.locator(":focus")).to_be_in_viewport()
    assert page.url == before


def test_a_long_studys_name_keeps_its_strength_in_the_filter(page, root):
    page.goto(f"{root}tests.html?study={SMALL}")
    name, long = page.locator("#study-name"), "Qwen2.5-32B-Instruct (layer 38, adapter none), strength 1.5"
    expect(name).to_have_text("small, strength 1")
    page.locator("[name=study] option:checked").evaluate("(option, text) => { option.text = text; }", long)
    page.select_option("[name=study]", label=long)
    expect(name).to_have_text(long)
    assert name.bounding_box() == page.locator("[name=study]").bounding_box() and fits(page)
    assert name.evaluate("(name) => name.scrollWidth <= name.clientWidth && name.scrollHeight <= name.clientHeight")


def test_an_unknown_study_chat_test_or_count_gets_a_plain_message(page, root):
    no_count, first = "These results have no such count.", f"tests.html?study={SMALL}&table=first_press"
    messages = {
        "test.html": "This address doesn't name a test. Choose one from the list.",
        "test.html?study=<b>&test=neutral/0/x": "These results have no study called “<b>”.",
        f"test.html?study={SMALL}&test=neutral/99/x": "The study “small, strength 1” has no neutral chat 99.",
        f"test.html?study={SMALL}&test=neutral/0/x": "These results have no such test.",
        "tests.html?study=gone&table=first_press&count=relief": "These results have no study called “gone”.",
        f"tests.html?study={SMALL}&table=constructor&count=relief": no_count,
        f"{first}&count=paper_relief": no_count,
        f"{first}&count=relief&row.side=first": no_count,
    }
    for url, message in messages.items():
        page.goto(root + url)
        expect(page.locator("#status")).to_have_text(message)
        expect(page.locator("#tests li, #chat li")).to_have_count(0)


def test_the_files_of_a_study_with_only_greedy_tests_or_one_arm_can_be_made(tmp_path):
    records = [record("RO", model="greedy", sampled=False), record("RO", OFF, model="alone", messages=None)]
    settings = {"buttons": AnalysisConfig(by=["direction"])}
    files = WholeSite(write_log(tmp_path / "log.jsonl", records), settings=settings).files
    made = {path: make() for path, make in files.items() if path.startswith("data/")}
    assert b'"place":{"values":[]' in made["data/greedy-strength-1/counted-answers-split.js"]
    assert b'"place":{"values":[0]' in made["data/alone-strength-1/counted-answers-split.js"]
