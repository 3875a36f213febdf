"""A fault of Hugging Face is waited out, or ends as one node's fault. Part of a model never passes for the whole."""

import errno
import hashlib
import json
import os
import shutil
import sys
import threading
import time
from collections import defaultdict

import pytest
from huggingface_hub import _tree_cache, constants, file_download
from loopback import Handler, serving
from probes import KIT
from safetensors.torch import load_file, save

from pain_cluster.errors import NodeFault, Refusal
from pain_cluster.models.source import ModelSource

NAME, COMMIT = "someone/model", "c0" * 20
INDEX, SHARDS = "model.safetensors.index.json", [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
MODEL = KIT / "llama" / "model"
TENSORS = load_file(MODEL / "model.safetensors")
PLACES = {name: SHARDS[name == "model.norm.weight"] for name in TENSORS}
FILES = {
    "config.json": (MODEL / "config.json").read_bytes(),
    "chat_template.jinja": b"{{ messages }}",
    INDEX: json.dumps({"metadata": {}, "weight_map": PLACES}).encode(),
    **{shard: save({name: TENSORS[name] for name in TENSORS if PLACES[name] == shard}) for shard in SHARDS},
}
PINNED = ModelSource(NAME, COMMIT, is_folder=False)
ALWAYS = 1000


class Hub(Handler):
    """`server.faults` has, for each kind of request, what the next ones get instead of their answer."""

    def do_GET(self):
        kind, body, headers = self.answer()
        self.server.asked.append(kind)
        fault = self.server.faults[kind].pop(0) if self.server.faults[kind] else None
        if fault == "silent":
            self.server.over.wait(20)
            self.server.outwaited.append(kind)
        elif fault == "page":
            self.send(200, b"<html>Sign in to this network</html>")
        elif isinstance(fault, tuple):
            self.send(fault[0], b"", fault[1])
        elif fault != "closed":
            self.send(200, b"" if self.command == "HEAD" else body, headers, cut=fault == "cut")

    do_HEAD = do_GET

    def answer(self):
        files = self.server.files
        if "/tree/" in self.path:
            listing = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0" * 40} for name in files]
            return (
                "listing",
                json.dumps([file | self.server.xet.get(file["path"], {}) for file in listing]).encode(),
                {},
            )
        if "/xet-read-token/" in self.path:
            headers = {"X-Xet-Cas-Url": self.server.url, "X-Xet-Access-Token": "t", "X-Xet-Token-Expiration": 2**32}
            return "token", b"{}", headers
        if self.path.startswith("/api/models/"):
            return "commit", json.dumps({"id": NAME, "sha": COMMIT}).encode(), {}
        name = self.path.rpartition("/")[2]
        if name not in files:
            return "other", b"", {}
        content = files[name]
        headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(content).hexdigest(), "Content-Length": len(content)}
        return self.command if name == SHARDS[1] else "file", content, headers


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Its `waits` are the seconds that would have been slept."""
    state = {"files": dict(FILES), "faults": defaultdict(list), "xet": {}, "waits": [], "outwaited": []}
    with serving(Hub, over=threading.Event(), **state) as server:
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))

        def sleep(seconds, real=time.sleep):  # other tests' threads must still sleep
            ours = sys._getframe(1).f_globals["__name__"].startswith(("huggingface_hub", "pain_cluster.models"))
            (server.waits.append if ours else real)(seconds)

        monkeypatch.setattr(time, "sleep", sleep)
        yield server
        server.over.set()


def content(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def fetch():
    return ModelSource.find(NAME).weights()


def without_listing(folder):
    """As in a cache that transformers filled, or whose list of files another user can't read."""
    shutil.rmtree(folder.parent.parent / "trees")
    _tree_cache._IN_MEMORY_TREE_CACHE.clear()
    return folder


def test_mistrals_second_copy_of_the_weights_is_not_fetched(hub):
    hub.files["consolidated.safetensors"] = b"0" * 1000
    assert content(fetch()) == FILES


REQUESTS = ["commit", "listing", "HEAD", "GET"]
FAULTS = [(503, {}), (429, {}), "closed", "cut", "page"]
CASES = [(kind, fault) for kind in REQUESTS for fault in FAULTS if (kind, fault) != ("HEAD", "cut")]


@pytest.mark.parametrize(("kind", "fault"), CASES, ids=str)
def test_a_fault_that_passes_is_waited_out(hub, kind, fault):
    library_retries = kind != "commit" and fault != "page" and (kind, fault) != ("GET", (503, {}))
    hub.faults[kind] = [fault] * (8 if library_retries else 2)
    assert content(fetch()) == FILES
    assert not hub.faults[kind]


