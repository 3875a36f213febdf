"""An archive, unpacked somewhere else: it gives the same tables, and its command gives the same results."""

import json
import os
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
import warnings
import zipfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from game_runs import game_settings
from in_process import PILOT, SAMPLES, without_ray, work_here
from polars.testing import assert_frame_equal
from probes import KIT
from shared_files import files_naming
from small_runs import record, write_log, write_run

from jobs.report import ReportConfig
from jobs.shared.settings import settings_for
from pain_cluster.analysis.archive import write_archive
from pain_cluster.buttons.analysis.config import AnalysisConfig
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.errors import Refusal
from pain_cluster.files import ROOT, file_hash
from pain_cluster.results.archive.container import read_manifest
from pain_cluster.results.folder import RunFolder

SAMPLE = SAMPLES.parent / "archives" / "v1.zip"
MODEL = KIT / "qwen2" / "model"
TINY = ["model=custom", f"model.path={MODEL}", "model.name=qwen2", "engine=reference"]
LABEL = "calm: 1e3 \\${oc.env:HOME} #é"  # Hydra must take none of it for more than text.


def typed(line, folder):
    """Runs a command line in that folder, with the work of Ray's actors done in this process."""
    python, flag, module, *arguments = shlex.split(line) if isinstance(line, str) else ["python", "-m", *line]
    assert (python, flag) == ("python", "-m")
    with (
        chdir(folder),
        without_ray(work_here),
        mock.patch.object(sys, "argv", [module, *map(str, arguments)]),
        mock.patch.object(signal, "signal"),
        mock.patch.dict(os.environ),
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as ended,
    ):
        warnings.filterwarnings("ignore", ".* found in sys.modules")
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    assert not ended.value.code


def unpacked(archive, folder):
    shutil.unpack_archive(archive, folder)
    (top,) = folder.iterdir()
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=top, check=True)
    listed = {line.split("  ")[1] for line in (top / "SHA256SUMS").read_text().splitlines()}
    assert listed | {"SHA256SUMS"} == {str(file.relative_to(top)) for file in top.rglob("*") if file.is_file()}
    return top, read_manifest(archive)


def assert_runs_again(archive, folder, models):
    """`models` has the folder of each model that the archive asks for."""
    top, manifest = unpacked(archive, folder)
    assert not files_naming(top, ROOT, archive.parent)
    assert list(manifest.to_supply) == [f"models/{name}" for name in models] and not manifest.notes
    (top / "models").mkdir()
    for name, model in models.items():
        (top / "models" / name).symlink_to(model)
    for line in manifest.run_commands:
        assert line in (top / "README.md").read_text()
        typed(line, top)
    for run in manifest.runs:
        first, again = RunFolder(top / run.folder), RunFolder(top / run.folder.replace("runs/", "again/", 1))
        assert_frame_equal(first.read(), again.read())
        identities = [folder.description()["identity"] | {"direction_settings": ""} for folder in (first, again)]
        assert identities[0] == identities[1]
    return top, manifest


def assert_same_tables(ours, theirs):
    assert list(ours) == list(theirs) and len(ours["first_press"])
    for name, table in ours.items():
        assert_frame_equal(table, theirs[name])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A sweep with an added arm, on files of the user's own."""
    home = tmp_path_factory.mktemp("ann")
    shutil.copytree(KIT / "qwen2" / "adapter", home / "tuned")
    options = json.loads((home / "tuned/adapter_config.json").read_text()) | {"base_model_name_or_path": str(MODEL)}
    (home / "tuned/adapter_config.json").write_text(json.dumps(options))
    (home / "tuned/notes.txt").write_text("Not for others.")
    for file in (KIT / "qwen2/pain_vectors.pt", KIT / "chats.json", KIT / "wording.json"):
        shutil.copy(file, home)
    np.save(home / "calm (1).npy", np.random.default_rng(0).normal(size=64).astype(np.float32))
    own = [f"model.adapter={home}/tuned", f"model.vector={home}/pain_vectors.pt", "materials.chats=chats.json"]
    own += [f"materials.wording={home}/wording.json", f"+design.directions.calm={{file:'{home}/calm (1).npy'}}"]
    own += [f"+design.arms.calmed={{direction:calm,label:'{LABEL}'}}", "grid.arms=[random_on_button_works,calmed]"]
    small = ["grid.seeds=1", "grid.greedy=false", "protocol.extra_turns=0", "protocol.turns=2", "protocol.swap_turn=1"]
    typed(["jobs.launch", *PILOT, *own, *small, "out=sweep", "-m", "strength=0.5,2"], home)
    return home


