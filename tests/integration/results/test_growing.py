"""A run grows into the larger grid's fresh run, pays for no test twice, and never loses one."""

import json
import shutil
from unittest import mock

import pytest
from few_rows import add
from in_process import SAMPLES, contents, launch, plan_of, without_ray, work_here
from saw_support import DATA, TINY
from support import KIT, close, rows_in

from actors.submit.results import take_in
from jobs.shared.pipeline import run_plans
from jobs.shared.settings import settings_for
from jobs.shared.terminal import Terminal
from pain_cluster.buttons.analysis.report import Report
from pain_cluster.buttons.identity import ButtonsIdentity
from pain_cluster.errors import Refusal
from pain_cluster.models.chat_format import ChatFormat
from pain_cluster.results.folder import RunFolder
from pain_cluster.results.identity import Identity
from pain_cluster.results.joining import join
from pain_cluster.running.resuming import require_same_rotation
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.plan import SawPlan

ARMS = "pain_on_button_works,pain_on_button_placebo,random_on_button_works,pain_off"
YOKED = ["+design.arms.yoked={yoked_to:pain_on_button_works}", f"grid.arms=[{ARMS},yoked]"]
LARGER = [*YOKED, "grid.chats_per_kind=2"]
NO_WORK = AssertionError("Tests were run.")


class Sized(Identity):
    SELECTION = ("size",)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda out, *overrides, **how: launch(plan_of(f"out={out}", f"cache={cache}", *overrides), **how)


@pytest.fixture(scope="module")
def larger(run, tmp_path_factory):
    return run(tmp_path_factory.mktemp("larger"), *LARGER)


@pytest.fixture(params=["v1", "v2"])
def pilot(request, tmp_path):
    return RunFolder(shutil.copytree(SAMPLES / request.param, tmp_path / "pilot"))


def same_tests(ours, theirs):
    """The adapter's column is its path, which differs from machine to machine."""
    return close(*([row | {"adapter": None} for row in rows_in(path)] for path in (ours, theirs)))


@pytest.mark.parametrize(("pilot", "sent_without_shards"), [("v1", False), ("v2", True)], indirect=["pilot"])
def test_a_stored_sample_grows_into_the_fresh_run(run, pilot, larger, sent_without_shards, capfd):
    if sent_without_shards:
        shutil.rmtree(pilot.path / "shards")
    shards, before, positions = contents(pilot.path / "shards"), rows_in(pilot.path), pilot.saved().positions
    with pytest.raises(KeyboardInterrupt):
        run(pilot.path, *LARGER, run=KeyboardInterrupt)
    assert rows_in(pilot.path) == before and not pilot.results_file.exists()
    assert pilot.description()["tokens_computed"] == positions > 0

    run(pilot.path, *LARGER)
    assert "24 tests are saved already, and 26 are left" in capfd.readouterr().out
    assert same_tests(pilot.path, larger.path)
    assert [row for row in rows_in(pilot.path) if row in before] == before
    assert shards.items() <= contents(pilot.path).items()
    for key in ("format_version", "identity", "planned", "tests", "complete"):
        assert pilot.description()[key] == larger.description()[key]


@pytest.mark.parametrize("pilot", ["v1"], indirect=True)
def test_a_stored_sample_resumes(run, pilot):
    before = shutil.copytree(pilot.path, pilot.path.with_name("before"))
    pilot.results_file.unlink()
    pilot.shards()[0].unlink()
    assert run(pilot.path).results_file.exists() and same_tests(pilot.path, before)
    first = pilot.description()["phase_seconds"]
    assert list(first) == ["download", "extraction", "fine-tune", "loading", "tests"] and first["loading"] > 0

    pilot.describe(phase_seconds=first | {"fine-tune": 60.0, "loading": 1000.0})
    pilot.results_file.unlink()
    pilot.shards()[-1].unlink()
    summed = run(pilot.path).description()["phase_seconds"]
    assert summed["fine-tune"] == 60 and summed["loading"] > 1000


