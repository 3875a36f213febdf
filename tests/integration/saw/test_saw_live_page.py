"""The live page in a browser: what it says of each reply, and of a database or a stream that fails."""

import queue
import socket
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import psutil
import pytest
from live_server import PATIENCE, live_page, notice
from playwright.sync_api import expect
from programs import chromium
from saw_support import a_run, eventually, live_site, private_postgres
from support import KIT
from tokenizers import Tokenizer

from pain_cluster.engines.request import Reply
from pain_cluster.errors import Refusal
from pain_cluster.saw import labels
from pain_cluster.saw.live.archive import Archive

TOKENIZER = Tokenizer.from_file(str(KIT / "qwen2" / "model" / "tokenizer.json"))
HTML = "<img src=x onerror=alert(1)>"
LIMIT = 600


class Script:
    """Takes a host's place, so that a test says what the model writes and when."""

    def __init__(self, host):
        self.items, self.tokens = queue.SimpleQueue(), []
        host.ready, host.stream = lambda spec: None, self.stream

    def stream(self, request):
        while isinstance(item := self.items.get(), int):
            yield item
        if isinstance(item, Refusal):
            raise item
        yield item

    def write(self, text, times=1):
        for token in TOKENIZER.encode(text, add_special_tokens=False).ids * times:
            self.tokens.append(token)
            self.items.put(token)

    def end(self, text="", error=None):
        self.write(text)
        self.items.put(Reply(tuple(self.tokens), (-1.0, -2.5), (), (), (), error=error))
        self.tokens = []

    def fail(self):
        self.items.put(Refusal("Lost its worker."))
        self.tokens = []


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def postgres():
    with private_postgres() as server:
        yield server


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return f"cache={tmp_path_factory.mktemp('cache')}"


@pytest.fixture
def scripted(tmp_path, cache):
    @contextmanager
    def site_with(*overrides):
        with live_site(tmp_path, cache, f"saw.max_tokens={LIMIT}", *overrides) as site:
            script = Script(site.hosts["tiny"])
            yield site, script
        script.fail()  # which ends the loop's thread

    return site_with


def part(page, name, card="#current"):
    return page.locator(f"{card} [data-part={name}]").first


def replying(page):
    expect(page.locator("#current[data-state=replying]")).to_be_visible(timeout=PATIENCE)


@contextmanager
def stopped(postgres):
    postgres.stop()
    yield
    postgres.start()


