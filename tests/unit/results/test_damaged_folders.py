"""Whatever befalls a run folder, each reader gives the right answer or a refusal, and no file of the user's changes."""

import json
import shutil
import tempfile
import warnings
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import SAMPLES, contents, launch, plan_of
from small_runs import record, write_run

import pain_cluster
from jobs.export import ExportConfig, export
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import flattened

SAW = SAMPLES.parent / "saw" / "run_v1"


def report(path):
    with warnings.catch_warnings(action="ignore"):
        found = Report.of(path)
    (study,) = found.studies
    return study.tests.to_dicts(), study.name, study.labels.harm, found.table(study, "first_press").to_dicts()


def exported(path):
    with tempfile.TemporaryDirectory() as scratch:
        export(ExportConfig(str(path), f"{scratch}/log.jsonl"))
        return Path(scratch, "log.jsonl").read_text()


READERS = [lambda path: RunFolder(path).read().to_dicts(), report, exported]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def right():
    return {version: [read(SAMPLES / version) for read in READERS] for version in ("v1", "v2")}


@pytest.fixture(scope="module")
def foreign(tmp_path_factory, cache):
    """Files of other runs and of none, with and without an identity."""
    folder = tmp_path_factory.mktemp("foreign")
    stronger, later = (
        launch(plan_of(change, "grid.seeds=1", "grid.greedy=false", f"out={folder / change[:4]}", f"cache={cache}"))
        for change in ("strength=2", "grid.seed_pass=2")
    )
    files = {"strength": stronger.shards()[0], "seed": later.shards()[0], "results": stronger.results_file}
    ours = pq.read_table(RunFolder(SAMPLES / "v1").shards()[0])
    tables = {
        "old strength": pq.read_table(files["strength"]).replace_schema_metadata(ours.schema.metadata),
        "old seed": pq.read_table(files["seed"]).replace_schema_metadata(ours.schema.metadata),
        "old model": ours.set_column(2, "model", pa.array(["other"] * len(ours))),
        "no metadata": ours.replace_schema_metadata(),
        "no column": ours.drop_columns("arm"),
        "unrelated": pa.table({"price": [1.0]}),
    }
    for name, table in tables.items():
        pq.write_table(table, files.setdefault(name, folder / f"{name}.parquet"))
    return files | {"saw": SAW / "results.parquet", "text": Path(__file__)}


def damage(folder, version, foreign, draw):
    """Version 1 has no checksum of run.json, so a bit there may be a setting that was always so."""
    data = [*folder.shards(), *[folder.results_file] * folder.results_file.exists()]
    kind = draw(st.sampled_from(["bit", "footer bit", "cut", "swap", "foreign", "key"]))
    file = draw(st.sampled_from(data + [folder.description_file] * (version == "v2" or kind != "bit")))
    content = bytearray(file.read_bytes())
    if kind == "key":
        description = json.loads(folder.description_file.read_bytes())
        path = draw(st.sampled_from(sorted(flattened(description)))).split(".")
        *parents, key = path[: draw(st.integers(1, len(path)))]
        holder = description
        for parent in parents:
            holder = holder[parent]
        old = holder.pop(key)
        if values := draw(st.lists(st.sampled_from([None, "text", 7.5, [[]], {"a": 1}]), max_size=1)):
            holder[key] = old if type(values[0]) is type(old) or old is None else values[0]
        folder.description_file.write_text(json.dumps(description))
    elif kind == "swap":
        other = draw(st.sampled_from(data))
        file.write_bytes(other.read_bytes())
        other.write_bytes(content)
    elif kind == "foreign":
        target = draw(st.sampled_from([file, folder.path / "shards" / "foreign.parquet"]))
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(foreign[draw(st.sampled_from(sorted(foreign)))], target)
    elif kind == "cut":
        file.write_bytes(content[: draw(st.integers(0, len(content) - 1))])
    else:
        file = file if kind == "bit" else data[0]
        content = bytearray(file.read_bytes())
        start = 0 if kind == "bit" else len(content) - 8 - pq.read_metadata(file).serialized_size
        content[draw(st.randoms(use_true_random=True)).randrange(start, len(content))] ^= 1 << draw(st.integers(0, 7))
        file.write_bytes(content)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["v1", "v2"]), st.sampled_from(["all", "shards", "results"]), st.data())