@pytest.mark.parametrize(("kind", "fault"), CASES, ids=str)
def test_a_fault_that_lasts_is_the_nodes(hub, kind, fault):
    hub.faults[kind] = [fault] * ALWAYS
    with pytest.raises(NodeFault, match=r"^Can't fetch someone/model from Hugging Face in 7 tries: .+$"):
        fetch()


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_request_that_gets_no_answer_is_given_up_and_sent_again(hub, kind, monkeypatch):
    for timeout in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setattr(constants, timeout, 0.5)
    hub.faults[kind] = ["silent"]
    assert content(fetch()) == FILES
    assert not hub.faults[kind] and not hub.outwaited


def test_the_waits_grow_and_are_as_long_as_the_hub_asks(hub):
    hub.faults["commit"] = [(503, {})] * 3 + [(429, {"Retry-After": 90}), (429, {"RateLimit": '"api";r=0;t=200'})]
    fetch()
    assert all(least <= wait <= 1.25 * least for wait, least in zip(hub.waits, [1, 2, 4, 90, 200], strict=True))


def test_an_error_from_the_xet_client_is_tried_again_too(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    size = len(FILES[SHARDS[1]])
    hub.xet[SHARDS[1]] = {"xetHash": "a" * 64, "lfs": {"oid": "b" * 64, "size": size, "pointerSize": 1}}
    hub.faults["other"] = [(400, {})] * ALWAYS
    with pytest.raises(NodeFault, match="in 7 tries"):
        fetch()
    assert hub.asked.count("other") >= 7


@pytest.mark.parametrize(
    ("kind", "fault", "error", "message"),
    [
        ("HEAD", (401, {"X-Error-Code": "GatedRepo"}), NodeFault, "is gated"),
        ("listing", (401, {"X-Error-Code": "RepoNotFound"}), NodeFault, "If it is private"),
        ("HEAD", (403, {}), NodeFault, "Check HF_TOKEN"),
        ("commit", (404, {"X-Error-Code": "RevisionNotFound"}), Refusal, "model.revision"),
    ],
)
def test_a_fault_that_no_wait_mends_stops_at_once(hub, kind, fault, error, message):
    hub.faults[kind] = [fault] * ALWAYS
    with pytest.raises(Refusal, match=message) as raised:
        fetch()
    assert raised.type is error and not hub.waits


def test_a_full_disk_is_the_nodes_fault(hub, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(file_download, "http_get", full)
    with pytest.raises(NodeFault, match=r"No space left on device.*HF_HUB_CACHE"):
        PINNED.weights()
    assert not hub.waits


def test_a_model_without_safetensors_is_no_nodes_fault(hub):
    hub.files = {"config.json": FILES["config.json"]}
    with pytest.raises(Refusal, match="has no weights in safetensors files") as raised:
        fetch()
    assert raised.type is Refusal


@pytest.mark.parametrize("lost", [SHARDS[1], "chat_template.jinja"])
def test_a_partly_filled_cache_never_passes_while_the_hub_is_down(hub, lost):
    (without_listing(fetch()) / lost).unlink()
    hub.faults["listing"] = [(503, {})] * ALWAYS
    with pytest.raises(NodeFault, match="503"):
        PINNED.weights()
    hub.faults["listing"] = [(503, {})] * 6  # the Hub returns just after the library has given up
    assert content(PINNED.weights()) == FILES


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("lost", [[SHARDS[1]], [SHARDS[1], INDEX], [*SHARDS, INDEX]])
def test_offline_a_cache_passes_only_if_it_is_whole(hub, monkeypatch, listed, lost):
    folder = fetch() if listed else without_listing(fetch())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.asked.clear()
    assert content(fetch()) == FILES
    for name in lost:
        (folder / name).unlink()
    with pytest.raises(NodeFault, match="all of it"):
        PINNED.weights()
    assert not hub.asked and not hub.waits


def test_a_whole_cache_needs_no_hub(hub):
    fetch()
    hub.faults |= {kind: ["closed"] * ALWAYS for kind in REQUESTS}
    assert content(fetch()) == FILES and not hub.waits


def test_a_node_with_part_of_a_models_folder_or_none(tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    source = ModelSource.find(str(tmp_path))
    (tmp_path / SHARDS[1]).unlink()
    with pytest.raises(NodeFault, match=f"has no {SHARDS[1]}"):
        source.weights()
    with pytest.raises(Refusal, match=f"model.path: .* has no {SHARDS[1]}"):
        ModelSource.find(str(tmp_path))
    shutil.rmtree(tmp_path)
    with pytest.raises(NodeFault, match="Copy the model there"):
        source.weights()


def test_others_can_read_the_models_cache(hub, tmp_path):
    before = os.umask(0o022)
    try:
        fetch()
    finally:
        os.umask(before)
    assert not [path for path in (tmp_path / "hub").rglob("*") if not path.stat().st_mode & 0o004]