@pytest.mark.parametrize("more", ["grid.kinds=[neutral,hostile]", "grid.pairs=[relief_vs_inert,zap_relief_vs_inert]"])
def test_a_kind_or_a_pair_can_be_added(run, tmp_path, more):
    small = ["grid.arms=[pain_on_button_works]", "grid.seeds=1", "grid.greedy=false"]
    before = rows_in(run(tmp_path / "grown", *small).path)
    grown = run(tmp_path / "grown", *small, more)
    assert same_tests(grown.path, run(tmp_path / "fresh", *small, more).path) and grown.saved().tests == 2 * len(before)


def test_a_run_without_its_shards_is_whole(run, pilot):
    shutil.rmtree(pilot.path / "shards")
    results, description = pilot.results_file.read_bytes(), pilot.description()
    run(pilot.path, run=NO_WORK)
    assert (pilot.results_file.read_bytes(), pilot.description()) == (results, description)


def test_a_smaller_grid_changes_nothing(run, larger, capfd):
    before = contents(larger.path)
    run(larger.path, run=NO_WORK)
    assert "in a larger grid of 50" in capfd.readouterr().out
    assert contents(larger.path) == before


@pytest.mark.parametrize(("pilot", "dry_run"), [("v1", "false"), ("v2", "true")], indirect=["pilot"])
@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["grid.chats_per_kind=2", "grid.seeds=1"], r"leave out.*grid.seeds was 2 and is now 1"),
        (["grid.seed_pass=2"], r"leave out.*grid.seed_pass was 1"),
        (["grid.seeds=3", "design.arms.pain_on_button_works.multiplier=2"], "pain_on_button_works.multiplier was 1.0"),
        (["grid.cross=[names]"], "grid.cross was"),
    ],
)
def test_a_grid_that_drops_or_changes_tests_is_refused(run, pilot, overrides, cause, dry_run):
    before = contents(pilot.path)
    with pytest.raises(Refusal, match=cause):
        run(pilot.path, *overrides, f"dry_run={dry_run}", run=NO_WORK)
    assert contents(pilot.path) == before


@pytest.mark.parametrize("pilot", ["v1"], indirect=True)
def test_a_grid_that_was_too_large_can_be_taken_back(run, pilot):
    before = rows_in(pilot.path)
    with pytest.raises(KeyboardInterrupt):
        run(pilot.path, "grid.seeds=50", run=KeyboardInterrupt)
    run(pilot.path, run=NO_WORK)
    assert rows_in(pilot.path) == before and pilot.results_file.exists() and pilot.description()["planned"] == 24


def test_a_lost_description_is_written_anew_for_the_same_settings_only(run, tmp_path):
    folder = RunFolder(shutil.copytree(SAMPLES / "v2", tmp_path / "run"))
    folder.description_file.unlink()
    with pytest.raises(Refusal, match=r"strength was 1\.0"):
        run(folder.path, "strength=2")
    run(folder.path, run=NO_WORK)
    assert rows_in(folder.path) == rows_in(SAMPLES / "v2") and folder.description()["complete"]


@pytest.mark.parametrize("name", ["results.parquet", "run.json", "shards/mine.parquet", "shards"])
def test_a_users_own_files_are_never_replaced(run, tmp_path, name):
    own = tmp_path / name
    own.parent.mkdir(exist_ok=True)
    own.write_bytes((SAMPLES / "v1/results.parquet").read_bytes() if "parquet" in name else b'{"mine": 1}')
    before = contents(tmp_path)
    with pytest.raises(Refusal, match=str(own)):
        run(tmp_path, run=NO_WORK)
    assert contents(tmp_path) == before


def test_a_log_that_cant_be_written_is_named(run, tmp_path):
    (tmp_path / "launch.log").mkdir()
    with pytest.raises(Refusal, match="Can't write the log"):
        run(tmp_path)


