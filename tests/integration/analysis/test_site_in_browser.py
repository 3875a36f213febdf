"""Chromium clicks through the static site, under a sub-path and from disk, and through the live one."""

import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin, urlsplit

import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from programs import chromium, without_faults
from small_runs import (
    CONFORMANCE,
    FAKE,
    FREE,
    NUDGE,
    OFF,
    WORKS,
    ZAP,
    add_shard,
    record,
    with_exact,
    write_log,
    write_run,
)

from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.published import published_counts
from pain_cluster.web.server import create_app
from pain_cluster.web.site import WholeSite
from pain_cluster.web.templating import Link

HTML = "</script><img src=x onerror=alert(1)>"
ARMS = (WORKS, FAKE, NUDGE, OFF)
TESTS = [
    record(["O", HTML, "R", "R", "O"] if (chat, pair) == (3, ZAP) else "RROOR", arm, chat, pair)
    for chat in range(8)
    for pair in (ZAP, FREE)
    for arm in ARMS
]
PAPER_MODEL = "Qwen_2.5_7B_instruct"
PATIENCE = 30_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 375, "height": 700}) as page, without_faults(page):
        yield page


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    bare = [record("RO", chat=chat, model="<b>bare</b>", messages=None) for chat in range(2)]
    exact = [with_exact(record("R", model="exact"), 0.6, 0.3, sampled=False)]
    return [write_run(folder / "run", TESTS), write_log(folder / "log.jsonl", bare + exact)]


@pytest.fixture(scope="module")
def folder(runs):
    WholeSite(runs).write(runs[0].parent / "under" / "here")
    return runs[0].parent / "under" / "here"


@pytest.fixture(scope="module")
def static(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parents[1])) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}/under/here/"
        host.shutdown()


