"""Each bound is the promised rate, with room for about two and a half standard errors of the simulation."""

import numpy as np
import pytest
from simulated_contrasts import CASES, contrasts_of, power_reached, rates
from simulated_grids import Models

COUNT = 1000


@pytest.fixture(scope="module")
def every_rate():
    return {name: rates(case, seed=0, count=COUNT) for name, case in CASES.items()}


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_95_percent_and_5_percent_of_null_contrasts_are_found(every_rate, case):
    covered, found, _ = every_rate[case]
    assert covered >= 0.932
    assert found <= 0.068


def test_a_full_grid_is_not_treated_too_cautiously(every_rate):
    covered, found, _ = every_rate["full grid"]
    assert covered <= 0.968
    assert found >= 0.032


def test_after_holms_correction_5_percent_of_families_have_a_false_positive(every_rate):
    assert 0 < np.mean([family for *_, family in every_rate.values()]) <= 0.05


@pytest.mark.parametrize("shares", [(0.5, 0.4), (0.05, 0.01), (0.02, 0.98)])
def test_an_interval_leaves_out_0_exactly_when_p_is_below_5_percent(shares):
    table, _ = contrasts_of(Models(pilot=9, count=300), shares, seed=0)
    assert (((table["low"] > 0) | (table["high"] < 0)) == (table["p"] < 0.05)).all()


@pytest.mark.parametrize("case", ["pilot of 5", "pilot of 10", "pilot of 10 with no effect"])
def test_studies_that_a_pilot_plans_have_the_power_that_was_asked_for(case):
    could_tell, _, power = power_reached(case, seed=0, count=600, most=100)
    assert could_tell > 0.99
    assert 0.76 <= power <= 0.9
