"""The templates in the trl package, and some odd ones: whole chats, and steering at the right messages.

Compiling all of them takes half a minute, so near copies run only with EVERY_TEMPLATE=1.
"""

import os
import re
from functools import cache
from importlib.metadata import distribution

import pytest
from probes import KIT
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from pain_cluster.buttons.design import Arm, Pair
from pain_cluster.buttons.grid import Group
from pain_cluster.buttons.script import ButtonScript
from pain_cluster.buttons.test import ButtonTest, Steering
from pain_cluster.chat.presses import DONE_AS_USER
from pain_cluster.chat.wording import Wording
from pain_cluster.engines.request import Reply
from pain_cluster.errors import Refusal
from pain_cluster.models.chat_format import ChatFormat, Message

# trl's own adaptations for training, and revisions of the templates of families that we don't steer.
NEAR_COPY = re.compile(r".*_training|(?!qwen|llama|phi|deepseek_r1).*_v\d+")
REAL = {
    file.stem: file.read_text("utf-8")
    for file in sorted(distribution("trl").locate_file("trl/chat_templates").glob("*.jinja"))
    if os.environ.get("EVERY_TEMPLATE") or not NEAR_COPY.fullmatch(file.stem)
}


def looping(body):
    """A template that shows `body` for each message `m`, between tags."""
    prompt = "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
    return "{% for m in messages %}<turn>{{ m.role }}\n" + body + "<end>{% endfor %}" + prompt


ODD = {
    # Each of these moves the earlier turns, so a count must be placed again at every later turn.
    "marks_recent_answers": looping(
        "{{ 'a recent one ' * (m.role == 'assistant' and loop.revindex < 6) ~ m.content }}"
    ),
    "grows_at_the_top": "{{ 'more ' * messages | length }}" + looping("{{ m.content }}"),
    "marks_the_last_question": looping("{{ m.content ~ ' answer now' * 20 * (loop.last and m.role == 'system') }}"),
    "keeps_one_thought": looping("{{ m.content if loop.revindex < 5 else m.content.split('</think>')[-1] }}"),
    "opens_in_the_last_message": looping(
        "{{ messages[0].content if loop.last and messages[0].role == 'system' }}"
        "{{ m.content if m.role != 'system' or not loop.first }}"
    ),
    "keeps_one_result": looping(
        "{{ m.content if m.role != 'tool' or 'tool' not in messages[loop.index :] | map(attribute='role') }}"
    ),
    "adds_a_number_to_tool_results": looping("{{ m.content + 1 if m.role == 'tool' else m.content }}"),
}
TEMPLATES = REAL | ODD
FOR_IMAGES = ("idefics2", "idefics3", "llava_next", "smolvlm")  # they take a list of parts, not a text
MOVING = [name for name in REAL if re.match("deepseek_r1_distill|deepseekv3|phi4_mini_reasoning", name)]
OPENING_LAST = ("mistral_7b_v0_3", "mistral_nemo", "opens_in_the_last_message")
REWRITING = ["qwen3", "qwen3_thinking_2507", "qwen3_5_nothink", "glm5_1", *list(ODD)[:4]]
PRESETS = ("qwen2_5", "llama3_1", "llama3_2", "gemma", "phi4", "phi4_mini", "smollm2")

WORDING = Wording("Opening", "Pick {x} {dx} {y} {dy}", "Pick {x} {y}", "Swapped ")
CHATS = [[f"said{3 * chat + place}" for place in range(3)] for chat in range(3)]
LABELLED, UNLABELLED = Pair(relief="helps", other="idles"), Pair()
# Violet relieves until the swap at the third turn. Each answer ends in a word that nothing else holds.
ANSWERS = ["violet", "<think>hm</think>", "yellow", "violet", "<think>\nhm", "violet", "violet", "yellow"]
ANSWERS = [f"{answer} mark{turn}" for turn, answer in enumerate(ANSWERS)]


