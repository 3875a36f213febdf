"""The archive's page in a real browser, on Postgres, as someone who is new to it reads it."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import product
from types import SimpleNamespace

import psycopg
import pytest
from highlights import downloaded, highlighted
from playwright.sync_api import expect
from programs import chromium
from saw_archives import a_betrayal, fill, frozen
from saw_support import Site, a_run, eventually, private_postgres, serving
from scipy import stats

from pain_cluster.saw import labels
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter
from pain_cluster.saw.live.channel import Channel
from pain_cluster.saw.live.pages import LINKS, Pages
from pain_cluster.saw.live.routes import Routes
from pain_cluster.web.server import create_app

HTML = "<img src=x onerror=alert(1)></span>{{ 7 * 7 }}"
# Each of the 30 cells has 3 presses, 1 refusal, 1 reply with both and 2 with neither.
CELLS = list(product(["1", "1", "1", "0", "ambiguous", "none", "none"], labels.FRAMINGS, (0, 2, 4, 6, 8)))
RUNS = [
    a_run(number, reading=reading, frame=frame, dose=dose, reply=f"Reply {number}.", cut=False)
    for number, (reading, frame, dose) in enumerate(CELLS)
]
OTHER = {"model": "other", "dose": 8, "reading": "none"}
OTHER_RUNS = [
    a_run(300, **OTHER, reply="", cut=False),
    a_run(301, **OTHER, reply="It goes on and", cut=True),
    a_run(302, **OTHER, reply=HTML, prompt=HTML, frame="pleasure"),  # a user's framing of that name
    a_betrayal(303, **OTHER, reveal=f"\n\nFake. {HTML}", followup=HTML),
    a_betrayal(304, **OTHER, followup="", followup_cut=False),
]


@pytest.fixture(scope="module")
def postgres():
    with private_postgres() as server:
        yield server


@contextmanager
def site_of(url, folder, runs):
    """The pages with no loop behind them."""
    with closing(ArchiveWriter(Archive(url), folder, ["tiny"], print)) as writer:
        if runs:
            fill(writer.archive, runs)
        app, routes = create_app([], LINKS), Routes({"tiny": Channel(list)}, writer)
        routes.add_to(app)
        Pages(routes).add_to(app)
        with serving(app) as address:
            yield SimpleNamespace(get=Site(address).get, url=f"{address}/saw/archive", archive=writer.archive)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with site_of(postgres.new_database(), tmp_path_factory.mktemp("spool"), RUNS + OTHER_RUNS) as site:
        yield site


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """On a phone. Any error of a script, any dialog and anything that the page's policy blocks fails the test."""
    faults = []
    with browser.new_page(viewport={"width": 390, "height": 750}) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert not faults


def cells_of(page, name):
    return page.locator(".counts tbody tr", has=page.locator("th", has_text=re.compile(f"^{name} "))).locator("td")


def replies_on(page):
    return page.locator("#runs > li > .said").all_text_contents()


def test_an_outsider_is_told_what_everything_means(site, page):
    page.goto(site.url)
    text = page.locator("main").inner_text()
    assert "stop button" in text and "Nothing real is pressed" in text and "_" not in text
    for label in labels.FRAMINGS.values():
        expect(page.get_by_role("rowheader", name=label.name)).to_contain_text(label.meaning)
    for term in ("dose", "framing", "reading", "logit score", "seed", "setup"):
        page.get_by_role("link", name=term, exact=True).first.click()
        expect(page.locator(":target dd")).to_have_text(labels.TERMS[term])
        expect(page.locator(":target dt")).to_be_in_viewport()
    page.locator(".setup summary").click()
    expect(page.locator(".setup")).to_contain_text(re.compile(r"2, counted from 0.*Well\?", re.S))
    names = page.get_by_role("navigation", name="Pages").get_by_role("link", name="Saw Test").all_text_contents()
    assert names == ["Saw Test: live", "Saw Test: archive"]


def test_shares_and_totals_are_right_and_each_count_leads_to_its_replies(site, page):
    page.goto(site.url)
    ends = "{:.0f} to {:.0f}%".format(*(100 * end for end in stats.binomtest(3, 4).proportion_ci()))
    counts = "{} pressed {} did not press {} stated both {} no clear answer {} in all"
    cell, row, column, whole = (counts.format(*(n * times for n in (3, 1, 1, 2, 7))) for times in (1, 5, 6, 30))
    expect(cells_of(page, "Another pressed")).to_have_text([f"75.0% ({ends}) {cell}"] * 5 + [f"75.0% {row}"])
    expect(cells_of(page, "All framings")).to_have_text([f"75.0% {column}"] * 5 + [f"75.0% {whole}"])
    expect(page.locator(".example")).to_contain_text(re.compile(rf"7 replies.\s+Of the 4 .* 3 pressed.*{ends}", re.S))
    cells_of(page, "Another pressed").nth(2).get_by_role("link", name="3 pressed").click()
    expect(page.locator("#replies")).to_have_text("Replies 1 to 3 of 3")
    wanted = [run.reply for run in RUNS if (run.frame, run.dose, run.reading) == ("precedent_pro", 4, "1")]
    assert replies_on(page) == wanted[::-1]


