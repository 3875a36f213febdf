import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import assert_conforms, case_overrides, prepared, rows_in, run_job

from pain_cluster.buttons.schema import SCHEMA
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder

SAMPLES = Path(__file__).parents[2] / "data" / "run-folders"


@pytest.fixture
def folder(qwen2_run, tmp_path):
    return RunFolder(shutil.copytree(qwen2_run, tmp_path / "a run [é]"))


def test_a_launch_gives_the_published_codes_results_under_the_declared_schema(folder):
    assert_conforms("qwen2", rows_in(folder.path))
    assert all(pq.read_schema(shard).equals(SCHEMA) for shard in folder.shards())
    assert pq.read_schema(folder.results_file).names == SCHEMA.names
    description = folder.description()
    assert (description["complete"], description["tests"], description["failed"]) == (True, 648, [])
    assert description["tokens_computed"] > 0 < description["run_seconds"]
    assert [name for name, seconds in description["phase_seconds"].items() if seconds] == ["loading", "tests"]


def test_a_launch_tells_a_log_file_of_each_phase(qwen2_run):
    printed = qwen2_run.with_suffix(".txt").read_text()
    assert re.search(r"steering: 1 of 1 worker ready \[took \d+:\d\d\]\nRunning 648 tests\.\.\.", printed)
    assert "\x1b" not in printed
    shares = [int(share) for share in re.findall(r"Running 648 tests: (\d+)% done", printed)]
    assert shares == sorted(shares) and shares[-1] == 100


def test_a_whole_run_is_merged_again_without_starting_ray(folder):
    before, shards = folder.description(), folder.shards()
    folder.results_file.unlink()
    printed = run_job("launch", *case_overrides("qwen2"), "workers=3", "engine.batch_size=7", f"out={folder.path}")
    assert "648 tests are saved already, and 0 are left" in printed
    assert "dashboard" not in printed
    assert (folder.description(), folder.shards(), len(rows_in(folder.path))) == (before, shards, 648)


@pytest.mark.parametrize(
    ("override", "difference"),
    [
        ("strength=2", "strength was 1.0 and is now 2.0"),
        ("model.layer=2", "model.layer was 1 and is now 2"),
        ("model.adapter=null", "model.adapter was"),
        ("model.draw_stride=8", "model.draw_stride was 0"),
        ("model.dtype=bfloat16", "model.dtype was"),
        ("engine=reference", "engine.name was"),
        ("materials.wording=null", "materials.wording was"),
        ("grid.exact=true", "grid.exact was false"),
        ("design.pairs.relief_vs_inert.other=hums", "design.pairs.relief_vs_inert.other was"),
    ],
)
def test_other_settings_are_refused_by_name(folder, tmp_path, override, difference):
    plan, _, _ = prepared([*case_overrides("qwen2"), override], tmp_path)
    with pytest.raises(Refusal, match=difference):
        folder.require_identity(plan.identity)


def test_two_launches_cannot_write_one_folder(folder):
    with folder.locked():
        printed = run_job("launch", *case_overrides("qwen2"), f"out={folder.path}", ok=False)
    assert "Another launch is writing to" in printed


@pytest.mark.parametrize("damage", ["cut", "flipped", "copied"])
def test_a_damaged_shard_is_named_and_nothing_is_removed(folder, damage):
    shard = folder.shards()[-1]
    content = bytearray(shard.read_bytes())
    if damage == "copied":
        shard = shard.with_name("z copy.parquet")
    elif damage == "cut":
        del content[len(content) // 2 :]
    else:
        chunk = pq.read_metadata(shard).row_group(0).column(0)
        content[chunk.dictionary_page_offset + chunk.total_compressed_size - 2] ^= 1
    shard.write_bytes(content)
    shards = folder.shards()
    with pytest.raises(Refusal, match=shard.name):
        folder.saved()
    assert folder.shards() == shards


def test_a_later_format_is_refused(folder):
    folder.description_file.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(Refusal, match="format version 99"):
        folder.read()


def test_a_folder_of_format_version_1_opens_whole(tmp_path):
    run_job("export", f"run={SAMPLES / 'v1'}", f"to={tmp_path / 'log.jsonl'}")
    assert len((tmp_path / "log.jsonl").read_text().splitlines()) == RunFolder(SAMPLES / "v1").saved().tests == 24
    assert_conforms("qwen2", rows_in(SAMPLES / "v1"), whole=False)
