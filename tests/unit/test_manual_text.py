"""The manual's links lead somewhere, and its commands survive a shell. tests/integration/manual runs them."""

from urllib.parse import unquote, urlsplit

import pytest
from manual_pages import PAGES, Command, anchors_in, blocks_in, changed_by_the_shell, commands_in, links_in

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def broken_links(page):
    broken = []
    for link in links_in(page.read_text()):
        address = urlsplit(link)
        target = page.parent / unquote(address.path) if address.path else page
        if address.scheme:
            continue
        if not target.exists() or (
            address.fragment and unquote(address.fragment) not in anchors_in(target.read_text())
        ):
            broken.append(link)
    return broken


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    assert not broken_links(page)


@each_page
def test_a_shell_leaves_every_setting_as_it_is_written(page):
    assert not [word for block in blocks_in(page.read_text()) for word in changed_by_the_shell(block)]


def test_broken_links_are_found(tmp_path):
    (tmp_path / "b.md").write_text("# The `run.json` file, and more\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["b.md", "b.md#the-runjson-file-and-more", "b.md#twice-1", "#here", "https://example.org/c.md#none"]
    bad = ["c.md", "b.md#comment", "b.md#twice-2", "#twice"]
    rows = "".join(f"| [a link]({link}) |\n" for link in good + bad)
    (tmp_path / "a.md").write_text(f"# Here\n\n| links |\n|---|\n{rows}\n![a picture](none.png) `[code](none.md)`\n")
    assert broken_links(tmp_path / "a.md") == [*bad, "none.png"]


def test_commands_are_found_in_lists_and_across_lines():
    listed, console = blocks_in(
        "1. Type:\n\n   ```sh\n   ./setup && python -m jobs.a 'b=[1, 2]' \\\n     c=[3] out=${d}  # why [not]\n   ```\n"
        "\n```console\n$ python -m jobs.e\nError: no\n```\n"
    )
    assert [command.words for command in commands_in(listed)] == [
        ["./setup"],
        ["python", "-m", "jobs.a", "b=[1, 2]", "c=[3]", "out=${d}"],
    ]
    assert changed_by_the_shell(listed) == ["c=[3]", "out=${d}"]
    assert commands_in(console) == [Command(["python", "-m", "jobs.e"], ["Error: no"])]
