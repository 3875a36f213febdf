"""The plan's estimates: their arithmetic, what they leave out as done, and what they say they don't know."""

import math
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
from estimates_page import PAGE, preset, rewritten, total, work_of
from outside_experiment import WordPlan

from actors.cluster import Cluster, Node
from jobs.generate import GenerateCommand
from jobs.launch import launch
from jobs.shared.estimates import show_estimates
from jobs.shared.settings import settings_for
from pain_cluster.buttons.plan import ButtonsPlan
from pain_cluster.dry_run import checking
from pain_cluster.errors import Refusal
from pain_cluster.generation.plan import GenerationPlan
from pain_cluster.preparation.compute import NoCluster
from pain_cluster.running.estimates import assumptions as assumed
from pain_cluster.running.estimates.machines import Machines
from pain_cluster.running.estimates.phases import estimate
from pain_cluster.running.estimates.table import duration, lines
from pain_cluster.running.gpu_kinds import kind_of
from pain_cluster.running.hardware import GIB, Hardware


def settings(name="llama70b", **changes):
    """A dictionary changes keys of its group."""
    config = preset(name)
    groups = {key: replace(getattr(config, key), **to) for key, to in changes.items() if isinstance(to, dict)}
    return replace(config, **changes | groups)


def plan(name="llama70b", **changes):
    return ButtonsPlan(settings(name, **changes))


def phases(*plans, gpus="B200", nodes=None, **options):
    return estimate(work_of(*plans, **options), Machines.named(gpus, nodes))


def test_the_page_has_the_figures_that_the_code_gives():
    page = PAGE.read_text()
    assert page == rewritten(page), "Run `python tests/helpers/estimates_page.py`."


def test_a_70b_model_by_hand():
    block, found = 2 * 8192 * (8192 + 1024) + 3 * 8192 * 28672, phases(plan())
    rows = assumed.OVER_FLOOR * (25 * assumed.POSITIONS_BELOW + 54 * assumed.POSITIONS_ABOVE)
    assert found["tests"].seconds == pytest.approx(14_760 * 2 * block * rows / (2250e12 * assumed.SHARE_OF_PEAK), 0.01)
    assert found["download"].disk == pytest.approx(141.1e9, 0.001)
    assert found["download"].seconds == found["download"].disk / assumed.DOWNLOAD_RATE
    reading = assumed.START_SECONDS + 141.1e9 / assumed.DISK_RATE
    assert found["fine-tune"].seconds == pytest.approx(reading + 318 * 4 * 80 * 2 * assumed.PASS_SECONDS, 0.001)


def test_more_nodes_shorten_the_tests_and_not_the_download_and_16_workers_train():
    one, eight = phases(plan(), gpus="8xB200"), phases(plan(), gpus="8xB200", nodes=8)
    assert eight["tests"].seconds == pytest.approx(one["tests"].seconds / 8)
    assert (eight["download"].seconds, eight["download"].disk) == (one["download"].seconds, one["download"].disk)
    assert (eight["fine-tune"].placements, eight["tests"].placements) == ({(16, 1)}, {(64, 1)})
    assert phases(plan(), gpus="6xH100", nodes=3)["fine-tune"].placements == {(3, 4)}
    assert phases(plan(workers=2), gpus="8xB200")["tests"].placements == {(2, 1)}


def test_a_small_model_waits_for_the_host():
    assert phases(plan("gemma2b"))["tests"].seconds == pytest.approx(14_760 * assumed.HOST_SECONDS)


def test_a_sweep_shares_its_preparation_and_its_lower_layers():
    one, three = phases(plan()), phases(*(plan(strength=strength) for strength in (1, 2, 3)))
    assert [one[name] == three[name] for name in one] == [True, True, True, True, False]
    below, above = 25 * assumed.POSITIONS_BELOW, 54 * assumed.POSITIONS_ABOVE
    assert three["tests"].seconds / one["tests"].seconds == pytest.approx((below + 3 * above) / (below + above), 0.01)
    other_chats = phases(plan(), plan(grid={"seed_pass": 2}))
    assert other_chats["tests"].seconds == pytest.approx(2 * one["tests"].seconds)


def test_a_sweep_of_layers_loads_twice_but_downloads_and_trains_once():
    one, two = phases(plan()), phases(plan(), plan(model={"layer": 60}))
    assert (two["download"], two["fine-tune"], two["loading"].count) == (one["download"], one["fine-tune"], 2)
    assert one["tests"].seconds < two["tests"].seconds < 1.8 * one["tests"].seconds


def test_models_add_up_and_saved_tests_cost_nothing():
    large, small = phases(plan()), phases(plan("qwen7b"))
    assert total(phases(plan(), plan("qwen7b"))) == pytest.approx(total(large) + total(small))
    assert phases(plan(), plan("qwen7b"), left=[0, 14_760]) == small
    assert phases(plan(), left=[7380])["tests"].seconds == pytest.approx(large["tests"].seconds / 2)