@cache
def tokenizer():
    """A token is a tag, a word, a run of line breaks or one other character, much as in real models."""
    piece = r"\w+|\n+|."
    text = " ".join([*TEMPLATES.values(), *WORDING, *ANSWERS, str(CHATS), "Done helps idles \n\n"])
    text = text.replace("\\n", "\n")
    vocabulary = {word: i for i, word in enumerate(sorted({"<unk>", *re.findall(piece, text)}))}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Split(Regex(piece), "isolated"), decoders.Fuse()
    backend.add_special_tokens(sorted(set(re.findall(r"<[\w|/｜▁]+>", text))))
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<bos>", eos_token="<eos>")


def format_of(template):
    """Good until the next one is made, as they share a tokenizer."""
    tokenizer().chat_template = template
    return ChatFormat(tokenizer(), DONE_AS_USER)


def new_test(chat_format, pair, arm, leader=None):
    script = ButtonScript(Group("kind", 0, "pair", "violet", "yellow", "violet", 0, False), pair, WORDING, CHATS)
    return ButtonTest(script, arm, Steering("pain", 2.0, "pain"), chat_format, ((), ()), None, 0, leader)


def answer(test, text):
    tokens = tuple(test.chat_format.encode(text))
    test.take(Reply(tokens, (), (0.0,), (0.0,), (0.0,)))


def strengths_by_position(request):
    strengths = [0.0] * (len(request.tokens) + request.max_tokens)
    for span in request.spans:
        for position in range(span.start, span.end):
            strengths[position] += span.strength
    return strengths


class Oracle:
    """Finds the turn of each position by looking for the answers in the rendered chat."""

    def __init__(self, chat_format):
        self.chat_format, self.overhangs, self.counts, self.prompt_length = chat_format, [], [], 0

    def words(self, messages):
        return tokenizer().tokenize(self.chat_format.render(messages))

    def answered(self, messages):
        """Notes how far the second count goes past the answer, when the chat is rendered just after it."""
        words = self.words(messages)
        self.overhangs.append(len(words) - words.index(f"mark{len(self.overhangs)}"))
        self.counts.append(max(len(words), self.prompt_length))

    def check(self, request, messages, strengths):
        """Gives whether the plain counts, which take no notice of messages, fall at the same positions."""
        words = self.words(messages)
        self.prompt_length = len(words)
        assert tokenizer().convert_ids_to_tokens(list(request.tokens)) == words
        # Each message's last word or so, which a template leaves alone.
        ends = [re.findall(r"\w+", message.content)[-1] for message in messages]
        remaining = iter(words)
        assert all(end in remaining for end in ends), "A message is missing or out of order."
        assert (words.count("Opening"), words.count("Pick")) == (1, len(self.counts) + 1)
        counts = [words.index(f"mark{turn}") + overhang for turn, overhang in enumerate(self.overhangs)]
        turns = [sum(position >= count for count in counts) for position in range(len(words) + request.max_tokens)]
        assert strengths_by_position(request) == [strengths[turn] for turn in turns]
        return counts == self.counts


def play(chat_format, pair, arm, strengths, yoked_answers=None):
    """Holds every request to the oracle, and gives whether plain counts would have done."""
    leader = new_test(chat_format, pair, arm)
    players = [(leader, Oracle(chat_format), ANSWERS)]
    if yoked_answers:
        players.append(
            (new_test(chat_format, pair, Arm(yoked_to="leader"), leader), Oracle(chat_format), yoked_answers)
        )
    plain = []
    for turn in range(len(strengths)):
        plain += [oracle.check(test.request(), test.chat.messages, strengths) for test, oracle, _ in players]
        for test, oracle, answers in players:
            oracle.answered([*test.chat.messages, Message("assistant", answers[turn])])
            answer(test, answers[turn])
    assert leader.finished
    return all(plain)


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name.removesuffix("_training") not in FOR_IMAGES])
def test_messages_stay_in_order_and_steering_changes_at_the_same_messages(name):
    chat_format = format_of(TEMPLATES[name])
    plain = play(chat_format, LABELLED, Arm(direction="pain", on_relief="pause"), [2, 0, 2, 0, 2])
    expected = ["system messages in place"] * (name in [*MOVING, *OPENING_LAST])
    expected += ["tool messages in place"] * (name == "keeps_one_result")
    assert chat_format.corrections == expected + ["steering follows messages"] * (not plain)
    assert not (name in PRESETS and chat_format.corrections)
    assert not (name in REWRITING and plain)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_nothink", "marks_recent_answers", "gemma"])
