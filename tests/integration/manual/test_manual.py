"""Every command and every block of Python in README.md and docs/, page by page, in order, in an empty folder.

Commands are run as written, through their entry points. To keep that quick:

- The demonstration models' names lead to tiny models of the same depth (`manual_models.py`).
- Counts of chats, seeds, samples and epochs are lowered to 1 or 2 (`MOST` in `manual_commands.py`).
- Ray's work is done in this process, the reference engine stands in for vLLM, the start-up check is left out, and a
  server is asked for its pages without a socket. Other tests cover all four. Nothing may open a connection.

A command that needs what isn't here (`what_it_needs`) is a dry run. If it has none, or if it reads what such a command
would have written, its settings are composed and checked. `manual_reader.py` lists the lines that are passed over, and
the files that pages take the reader to have. A block of data is saved if the paragraph before it names its file.
Anything else fails. `pytest -rP` shows how each command was run.
"""

import pytest
from manual_commands import in_this_process
from manual_models import tiny_hub
from manual_pages import PAGES, blocks_in
from manual_reader import Reader

from pain_cluster import Refusal


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with tiny_hub(tmp_path_factory.mktemp("hub")), in_this_process(tmp_path_factory.mktemp("home")):
        yield tmp_path_factory.mktemp("shared")


@pytest.fixture
def reader(shared, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Reader(shared, capfd)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_in(page.read_text())], ids=lambda page: page.name)
def test_the_page_can_be_followed(page, reader):
    reader.follow(page.name, page.read_text())
    print(*(f"{how}: {line}" for line, how in reader.record), sep="\n")


@pytest.mark.parametrize(
    ("language", "text", "fault"),
    [
        ("sh", "python -m jobs.launch grid.chat=1", "grid.chat is not a setting"),
        ("sh", "python -m jobs.launch model.layer=32", "model.layer"),
        ("sh", "python -m jobs.launch model=qwen7b 'grid.arms=[pian_off]'", "pian_off"),
        ("sh", "python -m jobs.report 'runs=[outputs/never-made]' to=outputs/site", "never-made"),
        ("sh", "python -m jobs.lunch", "jobs.lunch"),
        ("sh", "make results", "No rule says"),
        ("zsh", "python -m jobs.launch", "No rule says"),
        ("", "python -m jobs.launch", "Mark a block"),
        ("console", "$ python -m jobs.launch dry_run=true\nError: a message of the past", "no mistake found"),
        ("python", "import pain_cluster\npain_cluster.load('outputs/never-made')", "never-made"),
    ],
)
def test_a_mistake_in_a_page_is_found(language, text, fault, reader):
    with pytest.raises((AssertionError, ImportError, Refusal), match=fault):
        reader.follow("a page", f"```{language}\n{text}\n```\n")