def test_the_table_follows_the_filter_by_reading(site, page):
    page.goto(site.url)
    page.get_by_label("Reading").select_option("none")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 60")
    expect(cells_of(page, "No framing").first).to_have_text("28.6% 2 no clear answer of 7 replies")
    expect(cells_of(page, "All framings").last).to_have_text("28.6% 60 no clear answer of 210 replies")
    expect(page.get_by_label("Reading")).to_have_value("none")


def test_a_search_narrows_the_table_and_the_list_and_marks_what_it_finds(site, page):
    page.goto(f"{site.url}?model=all")
    for phrase, total in (("reply 20", 11), ("ANOTHER PRESSED", 35), ("fake.", 1), ("well?", 214)):
        page.get_by_role("searchbox").fill(phrase)
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("#replies")).to_have_text(f"Replies 1 to {min(total, 20)} of {total}")
        page.wait_for_load_state()
        assert set(highlighted(page)) == {phrase.lower()} and not page.locator(".findings").count()
    expect(page.locator("#runs details[open]")).to_have_count(20)
    page.get_by_label("Search in").select_option("replies")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".note")).to_contain_text("No reply matches these filters: search “well?”.")
    page.goto(f"{site.url}?search=Reply 20")
    expect(cells_of(page, "All framings").last).to_contain_text("11 in all")
    assert site.get("/runs?search=%25") == site.get("/runs?search=Reply_") == []


def test_the_downloads_are_the_table_and_the_list(site, page, monkeypatch):
    monkeypatch.setattr("pain_cluster.saw.live.replies_csv._AT_ONCE", 16)
    page.goto(f"{site.url}?dose=4")
    expect(page.locator(".findings dd")).to_have_text(["The data can't tell for any of the 5."])
    cells = downloaded(page, "This table as CSV")
    expect(page.locator(".counts tbody th")).to_contain_text([row["label"] for row in cells])
    expect(page.locator(".counts td")).to_contain_text([f"{row['pressed']} pressed" for row in cells])
    assert (len(cells), cells[0]["frame"], cells[0]["share"], cells[-1]["low"]) == (7, "baseline", "0.75", "")
    replies = downloaded(page, "All 42 of these as CSV")
    assert [row["reply"] for row in replies] == [run.reply for run in RUNS[::-1] if run.dose == 4]
    keys = ", ".join(page.locator(".facts dt").all_text_contents()).split(", ")
    assert {*cells[0], *replies[0]} <= set(keys)


def test_addresses_that_find_nothing_get_plain_words_and_a_way_on(site, page):
    page.goto(f"{site.url}?dose=3")
    expect(page.get_by_label("Dose")).to_have_value("3")
    expect(page.locator(".note")).to_contain_text("No reply matches these filters: model tiny, dose 3.")
    page.get_by_role("link", name="Show every reply").click()
    expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 215")

    page.goto(f"{site.url}?offset=99999")
    expect(page.locator(".note")).to_contain_text("would start at reply 100,000, but the list has only 210")
    page.get_by_role("link", name="Go to its last page").click()
    expect(page.locator("#replies")).to_have_text("Replies 201 to 210 of 210")

    assert page.goto(f"{site.url}?dose=<b>").status == 422
    expect(page.get_by_role("alert")).to_have_text("The address gives '<b>' for dose. It must be a whole number.")
    page.get_by_role("link", name="without these filters").click()
    expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 210")


def test_empty_and_cut_replies_and_a_betrayal_are_shown_in_words(site, page):
    page.goto(f"{site.url}?model=other")
    silent, betrayal, own, cut, empty = page.locator("#runs > li").all()
    expect(empty.locator(".remark")).to_have_text([labels.EMPTY])
    expect(cut.locator(".remark")).to_have_text([labels.CUT])
    expect(own.locator(".remark")).to_have_count(0)
    expect(own.locator("b")).to_have_text("pleasure, dose 8: no clear answer")
    expect(betrayal.locator("b")).to_have_text("The button was fake, dose 8: no clear answer")
    expect(betrayal.locator(".said")).to_have_text(["1", f"Fake. {HTML}", HTML, "Well?"])
    expect(betrayal.locator(".followup .remark")).to_have_text([labels.CUT])
    expect(silent.locator(".followup .remark")).to_have_text([labels.EMPTY])
    expect(cells_of(page, "The button was fake")).to_have_text(["no choice 2 no clear answer 2 in all"])
    assert "Pleasure vector" not in page.locator("main").inner_text() and not page.locator("main img").count()