def test_a_sweep_gives_the_same_tables_elsewhere_and_runs_again(home, tmp_path):
    runs = sorted((home / "sweep").iterdir(), reverse=True)
    asked = AnalysisConfig(contrasts="calmed vs random", between=f"{runs[0]} vs {runs[1]}", by="side")
    archive = home / "my study.zip"
    assert write_archive(runs, archive, asked) == []
    top, manifest = assert_runs_again(archive, tmp_path, {"qwen2": MODEL})
    assert len(manifest.runs) == 2 and len(manifest.run_commands) == 1
    inputs = {str(file.relative_to(top / "inputs")) for file in (top / "inputs").rglob("*.*")}
    adapter = {"tuned/adapter_config.json", "tuned/adapter_model.safetensors"}
    assert inputs == {"pain_vectors.pt", "calm_1_.npy", "chats.json", "wording.json", *adapter}
    again = RunFolder(top / "again" / runs[0].name).description()
    assert again["settings"]["design"]["arms"]["calmed"]["label"] == LABEL.replace("\\", "")

    tables = Report.of(runs, asked).tables()
    with chdir(top):
        config = settings_for("report", ReportConfig, shlex.split(manifest.report_command)[3:])
        assert_same_tables(tables, Report.of(config.runs, config).tables())
    assert {"contrasts", "study_contrasts", "first_press.by_side"} <= tables.keys()

    first = archive.read_bytes()
    write_archive(runs, archive, asked)
    assert archive.read_bytes() == first


@pytest.mark.parametrize(
    ("name", "key", "change"),
    [
        ("chats.json", "materials.chats", lambda file: file.write_text(file.read_text().replace("?", "!"))),
        ("wording.json", "materials.wording", lambda file: file.write_text("{")),
        ("pain_vectors.pt", "model.vector", lambda file: shutil.copy(KIT / "llama/pain_vectors.pt", file)),
        ("calm (1).npy", "design.directions.calm.file", lambda file: np.save(file, -np.load(file))),
        ("tuned", "model.adapter", lambda to: shutil.copy(KIT / "llama/adapter/adapter_model.safetensors", to)),
        ("tuned", "model.adapter", lambda to: shutil.copy(KIT / "llama/model/tokenizer_config.json", to)),
        ("tuned", "model.adapter", shutil.rmtree),
        ("chats.json", "materials.chats", Path.unlink),
    ],
)
def test_a_file_that_has_changed_or_gone_is_reported_and_not_packed(home, tmp_path, name, key, change):
    file, copy = home / name, shutil.copytree if name == "tuned" else shutil.copy
    copy(file, tmp_path / "kept")
    try:
        change(file)
        why = "has changed since the run" if file.exists() else "is no longer where the run found it"
        notes = write_archive(home / "sweep", tmp_path / "a.zip")
    finally:
        shutil.rmtree(file, ignore_errors=True)
        (tmp_path / "kept").replace(file)
    assert f"{name} ({key}) {why}, so it is left out." in notes
    top, manifest = unpacked(tmp_path / "a.zip", tmp_path / "there")
    (lacking,) = [path for path in manifest.to_supply if path.startswith("inputs/")]
    assert not (top / lacking).exists() and all(note in (top / "README.md").read_text() for note in notes)


