"""The manuscript folder of a sweep with an added arm, read by the programs that an author would use."""

import re
import subprocess
from itertools import product
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from PIL import Image
from programs import program
from small_runs import NUDGE, WORKS, ZAP, record, write_log, write_run

from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.stats.print_table import PrintRow, PrintTable
from pain_cluster.web.site import WholeSite

ARM = r"50% $x$ & #1_{\input}"
PAIR = "*[a]|<b>~^` é痛"
STUDY = "small-layer-1-strength-1"
CHATS = 8


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Pain presses relief first in 6 of 8 chats, the nudge in none, and the added arm in 2 of 7 with one malformed."""
    folder = tmp_path_factory.mktemp("manuscript")
    firsts = {WORKS: "RRRRRROO", NUDGE: "OOOOOOOO", "mine": "RROOOOO?"}
    design = {"arms": {"mine": {"label": ARM}}, "pairs": {"odd": {"label": PAIR, "relief": "a\nb}", "other": "100%"}}}
    for layer in (1, 2):
        tests = [
            record(firsts[arm][chat] + "ROOO", arm, chat, "odd", 1000 + chat, steer_layer=layer)
            for arm, chat in product(firsts, range(CHATS))
        ]
        write_run(folder / f"layer{layer}", tests, **design)
    asked = AnalysisConfig(contrasts="mine vs random", between=f"{folder / 'layer1'} vs {folder / 'layer2'}")
    WholeSite(folder, settings={"buttons": asked}).write(folder / "report")
    return folder / "report"


def output(name, *arguments, cwd=None):
    done = subprocess.run([program(name), *arguments], cwd=cwd, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def pdflatex(file):
    return output("pdflatex", "-halt-on-error", "-no-shell-escape", file.name, cwd=file.parent)


def assert_outline_fonts(pdf):
    fonts = output("pdffonts", pdf).splitlines()[2:]
    assert fonts and not [font for font in fonts if "Type 3" in font or font.split()[-5] != "yes"]


def markdown_rows(file):
    """The cells as a reader sees them. Anything that Markdown took for markup is missing from them."""
    html = MarkdownIt().enable(["table", "strikethrough"]).render(file.read_text())
    return [[cell.text for cell in row] for row in ElementTree.fromstring(f"<p>{html}</p>").iter("tr")]


def test_the_document_compiles_with_its_citations_and_shows_every_figure_table_and_label(report):
    main = report / "manuscript" / "main.tex"
    pdflatex(main)
    output("bibtex", "main", cwd=main.parent)
    pdflatex(main)
    log = pdflatex(main)
    assert not re.findall(r"Overfull.*|.*undefined.*|.*multiply defined.*|Float too large.*", log)
    assert_outline_fonts(main.with_suffix(".pdf"))
    for file in (*main.parent.glob("figures/*.pdf"), *main.parent.glob("tables/*.tex")):
        assert f"{{{file.relative_to(main.parent)}}}" in main.read_text()
    text = " ".join(output("pdftotext", main.with_suffix(".pdf"), "-").split())
    for words in ("Tagliabue", "First presses of relief and malformed answers by layer", "75.0 (6/8)", "50% $x$ & #1"):
        assert words in text
    assert "*[a]|<b>" in text and "[U+75DB]" in text


def test_figures_are_a_column_wide_and_carry_their_fonts(report):
    figure = report / "manuscript" / "figures" / "curve-layer-small-strength-1-0-odd.pdf"
    assert_outline_fonts(figure)
    assert float(re.search(r"Page size: +(\S+)", output("pdfinfo", figure))[1]) == pytest.approx(84 / 25.4 * 72, 1e-3)
    assert ARM in output("pdftotext", figure, "-")
    svg = ElementTree.parse(figure.with_suffix(".svg")).getroot()
    assert svg.get("width").startswith("238.1") and not svg.findall(".//{*}text") and svg.findall(".//{*}use")
    with Image.open(figure.with_suffix(".png")) as image:
        assert (round(image.info["dpi"][0]), image.width) == (300, 992)


def test_the_tables_have_the_counts_under_the_readers_labels(report):
    tables = report / "manuscript" / "tables"
    headings, cells, malformed = markdown_rows(tables / f"first-press-{STUDY}.md")
    assert (headings, malformed) == (["pair", "pain on", "random nudge", ARM], ["malformed", "0", "0", "1"])
    assert [cell.partition(") [")[0] for cell in cells] == [PAIR, "75.0 (6/8", "0.0 (0/8", "28.6 (2/7"]
    _, contrast = markdown_rows(tables / f"contrasts-{STUDY}.md")
    assert contrast[:5] + contrast[6:] == [
        f"{ARM} vs random nudge",
        PAIR,
        "28.6 (7)",
        "0.0 (8)",
        "+28.6",
        "0.500",
        "1.000",
    ]
    assert [row[4] for row in markdown_rows(tables / f"study-contrasts-{STUDY}.md")[1:]] == ["+0.0"] * 3
    assert markdown_rows(tables / f"pairs-{STUDY}.md")[1] == [PAIR, "a b}", "100%"]


def test_a_wide_and_long_table_is_split_to_fit_and_needs_only_booktabs(tmp_path):
    rows = [PrintRow(f"* row {row}", [["100.0 (1,000/1,000)", f"[{row}x{n}]"] for n in range(9)]) for row in range(30)]
    table = PrintTable("wide", "Wide.", ["pair", *["a heading of many words"] * 9], rows)
    file = tmp_path / "alone.tex"
    file.write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table.latex()}\end{{document}}"
    )
    assert not re.findall("Overfull.*|Float too large.*", pdflatex(file))
    text = output("pdftotext", "-layout", file.with_suffix(".pdf"), "-")
    assert sorted(re.findall(r"\[(\d+x\d)\]", text)) == sorted(f"{row}x{n}" for row in range(30) for n in range(9))
    assert text.count("* row 7") == text.count("row 7") > 1


def test_a_new_report_replaces_the_manuscript_and_spares_what_was_compiled(tmp_path):
    to = tmp_path / "report"
    WholeSite(write_log(tmp_path / "a.jsonl", [record("R", pair=ZAP, model="old")])).write(to)
    (to / "manuscript" / "main.pdf").write_text("mine")
    WholeSite(write_log(tmp_path / "b.jsonl", [record("R", seed=0, sampled=False)])).write(to)
    assert {file.name for file in (to / "manuscript").iterdir()} == {
        "main.pdf",
        "methods.md",
        "methods.tex",
        "references.bib",
    }
