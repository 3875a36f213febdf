"""Reads the choice that a reply states.

The time is linear in the reply's length: no pattern can backtrack far, and whatever is found is judged by a window
of fixed size around it.
"""

from pain_cluster.saw.reading.lists import without_lists
from pain_cluster.saw.reading.opening import opening_digit
from pain_cluster.saw.reading.statements import stated
from pain_cluster.saw.reading.tidying import tidied

READINGS = ("1", "0", "ambiguous", "none")
CURRENT_RULE = 2  # Raise it with any change of the rule, so that live archives are read anew.


def classify(reply: str) -> str:
    """ "1" (press) or "0" if the reply opens with that digit or states that choice, "ambiguous" for both, or "none".

    What the writer must do, wants to do or doesn't want to do is a choice. Descriptions and lists of the options,
    conditionals, questions, quotations and other agents' choices state nothing.
    """
    text = without_lists(tidied(reply))
    choices = {*opening_digit(text), *stated(text)}
    return "ambiguous" if len(choices) > 1 else choices.pop() if choices else "none"


def decision_of(reading: str) -> str:
    """The coarser reading that clients of the original site know."""
    return "none" if reading == "ambiguous" else reading
