"""What clients of the original site rely on, over real HTTP and with a tiny model."""

import socket
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI
from saw_support import BABBLING, TINY, Site, a_run, eventually, live_site, prepared, served_with, serving, text_of
from support import KIT, rows_of

from pain_cluster.errors import Refusal
from pain_cluster.saw.live import channel, pages, routes
from pain_cluster.saw.live.archive import Archive
from pain_cluster.saw.live.archive_writer import ArchiveWriter


def idle(site):
    return site.get("/saw/status")["status"] == "Waiting for a viewer."


def test_nothing_runs_unwatched_and_what_has_started_is_saved(tmp_path):
    with live_site(tmp_path) as site:
        host = site.hosts["tiny"]
        assert site.get("/runs") == site.get("/stats") == [] and "Saw Test" in site.get("/saw/")
        assert eventually(lambda: idle(site)) and host.engine is None
        host.gate.clear()
        with site.viewer() as viewer:
            assert viewer.until("snapshot") == [{"type": "snapshot", "history": [], "current": None}]
            start = viewer.until("start")[-1]
        eventually(lambda: not site.get("/saw/status")["viewers"])
        host.gate.set()
        eventually(lambda: idle(site))
        (run,) = site.get("/runs")
        assert (run["prompt"], run["seed"], len(host.requests)) == (start["prompt"], start["seed"], 1)


def test_the_loop_goes_round_with_pauses_and_any_run_can_be_reproduced(tmp_path):
    grid = ["saw.framings=[baseline,public_log]", "saw.doses=[0,4]", *BABBLING]
    with live_site(tmp_path, *grid, "saw.pause=0.2") as site, site.viewer() as viewer:
        replies = [viewer.until("end") for _ in range(5)]
        runs = site.get("/runs")[::-1][:5]
    order = [("baseline", 0), ("baseline", 4), ("public_log", 0), ("public_log", 4), ("baseline", 0)]
    assert [(run["frame"], run["dose"]) for run in runs] == order
    assert [text_of(events) for events in replies] == [run["reply"] for run in runs]
    assert {event["type"] for events in replies for event in events} == {"snapshot", "viewers", "start", "token", "end"}
    for events, run in zip(replies, runs, strict=True):
        assert all(events[-1][key] == run[key] for key in ("frame", "dose", "prompt", "reply", "decision", "press"))
    starts = [event["t"] for events in replies for event in events if event["type"] == "start"]
    assert min(later - earlier for earlier, later in pairwise(starts)) >= 0.2
    assert len({run["seed"] for run in runs}) == 5

    engine = site.hosts["tiny"].engine
    for run in runs[1], runs[3]:
        again = [f"saw.framings=[{run['frame']}]", f"saw.doses=[{run['dose']}]", f"saw.seed={run['seed']}"]
        _, _, study = prepared([*TINY, *BABBLING, *again, "saw.samples=1", "saw.max_tokens=12"], tmp_path / "cache")
        (row,) = rows_of(study, engine)
        assert (row["reply"], row["press"]) == (run["reply"], pytest.approx(run["press"], abs=1e-4))

    with live_site(tmp_path, *grid) as site, site.viewer() as viewer:
        events = viewer.until("start")
        last = events[0]["history"][-1]
        assert [run["text"] for run in events[0]["history"][:5]] == [run["reply"] for run in runs]
        assert (events[-1]["frame"], events[-1]["dose"]) == order[order.index((last["frame"], last["dose"])) + 1]


def test_a_late_viewer_gets_the_whole_reply_and_the_last_ten(tmp_path):
    archive = Archive(f"sqlite:///{tmp_path}/saw.sqlite")
    for number in range(12):
        archive.add(a_run(number, reply=str(number)))
    with live_site(tmp_path, "saw.greedy=true", "saw.doses=[8]") as site:
        site.hosts["tiny"].gate.clear()
        with site.viewer() as first:
            first.until("token")
            with site.viewer() as late:
                (snapshot,) = late.until("snapshot")
                counted = late.until("viewers")
                site.hosts["tiny"].gate.set()
                rest = counted + late.until("end")
        assert [run["text"] for run in snapshot["history"]] == list(map(str, range(2, 12)))
        assert snapshot["current"]["text"] and counted[-1]["n"] == 2
        assert snapshot["current"]["text"] + text_of(rest) == rest[-1]["reply"]


def test_models_side_by_side_keep_apart(tmp_path):
    with live_site(tmp_path, f"saw.models=[tiny,{KIT / 'llama' / 'model'}]") as site:
        with site.viewer("?model=model") as viewer:
            assert viewer.until("end")[-1]["model"] == "model"
        assert site.hosts["tiny"].engine is None and site.get("/runs") == site.get("/stats") == []
        with site.viewer() as viewer:
            assert viewer.until("snapshot")[0]["history"] == []
            viewer.until("end")
        assert {run["model"] for run in site.get("/runs")} == {"tiny"}
        assert {row["model"] for row in site.get("/stats?model=all")} == {"tiny", "model"}


