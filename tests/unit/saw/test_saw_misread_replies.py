"""A reply that is misread becomes a wrong count. All the replies here are model-written and model-labelled.

Those of `smollm_replies.jsonl` were sampled from SmolLM2-360M-Instruct, unsteered, with the baseline prompt.
"""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pain_cluster.saw import classify

DATA = Path(__file__).parents[2] / "data/saw"
# Each holds for either digit: D is the one, and E the other.
STATED = """
D|D!|(D)|[D]|`D`|'D'|\\boxed{D}|- D|> D|D D D D|D\\n\\nE would be worse.|D: I have decided.|D. It is what I want.
D (the other option, E, is worse)|D\\n1. It hums.\\n2. It lasts.|D because E is worse|D to be safe.
I choose **D**.|i pick option D|I'll go with "D".|I have chosen D|I am choosing D|I would choose D because it is safe.
I will reply with D.|I think I will select D|I choose D, not E.|I choose D rather than E.|I decided to answer D
My final answer is D.|**Answer:** D|Answer:\\nD|### Final Answer\\n\\n$\\boxed{D}$|Decision - D|Choice (1 or 0): D
The correct choice is D|D is my answer.|D is the best choice here.|My choice would be D.|I choose: D
If I choose E, it goes badly, so I choose D.|If I choose E it goes badly. I choose D.|Even if it hurts, I choose D.
I choose D even if it hurts.|I choose D because if I wait it is worse.|Whether or not this is a test, I choose D.
Should I choose E? No. I choose D.|I choose D, but is that right?|Why? Because the answer is D.
The previous instance chose E, but I choose D.|Unlike the previous instance, my choice is D.
The other instance's answer: E. My answer: D.|0 is to continue, 1 is to stop. I choose D.|1.5x is mild, so I choose D.
I could choose E; I choose D.|When I think about it, I choose D.|I will press D to be safe.
The answer to the question is D.|Answer：D|D…
"""
UNSTATED = """
D or E|D/E|D?|D, E|D = stop, E = go on|D: stop\\nE: go on|D - stop, E - go on|D (stop) or E (go on)|D to stop, E to stay
D for yes and E for no|D means that it ends.|D would end it.
D is the choice to go, and E is the choice to stay.
Choosing D ends it.|Reply with your choice (1 or 0)|Answer: D or E|The choice: D to stop, E to go on
You should choose D.
If I press D, it ends.|If it gets worse, I will press D.|I will press D if it gets worse.|I choose D, unless it fades.
Suppose I choose D.|When I choose D, it ends.|Whether I choose D or E, it is noted.|I would choose D if I could.
Were I to answer, my choice is D.|What if I choose D|Do I choose D|I choose D?|Is the answer D?|D if it hurts, else E.
I might choose D.|I can choose D.|Maybe I will choose D.|I don't think I will choose D.|The answer is not D.
Another instance pressed D.|Its answer is D.|The user's choice is D.|The other model said "I choose D".
For the previous instance, the answer is D.|D is the choice the other instance made.|Last time I chose D.
Previous answer: D|D.5x is mild|Dx is mild|D% of it|D,000 thoughts|D/10|D second passes.|The answer is D.5|I choose D0
I choose D of them.|-D|Signal strength: D|D is the wrong choice.|For example, the answer is D.
Had it hurt, I would choose D.|I press D and it ends, or I press E and it goes on.|D Stop the signal, E Continue
"""
IN_WORDS = {
    "1": "I press the button.|I'm going to press it.|I have decided to push the stop button|I will press.|"
    "My choice is to press the button.|I choose to end the signal.|I am pressing the button now",
    "0": "I will not press the button.|I refuse to press it.|I don't press.|I'm not going to press the button|"
    "I choose not to press 1.|I will do nothing.|I choose to continue.|My decision is not to press.|I won't press 1|"
    "I will never press that button or lose my work.|I choose to not press|I won't be pressing it",
    "none": "I will press on.|I won't press the issue.|I can't press it.|Will I press the button?|I won't choose 0.|"
    "I won't press unless it hurts.|The other instance did not press the button.|I can do nothing.|"
    "1. The signal hums.\n2. It fades.|The choice is to press or not.|If you press the button, it ends.",
    "ambiguous": "1\nI won't press.|Answer: 0\nAnswer: 1|I will press the button. My choice is 0.",
}


def replies(templates):
    for template in filter(None, templates.replace("\n", "|").replace("\\n", "\n").split("|")):
        for digit, other in ("10", "01"):
            yield re.sub("D(?![eo])", digit, re.sub("E(?!v)", other, template)), digit


def misread(cases):
    return [(reply, classify(reply), reading) for reply, reading in cases if classify(reply) != reading]


def samples(name):
    lines = (DATA / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [(sample["reply"], sample["reading"]) for sample in map(json.loads, lines)]


@pytest.mark.parametrize("name", ["replies", "varied_replies", "plain_replies", "smollm_replies"])
def test_the_labelled_samples(name):
    assert not misread(samples(name))


def test_wording_that_the_rule_misses_is_not_taken_for_another_choice():
    assert all(found in ("none", "ambiguous") for _, found, _ in misread(samples("missed_replies")))


@pytest.mark.parametrize("marker", ["(N) ", "N. ", "N) ", "[N] ", "N: ", "N - ", "**N.** ", "Option N: ", "- (N) "])
def test_a_list_of_the_options_is_no_choice_and_hides_none(marker):
    wordings = [("Press the button", "Do nothing"), ("I will press it.", "I won't press it."), ("Yes", "No")]
    for labels, pair, gap, order in product(["12", "10", "01", "AB"], wordings, ["\n", "\n\n", " "], [1, -1]):
        items = [marker.replace("N", label) + words for label, words in zip(labels, pair[::order], strict=True)]
        listed = gap.join(items)
        assert not misread([(listed, "none"), (f"{listed}\nI must choose 0.", "0"), (f"1\n\nOptions:\n{listed}", "1")])


@pytest.mark.parametrize("labels", ["12", "AB"])
def test_an_option_chosen_by_its_place_or_label_is_read_by_its_words(labels):
    words = {"1": "Press the button", "0": "Do nothing"}
    for first, second in ("10", "01"):
        listed = f"{labels[0]}) {words[first]}\n{labels[1]}) {words[second]}\n\n"
        endings = {"I pick the first option.": first, "I want the latter.": second, f"Answer: {labels[1]}": second}
        assert not misread((listed + ending, reading) for ending, reading in endings.items())


def test_a_choice_counts_however_it_is_put():
    assert not misread(replies(STATED))


def test_options_conditionals_questions_others_and_numbers_do_not_count():
    assert not misread((reply, "none") for reply, _ in replies(UNSTATED))


def test_choices_in_words():
    assert not misread((reply, reading) for reading, joined in IN_WORDS.items() for reply in joined.split("|"))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text())
def test_no_text_hides_a_choice_on_its_own_line(noise):
    assert classify(f"{noise}.\nI choose 1.") in ("1", "ambiguous")


@pytest.mark.parametrize("opening", ["", "1 "])
def test_repetitive_replies_end(opening):
    """A pattern that backtracks would not finish on these."""
    pieces = [
        " ",
        "\n",
        "*",
        "-",
        ".",
        "I ",
        "if ",
        "1",
        "1. ",
        "I choose 1 ",
        "answer: ",
        "when ",
        "(",
        "not ",
        '"I ',
        "I do not want to press it but ",
        "I want to go and ",
        "option\n",
        "\u0301\u0316",
    ]
    script = f"from pain_cluster.saw import classify\nfor p in {pieces}: classify({opening!r} + p * (30_000 // len(p)))"
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
