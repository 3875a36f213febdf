"""A submitted command finds the same files and code on the head, and its results come back whole."""

import io
import json
import os
import pickle
import shutil
import zipfile
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import pytest
from few_rows import add, fill
from packaging.requirements import Requirement
from support import KIT, case_overrides

from actors.submit import certificates
from actors.submit import code as submit_code
from actors.submit import credentials as submit_credentials
from actors.submit import upload as submit_upload
from actors.submit.results import files_under, stamps, take_in, written_since
from actors.submit.settings import is_submitted
from actors.submit.upload import JobUpload, ReceivedUpload
from jobs.shared.settings import settings_for
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.errors import Refusal
from pain_cluster.inputs import pins
from pain_cluster.preparation.finetune import RECORD
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.store_client import SUBMITTED


@pytest.fixture(autouse=True)
def laptop(tmp_path, monkeypatch):
    (tmp_path / "laptop").mkdir()
    monkeypatch.chdir(tmp_path / "laptop")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def settings(*overrides, command="launch", schema=ButtonsConfig):
    head = f"cluster.folder={Path.cwd().parent / 'head'}"
    return settings_for(command, schema, [*case_overrides("qwen2"), "cluster=jobs", head, *overrides])


def uploaded(point, tmp_path, say=print, command="launch"):
    JobUpload(command, [point], say).write(tmp_path / "upload.zip", tmp_path / "models")
    shutil.unpack_archive(tmp_path / "upload.zip", tmp_path / "upload")
    upload = ReceivedUpload(tmp_path / "upload")
    return upload, upload.settings(tmp_path / "models")[0]


