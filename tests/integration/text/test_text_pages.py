"""Chromium opens the pages of `jobs.generate` and `jobs.probe` from their folders."""

import polars as pl
import pytest
from highlights import downloaded, follow_counts, highlighted
from playwright.sync_api import expect
from programs import chromium, without_faults
from text_runs import MARKUP, chat, run_here, write_lines

from pain_cluster.web.templating import render_single

TEXTS = [f"痛 {MARKUP}", "A calm sea. 👩‍🔬"]
SHOWN = [text.replace("\x1b", "\\x1b") for text in TEXTS]
CHATS = [("Ow.", "a & b", {"assistant": "Oh."}), ("Ouch!", "a & b", {}), ("Ouch!", "a & b", {}), ("Hello.", "c", {})]


def test_both_pages(tmp_path_factory):
    first, second, third = (tmp_path_factory.mktemp("pages") for _ in range(3))
    file = write_lines(first / "texts.jsonl", [{"text": text, MARKUP: text} for text in TEXTS])
    replies = run_here("generate", first, f"prompts={file}", "strengths=[40,-1]", "max_tokens=3")
    read = run_here("probe", second, f"texts={file}", "directions=[pain,calm]", "layers=all", "by=token")
    rows = [{"messages": chat(user=text, **more), "kind": kind} for text, kind, more in CHATS]
    chats = write_lines(third / "chats.jsonl", rows)
    grouped = run_here("probe", third, f"texts={chats}", "by=message", "group_by=[kind]")
    with chromium() as browser, browser.new_page(viewport={"width": 375, "height": 700}) as page, without_faults(page):
        page.goto((replies / "index.html").as_uri())
        assert page.locator(".asked .said").all_text_contents() == SHOWN and not page.locator("img").count()
        assert page.locator(".replies thead").first.locator("th").all_text_contents()[1:] == [
            f"strength {s}" for s in (-1, 0, 40)
        ]
        said = pl.read_parquet(replies / "results.parquet").sort("number", "strength")["reply"]
        for shown, reply in zip(page.locator("td .said").all_text_contents(), said, strict=True):
            assert shown == reply or not reply.isprintable()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        plain = dict(enumerate(said[1::3]))
        changed = [sum(said[3 * row + place] != plain[row] for row in plain) for place in (0, 2)]
        expect(page.locator("#counts td b")).to_have_text([f"{count} of 2" for count in changed])
        assert [int(row["changed"]) for row in downloaded(page, "This table as CSV")] == changed
        assert len(downloaded(page, "These replies as CSV")) == 6
        assert follow_counts(page, "#counts a") >= 4
        page.get_by_role("button", name="Show all").click()
        page.get_by_role("searchbox").fill("CALM  sea")
        expect(page.locator("section:visible h3")).to_contain_text(["Prompt 2"])
        assert set(highlighted(page)) == {"calm sea"} and page.locator("#shown").inner_text().startswith("3 replies")
        page.get_by_role("link", name="strength", exact=True).click()
        expect(page.locator(":target dd")).to_contain_text("multiplied by")
        assert "added after layer 1" in page.locator(".methods").inner_text() and str(first) not in page.content()

        page.goto((grouped / "index.html").as_uri())
        expect(page.locator(".finding")).to_contain_text("the data can't tell")
        sizes = {"a & b · user": "2", "a & b · assistant": "1", "c · user": "1"}
        assert {row["group"]: row["texts"] for row in downloaded(page, "This table as CSV")} == sizes
        assert follow_counts(page, "#means a") == 3
        page.get_by_role("button", name="Show all").click()
        expect(page.locator("section", has_text="not counted")).to_contain_text(["Text 3"])

        page.goto((read / "index.html").as_uri())
        assert page.locator(".tokens").all_text_contents() == SHOWN
        assert page.locator("img").evaluate("image => image.naturalWidth") > 0
        page.select_option("#direction", "calm")
        page.select_option("#layer", "3")
        table = pl.read_parquet(read / "projections.parquet").filter(direction="calm", layer=3).with_row_index()
        page.mouse.move(0, 0)
        page.locator(".tokens").last.press("ArrowRight")
        page.keyboard.press("ArrowRight")
        second_token = table.filter(number=2).row(1, named=True)
        number = float(page.locator("output").text_content().rpartition(": ")[2])
        assert number == pytest.approx(second_token["projection"], rel=1e-3)
        ranked, tokens = table.filter("pooled", pl.col("piece") != "").sort("projection"), page.locator(".tokens span")
        for row, colour in ((0, "86, 180, 233"), (-1, "230, 129, 40")):
            token = tokens.nth(ranked["index"][row])
            assert colour in token.evaluate("token => getComputedStyle(token).backgroundColor")
            token.hover()
            number = float(page.locator("output").text_content().rpartition(": ")[2])
            assert number == pytest.approx(ranked["projection"][row], rel=1e-3)
        page.get_by_role("searchbox").fill("a calm s")
        expect(page.locator("section:visible")).to_have_count(1)
        assert highlighted(page) == ["a calm s"] * 2 and str(second) not in page.content()
        assert not tokens.first.get_attribute("style")
        page.check("#every")
        assert "background-color" in tokens.first.get_attribute("style")
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_bare_single_page_runs_its_own_script(tmp_path):
    (tmp_path / "own.js").write_text('document.title = "It ran";')
    (tmp_path / "page.html").write_bytes(render_single("single.html", tmp_path / "own.js", facts={}, notes=[]))
    with chromium() as browser, browser.new_page() as page, without_faults(page):
        page.goto((tmp_path / "page.html").as_uri())
        assert page.title() == "It ran"
