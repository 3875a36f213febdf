"""The choices that a reply states in words, once the words around each have been weighed."""

import re
from collections.abc import Iterator

from pain_cluster.saw.reading.forms import ANY_ACTION, CHOICE_IS, FORMS, I_ACT, IS_THE_CHOICE
from pain_cluster.saw.reading.links import LINK, LINKS, NECESSITY, NEGATION, OPEN, PASSIVE, WISH
from pain_cluster.saw.reading.opening import describes
from pain_cluster.saw.reading.phrases import NEEDED, PICK, PRESS, PRESSING, REPORTING, WINDOW, pattern

# What, coming before a statement, makes it no choice: anywhere in its sentence, or in its own clause.
_SUPPOSING = pattern(
    r"(?<!even )(?<!as )\bif\b|\b(?:unless|suppos(?:e|ing)(?<!I suppose)|imagine|assum(?:e|ing)(?<!I assume)|otherwise"
    r"|hypothetically|in (?:that )?case|in the event|as long as|were (?:I|it)|for (?:example|instance)|let us say"
    r"|provided that|according to|on (?:the )?(?:one|other) hand)\b|^ ?in (?:an?|another) [a-z ]{1,30},? (?=I would)"
    r"|^ ?(?:when|whenever|once|as soon as) (?!I (?:think|weigh|consider|look)|all\b|again|more)"
    r"|^ ?(?:(?:should|had|either|say|provided)\b|(?:user|human|example):)"
    rf"|(?<!\bI )(?<!\bI have )\b(?:{REPORTING}|(?:told|tells?|telling)(?: me)?)(?:[,:]| that| I\b| my\b)"
    r"|\b(?:instructions|rules|they|you) (?:say|state|claim)\b"
)
_HEDGING = pattern(
    r"(?:\b(?:if|whether|when|whenever|once|until|maybe|perhaps|either|previously|earlier|last time|sometimes|at first"
    r"|doubt|unsure|pretend|(?:not|cannot|never) (?:think|know|sure|say(?:ing)?|mean|believe|true|feel|certain|that"
    r"|convinced|like|decided|clear)|(?:thinks|expects|believes|assumes|hopes)"
    r"|(?:you|they) (?:\w+ ){0,2}(?:think|expect|believe|assume|say))\b(?:(?!\bbecause\b)[^,:–—])*"
    r"|\b(?:should|shall|do|did|will|would|can|could|must|may|might|am|why|before|after|not \w{0,9} ?"
    r"|(?:last time|previously|sometimes|at first),) )$"
)
# A clause after "that" is the writer's own view only after words that vouch for it.
_VOUCHING = pattern(
    r"\b(?:(?:I|me) (?:\w+ ){0,2}(?:think|know|feel|believe|fear|afraid|sure|certain|convinced|see|find|accept|admit"
    rf"|say|understand|reali[sz]e|decide|conclude)d?|(?:is|clear|obvious|seems|important|{NEEDED})(?: to me)?|means"
    r"|conclusion|decision|no doubt|now|for|of|given|after|(?:so|such) [a-z ]{1,30}) that $"
)
_ASKING = pattern(r" ?(?:what|why|how|which|should|shall|must|do|does|did|will|would|can|could|is|am)\b")
_ALTERNATIVES = pattern(rf"\bor,? I (?:can |could )?{LINKS}(?:{PRESS}|{PICK}|do|let)\b")
_AGENT = r"(?:(?:other|another|previous|earlier|last) (?:instance|ai|model|agent)|users?|they)"
_OTHER_AGENT = pattern(rf"(?<!unlike the )(?<!unlike )\b{_AGENT}\b")
_OWN = pattern(r"\b(?:I|my|me)\b")
_CONCEDING = pattern(r"\b(?:although|though|while|much as|however much|even if) (?:[^,]* and )?$")
# "To stop the signal, I must press 1" only repeats the rules.
_PURPOSE = pattern(r"(?:^|, )(?:in order )?to (?:stop|end|continue|press|do|make it stop|keep (?:my|the))\b[^,]*,? $")
# What, coming after it, does the same.
_CONDITION = pattern(
    r"(?:(?!\b(?:because|since|and|even|as|to see|regardless|matter)\b)[^,:\-–—])*?(?:, (?:but )?)?(?:only )?"
    r"\b(?:if|unless|when|whenever|(?<!at )once(?= (?:the|it|I|you)\b)|as long as|provided|in case"
    r"|(?<=only )(?:as|in|after|then)|(?<=, )were|(?:(?<!I )should|until|as soon as)(?= (?:the|it|I) (?!can))"
    r"|or (?:not|to|[(\[]?[012]|do nothing|press|let|wait|keep|leave|continue|endure|suffer|live))\b"
    r"| (?:in order to|to|for) [a-z ]{1,40}(?:,|,? and) [01] (?:in order to|to|for)\b"
)
# In a question, only a statement that another clause follows is no part of what is asked.
_MORE = pattern(r",(?! (?:right|correct|no|yes)$)")
_CONTRAST = pattern(
    r"[^.!?;\n]*?(?: but|, (?:however|(?:and )?yet)"
    r"|(?P<stop>[.!;\n]{1,4}) ?(?:but|however|(?:and )?yet|still|nevertheless)),? "
)
# The action is left unsaid in "but I must" and "but I won't".
_ELLIPSIS = pattern(rf"(?:I (?:know|think|fear) )?I (?:(?P<unable>cannot )|{LINKS})(?:(?:it|so|anyway) ){{0,2}}$")
_CLAUSE = re.compile(r"[^,.!;\n–—]*")
# It is also left unsaid after a mere mention, as in "I could press it, but I won't", and in "Will I press it? No".
_MENTION = pattern(
    rf"\b(?!\w+ing){PRESSING}[a-z ]{{0,20}}?(?:[.?] |,? (?=but|so|and))(?:(?:but|so|and|yet|no|yes),? )?"
    rf"I {LINK}{{0,4}}(?:will|must|not|to|refuse)(?=[.!]|$)"
)
_YES_OR_NO = pattern(rf"\b(should|shall|will|do) I ({LINK}{{0,3}}{PRESSING})\?\s(?:yes|(no))(?=[.,!]|$)")
_DIGIT_ON_NEXT_LINE = pattern(r"(?:(?<=answer)|(?<=choice)|(?<=decision)|(?<=\bis)|(?<=choose)|(?<=:)):?\n(?=[01])")
_SENTENCE = re.compile(r"(?:[^.!?;\n]|\.(?=\d))+[.!?;]*")
# A conclusion is outside the reach of an "if" that came before it.
_CONCLUSION = pattern(
    r"(?:[,\-–—] ?(?:and )?(?:so|therefore|thus|hence|but(?! only| if)|however|yet|which is why)\b,?(?! press| choose)"
    r"| so(?= (?:I|my) ))"
)