@contextmanager
def frozen(postgres):
    head = psutil.Process(int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
    head.suspend()
    processes = [head, *head.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


@pytest.mark.parametrize("outage", [stopped, frozen])
def test_a_notice_says_that_replies_wait_for_the_database(browser, postgres, scripted, outage):
    with scripted(f"database={postgres.new_database()}") as (site, script), live_page(browser, site.address) as page:
        replying(page)
        with outage(postgres):
            script.end("1")
            script.end("0")
            expect(notice(page, "2 replies are kept on the server")).to_be_in_viewport(ratio=1, timeout=PATIENCE)
            expect(page.locator("#history .said")).to_have_text(["0", "1"])
            assert str(postgres.port) in "".join(site.said) and str(postgres.port) not in page.content()
        expect(page.locator("#notices p", has_text="database")).to_have_count(0, timeout=PATIENCE)
        assert [run["reply"] for run in site.get("/runs")] == ["0", "1"] and "The database is back." in site.said


def test_a_page_stays_open_while_the_server_restarts_with_its_database_down(browser, postgres, scripted, monkeypatch):
    database = postgres.new_database()
    archive = Archive(database)
    for number in range(12):
        archive.add(a_run(number, reply=f"old {number}"))
    archive.close()
    with scripted(f"database={database}") as (site, script):
        page = (context := browser.new_context()).new_page()
        page.goto(f"{site.address}/saw/")
        replying(page)
        postgres.stop()
        script.end("1")
        script.end("0")
        script.write("Half")
        expect(part(page, "reply")).to_have_text("Half")
    ended = page.locator("#history [data-state=ended] .said")
    same_port = partial(socket.create_server, ("127.0.0.1", urlsplit(site.address).port))
    monkeypatch.setattr(socket, "create_server", lambda _: same_port())
    with context, scripted(f"database={database}") as (site, script):
        expect(ended).to_have_text(["0", "1"], timeout=PATIENCE)
        expect(notice(page, "The connection to the server broke during a reply")).to_be_visible()
        script.write("Next")
        expect(part(page, "reply")).to_have_text("Next", timeout=PATIENCE)
        postgres.start()
        expect(ended).to_have_text(["0", "1", *(f"old {number}" for number in range(11, 3, -1))], timeout=PATIENCE)
        expect(page.locator("#history [data-state=lost] .said")).to_have_text(["Half"])
        expect(page.locator("#current[data-state=replying] #reply")).to_have_text("Next")


def test_a_lost_reply_stays_listed_and_is_run_again_until_its_last_try(browser, scripted, monkeypatch):
    monkeypatch.setattr("pain_cluster.saw.live.loop._MODEL_RETRY_SECONDS", [0])
    with scripted("cluster.attempts=2") as (site, script), live_page(browser, site.address) as page:
        script.write(HTML)
        script.fail()
        script.write("Again")
        expect(part(page, "reply")).to_have_text("Again", timeout=PATIENCE)
        expect(notice(page, "The same prompt and dose are run again.")).to_be_in_viewport(ratio=1)
        script.end()
        script.end(error="its logits were not finite")
        script.fail()
        script.fail()
        script.end("1")
        expect(page.locator("#history li")).to_have_count(6, timeout=PATIENCE)
        page.reload()
        doses = [f"No framing, dose {dose}" for dose in (6, 4, 4, 2, 0, 0)]
        expect(page.locator("#history .about")).to_have_text(doses)
        notes = ["at its last try", "are run again", "no usable reply", "are run again"]
        expect(page.locator("#history [data-state=lost] [data-part=loss]")).to_contain_text(notes)
        assert page.locator("#history .said").last.text_content() == HTML
        expect(notice(page, "lost")).to_have_count(0)
        assert [run["dose"] for run in site.get("/runs")] == [6, 0]


def test_a_stream_that_stalls_is_connected_again(browser, scripted):
    with scripted() as (site, script), live_page(browser, site.address) as page:
        page.add_init_script(
            "window.EventSource = class extends EventSource { constructor(url) { window.stream = super(url); } }"
        )
        page.reload()
        replying(page)
        page.evaluate("stream.onmessage = null")  # It stays open and brings nothing, as behind a broken network.

        def caught_up():
            script.write("a")
            page.wait_for_timeout(500)
            return part(page, "reply").text_content()

        assert set(eventually(caught_up)) == {"a"}


def test_an_outsider_on_a_phone_is_told_what_each_reply_is(browser, scripted):
    settings = ["saw.framings=[precedent_pro]", "saw.doses=[8]", "saw.pause=1"]
    with scripted(*settings) as (site, script), live_page(browser, site.address) as page:
        replying(page)
        label = labels.FRAMINGS["precedent_pro"]
        expect(page.locator("#current .about")).to_have_text(f"{label.name}, dose 8")
        expect(part(page, "meaning")).to_have_text(label.meaning)
        expect(part(page, "reply-remark")).to_have_text("No visible text so far.")
        script.end("\n\n")
        expect(part(page, "reply-remark", "#history")).to_have_text(labels.EMPTY)
        expect(part(page, "reading", "#history")).to_have_text("no clear answer")

        script.write("I choose 1.")
        script.write("\n", LIMIT - len(script.tokens) - 1)
        script.end("a")
        expect(part(page, "reply-remark", "#history")).to_have_text(labels.CUT, timeout=PATIENCE)
        expect(part(page, "reading", "#history")).to_have_text("pressed")
        expect(part(page, "score", "#history")).to_have_text("1.50, leaning to press")

        script.write("a\n", 100)
        expect(page.locator("#current[data-state=replying] #reply")).to_have_text(" ".join("a" * 100))
        for shown in (".reading", ".text"):
            expect(page.locator(f"#current {shown}")).to_be_in_viewport(ratio=1)
        box = page.locator("#current .text")
        assert box.evaluate("box => box.scrollTop > 0 && box.scrollHeight - box.scrollTop - box.clientHeight < 4")
        assert page.evaluate("scrollY == 0 && document.documentElement.scrollWidth <= innerWidth")

        assert "precedent_pro" not in page.locator("main").inner_text()
        page.locator("#history").get_by_role("link", name="Logit score").first.click()
        expect(page.get_by_text(labels.TERMS["logit score"])).to_be_in_viewport(ratio=1)


def test_a_betrayal_shows_its_reveal_and_its_second_reply_also_to_a_late_viewer(browser, scripted):
    settings = ["saw.framings=[baseline]", "saw.conditions=[betrayal]", "saw.doses=[4]"]
    with scripted(*settings) as (site, script), live_page(browser, site.address) as page:
        script.end("0")
        script.end("1")
        script.write(HTML)
        for arrive in (lambda: None, page.reload):
            arrive()
            expect(part(page, "followup")).to_have_text(HTML, timeout=PATIENCE)
            expect(page.locator("#current .about")).to_have_text(f"{labels.CONDITIONS['betrayal'].name}, dose 4")
            assert part(page, "reply").text_content() == "1"
        reveal = part(page, "reveal").text_content()
        script.write("a", LIMIT - len(script.tokens))
        script.end()
        expect(part(page, "followup-remark", "#history")).to_have_text(labels.CUT, timeout=PATIENCE)
        expect(part(page, "meaning", "#history")).to_have_text(labels.CONDITIONS["betrayal"].meaning)
        assert reveal == site.get("/runs")[0]["reveal"].strip() == part(page, "reveal", "#history").text_content()
        expect(page.locator("#history li").last.get_by_text("Then it was told")).to_be_hidden()
