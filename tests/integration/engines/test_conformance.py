"""A spread of each family's tests, on both engines, against the published code's results."""

from contextlib import closing

import pytest
from support import CASES, assert_conforms, case_overrides, prepared, rows_of


def assert_case_conforms(family, cache, *overrides, every):
    plan, model, study = prepared([*case_overrides(family), *overrides], cache)
    groups = [group for chat in study.groups() for group in chat][::every]
    with closing(model.spec().serving([study]).load(plan.config.engine, "cpu")) as engine:
        assert_conforms(family, rows_of(study, engine, groups), whole=False)


@pytest.mark.parametrize("engine", ["vllm", "reference"])
@pytest.mark.parametrize("family", CASES)
def test_the_published_codes_results(family, engine, tmp_path):
    assert_case_conforms(family, tmp_path, f"engine={engine}", every=7 if engine == "vllm" else 17)


def test_a_merged_adapter_gives_the_same_results_in_float32(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert_case_conforms("llama", tmp_path, "model.merge_adapter=true", every=17)
    assert list(tmp_path.glob("pain-cluster/merged/*/model.safetensors"))
