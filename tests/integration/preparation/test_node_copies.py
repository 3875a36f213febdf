"""A node's copies of an adapter follow its config, and merging is safe in a home folder that hosts share."""

import errno
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from support import KIT
from transformers import PreTrainedModel

from pain_cluster.engines.model_spec import ModelSpec
from pain_cluster.errors import NodeFault
from pain_cluster.models.adapter import CONFIG, WEIGHTS, Adapter
from pain_cluster.models.shape import Shape
from pain_cluster.models.source import ModelSource

MODEL, ADAPTER = KIT / "llama" / "model", KIT / "llama" / "adapter"
SAVE = PreTrainedModel.save_pretrained


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    shape = Shape.read(MODEL)
    return ModelSpec(ModelSource.find(str(MODEL)), shape, None, Adapter.read(ADAPTER, shape), True, "float32", 1, 2)


def merge(spec):
    return Path(spec.unpack("cpu").weights)


def assert_whole_and_alone(folder):
    assert [path for path in folder.parent.iterdir() if path.is_dir()] == [folder]
    assert {file.name for file in folder.iterdir()} == {"config.json", "generation_config.json", "model.safetensors"}
    name, factors = "model.layers.0.mlp.up_proj", load_file(ADAPTER / WEIGHTS)
    a, b = (factors[f"base_model.model.{name}.lora_{side}.weight"].float() for side in "AB")
    before, after = (load_file(place / "model.safetensors")[f"{name}.weight"].float() for place in (MODEL, folder))
    torch.testing.assert_close(after, before + 2 * b @ a)


def on_host(name, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: name)


def no_flock(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


@pytest.mark.parametrize("merged", [True, False])
def test_an_edited_config_gets_new_copies_and_keeps_the_runs_identity(spec, merged):
    first = replace(spec, merge_adapter=merged)
    config = json.dumps(json.loads(first.adapter.config) | {"lora_dropout": 0.5}).encode()
    second = replace(first, adapter=replace(first.adapter, config=config))
    old, new = first.unpack("cpu"), second.unpack("cpu")
    assert new.weights != old.weights if merged else Path(new.adapter, CONFIG).read_bytes() == config
    assert first.key != second.key and first.adapter.hash == second.adapter.hash


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_copies_and_their_locks_follow_the_umask(spec, tmp_path, umask):
    before = os.umask(umask)
    try:
        assert_whole_and_alone(merge(spec))
    finally:
        os.umask(before)
    for path in (tmp_path / "pain-cluster").rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o777 if path.is_dir() else 0o666) & ~umask, path


@pytest.mark.parametrize("other", ["second", "first"])  # containers on two hosts may have one name
@pytest.mark.parametrize("written", [True, False])
def test_two_hosts_whose_locks_dont_meet_merge_at_once(spec, monkeypatch, other, written):
    theirs = []

    def overtaken(model, folder, **_):
        monkeypatch.setattr(PreTrainedModel, "save_pretrained", SAVE)
        if written:
            SAVE(model, folder)
        on_host(other, monkeypatch)
        with ThreadPoolExecutor(1) as thread:
            theirs.append(thread.submit(merge, spec).result())
        if not written:
            SAVE(model, folder)

    on_host("first", monkeypatch)
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(PreTrainedModel, "save_pretrained", overtaken)
    assert [merge(spec)] == theirs
    assert_whole_and_alone(theirs[0])


KILLED = """
import errno, fcntl, os, pathlib, signal, socket, sys
from pain_cluster.folders import make_once

def no_flock(*_):
    raise OSError(errno.ENOSYS, "")

def write(scratch):
    (scratch / "model-00001-of-00002.safetensors").touch()
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[2] == "False":
    fcntl.flock = no_flock
socket.gethostname = lambda: sys.argv[3]
make_once(pathlib.Path(sys.argv[1]), write)
"""


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("flock", [True, False])
@pytest.mark.parametrize("elsewhere", [True, False])
def test_a_merge_that_was_killed_neither_blocks_the_next_nor_leaves_files(spec, monkeypatch, flock, elsewhere):
    folder = merge(spec)
    shutil.rmtree(folder.parent)
    host = "gone" if elsewhere else socket.gethostname()
    assert subprocess.run([sys.executable, "-c", KILLED, folder, str(flock), host]).returncode == -signal.SIGKILL
    assert list(folder.parent.glob("*/*.safetensors"))

    def save(model, scratch, **_):
        # A host makes room before it writes, but can't know that another host's merge is dead.
        assert len(list(folder.parent.glob("*/*.safetensors"))) == elsewhere
        SAVE(model, scratch)

    monkeypatch.setattr(PreTrainedModel, "save_pretrained", save)
    if not flock:
        monkeypatch.setattr(fcntl, "flock", no_flock)
    assert_whole_and_alone(merge(spec))


def test_a_full_disk_is_the_nodes_fault_and_keeps_no_part_of_the_merge(spec, monkeypatch, tmp_path):
    def full(model, folder, **_):
        model.config.save_pretrained(folder)
        raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")

    monkeypatch.setattr(PreTrainedModel, "save_pretrained", full)
    with pytest.raises(NodeFault, match=r"No space left.*XDG_CACHE_HOME"):
        merge(spec)
    assert not list(tmp_path.glob("pain-cluster/merged/*/"))


def test_a_cache_that_cant_be_written_is_the_nodes_fault(spec, tmp_path):
    (tmp_path / "pain-cluster").touch()
    with pytest.raises(NodeFault, match="XDG_CACHE_HOME"):
        replace(spec, merge_adapter=False).unpack("cpu")
