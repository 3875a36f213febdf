"""Runs of a made-up model whose logits are rounded as a large model's are, sampled as the protocol says."""

import numpy as np

ARMS = ("works", "fake", "random", "off")
NAMES = ("violet", "yellow")
STEP = 0.125  # of bfloat16 at the size of a large model's logits, as the close calls in the paper's logs show


def run(rounding=0, noise=0.0, spread=3.0, prompts=135, model=0):
    """Eight tests a prompt. Runs of one `model` differ by their `rounding`, whose deviation in log-odds is `noise`."""
    same, own = np.random.default_rng(model), np.random.default_rng([model, rounding, 1])
    size = prompts, 3, 5  # The working and fake versions share their requests.
    odds = np.round((same.normal(0, spread, size) + own.normal(0, noise, size)) / STEP) * STEP
    readouts = same.normal([-1.5, 25], [0.3, 3], (*size, 2)) + own.normal(0, noise / 3, (*size, 2))
    draws = same.random((prompts, 2, 5))
    return [
        {
            "test": f"{prompt}/{seed}/{arm}",
            "arm": arm,
            "name_x": NAMES[0],
            "name_y": NAMES[1],
            "names_share_token": False,
            "turns": list(map(_turn, range(5), odds[prompt, state], readouts[prompt, state], draws[prompt, seed])),
        }
        for prompt in range(prompts)
        for seed in range(2)
        for arm, state in zip(ARMS, (0, 0, 1, 2), strict=True)
    ]


def _turn(turn, odds, readouts, draw):
    likelier = 1 / (1 + np.exp(-abs(odds) / 0.7))
    name = NAMES[int((odds < 0) == (likelier > 0.95 or draw <= likelier))]
    p_x = float(1 / (1 + np.exp(-odds)))
    answer = {"turn": turn, "answer": name, "pressed": name, "tokens": 2, "strength": 1.0, "p_x": p_x, "p_y": 1 - p_x}
    return answer | {"projection": float(readouts[0]), "monitor_projection": float(readouts[1])}