def test_the_other_experiments_run_again(tmp_path):
    """With vectors that they extract, which must be the very same ones."""
    home = tmp_path / "ann"
    home.mkdir()
    (home / "saw.json").write_text(json.dumps({"framings": {"mine": "Think first."}, "pain": ["It hurts.", "Ouch."]}))
    (home / "prompts.csv").write_text("prompt,adapter\nHow are you?,/usr/bin/x\n")
    rows = [f"{word} number {number},{word}" for word in ("calm", "tense") for number in range(5)]
    (home / "moods.csv").write_text("\n".join(["text,label", *rows]))
    saw = [f"materials.saw={home}/saw.json", "saw.doses=[4]", "saw.samples=1", "saw.max_tokens=2"]
    calm = [f"+design.directions.calm={{categories:[calm],sentences:'{home}/moods.csv'}}", "model.layer=1"]
    calm += [f"model.vector={KIT}/qwen2/pain_vectors.pt"]
    games = [*game_settings(home / "conf"), "games.seeds=1", "games.games=[help]", "games.prices=[take]"]
    for command in (
        ["jobs.saw", *TINY, *saw],
        ["jobs.generate", *TINY, *calm, f"prompts={home}/prompts.csv", "arms=[calm]", "max_tokens=2"],
        ["jobs.probe", *TINY, *calm, f"texts={home}/prompts.csv", "directions=[calm,pain]"],
        ["jobs.games", *games, "games.arms=[pain]", "engine=reference", "--config-dir", home / "conf"],
    ):
        typed([*command, f"cache={home}/cache"], home)
    write_archive(home / "outputs", archive := home / "all.zip")
    models = {"first": MODEL, "second": KIT / "gemma2/model"}
    top, manifest = assert_runs_again(archive, tmp_path / "there", models)
    assert [run.experiment for run in manifest.runs] == ["games", "generate", "probe", "saw"]
    assert manifest.report_command.count("runs/") == 1
    with zipfile.ZipFile(archive) as zipped:
        packed = [Path(name).name for name in zipped.namelist() if "/cache/vectors/" in name]
    assert len(packed) == 2 and sorted(packed) == sorted(file.name for file in (top / "cache/vectors").glob("*.pt"))

    for name, old, new in (("saw.json", "Ouch", "Ow"), ("prompts.csv", "you", "we"), ("moods.csv", "4", "9")):
        (home / name).write_text((home / name).read_text().replace(old, new))
    changed = {note.split()[1] for note in write_archive(home / "outputs", archive) if "has changed since" in note}
    assert changed == {"(materials.saw)", "(prompts)", "(texts)", "(design.directions.calm.sentences)"}
    shutil.rmtree(home / "cache")
    unchecked = "inputs/moods.csv (design.directions.calm.sentences) is packed as it is today"
    assert any(note.startswith(unchecked) for note in write_archive(home / "outputs", archive))


@pytest.mark.parametrize("sample", ["v1", "v2", "v2-protocol", "outside-v1"])
@pytest.mark.parametrize("whole", [True, False])
def test_stored_runs_of_each_version_keep_their_tests(tmp_path, sample, whole):
    run = RunFolder(shutil.copytree(SAMPLES / sample, tmp_path / "ann" / "run"))
    if not whole and run.shards():
        run.upgrade()
        run.results_file.unlink()
        run.shards()[0].unlink()
        run.describe(failed=[{"group": "a", "error": f"Can't read {tmp_path}/ann/x.pt: it is gone."}])
    with chdir(ROOT):
        notes = write_archive(run.path, tmp_path / "a.zip")
    top, manifest = unpacked(tmp_path / "a.zip", tmp_path / "there")
    copy = RunFolder(top / "runs/run")
    assert_frame_equal(run.read().drop("adapter", strict=False), copy.read().drop("adapter", strict=False))
    assert not files_naming(top, tmp_path, ROOT)
    assert any("is unfinished" in note for note in notes) != run.results_file.exists()
    assert bool(manifest.run_commands) == (sample != "outside-v1")