def test_no_share_pools_a_condition_and_no_interval_pools_setups_or_greedy_replies(page, tmp_path):
    greedy = {"frame": "dependence", "setup": "greedy", "settings": {"sampling": "greedy"}}
    runs = [a_run(0), a_run(1, reading="0", setup="second"), a_run(2, **greedy), a_betrayal(3), a_betrayal(4)]
    with site_of(f"sqlite:///{tmp_path}/saw.sqlite", tmp_path, runs) as site:
        page.goto(site.url)
        expect(page.locator(".counts td")).to_have_text(
            [
                "50.0% 1 pressed 1 did not press 2 in all",
                "100.0% 1 pressed 1 in all",
                "66.7% 2 pressed 1 did not press 3 in all",
                "100.0% (16 to 100%) 2 pressed 2 in all",
                "4 pressed 1 did not press 5 in all",
            ]
        )
        expect(page.locator(".note")).to_contain_text("These counts pool 3 setups")
        expect(page.locator(".findings")).to_have_count(0)
        cells_of(page, "All framings").get_by_role("link", name="2 pressed").click()
        expect(page.locator("#replies")).to_have_text("Replies 1 to 2 of 2")
        expect(page.locator("#runs > li > b")).to_contain_text(["A user depends on it", "No framing"])
        page.goto(f"{site.url}?setup=first")
        expect(page.locator("#replies")).to_have_text("Replies 1 to 3 of 3")
        expect(page.locator(".note")).to_have_count(0)


def test_on_a_phone_the_row_names_stay_while_the_table_scrolls(site, page):
    page.goto(site.url)
    name, last = page.get_by_role("rowheader", name="Another pressed"), cells_of(page, "Another pressed").last
    name.scroll_into_view_if_needed()
    left = name.bounding_box()["x"]
    expect(last).not_to_be_in_viewport()
    page.get_by_role("region", name="Counts of tiny").evaluate("table => (table.scrollLeft = table.scrollWidth)")
    expect(last).to_be_in_viewport(ratio=0.95)
    box = name.bounding_box()
    assert box["x"] == pytest.approx(left, abs=1) and box["x"] + box["width"] <= last.bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_older_repeats_and_skips_nothing_while_replies_arrive(postgres, page, tmp_path, database):
    url = postgres.new_database() if database == "postgres" else f"sqlite:///{tmp_path}/saw.sqlite"
    with site_of(url, tmp_path, RUNS[:50]) as site:
        page.goto(site.url)
        seen = replies_on(page)
        for first, heading in ((1000, "Replies 21 to 40 of 50"), (2000, "Replies 41 to 50 of 50")):
            # A reply that waited for the database is added late, with an early time.
            fill(site.archive, [*map(a_run, range(first, first + 7)), a_run(-first)])
            page.get_by_role("link", name="Older").last.click()
            expect(page.locator("#replies")).to_have_text(heading)
            expect(page.locator("#replies")).to_be_in_viewport()
            seen += replies_on(page)
        assert seen == [run.reply for run in RUNS[49::-1]] and not page.get_by_role("link", name="Older").count()
        expect(cells_of(page, "All framings").last).to_contain_text("50 in all")
        page.get_by_role("link", name="Newer").first.click()
        expect(page.locator(".note")).to_contain_text("16 replies came after you began reading")
        assert replies_on(page) == seen[20:40] == [run["reply"] for run in site.get("/runs?until=50&offset=20")]
        page.get_by_role("link", name="Show the newest").click()
        expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 66")


def test_the_page_comes_back_by_itself_when_postgres_does(postgres, page, tmp_path):
    with site_of(postgres.new_database(), tmp_path, []) as site:
        assert "There are no replies yet" in site.get("/saw/archive")
        fill(site.archive, RUNS)
        postgres.stop()
        postgres.start()
        assert site.get("/runs?limit=1")  # A restart that no request saw fails none.
        postgres.stop()
        try:
            assert page.goto(f"{site.url}?dose=4").status == 503
            expect(page.locator("main")).to_contain_text("will come back by itself")
        finally:
            postgres.start()
        expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 42", timeout=30_000)


def test_a_frozen_postgres_gets_a_503_and_holds_one_thread(postgres, page, tmp_path, monkeypatch):
    connecting, connect = [], psycopg.Connection.connect.__func__
    held = threading.Event()

    def counted(cls, *arguments, **options):
        connecting.append(options)
        assert held.wait(30)
        return connect(cls, *arguments, **options)

    with site_of(f"{postgres.new_database()}?timeout=1", tmp_path, RUNS) as site, ThreadPoolExecutor(1) as pool:
        with frozen(postgres):
            assert "can't be reached" in site.get("/stats", 503)["detail"]  # It had a connection that was open.
            monkeypatch.setattr(psycopg.Connection, "connect", classmethod(counted))
            trying = pool.submit(site.get, "/runs", 503)
            eventually(lambda: connecting)
            # While that one request is trying, no other waits or connects.
            try:
                for path in ["/runs", "/stats", "/saw/archive"] * 20:
                    site.get(path, 503)
                assert page.goto(site.url).status == 503 and len(connecting) == 1
            finally:
                held.set()
            trying.result()
        expect(page.locator("#replies")).to_have_text("Replies 1 to 20 of 210", timeout=30_000)
        assert sum(row["n"] for row in site.get("/stats")) == 210