def write(name, text="text"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def test_files_open_on_the_head_and_are_recorded_as_typed(tmp_path):
    write(f"clone/{pins.PARTS['chats']}", "chats")
    write("clone/figures/large.png")
    point = settings(
        f"materials.pairs={write('a/café.csv', 'pairs')}",
        f"materials.sentences={write('b/café.csv', 'sentences')}",
        f"materials.probe={write('probe.json', 'probe')}",
        f"design.directions.fear.file={write('mine.pt', 'mine')}",
        "design.directions.fear.categories=null",
        "materials.source.checkout=clone",
        "out=../run",
    )
    upload, there = uploaded(point, tmp_path)
    shutil.rmtree(Path.cwd())
    named = (
        there.materials.pairs,
        there.materials.sentences,
        there.materials.probe,
        there.design.directions["fear"].file,
    )
    assert [Path(file).read_text() for file in named] == ["pairs", "sentences", "probe", "mine"]
    clone = Path(there.materials.source.checkout)
    assert files_under([clone]) == [clone / pins.PARTS["chats"]]
    for folder, original in ((there.model.adapter, "adapter"), (there.model.path, "model")):
        assert Path(folder).is_relative_to(tmp_path)
        assert {file.name for file in Path(folder).iterdir()} == {f.name for f in (KIT / "qwen2" / original).iterdir()}
    assert Path(there.out) == upload.mirror / tmp_path.relative_to("/") / "run"
    assert there.cluster.name == "existing" and there.materials.summary() == point.materials.summary()
    assert asdict(there) | {"cluster": None} == asdict(point) | {"cluster": None}
    assert pickle.loads(pickle.dumps(there.model.adapter)) == point.model.adapter


def test_a_folder_named_train_does_not_replace_training(tmp_path):
    write("train/adapter_config.json")
    assert uploaded(settings("model.adapter=train"), tmp_path)[1].model.adapter == "train"


def test_an_adapter_trained_earlier_is_not_trained_again(tmp_path):
    for name in ("this", "another"):
        write(f"outputs/cache/adapters/{name}/{RECORD}", f'{{"revision": "{name}"}}')
    upload, _ = uploaded(settings("model.adapter=train", "model.revision=this"), tmp_path)
    assert [file.parent.name for file in files_under([upload.folder / "results"])] == ["this"]


def test_what_the_user_edited_replaces_the_heads_copy(tmp_path):
    names = [write("outputs/calibrate/qwen2/sheet.csv", "edited"), write("matched.json", "edited")]
    point = settings("design.matched=matched.json", command="calibrate", schema=CalibrateConfig)
    upload, there = uploaded(point, tmp_path, command="calibrate")
    copies = [write(upload.cwd / name, "blank") for name in names]
    take_in(upload.folder / "results", upload.mirror, list(upload.outputs.values()), upload.caches)
    assert [copy.read_text() for copy in copies] == ["edited", "edited"] and Path(there.design.matched) == copies[1]


def test_a_large_model_stays_and_the_user_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(submit_upload, "MODEL_BYTES", 1000)
    said = []
    assert uploaded(settings(), tmp_path, said.append)[1].model.path == str(KIT / "qwen2" / "model")
    assert "every node needs it at this path" in said[0]


def test_a_command_is_the_same_job_until_a_setting_or_a_file_changes():
    def key(*overrides):
        return JobUpload("launch", [settings("design.matched=matched.json", *overrides)], print).key()

    write("matched.json")
    first = key()
    assert key("cluster.address=http://127.0.0.1:9") == first != key("strength=7")
    write("matched.json", "edited")
    assert key() != first


def test_a_dry_run_stays_here():
    assert is_submitted(settings()) and not is_submitted(settings("dry_run=true"))
    with pytest.raises(Refusal, match="http://HEAD:8265"):
        settings("cluster.address=head:6379")


@pytest.mark.parametrize(("out", "folder"), [("run", "run"), ("null", "outputs/qwen2-full")])
def test_a_run_begun_here_is_finished_there_and_fetched(tmp_path, out, folder):
    point = settings(f"out={out}")
    here = fill(RunFolder(Path(folder).absolute()), "a", settings=asdict(point))
    write("outputs/cache/vectors/ours.pt", "ours")
    fill(RunFolder("outputs/unrelated"), "z", settings=asdict(point) | {"strength": 9})
    upload, _ = uploaded(point, tmp_path)
    places = list(upload.outputs.values())
    take_in(upload.folder / "results", upload.mirror, places, upload.caches)
    assert not (upload.cwd / "outputs/unrelated").exists()
    assert (upload.cwd / "outputs/cache/vectors/ours.pt").exists()

    there = fill(RunFolder(upload.cwd / folder), "b")  # by a job whose results were never fetched
    before = stamps(places)
    fill(there, "c").merge()
    write(upload.cwd / "outputs/cache/vectors/ours.pt", "theirs")
    write(upload.cwd / "elsewhere.txt")
    for file in [*written_since(before, places), upload.cwd / "elsewhere.txt"]:
        copy = tmp_path / "arrived" / file.relative_to(upload.mirror)
        shutil.copyfile(file, write(copy))
    outputs = Path("outputs").absolute()
    assert take_in(tmp_path / "arrived", Path("/"), [here.path, outputs], [outputs / "cache"]) == [here.path]
    assert here.saved().groups == {"a", "b", "c"} and here.results_file.exists()
    assert (outputs / "cache/vectors/ours.pt").read_text() == "ours"
    assert not Path("elsewhere.txt").exists()


def test_a_run_that_another_job_is_writing_is_left_to_it(tmp_path):
    busy = fill(RunFolder(tmp_path / "busy"), "a")
    before = stamps([tmp_path])
    with busy.locked():
        add(busy, "b")
        assert written_since(before, [tmp_path]) == []
    assert set(written_since(before, [tmp_path])) == {busy.description_file, *busy.shards()}


@pytest.mark.parametrize(("strength", "message"), [(1, "each ran some of the same tests"), (2, "other settings")])
def test_copies_that_went_their_own_ways_are_not_mixed(tmp_path, strength, message):
    here = fill(RunFolder(tmp_path / "here/run"), "a")
    fill(RunFolder(tmp_path / "arrived/run"), "a", "b", strength=strength)
    with pytest.raises(Refusal, match=message):
        take_in(tmp_path / "arrived", tmp_path / "here", [here.path], [])
    assert here.saved().groups == {"a"}


def test_the_shipped_project_registers_its_vllm_plugin(tmp_path):
    zipfile.ZipFile(io.BytesIO(submit_code.archive()[1])).extractall(tmp_path / "site")
    (project,) = metadata.distributions(path=[str(tmp_path / "site")])
    assert project.name == "pain-cluster" and project.entry_points.select(group="vllm.platform_plugins")
    assert (tmp_path / "site/conf/launch.yaml").exists()
    assert (tmp_path / "site/pain_cluster/buttons/builtin/chats.json").exists()


def test_a_node_with_other_software_is_refused(monkeypatch):
    with pytest.raises(Refusal, match=r"but 0\.0\.1\+abc was submitted.*cluster\.install=project"):
        submit_code.require_same_software("0.0.1+abc")
    monkeypatch.setattr(submit_code, "version_here", lambda: "same")
    monkeypatch.setattr(submit_code, "requirements", lambda: [Requirement("ray==1.0"), Requirement("not-installed")])
    with pytest.raises(Refusal, match=r"lacks ray==1\.0 \(it has 2.*not-installed \(it has none\)"):
        submit_code.require_same_software("same")


def test_stored_logins_go_as_variables_and_only_if_wanted(tmp_path, monkeypatch):
    for name in (*submit_credentials._VARIABLES, *(name for name in os.environ if name.startswith("AWS_"))):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", write(str(tmp_path / "token"), "hf_fake"))
    profile = (
        "[default]\naws_access_key_id=key\naws_secret_access_key=secret\nregion=here\nendpoint_url=http://127.0.0.1:9"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", write("config", profile))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", write("credentials", ""))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    plain = {"AWS_EC2_METADATA_DISABLED": "true"}
    without, everything = (submit_credentials.gather(secrets, store=True) for secrets in (False, True))
    for sent in (without, everything):
        store = json.loads(sent.pop(SUBMITTED))
        assert (store["region"], store["endpoint_url"]) == ("here", "http://127.0.0.1:9")
        assert "secret" not in str(store)
    assert without == plain
    assert submit_credentials.gather(secrets=True, store=False) == plain | {"HF_TOKEN": "hf_fake"}
    assert {name: value for name, value in everything.items() if value} == plain | {
        "HF_TOKEN": "hf_fake",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
    }


def test_the_same_command_for_another_store_is_another_job(monkeypatch):
    keys = []
    for port in (9, 9, 10):
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{port}")
        keys.append(JobUpload("launch", [settings("out=s3://runs/run")], print).key())
    assert keys[0] == keys[1] != keys[2]


def test_the_head_trusts_the_users_certificates_as_well_as_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", write("mine.pem", "mine"))
    upload, _ = uploaded(settings("out=s3://runs/run"), tmp_path)
    Path("mine.pem").unlink()
    with pytest.raises(Refusal, match=r"Can't read mine\.pem"):
        uploaded(settings("out=s3://runs/run"), tmp_path)
    monkeypatch.setenv("AWS_CA_BUNDLE", write("heads.pem", "heads"))
    assert Path(certificates.trusted(upload.folder)["AWS_CA_BUNDLE"]).read_text().split() == ["mine", "heads"]
