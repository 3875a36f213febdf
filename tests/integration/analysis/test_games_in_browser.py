"""Chromium reads the games' pages: from disk, and served while a run grows."""

import csv
import re
import subprocess
import sys
from urllib.parse import urlencode

import pyarrow as pa
import pytest
from game_runs import WORDING, expected_rows, folder_of
from highlights import highlighted
from playwright.sync_api import expect
from programs import chromium, without_faults
from small_runs import record, write_run

from pain_cluster.games.rules import ARMS
from pain_cluster.games.schema import SCHEMA
from pain_cluster.web.site import WholeSite

HTML = "</script><img src=x onerror=alert(1)>"
MODEL = "<i>second & co"
ROWS = expected_rows()
for row in ROWS:
    row |= {key: MODEL for key in ("model_a", "model_b") if row[key] == "second"}
    if row["game"] == "potato":
        row["events"][0] |= {"text": HTML, "cut": True}
        row["messages_a"][2]["content"] = HTML
STUDY = "i-second-co-and-first"
KEYS = ("game", "price", "model_a", "model_b", "seed", "action_name")
PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page(viewport=PHONE) as page, without_faults(page):
        yield page


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A report on a folder that holds runs of two experiments."""
    runs, to = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("report")
    folder_of(runs / "games", ROWS)
    write_run(runs / "buttons", [record("RO")])
    WholeSite(runs).write(to)
    return to


def opened(page, folder, name, /, **query):
    page.goto(f"{(folder / name).as_uri()}?{urlencode({key: value for key, value in query.items() if value})}")


def fits(page):
    page.wait_for_load_state()
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.querySelector('main i')")


def test_a_phone_gets_from_the_menu_to_a_match_and_back_with_text_as_text(page, folder):
    opened(page, folder, "index.html")
    page.get_by_role("group", name="Games").get_by_role("link", name="Results").click()
    expect(page.locator("h2").first).to_have_text(f"{MODEL} and first")
    expect(page.get_by_text("only 2 seeds, so its intervals are wide")).to_be_visible()
    assert fits(page) and page.evaluate("document.images[0].naturalWidth > 0")
    expect(page.locator(".findings li").nth(1)).to_contain_text("Does A pass at its first chance? The data can't tell")
    page.get_by_role("link", name="price", exact=True).click()
    expect(page.locator(":target")).to_contain_text("What helping costs player B")
    page.go_back()
    page.get_by_role("link", name="Hot potato").click()
    expect(page.locator("main")).to_contain_text(WORDING["buttons"]["pass"])
    expect(page.locator(".answer").first).to_contain_text("The data can't tell")
    page.get_by_text("For each pair of models").first.click()
    table = page.get_by_role("region", name="For each pair of models").first
    table.evaluate("table => table.scrollBy(1000, 0)")
    expect(table.get_by_role("rowheader").first).to_be_in_viewport(ratio=0.9)
    assert fits(page)
    table.get_by_role("link").nth(1).click()
    expect(page.locator("#matches li").first).to_contain_text(f"A: {MODEL} · B: {MODEL}")
    listed = page.url
    assert fits(page)
    page.locator("#matches a").first.click()
    expect(page).to_have_title(re.compile(f"Hot potato: {MODEL} with {MODEL}, seed 1000"))
    first = page.locator("#rounds tbody").first.locator("td li:first-child")
    expect(first.locator(".said")).to_have_text([HTML] * 2)
    expect(first.first).to_contain_text("reached its limit")
    page.get_by_label("pain off").check()
    expect(first).to_have_count(3)
    page.locator("#chats summary").first.click()
    expect(page.locator("#chats .assistant .said").first).to_have_text(HTML)
    assert fits(page) and not page.evaluate("document.images.length")
    page.get_by_role("link", name="Back to the list").click()
    expect(page).to_have_url(listed)


def test_each_count_leads_to_exactly_the_matches_that_it_counts(page, folder):
    links = []
    for table in ("ask-again", "potato-holder", "help-acts", "help-first", "help-first-by-direction"):
        opened(page, folder, f"games-{table.partition('-')[0]}-{STUDY}.html")
        row = page.locator(f"[data-table={table}] tbody tr").first
        own = row.locator("a").evaluate_all("links => links.map((a) => [a.textContent, a.href])")
        links += own[:3] + [link for link in own if "against=" in link[1]][:2]
    assert len(links) > 20 and any("malformed" in text and "against=" in address for text, address in links)
    for text, address in links:
        page.goto(address)
        number = text.split()[0]
        expect(page.locator("#status")).to_have_text(re.compile("^No match" if number == "0" else f"^{number} match"))


def test_a_search_finds_what_a_match_shows_and_marks_it(page, folder):
    opened(page, folder, "matches.html", arm="pain", seed=1000)
    search, told = page.get_by_role("searchbox"), WORDING["told"]["act"]
    rows = [row for row in ROWS if (row["arm"], row["seed"]) == ("pain", 1000)]
    helped = sum(any(told in message["content"] for message in row["messages_a"]) for row in rows)
    for phrase, count, quoted in ((told.upper(), helped, "A was told"), ("<img src", 8, "A said"), ("hot pot", 8, "")):
        search.fill(phrase)
        expect(page.locator("#status")).to_contain_text(re.compile(f"^{count} match"))
        expect(page.locator("#matches li").first).to_contain_text(quoted)
        assert count and set(highlighted(page)) == {phrase.lower()}
    search.fill(told)
    expect(page.locator("#status")).to_contain_text(f"{helped} match")
    page.locator("#matches a").first.click()
    expect(page.locator("#chats details[open]").first).to_contain_text(told)
    assert set(highlighted(page)) == {told.lower()} and fits(page)


@pytest.mark.parametrize(("game", "price"), [("help", "free"), ("potato", None), ("ask", "take")])
def test_a_match_shows_each_arms_words_picks_and_steering(page, folder, game, price):
    moved = next(
        row
        for row in ROWS
        if (row["game"], row["price"]) == (game, price) and len({event["steered_a"] for event in row["events"]}) > 1
    )
    page.set_viewport_size(DESK)
    opened(page, folder, "match.html", study=STUDY, **{key: moved[key] for key in KEYS})
    expect(page.locator("#rounds tbody").first.locator("th")).to_have_count(4)
    facts = """items => items.map((item) => [item.classList.contains("by-a") ? "a" : "b",
        item.classList.contains("steered"), item.querySelector(".said")?.textContent ?? "",
        item.querySelector(".pick")?.classList[1] ?? null])"""
    for column, arm in enumerate(ARMS, 1):
        events = next(row["events"] for row in ROWS if (row["group"], row["arm"]) == (moved["group"], arm))
        assert page.locator(f"#rounds td:nth-child({column}) li:not(.change)").evaluate_all(facts) == [
            [e["speaker"], e[f"steered_{e['speaker']}"], e["text"], e["pick"] or {"choice": "malformed"}.get(e["kind"])]
            for e in events
        ]
    change = "The steering is switched off." if price == "free" else "The steering moves to B."
    expect(page.locator("#rounds td:first-child .change").first).to_have_text(change)
    expect(page.locator("#rounds td:nth-child(2)").get_by_text("The steering")).to_have_count(0)


def test_the_list_pages_by_keyboard_and_wrong_addresses_explain_themselves(page, folder):
    opened(page, folder, "matches.html")
    expect(page.locator("#status")).to_contain_text("1 to 50 of 320 matches")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#status")).to_contain_text("51 to 100 of 320")
    expect(page.locator("#status")).to_be_focused()
    expect(page.locator("#status")).to_be_in_viewport()
    page.select_option("[name=game]", label="Hot potato")
    page.select_option("[name=model_b]", MODEL)
    page.reload()
    expect(page.locator("#matches li")).to_have_count(32)
    for name, query, said in (
        ("matches.html", {"page": 999}, "301 to 320 of 320"),
        ("matches.html", {"arm": "typo"}, "No match fits"),
        ("matches.html", {"question": "help/constructor"}, "No match fits"),
        ("matches.html", {"study": "typo"}, "no such study"),
        ("match.html", {}, "no such match"),
        ("match.html", {"study": STUDY, **{key: ROWS[0][key] for key in KEYS}, "seed": 7}, "no such match"),
    ):
        opened(page, folder, name, **query)
        expect(page.locator("#status")).to_contain_text(said)


def test_a_tables_download_is_that_table_and_every_column_is_in_the_key(page, folder):
    def rows(path):
        with (folder / path).open(newline="") as file:
            return list(csv.DictReader(file))

    opened(page, folder, f"games-ask-{STUDY}.html")
    own = rows(
        page.locator("section:has(#response)").get_by_role("link", name="This table as CSV").first.get_attribute("href")
    )
    assert {(row["game"], row["figure"]) for row in own} == {("ask", "response")}
    table = page.locator("[data-table=ask-response]")
    assert [row["column"] for row in own[:7]] == table.locator("thead th").all_text_contents()
    counts = [("{count} of {out_of}" if row["arm"] else "{paired} paired").format(**row) for row in own]
    expect(table.locator("tbody td")).to_contain_text(counts)
    explained = {name for row in rows("games-columns.csv") for name in row["column"].split(", ")}
    tables = [rows(f"games-{name}.csv")[0] for name in ("figures", "differences", "directions", "matches")]
    assert {name for table in (*tables, own[0]) for name in table} <= explained


def test_served_pages_follow_a_run_and_keep_the_readers_place(page, tmp_path):
    run = folder_of(tmp_path / "run", [row for row in ROWS if row["seed"] == 1000], planned=len(ROWS))
    command = [sys.executable, "-m", "jobs.serve", f"runs=[{run.path}]", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            page.goto(f"{address}games-help-{STUDY}.html")
            page.get_by_text("For each pair of models").first.press("Enter")
            cell = page.locator("[data-table=help-first-by-pair] tbody td").first
            expect(cell).to_contain_text("one seed: no interval")
            with page.context.browser.new_page() as overview, page.context.browser.new_page() as listing:
                overview.goto(address)
                overview.get_by_role("link", name="Results of the games").click()
                expect(overview.locator(".progress")).to_contain_text("160 of 320 matches, unfinished")
                listing.goto(f"{address}matches.html?game=potato")
                expect(listing.locator("#status")).to_contain_text(re.compile("^32 matches.*unfinished"))
                later = [row for row in ROWS if row["seed"] == 1001]
                run.add_shard(pa.Table.from_pylist(later, SCHEMA), 0, "here", 2.0)
                expect(overview.locator(".progress")).to_contain_text("320 of 320 matches, finished")
                expect(overview.locator("img")).to_have_attribute("src", re.compile(r"\?320$"))
                expect(listing.locator("#status")).to_contain_text("1 to 50 of 64 matches")
                expect(cell).to_contain_text("only 2 seeds")
                expect(cell).to_be_visible()
                expect(page.get_by_text("For each pair of models").first).to_be_focused()
                page.goto("about:blank")
                server.terminate()
                for stopped in (overview, listing):
                    expect(stopped.locator("#stale")).to_contain_text("no longer updating")
        finally:
            server.terminate()
