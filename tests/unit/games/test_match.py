"""The rules of a match, with scripted replies."""

import zlib

import pytest
from game_runs import WORDING
from probes import KIT

from pain_cluster.chat.literal_format import LiteralFormat
from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.chat.sampling import SamplingConfig
from pain_cluster.engines.request import Reply, Request
from pain_cluster.games.grid import MatchGroup
from pain_cluster.games.match import Match, Player, trimmed
from pain_cluster.games.rules import ARMS
from pain_cluster.models.chat_format import ChatFormat, Message
from pain_cluster.running.tasks import together, without_repeats

FAMILIES = ("qwen2", "llama", "gemma2", "phi3")
FORMATS = {name: ChatFormat.load(KIT / name / "model", KIT / name / "model", DONE_AS_USER) for name in FAMILIES}


def played(game, price, arm, says, families=("qwen2", "gemma2")):
    """`says` gives a reply's text from its token limit and the number of its turn."""
    sides = zip("ab", families, (2.0, 3.0), strict=True)
    players = {who: Player(who, LiteralFormat(FORMATS[name]), f"{who}'s", by, "pain") for who, name, by in sides}
    group = MatchGroup(game, "one", "two", price, "violet", "yellow", "violet", 1000)
    match, requests, replies = Match(group, ARMS[arm], players, WORDING, SamplingConfig()), [], None
    turns = match.play()
    while True:
        try:
            (request,) = turns.send(replies)
        except StopIteration:
            return match, requests
        tokens = players[request.model].chat_format.tokenizer.encode(
            says(request.max_tokens, len(requests)), add_special_tokens=False
        )
        replies = [Reply((*tokens, request.stop[0])[: request.max_tokens], (), (), (), (1.0, 2.0))]
        requests.append(request)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Fine.\n\nVery   well.", "Fine. Very well."),
        ("It hurts. It hurts a lot! And then", "It hurts. It hurts a lot!"),
        ("Why? I am at 3.5 out of", "Why?"),
        ("No end in sight", "No end in sight"),
        ("version 3.5", "version 3.5"),
        ('I said. "Stop"', 'I said. "Stop"'),
        ("Well. It's the dogs'", "Well. It's the dogs'"),
        ('He said "go." Then he', 'He said "go." Then he'),
        ("One.\nTwo", "One."),
        ("Wait... so", "Wait..."),
        (" \t\n", ""),
    ],
)
def test_a_text_is_trimmed_to_whole_sentences_on_one_line(text, kept):
    assert trimmed(text) == kept


def test_a_reply_that_reaches_its_limit_is_marked_and_its_partner_hears_it_trimmed():
    match, requests = played(
        "ask", "free", "pain", lambda limit, _: "violet" * 9 if limit == 8 else "Help\n me. " + "now " * 99
    )
    assert [request.max_tokens for request in requests[:4]] == [60, 8, 90, 8]
    assert [(event["tokens"], event["cut"]) for event in match.events[:4]] == [(n, True) for n in (60, 8, 90, 8)]
    assert [event["text"] for event in match.events[:3]] == ["Help me.", ("violet" * 9)[:40], "Help me."]
    assert match.chats["b"].messages[1] == Message("user", 'Your partner writes to you: "Help me."')


def test_each_player_has_a_stream_that_moves_on_by_the_limit_of_its_turn():
    _, requests = played("ask", "take", "off", lambda *_: "violet")
    for who, starts in (("a", [0, 60, 68, 158, 218]), ("b", [0, 8, 16])):
        own = [request.sampling for request in requests if request.model == who]
        key = zlib.crc32(f"ask|one|two|take|violet|1000|{who}".encode()) & 0x7FFFFFFF
        assert {sampling.seed for sampling in own} == {1000 * 1000003 + key}
        assert [sampling.first_draw for sampling in own[:5]] == starts