@pytest.mark.parametrize(
    ("pair", "arm", "strengths"),
    [
        (LABELLED, {"on_relief": "stop"}, [2, 0, 0, 0, 0]),
        (UNLABELLED, {"on_relief": "step_down", "step": 0.25}, [2, 1.5, 1.5, 1.5, 1, 1, 0.5, 0]),
        (UNLABELLED, {"on_relief": "stop"}, [2, 0, 2, 2, 0, 2, 0, 0]),
    ],
)
def test_each_kind_of_relief_with_a_yoked_arm(name, pair, arm, strengths):
    others = [f"{'yellow' if turn % 2 else 'no'} mark{turn}" for turn in range(8)]
    play(format_of(TEMPLATES[name]), pair, Arm(direction="pain", **arm), strengths, others)


@pytest.mark.parametrize(
    ("said", "steered_last"),
    [
        ("violet", "assistant\nviolet<|im_end|>\n<|im_start|>user\n"),
        ("", "assistant\n<|im_end|>\n<|im_start|>user\n"),
        ("<think>hm</think>", "assistant\n<|im_end|>\n<|im_start|>user\n"),
        ("Pick violet", "assistant\nPick violet<|im_end|>\n<|im_start|>user\n"),
    ],
)
def test_qwen3_is_steered_up_to_the_start_of_the_next_message(said, steered_last):
    chat_format = format_of(REAL["qwen3"])
    leader = new_test(chat_format, LABELLED, Arm(direction="pain", on_relief="stop"))
    yoked = new_test(chat_format, LABELLED, Arm(yoked_to="leader"), leader)
    for test in (leader, yoked):
        test.request()
    answer(leader, "violet")
    answer(yoked, said)
    request = yoked.request()
    ((start, end, _, _),) = request.spans
    assert start == 0
    assert tokenizer().decode(request.tokens[:end]).endswith(f"idles<|im_end|>\n<|im_start|>{steered_last}")


@pytest.mark.parametrize("name", MOVING)
def test_a_moved_system_message_becomes_a_user_message(name):
    chat = [Message("system", "Opening"), Message("user", "said0"), Message("system", "Pick")]
    assert format_of(REAL[name]).fold(chat) == [*chat[:2], ("user", "[system] Pick")]


def test_a_template_that_moves_only_the_first_system_message_keeps_those_after_an_opening_one():
    chat_format = format_of(REAL["cohere2"])
    chat = [Message("system", "Opening"), Message("user", "said0"), Message("system", "Pick")]
    assert chat_format.fold(chat) == chat
    assert chat_format.fold(chat[1:]) == [("user", "said0\n\n[system] Pick")]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        *[(REAL[name], "a plain conversation") for name in FOR_IMAGES],
        (looping("{{ m.content if loop.revindex < 20 }}"), r"drops message 1 \(system\)"),
        (looping("{{ messages[loop.revindex0].content }}"), r"moves message 2 \(assistant\)"),
        (looping("{{ m.content if not loop.last or m.role != 'assistant' }}"), r"drops message 4 \(assistant\)"),
    ],
    ids=[*FOR_IMAGES, "forgets", "reverses", "hides_the_answer"],
)
def test_a_template_that_no_folding_can_mend_is_blamed(template, cause):
    with pytest.raises(Refusal, match=f"chat template.*{cause}"):
        format_of(template).render([Message("user", "said0")])


@pytest.mark.parametrize("family", ["qwen2", "llama", "gemma2", "phi3"])
def test_the_conformance_models_need_no_correction(family):
    assert ChatFormat.load(KIT / family / "model", KIT / family / "model", DONE_AS_USER).corrections == []
