"""What a viewer and the terminal see when the real server, its worker or its Ray is frozen or killed."""

import ipaddress
import os
import re
import signal
from pathlib import Path

import pytest
from live_server import PATIENCE, Server, live_page, notice, until_a_new_reply
from playwright.sync_api import expect
from programs import chromium, program
from ray_nodes import RayNodes
from saw_support import eventually

from actors.title import titled


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """On the embedded Ray, with every address that any of its processes uses traced."""
    folder = tmp_path_factory.mktemp("server")
    trace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", "trace"]
    with Server(folder, prefix=trace) as server:
        yield server


@pytest.fixture
def page(browser, server):
    with live_page(browser, server.site.address) as page:
        eventually(lambda: page.locator("#viewers").inner_text())
        until_a_new_reply(page)
        yield page
        until_a_new_reply(page)
        expect(page.locator("#notices p")).to_have_count(0, timeout=PATIENCE)
    assert "Traceback" not in server.printed


def test_a_frozen_server_is_noticed(server, page):
    half = server.freeze_in_mid_reply(server.process, page)
    try:
        expect(notice(page, "Nothing is arriving from the server")).to_be_in_viewport(ratio=1, timeout=PATIENCE)
        expect(page.locator("#status")).not_to_have_text("Replying.")
        assert page.locator("#reply").text_content() == half
    finally:
        server.process.resume()


def test_a_frozen_worker_is_noticed_and_a_killed_one_leaves_a_note(server, page):
    half = server.freeze_in_mid_reply(worker := server.worker, page)
    expect(notice(page, "Nothing has arrived from the model")).to_be_in_viewport(ratio=1, timeout=PATIENCE)
    expect(page.locator("#status")).to_have_text("Waiting for the model.")
    with server.site.viewer() as viewer:
        lost = viewer.until("snapshot")[0]["current"]
        with server.slow_to_load():
            worker.kill()
            expect(page.locator("#status")).to_contain_text("Starting the model again.", timeout=PATIENCE)
            assert "first time" not in page.locator("main").inner_text()
            page.reload()
            expect(notice(page, "The same prompt and dose are run again.")).to_be_in_viewport(ratio=1)
            assert page.locator("#history [data-state=lost] .said").first.text_content() == half
        again = viewer.until("end")[-1]
    assert (again["prompt"], again["dose"]) == (lost["prompt"], lost["dose"]) and again["key"] != lost["key"]
    assert "tiny: Lost its worker" in server.printed and "Ray is down" not in server.printed


@pytest.mark.parametrize(
    ("name", "cause"), [("raylet", "its raylet died"), ("gcs_server", "its head (the GCS) is gone")]
)
def test_ray_and_the_model_start_again(server, page, name, cause):
    before, victim = server.processes(), server.named(name)
    server.freeze_in_mid_reply(server.worker, page)  # so that it can't end by itself
    said = len(server.printed)
    with server.slow_to_load():
        victim.kill()
        expect(notice(page, f"failed: {cause}.")).to_be_in_viewport(ratio=1, timeout=PATIENCE)
        for shown in (notice(page, "run again"), page.locator("#current .reading"), page.locator("#current .text")):
            expect(shown).to_be_in_viewport(ratio=1)
        assert server.site.get("/runs")
        assert set(before) & set(server.processes()) == {server.process, server.process.parent()}
    until_a_new_reply(page)
    assert re.search(rf"Ray is down: {re.escape(cause)}.*Ray is back.*tiny is live", server.printed[said:], re.DOTALL)


def test_a_killed_server_leaves_nothing_and_never_left_loopback(browser, server):
    with live_page(browser, server.site.address) as page:
        until_a_new_reply(page)
        until_a_new_reply(page)
        home = Path(server.named("raylet").environ()["HOME"])
        half = server.freeze_in_mid_reply(server.worker, page)
        server.process.kill()
        expect(notice(page, "The server can't be reached")).to_be_in_viewport(ratio=1, timeout=PATIENCE)
        assert page.locator("#reply").text_content() == half
    eventually(lambda: not server.processes())
    assert not home.parent.exists()
    trace = (server.folder / "trace").read_text()
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert found
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in found), found


def test_an_existing_cluster_is_joined_again_when_it_is_back(browser, tmp_path):
    with (
        RayNodes(cpus=1) as nodes,
        Server(tmp_path, "cluster=existing", f"cluster.address={nodes.address}", env=nodes.env) as server,
        live_page(browser, server.site.address) as page,
    ):
        until_a_new_reply(page)
        nodes.head.kill()
        expect(notice(page, "failed: it can't be joined.")).to_be_visible(timeout=PATIENCE)
        assert nodes.address in server.printed and nodes.address not in page.content()
        head = nodes._start(1, *(each for each in nodes.head.process.args[5:] if "--num-" not in each))
        until_a_new_reply(page)

        ((worker, _),) = titled(head.processes(), "live ")
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.started.wait(120) == 130 and not server.processes()
        assert "Ray is back." in server.printed and "Traceback" not in server.printed
        eventually(lambda: worker not in head.processes())