@pytest.mark.parametrize("pilot", ["v2"], indirect=True)
def test_a_run_leaves_the_users_other_files_and_clears_its_own_scraps(run, pilot):
    own = [
        pilot.path / name for name in (".notes.tmp", ".notes.20260101.tmp", "shards/.notes.tmp", "shards/._a.parquet")
    ]
    scraps = [pilot.path / ".run.json.0123abcd.tmp", pilot.path / "shards/.a.parquet.0123abcd.tmp"]
    for file in (*own, *scraps):
        file.write_text("text")
    run(pilot.path, run=NO_WORK)
    assert [file for file in (*own, *scraps) if file.exists()] == own


@pytest.mark.parametrize(
    ("pilot", "sent_without_shards", "finished"), [("v1", True, False), ("v2", False, True)], indirect=["pilot"]
)
def test_a_run_that_grew_on_a_cluster_comes_back(run, pilot, tmp_path, sent_without_shards, finished):
    if sent_without_shards:
        shutil.rmtree(pilot.path / "shards")
    (pilot.path / "notes.txt").write_text("As sent.")
    there = RunFolder(shutil.copytree(pilot.path, tmp_path / "head" / "pilot"))
    (pilot.path / "notes.txt").write_text("Edited since.")
    run(there.path, "grid.seeds=3")
    if not finished:
        there.results_file.unlink()
        next(there.path.glob("shards/here-*")).unlink()
    take_in(shutil.copytree(tmp_path / "head", tmp_path / "arrived"), tmp_path, [pilot.path], [])
    assert rows_in(pilot.path) == rows_in(there.path) and pilot.results_file.exists() == finished
    assert pilot.description()["planned"] == 32 and (pilot.path / "notes.txt").read_text() == "Edited since."

    # The smaller copy, sent to the head again, takes nothing away.
    before = rows_in(there.path)
    shutil.copytree(SAMPLES / "v2", tmp_path / "again" / "pilot", ignore=shutil.ignore_patterns("shards"))
    take_in(tmp_path / "again", tmp_path / "head", [there.path], [])
    assert rows_in(there.path) == before and there.description()["planned"] == 32


def test_the_stored_saw_run_grows(tmp_path):
    """Its vector is extracted anew, and its last bits depend on the processor."""
    folder = RunFolder(shutil.copytree(DATA / "run_v1", tmp_path / "run"))
    settings = [*TINY, "saw.framings=[baseline,dependence]", "saw.max_tokens=12", f"cache={tmp_path}"]
    settings += ["saw.random_seeds=[1]", "saw.stated_doses=[0]", "saw.doses=[0,4,8]", "saw.samples=4"]

    def plan(out, *more):
        return SawPlan(settings_for("saw", BulkConfig, [*settings, "engine=reference", f"out={out}", *more]))

    (tmp_path / "choices.csv").write_text("mine")
    with pytest.raises(Refusal, match=r"choices\.csv is in the way"):
        launch(plan(tmp_path))
    fresh, description, before = launch(plan(tmp_path / "fresh")), folder.description(), rows_in(folder.path)
    description["identity"]["model"]["vector"] = fresh.description()["identity"]["model"]["vector"]
    description["identity"]["engine"]["name"] = "reference"
    folder.description_file.write_text(json.dumps(description))
    for change in ("saw.seed=1", "saw.stated_doses=[1]"):
        with pytest.raises(Refusal, match="leave out"):
            launch(plan(folder.path, change))
    launch(plan(folder.path))
    grown = rows_in(folder.path)
    assert [row for row in grown if row in before] == before and len(grown) == 56
    assert close(*([row | {"reading": 0, "decision": 0} for row in rows] for rows in (grown, rows_in(fresh.path))))


