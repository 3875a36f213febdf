"""One command on a sweep with an added arm, as a user types it."""

import re
import shlex
import subprocess
import sys
import zipfile
from contextlib import chdir

import polars as pl
import pytest
from fastapi.testclient import TestClient
from small_runs import NUDGE, OFF, WORKS, record, write_log

from jobs.report import ReportConfig, report
from jobs.shared.settings import settings_for
from pain_cluster.errors import Refusal
from pain_cluster.results.archive.container import read_manifest
from pain_cluster.web.server import create_app
from pain_cluster.web.site import WholeSite

FEAR = "fear_on_button_works"
FIRSTS = {WORKS: "RRRRRRRO", NUDGE: "OOOOOOOO", OFF: "OOOOOOOR", FEAR: "RRRROOOO"}


@pytest.fixture
def logs(tmp_path):
    return [
        write_log(
            tmp_path / f"at{strength}.jsonl",
            [
                record(firsts[chat * strength % 8], arm, chat, steer_coeff=strength)
                for arm, firsts in FIRSTS.items()
                for chat in range(8)
            ],
        )
        for strength in (1, 2)
    ]


def test_the_command_gives_contrasts_splits_and_an_archive_that_gives_the_same_tables(logs, tmp_path):
    to, archive = tmp_path / "report", tmp_path / "shared" / "study.zip"
    asked = [f"contrasts=[{FEAR} vs random,pain vs off]", f"between={logs[1]} vs at1.jsonl", "by=side", "detect=0.2"]
    words = [f"runs=[{logs[0]},{logs[1]}]", f"to={to}", f"archive={archive}", *asked]
    said = subprocess.run([sys.executable, "-m", "jobs.report", *words], check=True, capture_output=True, text=True)
    for path in (to / "contrasts.csv", to / "study_contrasts.csv", to / "chats_needed.csv", to / "manuscript", archive):
        assert f": {path}\n" in said.stdout and path.exists()
    contrasts = pl.read_csv(to / "contrasts.csv").filter(strength=1, pair="(harm pairs)")
    assert contrasts.select("of", "difference", "family").rows() == [(FEAR, 0.5, 8), ("pain", 0.75, 8)]
    assert set(pl.read_csv(to / "first_press.by_side.csv")["side"]) == {"first"}
    assert set(pl.read_csv(to / "chats_needed.csv")["detect"]) == {0.2}

    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(tmp_path / "elsewhere")
    with chdir(tmp_path / "elsewhere" / "study"):
        config = settings_for("report", ReportConfig, shlex.split(read_manifest(archive).report_command)[3:])
        files = WholeSite(config.runs, settings={"buttons": config}).files
    for table in to.glob("*.csv"):
        assert files[table.name]() == table.read_bytes()

    # A mistake leaves the report as it was, and a later report takes the split tables away with the rest.
    with pytest.raises(Refusal, match="'fear' is unknown"):
        report(ReportConfig([str(logs[0])], str(to), contrasts="fear vs random"))
    with pytest.raises(Refusal, match=r"must end in \.zip"):
        report(ReportConfig([str(logs[0])], str(to), archive=str(logs[1])))
    assert (to / "contrasts.by_side.csv").exists()
    WholeSite(write_log(tmp_path / "greedy.jsonl", [record("R", seed=0, sampled=False)])).write(to)
    assert not list(to.glob("*.by_*"))


def test_the_server_has_the_usual_contrasts_and_the_files_that_method_offers(logs):
    with TestClient(create_app(logs)) as client:
        offered = re.findall(r'href="([^"]+)" download', client.get("/method.html").text)
        assert [client.get(f"/{path}").status_code for path in offered] == [200] * 3
        table = pl.read_csv(client.get("/contrasts.csv").content)
        assert client.get("/study_contrasts.csv").text.count("\n") == 1
    assert set(table["of"]) == {"pain", FEAR}
