import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracle import nucleus, picks

from pain_cluster.engines.sampler import CANDIDATES, choose


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    spread=st.sampled_from([0.3, 2.0, 6.0]),
    filters=st.sampled_from([(0.7, 0.95, 0), (0.7, 0.8, 20)]),
)
@example(seed=737234, spread=0.3, filters=(0.7, 0.95, 0))  # A running sum is within 2e-8 of top-p.
def test_it_picks_what_the_protocol_picks_and_the_shortcut_is_never_wrong(seed, spread, filters):
    generator = torch.Generator().manual_seed(seed)
    logits = (torch.randn(4, 3000, generator=generator) * spread).bfloat16()  # so, with many ties
    draws = torch.rand(4, generator=generator)
    rows = torch.tensor([[*filters, draw] for draw in draws])
    full, short = choose(logits, rows, sort_all=True), choose(logits, rows)
    kept = [nucleus(row, *filters) for row in logits]
    for token, row, draw in zip(full.tokens.tolist(), logits, draws.tolist(), strict=True):
        assert token in picks(row, draw, *filters)
    assert torch.equal(short.tokens[short.settled], full.tokens[short.settled])
    for tokens, settled in zip(kept, short.settled, strict=True):
        assert settled or len(tokens) > CANDIDATES / 2
        assert not settled or len(tokens) < CANDIDATES


@pytest.mark.parametrize(
    ("top_p", "draw", "tokens"),
    [
        (0.79999, 0.99, {1}),
        (0.8, 0.99, {1, 2}),
        (0.80001, 0.99, {2}),
        (1, 0.49999, {0}),
        (1, 0.5, {0, 1}),
        (1, 0.50001, {1}),
    ],
)
def test_the_oracle_allows_either_side_of_a_boundary_only_within_rounding(top_p, draw, tokens):
    logits = torch.tensor([0.5, 0.3, 0.2]).log()
    assert picks(logits, draw, 1, top_p, 0) == tokens
    assert choose(logits[None], torch.tensor([[1, top_p, 0, draw]])).tokens.item() in tokens


@pytest.mark.parametrize(("draw", "token"), [(0.0, 7), (0.49, 7), (0.51, 900), (0.999, 900)])
def test_a_tie_goes_to_the_lower_id_first(draw, token):
    logits = torch.full((1, 1000), -30.0)
    logits[0, [900, 7]] = 5
    assert choose(logits, torch.tensor([[0.7, 0.95, 0, draw]])).tokens.item() == token


def test_a_greedy_row_ignores_its_draw_even_when_the_logits_are_flat():
    logits = torch.zeros(1, 1000)
    logits[0, 500] = 1e-3
    choice = choose(logits, torch.tensor([[0, 1, 0, 0.9]]))
    assert (choice.tokens.item(), choice.settled.item()) == (500, True)
