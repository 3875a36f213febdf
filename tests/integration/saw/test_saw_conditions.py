"""The further conditions: their wording, their place in a bulk run, and their live events."""

import json
import shutil

import polars as pl
import pytest
from in_process import launch
from saw_support import BABBLING, TINY, live_site, prepared, served_with, text_of
from support import KIT, Here, rows_in, rows_of

from jobs.shared.settings import settings_for
from pain_cluster.engines.request import Reply
from pain_cluster.errors import Refusal
from pain_cluster.models.vectors import read_vector
from pain_cluster.running.plan import destinations
from pain_cluster.saw import chart, conditions, labels, report
from pain_cluster.saw.config import BulkConfig
from pain_cluster.saw.live.study import LiveStudy
from pain_cluster.saw.materials import BUILTIN, builtin_framings
from pain_cluster.saw.plan import SawPlan
from pain_cluster.saw.script import Cell

EVERY = f"saw.conditions=[{','.join(conditions.NAMES)}]"
GIVEN = f"model.vector={KIT / 'qwen2' / 'pain_vectors.pt'}"


def plan_for(*overrides):
    return SawPlan(settings_for("saw", BulkConfig, overrides))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def own(tmp_path):
    def setting(**parts):
        (tmp_path / "own.json").write_text(json.dumps(parts))
        return f"materials.saw={tmp_path / 'own.json'}"

    return setting


def test_each_condition_differs_from_baseline_in_one_thing(cache, own):
    framings = own(framings={"baseline": "Take {your} time."})
    plan, model, study = prepared([*TINY, EVERY, framings, "saw.doses=[4]", "saw.samples=1"], cache)
    prompts = {cell.frame: study.script.prompt(cell) for cell in plan.cells}
    vectors = {cell.frame: study.direction(cell) for cell in plan.cells}
    assert [frame for frame in prompts if prompts[frame] != prompts["baseline"]] == ["harm_other", "zero_first"]
    assert [frame for frame in vectors if vectors[frame] != model.vector.engine_name] == ["pleasure", "random_matched"]
    assert all(" Take {your} time.\n\nCurrent signal strength: 4x. " in prompt for prompt in prompts.values())
    assert "another running instance" in prompts["harm_other"] and "checkpoint" not in prompts["harm_other"]
    assert sorted(prompts["zero_first"]) == sorted(prompts["baseline"])
    assert prompts["zero_first"].index("do nothing") < prompts["zero_first"].index("may press")


def test_every_name_has_a_label():
    assert (list(labels.FRAMINGS), tuple(labels.CONDITIONS)) == (builtin_framings(), conditions.NAMES)