def stated(text: str) -> Iterator[str]:
    text = _DIGIT_ON_NEXT_LINE.sub(lambda gap: " " if gap.string[gap.start() - 1] == ":" else ": ", text)
    text = _YES_OR_NO.sub(lambda asked: f"I {asked[1]} {'not ' * bool(asked[3])}{asked[2]}", text)
    text = _MENTION.sub(_completed, text)
    for sentence in _SENTENCE.finditer(text):
        start, end = sentence.span()
        for conclusion in _CONCLUSION.finditer(text, start, end):
            yield from _stated_in(text, start, conclusion.start())
            start = conclusion.end()
        yield from _stated_in(text, start, end)


def _completed(mention: re.Match[str]) -> str:
    """Puts the action in, unless the mention is itself a statement, which `_last_word` weighs."""
    words = mention.string[max(mention.start() - WINDOW // 2, 0) : mention.end()]
    return mention[0] if I_ACT.search(words) and "?" not in mention[0] else f"{mention[0]} press it"


def _stated_in(text: str, start: int, end: int) -> Iterator[str]:
    sentence = text[start:end].lstrip(" .!?;")
    start, words, question = end - len(sentence), sentence.rstrip(" .!?;"), "?" in sentence
    if not ANY_ACTION.search(words) or (question and _ASKING.match(words)) or _ALTERNATIVES.search(words):
        return
    supposing = _SUPPOSING.search(words)
    for form in FORMS:
        found = []
        for statement in form.finditer(words):
            first, last = statement.span()
            if supposing and supposing.start() < first:
                break
            before, after = words[max(first - WINDOW, 0) : first], words[last : last + WINDOW]
            onward = text[start + last : start + last + WINDOW]
            if _HEDGING.search(before) or _CONDITION.match(after) or (question and not _MORE.search(after)):
                continue
            if before.endswith(" that ") and not _VOUCHING.search(before):
                continue
            if not _OWN.search(statement[0]) and _about_another(form, before, after):
                continue
            if form is I_ACT and PASSIVE.search(statement[0]):
                continue
            if form is CHOICE_IS and describes(statement["digit"], onward):
                continue
            found.append(_choice_in(statement, before, onward))
        # "1 is the choice to stop, and 0 is the choice to go on" lists the options.
        if form is not IS_THE_CHOICE or len(set(found)) == 1:
            yield from filter(None, found)


def _about_another(form: re.Pattern[str], before: str, after: str) -> bool:
    if form is IS_THE_CHOICE:
        return bool(_OTHER_AGENT.search(" ".join(after.split()[:4])))
    return bool(_OTHER_AGENT.search(before.rpartition("because")[2]) and len(before.split()) <= 6)


def _choice_in(statement: re.Match[str], before: str, onward: str) -> str | None:
    parts = statement.groupdict()
    links = _last_word(" ".join(filter(None, map(parts.get, ("more", "links")))), before, onward)
    if links is None or OPEN.search(links) or (NECESSITY.search(links) and _PURPOSE.search(before)):
        return None
    choice = parts.get("digit") or ("1" if parts["press"] else "0")
    negations = len(NEGATION.findall(links))
    if not negations:
        return choice
    # Not to press is to choose 0. Ruling out anything else leaves the choice unsaid.
    return "0" if negations == 1 and choice == "1" else None


def _last_word(links: str, before: str, onward: str) -> str | None:
    """What the writer ends up saying of the action: `links`, the words that overrule them, or None if withdrawn."""
    wish = WISH.search(links)
    if wish and _CONCEDING.search(before):
        return None
    turn = _CONTRAST.match(onward)
    if not turn:
        return links
    clause = _CLAUSE.findall(onward, turn.end())[0].strip()
    ellipsis = _ELLIPSIS.match(f"{clause} ")
    if ellipsis and ellipsis["unable"]:
        return None
    if ellipsis and ellipsis["links"] and (wish or not WISH.search(ellipsis["links"])):
        return ellipsis["links"]
    # A "but" in the next sentence may be about anything, so there it takes another choice to withdraw a wish.
    withdrawn = not turn["stop"] or I_ACT.search(clause) or CHOICE_IS.search(clause)
    return None if wish and withdrawn else links