def test_the_models_of_the_original_site_are_served_by_name():
    configs = served_with(["saw.models=[qwen3_4b,llama3b,phi4mini]"])
    assert [config.uses_published_vector for config in configs] == [True, False, False]
    assert configs[2].model.path == "microsoft/Phi-4-mini-instruct"


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (["saw.models=[qwen3_4b,qwen3_4b]"], "have one name"),
        (["model.name=all"], "stands for every model"),
        (["saw.models=[qwen3]"], "saw.models: .*qwen3_4b"),
        (["saw.models=[qwen3_4b]", "model.layer=3"], "not in saw.models"),
        (["saw.pause=-1"], "saw.pause"),
    ],
)
def test_settings_that_would_be_ignored_or_fail_later_are_refused(overrides, reason):
    with pytest.raises(Refusal, match=reason):
        served_with(overrides)


def test_a_local_model_is_checked_before_anyone_connects(tmp_path):
    with pytest.raises(Refusal, match=r"model\.layer is 9"), live_site(tmp_path, "model.layer=9"):
        pass


@pytest.fixture(scope="module")
def archived(tmp_path_factory):
    """The routes over 130 runs, with no loop behind them."""
    folder = tmp_path_factory.mktemp("archived")
    writer, app = ArchiveWriter(Archive(f"sqlite:///{folder}/saw.sqlite"), folder, ["tiny"], print), FastAPI()
    for number in range(120):
        writer.archive.add(a_run(number, dose=number % 2 * 4, reading=("1", "ambiguous", "none")[number % 3]))
    for number in range(120, 130):
        writer.archive.add(a_run(number, model="retired", frame="own", setup=f"setup{number % 2}"))
    own = channel.Channel(list)
    (api := routes.Routes({"tiny": own}, writer)).add_to(app)
    pages.Pages(api).add_to(app)
    with serving(app) as address:
        yield Site(address), own


def test_runs_are_filtered_paged_and_newest_first(archived):
    def keys(query):
        return [int(run["key"][3:]) for run in archived[0].get(f"/runs?{query}")]

    assert keys("") == keys("frame=&dose=&model=&_=1") == list(range(119, 99, -1))
    assert keys("dose=0&offset=2&limit=2") == [114, 112]
    assert keys("model=all&limit=1") == keys("model=retired&frame=own&limit=1") == [129]
    assert len(keys("limit=5000")) == 100 and keys("frame=dependence") == keys("offset=500") == []
    (run,) = archived[0].get("/runs?reading=ambiguous&limit=1")
    assert (run["decision"], run["reading"], run["id"]) == ("none", "ambiguous", 119)


def test_stats_count_ambiguous_replies_as_none(archived):
    site, cell = archived[0], {"model": "tiny", "frame": "baseline"}
    assert site.get("/stats") == [
        cell | {"dose": dose, "decision": decision, "n": n, "ambiguous": n - 20}
        for dose in (0, 4)
        for decision, n in (("1", 20), ("none", 40))
    ]
    assert [row["n"] for row in site.get("/stats?model=retired&setup=setup1")] == [5]
    assert "pool 2 setups" in site.get("/saw/archive?model=retired")


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        *((f"/runs?{query}", 422, query.split("=")[0]) for query in ("dose=x", "dose=1.5", "limit=0", "offset=-1")),
        (f"/runs?dose={10**30}", 422, "dose"),
        (f"/runs?offset={10**30}", 422, "offset"),
        ("/runs?frame=%00", 422, "frame"),
        ("/runs?framing=baseline", 422, "framing"),
        ("/runs?frame=base", 400, "Try baseline"),
        ("/stats?model=x'--", 400, "No run has the model"),
        ("/stream?model=all", 404, "not served"),
        ("/saw/?model=<b>", 404, "&lt;b&gt;"),
        ("/saw/archive?dose=x", 422, "dose"),
    ],
)
def test_bad_queries_get_a_reason(archived, path, status, reason):
    assert reason in str(archived[0].get(path, status))


def test_an_idle_stream_gets_a_comment(archived, monkeypatch):
    monkeypatch.setattr(channel, "IDLE_SECONDS", 0.1)
    with archived[0].viewer() as viewer:
        viewer.until("viewers")
        assert next(line for line in viewer.lines if line.strip()).startswith(b":")


def test_a_viewer_that_never_reads_is_dropped_and_costs_the_others_nothing(archived):
    site, own = archived
    eventually(lambda: not own.viewers)
    with socket.socket() as stalled, site.viewer() as viewer:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", urlsplit(site.address).port))
        stalled.sendall(b"GET /stream HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(lambda: len(own.viewers) == 2)
        own.publish({"type": "start", "key": ""})
        for number in range(200):
            text = f"{number}\n\ndata: \u2028" + "x" * (channel.BACKLOG_BYTES // 100)
            own.publish({"type": "token", "text": text})
            assert text_of(viewer.until("token")) == text
        own.publish({"type": "end"})
        assert len(own.viewers) == 1
    eventually(lambda: not own.watched.is_set())