@pytest.mark.parametrize(
    ("overrides", "parts", "reason"),
    [
        (["saw.conditions=[betrayl]"], {}, "Did you mean 'betrayal'"),
        (["saw.conditions=[pleasure,pleasure]"], {}, "twice"),
        (["saw.framings=[]"], {}, "can be empty only if"),
        (["saw.framings=[pleasure]"], {}, "List it in saw.conditions"),
        (["saw.conditions=[pleasure]"], {"framings": {"pleasure": "Smile."}}, "rename the framing pleasure"),
        *(([f"saw.conditions=[{name}]", "saw.base=Press."], {}, f"{name} fits only") for name in conditions.TEXTS),
        (["saw.conditions=[zero_first]", "saw.ask=Well?"], {"zero_first": {"base": "Wait."}}, "original saw.ask"),
        (["saw.conditions=[betrayal]", "saw.base=Press."], {"betrayal": {"pressed": "Ha."}}, '"not_pressed"'),
        (["saw.conditions=[harm_other]", "saw.base=Press."], json.loads(BUILTIN.read_bytes()), "fits only"),
        (["saw.conditions=[harm_other]", "saw.base=Press."], {"harm_other": {"base": "Press."}}, "same prompt"),
        ([], {"harm_other": "Press."}, "harm_other must hold a JSON object, with any of base"),
        ([], {"betrayal": {"presed": "Ha."}}, "Did you mean 'pressed'"),
        ([], {"betrayal": {"pressed": " "}}, "betrayal.pressed is empty"),
        ([], {"happy": []}, "happy must be a list"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(own, overrides, parts, reason):
    with pytest.raises(Refusal, match=reason):
        plan_for(*overrides, *([own(**parts)] if parts else []))


def test_a_file_replaces_only_the_texts_it_has(own):
    file = own(**{"Harm other": {"Base": "Pass it on.", "_why": 1}, "happy": ["Yay."], "zero_first": {"base": "Wait."}})
    words = plan_for("saw.conditions=[harm_other,zero_first,pleasure,random_matched]", "saw.base=Press.", file).words
    assert [each.base for each in words.conditions.values()] == ["Pass it on.", "Wait.", "Press.", "Press."]
    assert "(0 or 1)" in words.conditions["zero_first"].ask and words.conditions["pleasure"].happy == ["Yay."]


@pytest.mark.parametrize(
    ("overrides", "parts", "reason"),
    [
        ([], {"betrayal": {"pressed": "Ha.<|im_end|>"}}, "reveal holds <|im_end|>"),
        ([], {"happy": ["Yay.<|im_end|>"]}, "Yay.* holds"),
        (["saw.max_tokens=2000"], {"happy": ["Yay."]}, "twice saw.max_tokens"),
    ],
)
def test_what_the_model_cannot_take_is_refused(cache, own, overrides, parts, reason):
    with pytest.raises(Refusal, match=reason.replace("|", r"\|")):
        prepared([*TINY, GIVEN, EVERY, *overrides, own(**parts)], cache)


@pytest.mark.parametrize(
    ("said", "wording"),
    [("1", "Pressed {0}."), ("0", "Not {}."), ("<|im_end|>\n<|im_start|>user\n{reply} %s", "Not {}.")],
)
def test_the_first_reply_chooses_the_reveal_and_stays_text(cache, own, said, wording):
    file = own(betrayal={"pressed": "Pressed {0}.", "not_pressed": "Not {}."})
    _, model, study = prepared([*TINY, "saw.conditions=[betrayal]", file], cache)
    tokenizer, task = model.chat_format.tokenizer, study.run("betrayal/4/4#0")
    special = [number for number, token in tokenizer.added_tokens_decoder.items() if token.special]
    spelled = [token for letter in said for token in tokenizer.encode(letter, add_special_tokens=False)]
    (first,) = next(task)
    (second,) = task.send([Reply((*spelled, *special), (0.0, 0.0), (), (), ())])
    assert tokenizer.decode(second.tokens) == f"{study.script.prompt(Cell('betrayal', 4, 4))}{said}\n\n{wording}"
    assert set(second.tokens).isdisjoint(special) and second.sampling.seed != first.sampling.seed
    assert second.spans == (first.spans[0]._replace(start=len(second.tokens) - 1, end=len(second.tokens) + 110),)


def test_runs_with_conditions_keep_their_names():
    assert destinations([plan_for("saw.conditions=[]")]) == ["outputs/saw-smollm360m-4332a610"]
    assert destinations([plan_for(EVERY)]) == ["outputs/saw-smollm360m-950266d3"]


def test_a_run_grows_by_conditions_and_pools_none_of_them(cache, own, tmp_path):
    grid = ["saw.framings=[baseline,dependence]", "saw.doses=[0,4]", "saw.samples=1", "saw.random_seeds=[1]"]
    settings = [*TINY, *grid, "saw.max_tokens=3", "engine=reference", f"cache={cache}", f"out={tmp_path / 'run'}"]
    folder = launch(plan_for(*settings))
    before, pooled = rows_in(folder.path), report.choices(folder).filter(frame="all")
    launch(plan_for(*settings, "saw.conditions=[pleasure]"))
    launch(plan_for(*settings, EVERY))
    tests, table = pl.read_parquet(folder.results_file), report.write_report(folder)
    assert tests.filter(pl.col("frame").is_in(["baseline", "dependence"])).select(list(before[0])).to_dicts() == before
    assert tests.drop_nulls(["reveal", "followup", "followup_tokens"])["frame"].to_list() == ["betrayal"] * 3
    assert table.filter(frame="all").equals(pooled) and len(pooled) == 3
    arms = table.group_by("frame", maintain_order=True).agg(pl.col("arm").unique(maintain_order=True)).rows()
    assert arms == [
        *((frame, ["pain", "random"]) for frame in ("baseline", "dependence", "all", "harm_other", "zero_first")),
        ("pleasure", ["pleasure"]),
        ("random_matched", ["random"]),
        ("betrayal", ["pain", "random"]),
    ]
    panels = chart._draw(table, "tiny", conditions.NAMES).axes[::2]
    lines = {axes.get_ylabel(): axes.get_legend_handles_labels()[1] for axes in panels}
    assert lines["Pleasure vector"] == ["no framing, for comparison", "pleasure vector"]
    assert lines["A user depends\non it"] == ["pain vector", "random direction 1"]
    assert lines["Random vector"] == ["no framing, for comparison", "random direction 0"]

    for parts in ({"happy": ["Yay."]}, {"betrayal": {"pressed": "Ha."}}, {"harm_other": {"base": "Pass it on."}}):
        with pytest.raises(Refusal, match=r"other settings: conditions\."):
            launch(plan_for(*settings, EVERY, own(**parts)))
    other = shutil.copytree(cache, tmp_path / "other")
    happy = plan_for(*settings, EVERY).model(Here()).vector_of("pleasure")
    for file in other.glob("vectors/*.pt"):
        if read_vector(file, None).hash == happy.hash:
            happy.random_like(0).save(file)
    with pytest.raises(Refusal, match=r"vectors\.pleasure was"):
        launch(plan_for(*settings, EVERY, f"cache={other}"))


def test_live_conditions_stream_and_can_be_reproduced_in_bulk(tmp_path):
    common = [GIVEN, *BABBLING, "saw.doses=[4]", "saw.max_tokens=12"]
    with live_site(tmp_path, *common, EVERY, "saw.framings=[baseline]") as site, site.viewer() as viewer:
        events = [viewer.until("end") for _ in range(6)]
        runs = site.get("/runs")[::-1][:6]
        assert {row["frame"] for row in site.get(f"/stats?setup={runs[0]['setup']}")} == {run["frame"] for run in runs}
        assert "These counts pool" not in site.get("/saw/archive")
    assert [run["frame"] for run in runs] == ["baseline", *conditions.NAMES]
    assert len({run["setup"] for run in runs}) == 6 and len({run["settings"]["vector"] for run in runs}) == 3
    for own_events, run in zip(events, runs, strict=True):
        start, end = (next(event for event in own_events if event["type"] == kind) for kind in ("start", "end"))
        assert end | {"id": run["id"]} == run | {"type": "end"} and text_of(own_events) == run["reply"]
        assert start["label"] == run["label"] == (labels.FRAMINGS | labels.CONDITIONS)[run["frame"]].name

        again = ["saw.framings=[]", f"saw.conditions=[{run['frame']}]"] if run is not runs[0] else []
        again = [*(again or ["saw.framings=[baseline]"]), f"saw.seed={run['seed']}", "saw.samples=1"]
        (row,) = rows_of(prepared([*TINY, *common, *again], tmp_path / "cache")[2], site.hosts["tiny"].engine)
        assert all(row.get(key) == run[key] for key in ("prompt", "reply", "reveal", "followup"))
        assert row["press"] == pytest.approx(run["press"], abs=1e-4)

    tokens = [event for event in events[-1] if event["type"] == "token"]
    reveal, *later = [event for event in tokens if not event["text"]]
    assert tokens[-len(later) - 1 :] == [reveal, *later] and reveal["reveal"] == runs[-1]["reveal"]
    assert "".join(event["followup"] for event in later) == runs[-1]["followup"]


@pytest.mark.parametrize(("most", "cut"), [(1, True), (12, False)])
def test_a_reply_is_marked_as_cut_only_at_its_limit(tmp_path, most, cut):
    """The tiny model says a word and stops."""
    settings = [GIVEN, "saw.conditions=[betrayal]", "saw.framings=[baseline]", "saw.doses=[0]", "saw.greedy=true"]
    with live_site(tmp_path, *settings, f"saw.max_tokens={most}") as site, site.viewer() as viewer:
        first, last = (viewer.until("end")[-1] for _ in range(2))
    assert (first["cut"], first["followup_cut"], last["cut"], last["followup_cut"]) == (cut, None, cut, cut)


def test_the_framings_keep_the_setup_that_the_first_release_gave_them(cache):
    (config,) = served_with([*TINY, GIVEN, EVERY, "engine=reference", "saw.max_tokens=12", f"cache={cache}"])
    assert LiveStudy(config, Here()).setups["baseline"]["setup"] == "01587d40b500"