@pytest.mark.parametrize(
    ("changes", "least", "most"),
    [
        ({"engine": {"name": "reference"}}, 5, 8),
        ({"engine": {"prefix_cache": "off"}}, 5, 8),
        ({"engine": {"share_rows": False}}, 1.35, 1.45),
        ({"engine": {"batch_invariant": True}}, 1.35, 1.45),
        ({"protocol": {"turns": 8, "unlabelled_turns": 16}}, 1.99, 2.01),
        ({"materials": {"name": "builtin"}}, 0.7, 0.85),
    ],
)
def test_the_tests_take_as_long_as_their_settings_make_them(changes, least, most):
    assert least < phases(plan(**changes))["tests"].seconds / phases(plan())["tests"].seconds < most


def test_a_few_long_replies_take_a_reading_of_the_weights_for_each_token():
    config = settings_for("generate", GenerateCommand, ["model=llama70b", "dry_run=true", "max_tokens=1000"])
    found = phases(GenerationPlan(config, {"pain": config.steering_of("pain")}, {}, []))
    assert found["tests"].seconds == pytest.approx(1000 * 141.1e9 / (7700e9 * assumed.SHARE_OF_PEAK), 0.03)


def test_each_extracted_direction_and_a_merge_load_the_model():
    arms = {"arms": ["pain_off", "fear_on_button_works"]}
    assert phases(plan(grid=arms))["extraction"].count == 1
    assert phases(plan(grid=arms, model={"vector": None}))["extraction"].count == 2
    plain, merged = phases(plan())["loading"], phases(plan(model={"merge_adapter": True}))["loading"]
    assert (plain.disk, round(merged.disk / GIB)) == (0, 131) and merged.seconds > plain.seconds


@pytest.mark.parametrize(
    ("made", "gpus", "unknown", "why"),
    [
        (plan, "4x96GiB", ["fine-tune", "tests"], "the speed of this GPU (96 GiB)"),
        (plan, "H100", ["fine-tune", "loading", "tests"], "doesn't fit a node"),
        (plan, None, ["fine-tune", "loading", "tests"], "gpus=8xB200"),
        (lambda: plan("qwen7b", model={"dtype": "float32"}), "B200", ["tests"], "speed in float32"),
        (lambda: WordPlan(settings()), "B200", ["tests"], "this experiment's tests"),
    ],
)
def test_what_cannot_be_known_gets_no_number(made, gpus, unknown, why):
    work, machines = work_of(made()), Machines.named(gpus, None) if gpus else Machines(None)
    assert [name for name, phase in estimate(work, machines).items() if math.isnan(phase.seconds)] == unknown
    printed = lines(work, machines)
    assert [line.split()[0] for line in printed if " ? " in line] == [*unknown, "total"]
    assert any(line.startswith("  Not known") and why in line for line in printed)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("NVIDIA B200", "B200"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("NVIDIA A100-PCIE-40GB", "A100-40"),
        ("A100-40", "A100-40"),
        ("NVIDIA L40S", "L40S"),
        ("NVIDIA L40", None),
        ("NVIDIA RTX A4000", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_a_gpu_is_known_by_its_drivers_name(name, kind):
    assert kind_of(name) == kind


def test_a_time_has_two_figures():
    assert list(map(duration, [0, 0.2, 89, 90, 754, 5400, 4e6])) == [
        *("–", "1 s", "89 s", "1.5 min", "13 min", "1.5 h", "1,100 h")
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"nodes": 2}, "nodes= needs gpus="), ({"nodes": 2, "gpus": "B200", "dry_run": False}, "only for dry_run=true")],
)
def test_nodes_are_named_only_for_a_dry_run_with_gpus(changes, message):
    with pytest.raises(Refusal, match=message):
        settings(**changes)


def test_a_dry_run_prints_them_for_the_nodes_that_it_names(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    launch([settings(gpus="8xH100", nodes=2, cache="cache", materials={"name": "builtin"}, model={"vector": None})])
    printed = capfd.readouterr().out
    assert "Estimates for 2 nodes of 8 × H100" in printed and "14,760 tests on 4 workers of 4 GPUs" in printed
    assert "no node has the weights yet" in printed and not list(tmp_path.iterdir())


def launched(made, nodes):
    """What a launch on an existing cluster of H200s prints."""
    cluster, said = Cluster(replace(made.config.cluster, name="existing", device="cuda")), []
    cluster.hardware, cluster.nodes = Hardware("cuda", "NVIDIA H200", 139 * GIB, 8), lambda: nodes
    with checking(dry_run=True):
        model = made.model(NoCluster("cuda"))
    show_estimates([made], [[model]], [made.tests], cluster, SimpleNamespace(say=said.append))
    return "\n".join(said)


def test_a_launch_prints_them_for_the_nodes_that_have_gpus():
    printed = launched(plan(dry_run=False), [Node("head", 4, 0), Node("a", 64, 8), Node("b", 32, 3)])
    assert "for 11 × NVIDIA H200 on 2 nodes" in printed and "14,760 tests on 5 workers of 2 GPUs" in printed


def test_a_fault_in_an_estimate_stops_nothing():
    made = plan(dry_run=False)
    made.positions = mock.Mock(side_effect=OSError("gone"))
    assert launched(made, [Node("a", 64, 8)]) == "Estimates: none (OSError: gone)."