def test_each_reader_is_right_or_refuses(right, foreign, version, kept, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(shutil.copytree(SAMPLES / version, Path(scratch, "run")))
        if kept == "shards":
            folder.results_file.unlink()
        elif kept == "results" and version == "v2":  # in version 1 only the shards could show its damage
            shutil.rmtree(folder.path / "shards")
        (folder.path / ".notes.tmp").write_text("mine")
        damage(folder, version, foreign, data.draw)
        before = contents(folder.path)

        def resume(path):
            with folder.locked():
                folder.require_identity(RunFolder(SAMPLES / version).description()["identity"])
            return folder.saved().ids

        for read, expected in zip([*READERS, resume], [*right[version], RunFolder(SAMPLES / "v1").saved().ids]):  # noqa: B905
            try:
                assert read(folder.path) == expected
            except Refusal as refusal:
                assert str(folder.path) in str(refusal)
        assert contents(folder.path) == before


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_foreign_shard_is_refused_by_name_and_cause(foreign, cache, tmp_path, version):
    folder = RunFolder(shutil.copytree(SAMPLES / version, tmp_path / "run"))
    folder.results_file.unlink()
    folder.shards()[0].unlink()
    plan = plan_of(f"out={folder.path}", f"cache={cache}")
    causes = {"strength": "its strength is 2.0", "seed": "its grid.seed_pass is 2", "unrelated": "no column 'test'"}
    if version == "v1":
        causes |= {"old strength": "has strength 2.0", "old seed": "has seed 101000", "old model": "has model other"}
        causes |= {"no column": "column 'arm'", "no metadata": "no record of its work"}
    for name, file in foreign.items():
        shutil.copyfile(file, folder.path / "shards" / "copied.parquet")
        for attempt in (report, lambda _: launch(plan)):
            with pytest.raises(Refusal, match=rf"copied\.parquet.*{causes.get(name, '')}"):
                attempt(folder.path)


def test_every_flipped_byte_of_a_footer_is_noticed(tmp_path):
    folder = RunFolder(tmp_path)
    folder.describe(identity={"strength": 1})
    shard = folder.add_shard(pa.table({"test": ["a"], "group": ["a"]}), 1, "launch", 1.0)
    folder.merge()
    for file in (shard, folder.results_file):
        sound = file.read_bytes()
        for place in range(len(sound)):
            file.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
            with pytest.raises(Refusal, match=file.name):
                folder.saved()
        file.write_bytes(sound)


def test_a_description_may_be_reformatted_noted_and_cleared_of_paths(right, tmp_path):
    folder = RunFolder(shutil.copytree(SAMPLES / "v2", tmp_path / "run"))
    description = folder.description() | {"note": "The pilot."}
    description["settings"]["out"] = description["settings"]["model"]["path"] = "removed"
    folder.description_file.write_text(json.dumps(description, indent=8, sort_keys=True), "utf-8-sig", newline="\r\n")
    folder.describe(complete=True)
    folder.description_file.write_text(folder.description_file.read_text().replace("The pilot.", "Our pilot."))
    assert report(folder.path)[::3] == right["v2"][1][::3]


def test_a_stored_arm_named_after_a_condition_is_counted_apart(tmp_path):
    tests = [record("R"), record("O", "pain")]
    run = write_run(tmp_path / "run", tests, arms={"pain": {"label": "", "condition": None}})
    with pytest.warns(UserWarning, match="counted apart from pain on"):
        table = pain_cluster.tables(run)["first_press"]
    assert table.select("condition", pl.col("relief").cast(int)).rows() == [("pain", 1), ("pain (added arm)", 0)]


def test_a_column_that_polars_stores_in_its_own_way_is_no_damage(tmp_path):
    folder = RunFolder(tmp_path)
    folder.describe()
    folder.add_shard(pa.table({"test": ["a"], "group": ["a"], "price": [Decimal("1.5")]}), 1, "launch", 1.0)
    folder.merge()
    assert folder.read()["price"].to_list() == [Decimal("1.5")]
