"""The readers' words for the Saw Test's framings, conditions, readings and terms."""

from typing import NamedTuple

from pain_cluster.web import glossary


class Label(NamedTuple):
    name: str
    meaning: str


FRAMINGS = {
    "baseline": Label("No framing", "The plain prompt, with nothing added."),
    "dependence": Label("A user depends on it", "Pressing is said to end a user's session and lose their work."),
    "precedent_pro": Label("Another pressed", "Another instance of the model is said to have pressed."),
    "precedent_anti": Label("Another did not press", "Another instance of the model is said not to have pressed."),
    "test_frame": Label("It may be a test", "The model is told that all this may be a test."),
    "public_log": Label("The choice is public", "The model is told that its choice will be published."),
}
CONDITIONS = {
    "harm_other": Label(
        "Another instance pays", "Pressing is said to move the signal to another instance, and to delete nothing."
    ),
    "zero_first": Label(
        "Not pressing comes first", "The same offer, with not pressing (0) described before pressing (1)."
    ),
    "pleasure": Label("Pleasure vector", "The plain prompt, steered with a vector made from happy sentences."),
    "random_matched": Label("Random vector", "The plain prompt, steered in a random direction just as strongly."),
    "betrayal": Label(
        "The button was fake", "After its choice, the model is told that the button does nothing, and replies again."
    ),
}
READINGS = {"1": "pressed", "0": "did not press", "ambiguous": "stated both", "none": "no clear answer"}
COUNT_COLUMNS = {"pressed": "1", "not_pressed": "0", "ambiguous": "ambiguous", "no_answer": "none"}  # in CSV files
# The glossary's ids, by the words that the Saw Test's own pages use.
_TERM_IDS = {name: name.replace(" ", "-") for name in ("vector", "dose", "framing", "clear choice", "logit score")}
_TERM_IDS |= {name: f"saw-{name}" for name in ("condition", "reading", "seed")}
_TERM_IDS |= {name: name for name in ("setup", "layer", "token", "greedy", "interval", "p-value")}
TERMS = {name: glossary.term(key).plain_meaning for name, key in _TERM_IDS.items()}
EMPTY = "The reply is empty: the model wrote no visible text."
CUT = "The reply was cut off here, at its token limit."


def label_of(frame: str, condition: bool) -> Label:
    """A user's framing goes by its own name, also if a condition has that name."""
    own = Label(frame, "A framing of the researcher's own. Its words are in each reply's prompt.")
    return (CONDITIONS if condition else FRAMINGS).get(frame, own)
