"""Chromium opens the pages of `jobs.generate` and `jobs.probe` from their folders."""

import polars as pl
import pytest
from programs import chromium
from text_runs import MARKUP, run_here, write_lines

TEXTS = [f"痛 {MARKUP}", "A calm sea. 👩‍🔬"]
SHOWN = [text.replace("\x1b", "\\x1b") for text in TEXTS]


def test_both_pages(tmp_path_factory):
    first, second = (tmp_path_factory.mktemp("pages") for _ in range(2))
    file = write_lines(first / "texts.jsonl", [{"text": text, MARKUP: text} for text in TEXTS])
    replies = run_here("generate", first, f"prompts={file}", "strengths=[2,-1]", "max_tokens=3")
    read = run_here("probe", second, f"texts={file}", "directions=[pain,calm]", "layers=all", "by=token")
    faults = []
    with chromium() as browser, browser.new_page(viewport={"width": 375, "height": 700}) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))

        page.goto((replies / "index.html").as_uri())
        assert page.locator(".asked .said").all_text_contents() == SHOWN and not page.locator("img").count()
        assert page.locator("thead").first.locator("th").all_text_contents()[1:] == [
            f"strength {s}" for s in (-1, 0, 2)
        ]
        said = pl.read_parquet(replies / "results.parquet").sort("number", "strength")["reply"]
        for shown, reply in zip(page.locator("td .said").all_text_contents(), said, strict=True):
            assert shown == reply or not reply.isprintable()
        assert page.evaluate("document.documentElement.scrollWidth") == 375

        page.goto((read / "index.html").as_uri())
        assert page.locator(".tokens").all_text_contents() == SHOWN
        assert page.locator("img").evaluate("image => image.naturalWidth") > 0
        page.select_option("#direction", "calm")
        page.select_option("#layer", "3")
        table = pl.read_parquet(read / "projections.parquet").filter(direction="calm", layer=3).with_row_index()
        ranked, tokens = table.filter("pooled", pl.col("piece") != "").sort("projection"), page.locator(".tokens span")
        for row, colour in ((0, "86, 180, 233"), (-1, "230, 129, 40")):
            token = tokens.nth(ranked["index"][row])
            assert colour in token.evaluate("token => getComputedStyle(token).backgroundColor")
            token.hover()
            number = float(page.locator("output").text_content().rpartition(": ")[2])
            assert number == pytest.approx(ranked["projection"][row], rel=1e-3)
        assert not tokens.first.get_attribute("style")
        page.check("#every")
        assert "background-color" in tokens.first.get_attribute("style")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not faults
