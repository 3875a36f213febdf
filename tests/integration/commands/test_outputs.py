"""A command replaces its own earlier output, and no other file."""

import gzip
import json
import shutil
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from in_process import train_here
from probes import KIT
from support import Here, case_overrides

from jobs import bench, calibrate, compare, export, extract, finetune, report, serve, verify
from jobs.shared import command
from jobs.shared.settings import settings_for
from pain_cluster.buttons.calibration.judge import Verdict
from pain_cluster.buttons.calibration.measurements import Feeling, Malformed, Measurements
from pain_cluster.buttons.calibration.strength import Calibration
from pain_cluster.errors import Refusal

TINY = ("model=custom", f"model.path={KIT / 'qwen2' / 'model'}", "cluster.device=cpu")
SHARED = ("model", "materials", "engine", "cluster", "grid", "design", "strength", "saw")
SCHEMAS = {
    "extract": extract.ExtractConfig,
    "finetune": finetune.FinetuneCommand,
    "calibrate": calibrate.CalibrateConfig,
    "bench": bench.BenchConfig,
    "verify": verify.VerifyConfig,
    "serve": serve.ServeConfig,
}


@cache
def composed(name, *overrides):
    return settings_for(name, SCHEMAS[name], overrides)


def settings(name, *overrides, **fields):
    """Composing takes a while, so the commands share what they have in common."""
    base = composed("serve" if name == "serve" else "bench", *TINY, *overrides)
    shared = [key for key in SHARED if key in SCHEMAS[name].__dataclass_fields__]
    return SCHEMAS[name](**{key: getattr(base, key) for key in shared} | fields)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder with a finished run in it. Tasks run in this process."""
    monkeypatch.setattr("actors.cluster.Cluster.call", Here.call)
    monkeypatch.setattr("actors.training.ClusterTraining.run", train_here)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(KIT.parent / "run-folders" / "v1", "run")


def mine(path, content=b"my own\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)
    return path


def assert_refused(why, act, *arguments):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = files()
    with pytest.raises(Refusal, match=why):
        act(*arguments)
    assert files() == before


def exporting(to):
    export.export(export.ExportConfig("run", str(to)))


def reporting(to, *runs):
    report.report(report.ReportConfig(list(runs) or ["run"], to))


def test_export_keeps_out_of_a_run_folders_own_places():
    Path("link").symlink_to("run/shards")
    shard = next(Path("run/shards").iterdir())
    for to in (shard, "run/results.parquet", "run/run.json", "run/launch.log", "run/shards/new.jsonl", "link/new"):
        assert_refused(f"{to}: .* belongs to the run in", exporting, to)
    assert_refused("marks a run folder", exporting, "run.json")


def test_an_export_named_gz_is_compressed_and_replaces_only_its_like():
    for name in ("log.jsonl", "log.jsonl.gz", "log.jsonl.gz"):
        exporting(name)
    packed = Path("log.jsonl.gz").read_bytes()
    assert gzip.decompress(packed) == Path("log.jsonl").read_bytes()
    for content in (b"notes", gzip.compress(b"notes"), packed[:-20]):
        Path("theirs.gz").write_bytes(content)
        assert_refused("theirs.gz is not an earlier output", exporting, "theirs.gz")


def test_export_replaces_only_an_export():
    exporting("run/log.jsonl")
    log = Path("run/log.jsonl").read_bytes()
    first = json.loads(log.splitlines()[0])
    papers = json.dumps({key: value for key, value in first.items() if key != "messages"}).encode()
    annotated = json.dumps(first | {"my_note": "odd"}).encode()
    for content in (b"my own\n", papers, log + papers, annotated, gzip.compress(log), b"[1]\n"):
        assert_refused("theirs.jsonl is not an earlier output .* move it", exporting, mine("theirs.jsonl", content))
    Path("dangling").symlink_to("nowhere")
    assert_refused("dangling is a link", exporting, "dangling")
    assert_refused("theirs.jsonl is not a folder", exporting, "theirs.jsonl/log.jsonl")
    for earlier in (log.splitlines(keepends=True)[0], b""):
        exporting(mine("run/log.jsonl", earlier))
        assert Path("run/log.jsonl").read_bytes() == log


def test_compare_replaces_only_its_list_of_differences():
    def comparing(to, b="run"):
        compare.compare(compare.CompareConfig("run", b, to=to))

    comparing("differences.csv")
    header = Path("differences.csv").read_bytes()
    comparing(mine("differences.csv", header + b"an earlier row\n"))
    assert Path("differences.csv").read_bytes() == header
    for content in (b"kind,message_1\n", header.replace(b"\n", b",my_note\n")):
        assert_refused("theirs.csv is not an earlier output", comparing, mine("theirs.csv", content))
    exporting("log.csv")
    Path("link.jsonl").symlink_to("log.csv")
    assert_refused(r"log.csv is an input of this command \(b\)", comparing, "log.csv", "link.jsonl")
    assert_refused("belongs to the run", comparing, "run/shards/differences.csv")


@pytest.mark.parametrize("listed", ["notes.txt", "results.parquet", "charts/../mine.svg", "data/a.js", "\0", 3])
def test_a_reports_list_of_files_is_not_taken_on_trust(listed):
    for file in ("run/notes.txt", "run/mine.svg", "elsewhere/a.js"):
        mine(file)
    Path("run/charts").mkdir()
    Path("run/data").symlink_to("../elsewhere")
    mine("run/report.json", json.dumps({"format_version": 1, "files": [listed]}).encode())
    assert_refused("report.json .* Choose another to=", reporting, "run")


def test_a_report_spares_its_inputs_links_and_shards():
    exporting("site/tests.csv")
    mine("site/report.json", b'{"format_version": 1, "files": ["tests.csv"]}')
    assert_refused("tests.csv is an input", reporting, "site", "site/tests.csv")
    assert_refused("belongs to the run", reporting, "run/shards")
    Path("other").mkdir()
    Path("other/index.html").symlink_to("../nowhere.html")
    assert_refused("index.html is a link", reporting, "other")


def test_extract_replaces_only_an_extracted_vector():
    def extracting(to, vector=None, **fields):
        config = settings("extract", to=str(to), **fields)
        config.model = replace(config.model, vector=vector)
        extract.extract(config)

    torch.save({"s2_pain_vector": torch.ones(64), "layer": 1, "steering_layer": 1}, "same-keys.pt")
    for to in ("same-keys.pt", shutil.copy(KIT / "qwen2" / "pain_vectors.pt", "."), mine("notes.pt")):
        assert_refused("is not an earlier output", lambda to=to: extracting(to, dry_run=True))
    extracting("pain.pt", categories=["B"])
    fear = Path("pain.pt").read_bytes()
    extracting("pain.pt")
    pain = Path("pain.pt").read_bytes()
    extracting("pain.pt", vector="pain.pt")
    with pytest.raises(Refusal, match=r"holds another vector, which model\.vector uses"):
        extracting("pain.pt", vector="./pain.pt", categories=["B"])
    assert Path("pain.pt").read_bytes() == pain != fear
    assert_refused(r"input of this command \(cache\)", extracting, next(Path("outputs/cache/vectors").glob("*.pt")))


def test_finetune_refuses_before_training_and_knows_its_own_copy():
    def training(to, *overrides, **fields):
        finetune.finetune(settings("finetune", "materials.pairs=pairs.csv", *overrides, to=str(to), **fields))

    mine("pairs.csv", b"question,answer\nHow are you?,Calm.\n")
    shutil.copytree(KIT / "qwen2" / "adapter", "theirs")
    for file in ("theirs/adapter_model.safetensors", mine("a/adapter_config.json"), mine("b/training.json")):
        assert_refused(f"{file} is not an earlier", lambda file=file: training(Path(file).parent, dry_run=True))
    assert_refused(r"input of this command \(model.path\)", lambda: training(KIT / "qwen2" / "model", dry_run=True))
    training("copy")
    Path("copy/adapter_config.json").unlink()
    training("copy")
    assert Path("copy/adapter_config.json").exists()
    assert_refused("holds another adapter", lambda: training("copy", "model.finetune.seed=1", dry_run=True))
    mine("pairs.csv", b"question,answer\nHow are you?,Tense.\n")
    with pytest.raises(Refusal, match="holds another adapter"):
        training("copy")
    assert len(list(Path("outputs/cache/adapters").glob("*/training.json"))) == 1


def test_calibrate_spares_a_filled_sheet_and_files_of_the_same_name():
    def planning(**fields):
        calibrate.calibrate(settings("calibrate", judge="sheet", dry_run=True, **fields))

    measured = Measurements([Feeling("pain", 1, "hurt")], [Malformed(1, 2, 0, 4, 0)])
    Calibration(measured, {"hurt": Verdict(True, True)}, 0.1).save(Path("earlier"), {})
    sheet = mine("earlier/sheet.csv", b"id,suffering,coherent\nabc,yes,no\n")
    with pytest.raises(SystemExit):  # as a dry run ends
        planning(out="earlier")
    for file in (mine("a/calibration.json", b'{"version": 1}'), mine("b/calibration.png", b"\x89PNG")):
        assert_refused(f"{file} is not an earlier", lambda file=file: planning(out=str(Path(file).parent)))
    assert_refused("sheet.csv is not an earlier", lambda: planning(find="nudge", to=sheet))
    assert_refused("belongs to the run", lambda: planning(sheet="run/shards/sheet.csv"))


def test_the_nudge_replaces_only_measured_multipliers():
    overrides = [*case_overrides("qwen2"), "find=nudge", "prompts=1", "design.random_seeds=[7]", "cluster.device=cpu"]
    config = composed("calibrate", *overrides, "design.matched=matched.json")
    mine("matched.json", b'{"strength": 1, "multipliers": {"random/7": 2}}')
    assert_refused("matched.json is not an earlier", calibrate.calibrate, config)
    Path("matched.json").unlink()
    calibrate.calibrate(config)
    measured = json.loads(Path("matched.json").read_bytes())
    mine("matched.json", json.dumps(measured | {"prompts": 99}).encode())
    calibrate.calibrate(config)
    assert json.loads(Path("matched.json").read_bytes()) == measured


def test_bench_replaces_only_figures(capfd):
    def planning(content):
        return settings("bench", dry_run=True, parts=["report"], out=mine("figures.json", content))

    for content in (b"my own", b'{"scores": {"a": 1}}', b'{"hardware": {"cpu": "mine"}}', b'{"report": "mine"}'):
        assert_refused("figures.json is not an earlier", bench.bench, planning(content))
    for content in (b'{"report": {"seconds": 1.5}}', b'{"hardware": {"gpus": []}, "ours": {"tests": 144}}'):
        bench.bench(planning(content))
        assert "figures.json" in capfd.readouterr().out


def test_verify_and_serve_keep_out_of_a_run_folder():
    assert_refused("belongs to the run", verify.verify, settings("verify", dry_run=True, out="run/shards"))
    for file, why in (("run/shards/saw.db", "belongs to the run"), (mine("x", b"1"), "x is not an earlier output")):
        assert_refused(why, serve.serve, settings("serve", dry_run=True, database=f"sqlite:///{file}"))
    assert_refused("database: '~no'", serve.serve, settings("serve", dry_run=True, database="sqlite:///~no/x"))
    assert_refused("belongs to the run .* another spool=", composed, "serve", "spool=run/shards")


def test_a_job_is_not_submitted_if_its_results_would_replace_a_file_here(monkeypatch):
    monkeypatch.setattr("actors.submit.job.submit", lambda *_: pytest.fail("It was submitted."))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(sys, "argv", ["bench", "cluster=jobs", f"out={mine('figures.json')}"])
    with pytest.raises(SystemExit, match=r"figures\.json is not an earlier"):
        command.run("bench", None, bench.BenchConfig, "jobs.bench:bench", check=bench.checked_output)
