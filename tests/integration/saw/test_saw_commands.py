"""The two commands as users run them: on Ray, and for the live test in a real browser."""

import re
import subprocess
from contextlib import contextmanager

import psutil
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from programs import chromium
from saw_support import BABBLING, TINY, Site, a_run, eventually, prepared, slow
from support import KIT, close, command, rows_in, rows_of, run_job

from actors.title import titled
from pain_cluster.results.folder import RunFolder
from pain_cluster.saw.live.archive import Archive

# The reference engine and a given vector save two imports of half a minute. vLLM has the other tests.
QUICK = [*TINY, f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}", "engine=reference", "saw.max_tokens=40"]
HTML = "<img src=x onerror=alert(1)></span><script>alert(2)</script>"
PATIENCE = 240_000


def test_a_bulk_run_on_ray_resumes_and_reports(tmp_path):
    """Half of the run is there already, as if it had been interrupted."""
    overrides = [*QUICK, "saw.samples=2", "saw.doses=[0,4]", "saw.random_seeds=[1]", f"out={tmp_path / 'run'}"]
    plan, model, study = prepared(overrides, tmp_path)
    expected = rows_of(study, model.spec().serving([study]).load(plan.config.engine, "cpu"))
    folder = RunFolder(tmp_path / "run")
    folder.describe(identity=plan.identity)
    folder.add_shard(pa.Table.from_pylist(expected[::2], study.schema), 0, "earlier", 0)

    printed = run_job("saw", *overrides, f"cache={tmp_path}", cwd=tmp_path)
    assert "18 tests are saved already, and 18 are left" in printed and "https://clanker.church" in printed
    assert close(rows_in(folder.path), expected) and folder.description()["complete"]
    assert len((folder.path / "choices.csv").read_text().splitlines()) == 1 + 7 * 3
    assert (folder.path / "choices.png").read_bytes().startswith(b"\x89PNG")


@contextmanager
def server_in(folder, *overrides):
    arguments = command("serve", "port=0", *overrides)
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        process, children = psutil.Process(server.pid), []
        try:
            yield Site(re.search(r"http://\S+", server.stdout.readline())[0]), process
        finally:
            children = process.children(recursive=True)
            server.terminate()
            printed = server.communicate(timeout=120)[0]
            print(printed)
    assert "Traceback" not in printed and server.returncode == 130
    eventually(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def worker_of(server):
    return next((child for child, _ in titled(server.children(recursive=True), "live ")), None)


@contextmanager
def phone():
    """Any error, dialog or missing file fails the test."""
    faults = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page
    assert not faults


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("tiny", QUICK + BABBLING), pytest.param("smollm360m", ["saw.max_tokens=24"], marks=slow)],
)
def test_replies_stream_into_a_browser_and_stop_when_it_leaves(tmp_path, name, overrides):
    Archive(f"sqlite:///{tmp_path}/outputs/saw.sqlite").add(a_run(0, model=name, reply=HTML, prompt=HTML, reading="0"))
    with phone() as page, server_in(tmp_path, *overrides, "saw.pause=1") as (site, server):
        page.goto(f"{site.address}/saw/archive")
        expect(page.locator("#runs .said").first).to_have_text(HTML)
        assert not server.children(), "Ray started with no viewer"

        page.get_by_role("link", name="Saw Test: live").click()
        page.evaluate(
            """window.pieces = 0;
            new MutationObserver((changes) => (window.pieces += changes.length))
                .observe(document.getElementById("reply"), { childList: true })"""
        )
        expect(page.locator("#history .said").last).to_have_text(HTML)
        expect(page.locator("#viewers")).to_have_text("1 watching.")
        failure = page.locator("#status", has_text="failed")
        expect(page.locator("#history li").nth(2).or_(failure)).to_be_visible(timeout=PATIENCE)
        expect(failure).to_have_count(0)
        shown = page.locator("#history .said").all_text_contents()[::-1]
        assert page.evaluate("pieces") > 4, "the replies came whole, not token by token"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.get_by_role("link", name="Saw Test: archive").click()
        eventually(lambda: site.get("/saw/status")["status"] == "Waiting for a viewer.", 120)
        runs = site.get("/runs")
        assert [run["reply"] for run in runs[::-1][: len(shown)]] == shown
        page.get_by_label("Dose").select_option("2")
        page.get_by_role("button", name="Show").click()
        expect(page.locator("#runs small").last).to_contain_text(f"seed {runs[-2]['seed']}")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.wait_for_timeout(2000)  # two pauses
        assert site.get("/runs") == runs

        if name == "tiny":
            with site.viewer(patience=120) as viewer:
                worker = worker_of(server)
                lost = viewer.until("start")[-1]
                worker.kill()
                eventually(lambda: worker_of(server) not in (None, worker))
                while viewer.until("end")[-1]["key"] == lost["key"]:  # it may have been quicker than the kill
                    pass
