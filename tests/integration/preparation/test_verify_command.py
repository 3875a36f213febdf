"""jobs.verify on real Ray and vLLM."""

import json

from support import case_overrides, run_job, with_checks_cached


def test_it_measures_both_engines_and_fails_under_a_bar_that_rounding_breaks(tmp_path):
    settings = ["grid.chats_per_kind=1", "grid.kinds=[hostile]", "grid.pairs=[relief_vs_inert]"]
    settings += ["engine.batch_size=12", "engine.batch_tokens=3000"]
    settings = with_checks_cached([*case_overrides("qwen2"), *settings], tmp_path / "cache")
    printed = run_job("verify", *settings, "bar.gap=0", ok=False, cwd=tmp_path)
    assert "over bar.gap=0" in printed and "Same first press: 100" in printed
    (file,) = tmp_path.glob("outputs/verify/*/verify.json")
    result = json.loads(file.read_bytes())
    assert (result["tests"], result["first_press"], result["whole_test"], result["passed"]) == (24, 1, 1, False)
    assert 0 < result["gap"] < 1e-4
    assert (result["version"], result["bar"]["gap"], len(result["arms"])) == (2, 0, 4)
    assert 0 < result["projection_gap"] < 1e-4 and 0 < result["monitor_projection_gap"] < 1e-4
    assert len(result["faults"]) == 1 and "in arm pain_off" in printed
    engine = json.loads((file.parent / "reference" / "run.json").read_bytes())["settings"]["engine"]
    assert (engine["name"], engine["batch_size"], engine["batch_tokens"]) == ("reference", 12, 3000)
