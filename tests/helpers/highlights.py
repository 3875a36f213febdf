"""What the tests of the Saw Test's, the games' and the text commands' pages do in a browser."""

import csv
import re

from playwright.sync_api import expect

_TEXTS = """() => [...CSS.highlights.get("phrase")].map((found) => {
    const range = new Range();
    range.setStart(found.startContainer, found.startOffset);
    range.setEnd(found.endContainer, found.endOffset);
    return range.toString().toLowerCase();
})"""


def highlighted(page):
    """The text of each mark that a search has made, in lower case."""
    return page.evaluate(_TEXTS)


def downloaded(page, name):
    """The rows of the CSV file behind the first link of that name."""
    with page.expect_download() as download:
        page.get_by_role("link", name=name).first.click()
    with download.value.path().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def follow_counts(page, selector):
    """On a page of one file, each of those links must lead to as many items as it says. Gives how many there are."""
    links = page.locator(selector).all()
    for link in links:
        number = link.inner_text().split()[0]
        link.press("Enter")
        expect(page.locator("#list")).to_be_focused()
        expect(page.locator("#shown")).to_have_text(re.compile(rf"^{number} \w+ \("))
        assert page.locator("[data-keys]:not(.unmatched):visible").count() == int(number)
    return len(links)