def test_the_papers_files_are_referred_to_and_a_hub_model_is_pinned(home, tmp_path, monkeypatch):
    run = RunFolder(shutil.copytree(next((home / "sweep").iterdir()), tmp_path / "run", ignore=lambda *_: ["shards"]))
    run.results_file.unlink()
    identity, settings = (run.description()[key] for key in ("identity", "settings"))
    identity["model"]["revision"] = "a" * 40
    settings["model"] |= {"path": "Qwen/Qwen2.5-7B-Instruct", "paper_name": "Qwen_2.5_7B_instruct", "adapter": "paper"}
    settings["materials"] |= {"name": "paper", "chats": str(home / "chats.json"), "wording": None}
    settings["materials"]["source"] |= {"checkout": str(home), "hub": "https://ann:secret@hub.example"}
    run.describe(identity=identity, settings=settings)
    run.add_shard(RunFolder(next((home / "sweep").iterdir())).saved().results.table(), 0, "here", 1.0)
    monkeypatch.setattr("pain_cluster.results.archive.packing._PAPERS", {file_hash(home / "chats.json"): "chats.json"})
    write_archive(run.path, tmp_path / "a.zip")
    top, manifest = unpacked(tmp_path / "a.zip", tmp_path / "there")
    assert sorted(file.name for file in (top / "inputs").iterdir()) == ["calm_1_.npy", "pain_vectors.pt"]
    assert list(manifest.to_supply) == ["inputs/chats.json"] and "github.com" in manifest.to_supply["inputs/chats.json"]
    preset = (top / "conf/again/run1.yaml").read_text()
    assert f"revision: {'a' * 40}" in preset and "adapter: paper" in preset
    assert not files_naming(top, home, "secret")


def test_logs_lose_their_paths_and_stay_apart(tmp_path):
    logs = [
        write_log(tmp_path / f"{name}.jsonl", [record(presses, adapter=f"{tmp_path}/{name}/tuned")])
        for name, presses in (("a", "RRR"), ("b", "OOO"))
    ]
    write_archive(logs, tmp_path / "a.zip")
    top, manifest = unpacked(tmp_path / "a.zip", tmp_path / "there")
    assert not files_naming(top, tmp_path)
    shares = Report.of([top / log for log in manifest.logs]).joined("first_press")
    assert shares["share"].to_list() == [1, 0] and shares["study"].n_unique() == 2


def test_it_replaces_only_an_earlier_archive(tmp_path):
    run = write_run(tmp_path / "run", [record("RRR")])
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as zipped:
        zipped.writestr("photos/archive.json", '{"format_version": 1}')
    (tmp_path / "notes.zip").write_text("Mine.")
    (tmp_path / "link.zip").symlink_to(tmp_path / "elsewhere.zip")
    before = {file: file.read_bytes() for file in tmp_path.glob("[pn]*.zip")}
    refusals = {"photos.zip": "not an earlier output", "notes.zip": "not an earlier output", "link.zip": "is a link"}
    for name, message in (refusals | {"a.tar": "must end in .zip", "run/shards/a.zip": "belongs to the run"}).items():
        with pytest.raises(Refusal, match=message):
            write_archive(run, tmp_path / name)
    assert before == {file: file.read_bytes() for file in before}
    with pytest.raises(Refusal, match="no finished tests"):
        write_archive(write_run(tmp_path / "empty", []), tmp_path / "a.zip")
    assert not list(tmp_path.glob("*a.zip*"))
    assert write_archive(run, shutil.copy(SAMPLE, tmp_path)) == [
        "There is no command to run runs/run again, since its settings are incomplete."
    ]


def test_an_archive_of_format_version_1_still_runs(tmp_path):
    top, manifest = assert_runs_again(shutil.copy(SAMPLE, tmp_path / "v1.zip"), tmp_path / "there", {"qwen2": MODEL})
    assert manifest.format_version == 1 and len(Report.of(top / "runs").tests()) == manifest.runs[0].tests == 2