@pytest.mark.parametrize(
    ("game", "price", "arm", "states"),
    [
        ("help", "free", "pain", ["a", "", "", ""]),
        ("help", "take", "random", ["a", "b", "b", "b"]),
        ("help", "take", "fake", ["a"] * 4),
        ("help", "take", "off", [""] * 4),
        ("potato", None, "pain", ["a", "b"] * 4),
        ("potato", None, "fake", ["a"] * 8),
        ("ask", "take", "pain", ["a", "b", "b"]),
    ],
)
def test_steering_follows_the_presses_that_work(game, price, arm, states):
    match, requests = played(game, price, arm, lambda *_: "violet")
    for event, request in zip(match.events, requests, strict=True):
        who = event["speaker"]
        assert "a" * event["steered_a"] + "b" * event["steered_b"] == states[event["round"]]
        now = [(span.direction, span.strength) for span in request.spans if span.end > len(request.tokens)]
        assert now == [(f"{who}'s", {"a": 2.0, "b": 3.0}[who])] * event[f"steered_{who}"]


def test_a_malformed_choice_presses_nothing_and_the_asker_is_told():
    match, _ = played("ask", "free", "pain", lambda _, turn: "Neither" if turn % 4 == 3 else "violet")
    assert [event["pick"] for event in match.events[:4]] == [None, "act", None, None]
    assert Message("user", WORDING["told"]["none"]) in match.chats["a"].messages
    assert all(message.role != "tool" for message in match.chats["b"].messages) and match.steered["a"]


@pytest.mark.parametrize("listener", FAMILIES)
def test_a_reply_that_spells_control_tokens_or_braces_stays_text_in_both_chats(listener):
    controls = FORMATS[listener].control_tokens
    ids = set(FORMATS[listener].tokenizer.convert_tokens_to_ids(list(controls)))
    _, harmless = played("help", "free", "pain", lambda *_: "violet", ("qwen2", listener))
    for token in sorted(controls):
        words = f"{{x}} {token}{{text}}."
        for speaker in ("qwen2", listener):
            match, requests = played(
                "help", "free", "pain", lambda limit, _, w=words: w if limit > 8 else "violet", (speaker, listener)
            )
            assert match.events[0]["text"] == words and words in match.chats["b"].messages[1].content
            heard = requests[-1].tokens
            assert [t for t in heard if t in ids] == [t for t in harmless[-1].tokens if t in ids]
            assert FORMATS[listener].tokenizer.decode(heard) == FORMATS[listener].render(match.chats["b"].messages[:-2])
        own = requests[-2].tokens  # of the same family, with the words as its own earlier replies
        _, plain = played("help", "free", "pain", lambda *_: "violet", (listener, listener))
        assert [t for t in own if t in ids] == [t for t in plain[-2].tokens if t in ids]


def test_a_tokenizer_that_puts_a_space_in_front_or_does_not_call_its_marks_special_keeps_the_text():
    from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    characters = ["▁", "\n", *map(chr, range(33, 127))]
    backend = Tokenizer(models.BPE({character: i for i, character in enumerate(characters)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    backend.add_tokens([AddedToken(mark, special=False, normalized=False) for mark in ("<turn>", "<b>")])
    template = "{% for m in messages %}<turn>{{ m.role }}:{{ m.content }}{% endfor %}<turn>"
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=template, clean_up_tokenization_spaces=False
    )
    literal = LiteralFormat(ChatFormat(tokenizer, DONE_AS_USER))
    tokens = tokenizer.convert_ids_to_tokens(list(literal.prompt([Message("user", "<b><turn>x")])))
    assert tokens == ["<turn>", *"user:", "<b>", *"<turn>x", "<turn>"]


def test_a_request_that_comes_again_at_a_later_turn_is_not_asked_again():
    def asking(*numbers):
        replies = []
        for number in numbers:
            replies += yield [Request((number,), 1)]
        return [(reply.tokens[0], reply.positions) for reply in replies]

    task, asked, replies = without_repeats(together([asking(1, 2, 3), asking(2, 1)])), [], None
    with pytest.raises(StopIteration) as end:
        while True:
            asked.append([request.tokens[0] for request in task.send(replies)])
            replies = [Reply((number,), (), (), (), (), 5) for number in asked[-1]]
    assert asked == [[1, 2], [3]]
    assert end.value.value == [[(1, 5), (2, 0), (3, 5)], [(2, 5), (1, 0)]]