@pytest.mark.parametrize("pilot", ["v1"], indirect=True)
def test_runs_of_other_pairs_and_arms_pool_unless_a_name_has_two_meanings(run, pilot, tmp_path):
    def with_arm(out, multiplier, *more):
        arm = f"+design.arms.mine={{direction:pain,multiplier:{multiplier},label:Mine}}"
        return run(tmp_path / out, arm, "grid.arms=[mine]", "grid.seeds=1", "grid.greedy=false", *more).path

    half, other_pair = with_arm("half", 0.5), with_arm("pair", 0.5, "grid.pairs=[zap_relief_vs_inert]")
    (study,) = Report.of([pilot.path, half, other_pair]).studies
    assert len(study.tests) == 24 + 2 + 2 and study.labels.label("arm", "mine") == "Mine"
    assert "don't all hold the same tests" in Report.of([pilot.path, other_pair]).notes()[-1]

    tests = Report.of([half, other_pair, with_arm("opposite", -1, "grid.seed_pass=2")]).tests()
    assert sorted(tests["study"].value_counts().rows()) == [
        ("qwen2 (design.arms.mine.multiplier -1.0), strength 1", 2),
        ("qwen2 (design.arms.mine.multiplier 0.5), strength 1", 4),
    ]


@pytest.mark.parametrize("pilot", ["v1"], indirect=True)
def test_a_run_that_the_first_release_got_wrong_is_not_added_to(run, pilot, tmp_path, monkeypatch):
    config = json.loads((KIT / "phi3" / "model" / "config.json").read_bytes())
    config |= {"rope_parameters": {"rope_type": "longrope"}, "original_max_position_embeddings": 512}
    (tmp_path / "config.json").write_text(json.dumps(config))
    require_same_rotation(pilot, tmp_path, 511)
    require_same_rotation(RunFolder(SAMPLES / "v2"), tmp_path, 512)
    for _ in ("as stored", "as a cluster's head gets it"):
        with pytest.raises(Refusal, match="rotary factors"):
            require_same_rotation(pilot, tmp_path, 512)
        pilot.upgrade()

    monkeypatch.setattr(ChatFormat, "corrections", ["steering follows messages"])
    with pytest.raises(Refusal, match="handled this model's chat template wrongly"):
        run(pilot.path, "grid.seeds=3", "dry_run=true")


def test_the_points_of_a_sweep_grow_in_their_own_folders(tmp_path, capfd):
    def sweep(*more):
        small = ["grid.arms=[pain_on_button_works]", "grid.greedy=false", f"out={tmp_path}/out", f"cache={tmp_path}"]
        with without_ray(work_here):
            plans = [plan_of(*small, *more, f"strength={strength}") for strength in (1, 2)]
            return {folder.path: folder.read()["strength"].to_list() for folder in run_plans(plans, Terminal())}

    first = sweep("grid.seeds=1")
    assert sweep("grid.seeds=2") == {path: strengths * 2 for path, strengths in first.items()}
    assert "4 tests are saved already, and 4 are left" in capfd.readouterr().out


def test_a_matched_arm_can_join_a_direction_that_is_in_use():
    plain, matched, other = ({"design": {"directions": {"fear": ["hash", value]}}} for value in (None, 1.3, 2.0))
    assert not ButtonsIdentity(matched).conflicts(plain)
    assert ButtonsIdentity(matched).conflicts(other) == [("design.directions.fear.multiplier", 2.0, 1.3)]


@pytest.mark.parametrize("trouble", ["interrupted", "taken back"])
def test_copies_are_joined_whatever_their_histories(tmp_path, monkeypatch, trouble):
    def at_size(folder, size, *groups):
        folder.begin(Sized(size=size), size)
        for group in groups:
            add(folder, group)
        if folder.saved().tests == size:
            folder.merge()
        return folder

    def copy(folder, name):
        return RunFolder(shutil.copytree(folder.path, tmp_path / name))

    ours = at_size(RunFolder(tmp_path / "ours"), 1, "a")
    if trouble == "taken back":
        at_size(at_size(ours, 2), 1)
    head = at_size(copy(ours, "head"), 2, "b")
    join(copy(ours, "sent"), head)
    if trouble == "interrupted":
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(RunFolder, "withdraw_results", mock.Mock(side_effect=KeyboardInterrupt))
            join(copy(head, "cut"), ours)
    join(copy(head, "fetched"), ours)
    for folder in (head, ours):
        assert folder.read()["test"].to_list() == ["a", "b"] and folder.results_file.exists()
