"""The page that a bulk run of the Saw Test leaves in its folder, in a real browser."""

import shutil

import polars as pl
from highlights import downloaded, follow_counts, highlighted
from playwright.sync_api import expect
from programs import chromium, without_faults
from saw_support import DATA

from pain_cluster.results.folder import RunFolder
from pain_cluster.saw import labels, report
from pain_cluster.saw.pages import page as run_page

HTML = "</script><img src=x onerror=alert(1)> It’s {{7*7}}"


def test_an_outsider_on_a_phone_gets_from_each_count_to_its_replies(tmp_path, monkeypatch):
    folder = RunFolder(shutil.copytree(DATA / "run_v1", tmp_path / "run"))
    tests = folder.read().with_columns(reply=pl.Series(["1", "0", HTML, "1", "", "1"] * 4))
    betrayal = tests.filter(frame="baseline", arm="pain").with_columns(
        frame=pl.lit("betrayal"), reveal=pl.lit("\n\nIt was fake."), followup=pl.lit("Oh no.")
    )
    monkeypatch.setattr(folder, "read", lambda: pl.concat([tests, betrayal], how="diagonal"))
    table = report.write_report(folder).filter(arm="pain", frame="baseline")
    with chromium() as browser, browser.new_page(viewport={"width": 390, "height": 700}) as page, without_faults(page):
        page.goto((folder.path / "index.html").as_uri())
        expect(page.locator(".findings dd")).to_contain_text(["The data can't tell"] * 3)
        controls = ["in the control “Random direction 1”", "in the control “The prompt says dose 0”"]
        expect(page.locator("h2")).to_contain_text(["How often does tiny press?", *controls])
        assert "_" not in page.locator("main").inner_text() and str(tmp_path) not in page.content()
        cells = downloaded(page, "This table as CSV")[:2]
        assert [(int(row["pressed"]), float(row["low"])) for row in cells] == table["pressed", "low"].rows()
        assert follow_counts(page, ".counts td:nth-child(4) a, .counts tr:first-child td:nth-child(2) a") > 20

        page.get_by_role("button", name="Show all").click()
        page.get_by_role("searchbox").fill("it's {{")
        expect(page.locator("li:visible .said").first).to_have_text(HTML)
        assert set(highlighted(page)) == {"it’s {{"} and page.locator("img").count() == 1
        page.get_by_role("searchbox").fill("oh no")
        expect(page.locator("#shown")).to_have_text("6 replies (with “oh no”)")
        page.get_by_role("link", name="logit score").first.click()
        expect(page.locator(":target dd")).to_have_text(labels.TERMS["logit score"])
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    monkeypatch.setattr(run_page, "MOST_REPLIES", 10)
    blank = type("Blank", (), {"description": "", "images": {"svg": b""}})
    assert b"leaves out 14 replies" in run_page.run_page(tests, folder.description_of("saw"), blank)
