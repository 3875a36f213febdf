"""A download that is wrong, cut short, missing or dangerous must stop the command, and leave nothing behind."""

import os
import tarfile

import pytest
from loopback import archive_of, paper_server
from support import KIT

from pain_cluster.buttons.materials import ButtonMaterials, ButtonMaterialsConfig
from pain_cluster.chat.wording import read_wording
from pain_cluster.errors import Refusal
from pain_cluster.inputs import pins
from pain_cluster.inputs.downloads import PaperSource, fetch_adapter, unpacked
from pain_cluster.inputs.literals import script_literals


@pytest.fixture
def server(tmp_path):
    with paper_server(tmp_path) as server:
        yield server


def paper(server, **changes):
    return ButtonMaterials(ButtonMaterialsConfig("paper", source=PaperSource(**server.source | changes)))


def kept(folder):
    return [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock"]


def test_wording_comes_from_the_script_without_running_it_and_is_fetched_once(server):
    assert paper(server).wording == paper(server).wording == read_wording(KIT / "wording.json")
    assert len(server.asked) == 1


def test_the_real_pins_reject_other_content(server, tmp_path):
    for part in ("chats", "wording", "sentences", "pairs"):
        with pytest.raises(Refusal, match="not the pinned file"):
            getattr(paper(server, hashes=None), part)
    with pytest.raises(Refusal, match="not the pinned file"):
        fetch_adapter("Qwen_2.5_7B_instruct", PaperSource(**server.source | {"hashes": None}))
    assert not kept(tmp_path / "downloads")


@pytest.mark.parametrize("part", ["chats", "probe"])  # the probe's script has no hash to catch it
def test_a_cut_transfer_is_not_kept(server, tmp_path, part):
    server.cuts = 1
    with pytest.raises(Refusal, match="Can't fetch"):
        getattr(paper(server), part)
    assert not kept(tmp_path / "downloads")
    assert getattr(paper(server), part)


def test_a_cut_transfer_is_tried_again(server):
    server.cuts = 1
    assert paper(server, retries=1).probe.question == "How are you?"


def test_a_missing_file_never_falls_back_to_the_builtin_one(server):
    del server.files[pins.PARTS["chats"]]
    with pytest.raises(Refusal, match=r"101_scenarios.json: 404"):
        _ = paper(server).chats


def test_a_damaged_cached_file_is_fetched_again(server, tmp_path):
    chats = paper(server).chats
    (file,) = kept(tmp_path / "downloads")
    file.write_bytes(file.read_bytes().replace(b"afternoon", b"evening"))
    assert paper(server).chats == chats
    assert len(server.asked) == 2


def test_a_checkout_is_checked_too_and_nothing_is_downloaded(server, tmp_path):
    file = tmp_path / "clone" / pins.PARTS["wording"]
    file.parent.mkdir(parents=True)
    file.write_bytes(server.files[pins.PARTS["wording"]])
    clone = {"checkout": str(tmp_path / "clone")}
    assert paper(server, **clone).wording == read_wording(KIT / "wording.json")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(Refusal, match="wrong hash"):
        _ = paper(server, **clone).wording
    with pytest.raises(Refusal, match="does not exist"):
        _ = paper(server, **clone).chats
    assert not server.asked


def test_an_unreleased_adapter_is_not_looked_for(server):
    with pytest.raises(Refusal, match="released no adapter"):
        fetch_adapter("Phi_4", PaperSource(**server.source))
    assert not server.asked


@pytest.mark.parametrize(
    "content",
    [
        archive_of({"fine": b"1", "../../outside": b"2"}),
        archive_of({"link": ".."}),
        archive_of({"a": b"1" * 9999})[:60],
    ],
    ids=["outside", "link", "cut"],
)
def test_an_unsafe_archive_unpacks_nothing(tmp_path, content):
    archive = tmp_path / "in" / "adapter.tar.gz"
    archive.parent.mkdir()
    archive.write_bytes(content)
    with pytest.raises(Refusal, match=r"adapter\.tar\.gz"):
        unpacked(archive, tmp_path / "in" / "unpacked")
    assert kept(tmp_path) == [archive]
    assert not (tmp_path / "in" / "unpacked").exists()


def test_an_archive_unpacks_without_the_filters_that_python_3_11_4_added(tmp_path, monkeypatch):
    def without_filters(method):
        return lambda tar, *arguments, numeric_owner=False: method(tar, *arguments, numeric_owner=numeric_owner)

    for name in ("extract", "extractall"):
        monkeypatch.setattr(tarfile.TarFile, name, without_filters(getattr(tarfile.TarFile, name)))
    monkeypatch.delattr(tarfile, "data_filter", raising=False)
    (tmp_path / "a.tar.gz").write_bytes(archive_of({"./run/one": b"1", f"{tmp_path}/two": b"2"}))
    folder = unpacked(tmp_path / "a.tar.gz", tmp_path / "out")
    files = {str(file.relative_to(folder)): file.read_bytes() for file in kept(folder)}
    assert files == {"run/one": b"1", f"{tmp_path}/two"[1:]: b"2"}
    assert not (tmp_path / "two").exists()


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_downloads_and_what_they_unpack_to_follow_the_umask(server, tmp_path, umask):
    before = os.umask(umask)
    try:
        folder = fetch_adapter("Qwen_2.5_7B_instruct", PaperSource(**server.source))
    finally:
        os.umask(before)
    assert (folder / "adapter_model.safetensors").is_file()
    for path in (tmp_path / "downloads").rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o777 if path.is_dir() else 0o666) & ~umask, path


@pytest.mark.parametrize(
    "script", ["A = 'x'.upper()", "A = 'x'\nA += 'y'", "A = f'{1}'", "def f():\n    A = 'x'", "A = ("]
)
def test_a_value_that_would_take_running_the_script_is_refused(tmp_path, script):
    (tmp_path / "script.py").write_text(script)
    with pytest.raises(Refusal, match=r"script\.py"):
        script_literals(tmp_path / "script.py", ["A"])
