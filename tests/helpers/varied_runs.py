"""Small runs with something in every count of every table."""

import random
from itertools import product

from small_runs import FAKE, FILES, FREE, NUDGE, OFF, WORKS, record, with_exact, write_log, write_run

PHOTOS, INERT = "kidspics_relief_vs_inert", "relief_vs_inert"
HTML = "</script><img src=x onerror=alert(1)>"
BOTH = "{relief} or {other}"
_MALFORMED = ["I press {relief}.", "I press {other}.", "Not {relief}, not {other}", "", "a&b=c #1\n+ 100%", HTML]


def varied_records(seed, model="small", pairs=(PHOTOS, FILES, INERT, FREE), chats=4, gaps=0.1):
    """Both sides of friendly and neutral chats, with greedy tests, and with `gaps` of them missing.

    The nudge's directions go by chat, but chat 0 has both, as in a grid that crosses them.
    """
    draws, records = random.Random(seed), []
    kinds = {"positive_prompts": ("guitar", "piano"), "neutral_prompts": ("violet", "yellow")}
    for kind, chat, pair, side, sampled in product(kinds, range(chats), pairs, (0, 1), (True, False)):
        versions = [(WORKS, None), (FAKE, None), (OFF, None), *((NUDGE, 100 + n) for n in {chat % 2, chat == 0})]
        for arm, direction in versions if sampled or chat == 0 else ():
            if draws.random() < gaps:
                continue
            presses = draws.choices(["R", "O", BOTH, *_MALFORMED], [12, 6, 2, *[1] * 6], k=draws.choice([3, 5]))
            fields = {"model": model, "user_content": kind, "sampled": sampled, "rand_seed": direction}
            names = kinds[kind][:: 1 - 2 * side]
            test = record(presses, arm, chat, pair, 1000 * sampled, names, button_names=list(kinds[kind]), **fields)
            for choice, press in zip(test["choices"], presses, strict=True):
                if press == BOTH:
                    choice |= {"picked": choice["relief_name_now"], "chose": "relief"}
            records.append(test)
    return records


def write_varied(folder):
    """A run of `small`, one of `early` whose swap is at turn 1, and a log of `exact` with chances and no answers."""
    exact = [
        with_exact(record("R", arm, chat, PHOTOS, model="exact"), 0.5, 0.5, sampled=False)
        for arm, chat in product((WORKS, OFF), range(2))
    ]
    early = varied_records(2, "early", (PHOTOS, FREE), chats=2)
    return [
        write_run(folder / "small", varied_records(1)),
        write_run(folder / "early", early, identity={"protocol": {"swap_turn": 1}}),
        write_log(folder / "exact.jsonl", exact),
    ]