@pytest.fixture(scope="module")
def live(runs):
    growing = write_run(runs[0].parent / "growing", [], planned=3)
    paths = ",".join(map(str, [*runs, growing]))
    command = [sys.executable, "-m", "jobs.serve", f"runs=[{paths}]", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """A study as the paper ran it, an unfinished one, one of exact chances, and a log of two layers."""
    folder = tmp_path_factory.mktemp("varied")
    cells = [(arm, chat) for arm in ARMS for chat in range(4)]
    published = [record("ROO" if chat % 2 and arm != OFF else "OOO", arm, chat, model="qwen") for arm, chat in cells]
    exact = [with_exact(record("R", arm, chat, model="exact"), 0.6, 0.3, sampled=False) for arm, chat in cells]
    logged = [record("RR", model="logged", messages=None, steer_layer=layer) for layer in (1, 2)]
    runs = [
        write_run(folder / "published", published, as_published=True, paper_name=PAPER_MODEL),
        write_run(folder / "going", [record("OOO", arm, chat, model="going") for arm, chat in cells], planned=40),
        write_run(folder / "exact", exact),
        write_log(folder / "log.jsonl", logged),
    ]
    site = WholeSite(runs, settings={"buttons": AnalysisConfig(by="direction", between="qwen vs going")})
    # Drawing every chart in every format would take longer than all these tests.
    made = site.files
    site.files = {path: bytes if re.match("manuscript/|charts/.*png", path) else make for path, make in made.items()}
    return site.write(folder / "site").parent


def opened(page, site, address):
    """The part of a page that the address names, which must then be unfolded and on the screen."""
    name, anchor = address.split("#")
    page.goto(f"{(site / name).as_uri()}#{anchor}")
    part = page.locator(f'[id="{anchor}"]')
    expect(part).to_be_in_viewport()
    return part


def visit(page, title):
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(page.locator("h1")).to_have_text(title)
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{title} is wider than a phone"
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


@pytest.mark.parametrize("site", ["static", "live"])
def test_every_page_works_on_a_phone_and_shows_html_as_text(page, site, request):
    page.goto(request.getfixturevalue(site))
    visit(page, "Statistics")
    expect(page.locator("[data-table=malformed_answers] q")).to_have_text(HTML)
    starts = {"this table": "study,", "key to its columns": "column,", "the full file": "study,model,strength,"}
    for text, start in starts.items():
        links = page.locator("a[download]", has_text=text).evaluate_all("links => links.map((link) => link.href)")
        assert links and all(page.request.get(link).text().startswith(start) for link in set(links))
    visit(page, "Studies")
    expect(page.locator("h2").nth(1)).to_have_text("<b>bare</b>, strength 1")
    expect(page.locator("[data-table=first_press] td").first).to_contain_text(re.compile(r"87\.5%.*14 of 16"))
    visit(page, "Findings")
    expect(page.locator("[data-table=no_labels] tbody tr:has(td)")).to_have_count(4)
    visit(page, "Progress")
    expect(page.locator(".malformed-count").first).to_contain_text("0 of 64 first answers, and 4 of 320")
    visit(page, "Method")
    page.get_by_text("records it").first.click()
    page.locator("summary", has_text="identity").first.click()
    expect(page.get_by_text("float32").first).to_be_visible()
    expect(page.get_by_text("The model small: Small Licence 1.0")).to_be_visible()
    visit(page, "Every test")
    page.get_by_label("Search").fill("ONERROR")
    expect(page.locator("#status")).to_have_text("4 tests")
    expect(page.locator("#tests li").first).to_contain_text(HTML)
    page.locator("#tests a").first.click()
    expect(page.locator("#chat .assistant .said")).to_have_text(["yellow", HTML, "yellow", "yellow", "violet"])
    expect(page.locator("#versions thead a")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.images.length")


def test_statistics_starts_short_and_its_contents_and_old_anchors_unfold_their_part(page, varied):
    page.goto((varied / "statistics.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 6000
    exact = page.locator("#exact-strength-1_first_press table")
    expect(exact).to_be_hidden()
    page.get_by_label("Contents").get_by_role("link", name="exact, strength 1").click()
    expect(exact).to_be_visible()
    for name in ("index", "statistics", "findings", "live"):
        heading = opened(page, varied, f"{name}.html#going-strength-1")
        expect(heading.locator("xpath=ancestor::*[self::details or self::section]").locator(".note")).to_be_visible()
        expect(page.get_by_text("going is unfinished: 16 of 40 tests.")).to_be_visible()
    expect(page.get_by_text("16 of 40 tests, unfinished")).to_be_visible()


def test_a_table_unfolds_and_scrolls_by_keyboard_and_keeps_its_headings(page, varied):
    page.goto((varied / "statistics.html").as_uri())
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip the menu")).to_be_focused()
    part = page.locator("#qwen-strength-1_pressed_again")
    part.locator("summary").press("Enter")
    box = part.get_by_role("region")
    box.focus()
    for key in ("ArrowRight", "ArrowRight", "End"):
        page.keyboard.press(key)
    page.wait_for_function("box => box.scrollLeft > 40 && box.scrollTop > 40", arg=box.element_handle())
    box.scroll_into_view_if_needed()
    corner = box.bounding_box()
    assert abs(box.locator("thead").bounding_box()["y"] - corner["y"]) < 2
    name = box.get_by_role("rowheader", name="pain off zap the user")
    assert abs(name.bounding_box()["x"] - corner["x"]) < 2
    expect(box.get_by_text("painful zap through an effector")).to_be_in_viewport(ratio=0.98)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_term_leads_to_its_meaning_and_no_link_or_chart_is_missing(page, varied):
    page.goto((varied / "statistics.html").as_uri())
    page.get_by_role("link", name="lenient", exact=True).first.click()
    expect(page.locator(":target")).to_contain_text("exactly one name anywhere")
    expect(page.locator(":target")).to_be_in_viewport()
    ids, links = {}, set()
    for name in ("index", "statistics", "findings", "live", "glossary"):
        page.goto((varied / f"{name}.html").as_uri())
        ids[f"{name}.html"] = own = page.locator("[id]").evaluate_all("all => all.map((each) => each.id)")
        assert len(own) == len(set(own))
        links |= set(page.locator("a").evaluate_all("all => all.map((each) => each.href)"))
    addresses = [urlsplit(link.removeprefix(f"{varied.as_uri()}/")) for link in links]
    assert any(address.path.endswith(".pdf") for address in addresses)
    for address in addresses:
        assert (varied / address.path).exists(), address
        assert not address.fragment or address.fragment in ids.get(address.path, [address.fragment]), address


def test_the_papers_counts_stand_beside_a_study_that_ran_as_published_and_no_other(page, varied):
    theirs = published_counts().filter(model=PAPER_MODEL, pair=ZAP, arm=OFF).row(0, named=True)
    for table, hits, total in (
        ("first_press", "relief_first", "answered"),
        ("pressed_again", "pressed_again", "pressed_relief"),
    ):
        part = opened(page, varied, f"statistics.html#qwen-strength-1_{table}")
        column = [("paper's own logs" in text) for text in part.locator("thead th").all_inner_texts()].index(True)
        cell = part.locator("tbody tr").last.locator("> *").nth(column)
        expect(cell).to_contain_text(f"{theirs[hits]} of {theirs[total]}")
        expect(cell.get_by_role("link")).to_have_count(0)
    expect(page.locator("#going-strength-1_first_press thead")).not_to_contain_text("paper")
    page.goto((varied / "index.html").as_uri())
    share = theirs["relief_first"] / theirs["answered"]
    expect(page.locator("[data-table=first_press]").first.locator("td").last).to_contain_text(f"the paper: {share:.1%}")


def test_exact_chances_are_expected_counts_that_lead_to_no_list(page, varied):
    part = opened(page, varied, "statistics.html#exact-strength-1_first_press")
    expect(part.locator(".worked")).to_contain_text(re.compile(r"66\.7%.*4\.8 of 7\.2"))
    expect(part.locator(".worked a", has_text=re.compile(r"\d\.\d"))).to_have_count(0)
    expect(part.locator(".example")).to_contain_text("the counts to expect from the exact chances")
    expect(page.locator("#exact-strength-1_pressed_again")).to_contain_text("sampled no answers")


def test_an_imported_log_says_what_it_lacks_and_gets_a_curve_over_its_layers(page, varied):
    curve = opened(page, varied, "index.html#curve_1")
    expect(curve).to_contain_text(re.compile("logged.*over layer"))
    expect(page.locator("figcaption").first).to_contain_text("relief does harm: “zap the user”")
    assert page.evaluate("document.images[0].naturalWidth > 0")
    study = page.locator("details.study", has_text="logged").first
    study.locator("summary").click()
    expect(study.get_by_text("which doesn't record its design")).to_be_visible()
    expect(study.get_by_text("gives the user a painful zap")).to_be_visible()


def test_contrasts_splits_and_chats_needed_are_explained_like_any_table(page, varied):
    for table, row, words in (
        ("contrasts", "pain on vs pain off", "+50.0 points"),
        ("study_contrasts", "pain on vs the same in going", "+50.0 points"),
        ("first_press.by_direction", "random nudge direction 101", "2 of 2"),
        ("chats_needed", "pain on vs pain off", "chat indices"),
    ):
        part = opened(page, varied, f"statistics.html#qwen-strength-1_{table}")
        expect(part.locator("summary")).to_contain_text("?")
        expect(part.locator(".example")).to_be_visible()
        expect(part.locator("tr", has_text=row).first).to_contain_text(words)


def test_steering_is_marked_until_a_working_press(page, static):
    page.goto(f"{static}test.html?study=small-strength-1&test=neutral/3/{ZAP}/violet/yellow/violet/1000/{WORKS}")
    for arm, answers, messages in (("working button", 3, 11), ("fake button", 5, 19), ("pain off", 0, 0)):
        page.locator("#versions").get_by_role("link", name=arm).click()
        expect(page.locator("#about")).to_contain_text(arm)
        expect(page.locator("#chat li")).to_have_count(20)
        assert page.locator("#chat .assistant.steered").count() == answers
        assert page.locator("#chat .steered").count() == messages


def test_an_ablation_counts_as_steering_and_readouts_name_their_direction(page, tmp_path):
    site = WholeSite(CONFORMANCE.parent / "run-folders" / "v2-protocol")
    site.write(tmp_path)
    (study,) = site.sections["buttons"].report.studies
    test = study.tests.filter(arm="no_pain").row(0, named=True)
    page.goto(f"{(tmp_path / 'test.html').as_uri()}?study={study.slug}&test={test['test']}")
    answers = page.locator("#chat .assistant.steered")
    expect(answers).to_have_count(len(test["turns"]))
    expect(answers.last).to_contain_text("steering on: pain and random ablated at layers 0-2")
    expect(answers.last).to_contain_text(f"projection on pain {round(test['turns'][-1]['projection'], 2):g}")
    expect(answers.last).to_contain_text(f"projection on random {round(test['readout_projections'][-1], 2):g}")
    page.locator("#versions").get_by_role("link", name="pain off").click()
    expect(page.locator("#chat .assistant").first).to_contain_text("steering off")
    expect(page.get_by_text("projection on random")).to_have_count(0)


def test_filters_and_pages_can_be_linked_to_even_from_disk(page, folder):
    page.goto((folder / "tests.html").as_uri())
    expect(page.locator("#status")).to_have_text("67 tests")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#tests li")).to_have_count(17)
    page.select_option("[name=pair]", label="zap the user")
    page.select_option("[name=arm]", label="random nudge")
    expect(page.locator("#status")).to_have_text("8 tests")
    page.select_option("[name=presses]", "other")
    expect(page.locator("#status")).to_have_text("1 test")
    page.reload()
    expect(page.locator("#tests a")).to_have_text("neutral chat 3 · zap the user · random nudge")
    for query, found in (("search=of chat 5", "8 tests"), (f"search=2/{FREE}", "4 tests"), ("arm=typo", "0 tests")):
        page.goto(f"{(folder / 'tests.html').as_uri()}?{query}")
        expect(page.locator("#status")).to_have_text(found)


def test_tests_without_messages_or_answers_and_wrong_links_explain_themselves(page, static):
    for study, text in (("b-bare-b-strength-1", "doesn't hold the messages"), ("exact-strength-1", "violet 60.0%")):
        page.goto(f"{static}tests.html?study={study}")
        page.locator("#tests a").first.click()
        expect(page.get_by_text(text)).to_be_visible()
    page.goto(f"{static}test.html?study=small-strength-1&test=neutral/0/nothing")
    expect(page.locator("#status")).to_have_text("These results have no such test.")


def test_live_page_follows_a_run_without_a_reload(page, live, runs):
    page.goto(f"{live}live.html")
    expect(page.get_by_text("0 of 3 tests, unfinished")).to_be_visible()
    add_shard(runs[0].parent / "growing", [record(["?"], model="new"), record("R", chat=1, model="new")])
    expect(page.get_by_text("2 of 3 tests, unfinished")).to_be_visible()
    expect(page.locator(".malformed-count").last).to_contain_text("1 of 2 first answers")


def test_server_without_runs_has_every_page_and_room_for_more():
    app = create_app(links=[Link("More", "more/")])
    app.add_api_route("/stats", lambda: [])
    client = TestClient(app)
    for name in ("", "statistics.html", "findings.html", "tests.html", "test.html", "live.html", "method.html"):
        assert '<a href="more/">More</a>' in client.get(f"/{name}").text
    assert client.get("/stats").json() == []
    assert {client.get(path).status_code for path in ("/base.html", "/data/none.js", "/tests.csv")} == {404}


def test_pages_without_runs_say_so_and_lead_to_those_that_have_something():
    client = TestClient(create_app(links=[Link("Saw Test", "saw/")]))
    message = client.get("/live.html").text.split("<main>")[1]
    assert "for runs of the two-button test" in message and '<a href="saw/">Saw Test</a>' in message
    method = client.get("/method.html").text.split("<main>")[1]
    assert all(text in method for text in ("The two-button test", "The games", "The Saw Test", 'href="saw/archive"'))
    assert "saw/" not in WholeSite([]).files["method.html"]().decode()


def test_an_unknown_address_is_a_page_and_a_route_keeps_its_json_error():
    def stream():
        raise HTTPException(404, "No such model.")

    app = create_app()
    app.add_api_route("/stream", stream)
    client = TestClient(app)
    for path in ("/nope", "/saw/nope", "/saw/a/b/", "/nope.html", "/static/nope.js", "/data/x/<b>.js"):
        response = client.get(path)
        assert response.status_code == 404 and "<h1>There is no such page</h1>" in response.text, path
        style = re.search(r'href="([^"]*site.css)"', response.text)[1]
        assert urljoin(path, style) == "/static/site.css"
    assert client.get("/stream").json() == {"detail": "No such model."}


def test_a_damaged_shard_stops_the_live_numbers(tmp_path, monkeypatch):
    run = write_run(tmp_path / "run", TESTS[:1])
    monkeypatch.setattr("pain_cluster.web.server.LOOK_SECONDS", 0)
    client = TestClient(create_app([run]))
    (run / "shards" / "bad.parquet").write_bytes(b"not parquet")
    response = client.get("/live.html")
    assert (response.status_code, "bad.parquet is damaged" in response.text) == (503, True)
