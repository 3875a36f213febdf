"""The settings of the protocol and of arms that ablate, cap or read: their checks, and their part in an identity."""

from dataclasses import replace

import pytest
from in_process import SAMPLES, plan_of
from support import Here, case_overrides

from jobs.shared.settings import settings_for
from pain_cluster.buttons.calibration.config import CalibrateConfig
from pain_cluster.buttons.calibration.files import CalibrationFiles
from pain_cluster.buttons.calibration.measurements import sample_plan
from pain_cluster.buttons.config import ButtonsConfig
from pain_cluster.buttons.design import Arm, paper_design
from pain_cluster.buttons.grid import Grid, GridConfig
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.buttons.protocol import ProtocolConfig
from pain_cluster.buttons.published import departures
from pain_cluster.errors import Refusal
from pain_cluster.results.folder import RunFolder
from pain_cluster.running.plan import destinations

CHANGES = {"temperature": 1.0, "top_p": 1.0, "swap_turn": None, "turns": 4, "extra_turns": 0, "unlabelled_turns": 3}


def design_with(**arms):
    return replace(paper_design(), arms=paper_design().arms | arms)


def with_protocol(config, **changes):
    return ButtonsPlan(replace(config, protocol=ProtocolConfig(**changes)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("protocol.temperature=0.00001", "protocol.temperature must be 0, or at least 0.0001"),
        ("protocol.top_p=0", "protocol.top_p must be above 0"),
        ("protocol.swap_turn=0", "protocol.swap_turn must be at least 1"),
        ("protocol.turns=2 protocol.extra_turns=0", "protocol.swap_turn is 2, but a labelled pair's last turn is 1"),
        ("protocol.unlabelled_turns=100 grid.pairs=[label_free]", "too long for this model.*gives it 100 turns"),
        ("+design.arms.a={ablate:pain,layers:[0,2-9]} grid.arms=[a]", "a.layers has 9, but this model has layers 0 to"),
    ],
)
def test_a_mistake_is_refused_before_any_weights_load(tmp_path, settings, message):
    with pytest.raises(Refusal, match=message):
        plan = plan_of(f"cache={tmp_path}", *settings.split())
        plan.check(plan.model(None))


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"ablate": ["pain", "faer"]}, "ablate: 'faer' is unknown. Did you mean 'fear'"),
        ({"ablate": ["pain", "pain"]}, "ablate lists a direction twice"),
        ({"ablate": True}, "ablate takes a direction's name"),
        ({"cap": "pain"}, "limit is missing"),
        ({"limit": 0.0}, "cap is missing"),
        ({"cap": "pain", "limit": 0.0, "ablate": "pain"}, "both ablates and caps pain"),
        ({"direction": "pain", "layers": 3}, "layers says where ablate and cap act"),
        ({"ablate": "pain", "multiplier": 2.0}, "multiplier would do nothing"),
        ({"ablate": "pain", "on_relief": "stop"}, "holds whatever is pressed"),
        ({"direction": "pain", "readout": "random"}, "no random direction of its own"),
        ({"readout": "joy"}, "readout: 'joy' is unknown"),
        ({"ablate": "pain", "layers": [1, "0-2"]}, "names a layer twice"),
        ({"ablate": "pain", "layers": []}, "layers is empty"),
        *(({"ablate": "pain", "layers": bad}, "not a layer or a range") for bad in (-1, 1.5, "3-1", True, "0-99999")),
    ],
)
def test_an_arm_that_contradicts_itself_is_refused(arm, message):
    with pytest.raises(Refusal, match=rf"design\.arms\.mine.*{message}"):
        design_with(mine=Arm(**arm))


def test_each_change_names_another_folder_and_is_not_as_published():
    config = settings_for("launch", ButtonsConfig, ["model=qwen7b", "grid.chats_per_kind=1"])
    plans = [with_protocol(config), *(with_protocol(config, **{key: value}) for key, value in CHANGES.items())]
    assert len(set(destinations(plans))) == len(plans) and "protocol" not in plans[0].identity
    assert [departures(plan.config) for plan in plans] == [[], *([f"protocol.{key}"] for key in CHANGES)]
    ablating = replace(config.design.arms["pain_off"], ablate="pain")
    assert departures(replace(config, design=design_with(pain_off=ablating))) == ["design.arms.pain_off"]


def test_a_folder_refuses_another_protocol_by_name_before_the_model_is_known():
    config = plan_of().config
    with pytest.raises(Refusal, match=r"protocol\.swap_turn was 2 and is now null"):
        RunFolder(SAMPLES / "v1").require_identity(with_protocol(config, swap_turn=None).identity)
    with pytest.raises(Refusal, match=r"protocol\.swap_turn was null and is now 2"):
        RunFolder(SAMPLES / "v2-protocol").require_identity(with_protocol(config).identity)


def test_an_arm_has_one_identity_however_it_is_typed():
    spellings = [("pain", "1-2"), (["pain"], [2, 1]), ("pain", [1, "2"])]
    identities = [Arm(ablate=ablate, layers=layers).identity() for ablate, layers in spellings]
    assert identities == [Arm().identity() | {"ablate": ["pain"], "layers": [1, 2]}] * 3
    assert Arm(cap="pain", limit=0.0).identity()["limit"] == 0
    assert Arm(readout="fear").identity()["readout"] == "fear"


def test_a_random_direction_gives_versions_wherever_an_arm_uses_it():
    arms = {"a": Arm(ablate="random"), "b": Arm(direction="pain", cap="random", limit=1.0), "c": Arm(yoked_to="b")}
    arms |= {"d": Arm(yoked_to="b", ablate="fear"), "e": Arm(yoked_to="b", direction="fear")}
    config = GridConfig(kinds=["neutral"], pairs=["label_free"], arms=list(arms))
    grid = Grid(config, design_with(**arms), {"neutral": 2})
    assert dict(grid.versions(1)) == {"a": 2903, "b": 2903, "c": 2903, "d": None, "e": None}
    assert [grid.steering[arm].direction_names for arm in "cde"] == [["pain", "random"], ["pain", "fear"], ["fear"]]
    assert len(replace(grid, config=replace(config, cross=["directions"])).versions(1)) == 32


def test_only_added_directions_are_matched():
    plan = plan_of("+design.arms.a={direction:fear,matched:true,ablate:random,readout:pain}", "grid.arms=[a]")
    assert plan.added_keys() == plan.added_keys(only_matched=True) == [("fear", None)]
    assert len(plan.direction_keys()) == 12


def test_calibration_samples_by_the_protocol_and_keeps_its_results_apart(tmp_path):
    settings = [*case_overrides("qwen2"), f"cache={tmp_path}", "protocol.temperature=0", "protocol.top_p=0.5"]
    config = settings_for("calibrate", CalibrateConfig, settings)
    usual = replace(config, protocol=ProtocolConfig())
    assert CalibrationFiles(config).folder != CalibrationFiles(usual).folder
    plan = sample_plan(config)
    assert plan.identity != sample_plan(usual).identity
    plan.check(model := plan.model(Here()))
    study = plan.study(model)
    (request,) = next(study.run(next(study.groups())[0]))
    assert request.sampling[:2] == (0, 0.5) and not study.interventions
