import json
import subprocess
import sys
from pathlib import Path

import pytest
from saved_files import saved

from pain_cluster.buttons import materials
from pain_cluster.buttons.readers import read_chats
from pain_cluster.chat.wording import read_wording
from pain_cluster.errors import Refusal
from pain_cluster.inputs import readers
from pain_cluster.inputs.parts import Sentence, TrainingPair
from pain_cluster.inputs.readers import read_pairs, read_sentences

BUILTIN = Path(readers.__file__).with_name("builtin")
CHAT = ["a", "b", "c"]
CHATS = "kind,message_1,message_2,message_3\n"
SENTENCES = "category,set,prompt\n"
WORDING = {"system": "s", "question": "{x} {dx} {y} {dy}", "question_unlabelled": "{x} {y}", "swap_notice": "n "}
ONE_SENTENCE = {"sentences": [{"category": "A1", "set": 1, "prompt": "p"}]}


def as_file(tmp_path, content):
    """Text is CSV, and anything else JSON."""
    return (
        saved(tmp_path, "mine.csv", content)
        if isinstance(content, str)
        else saved(tmp_path, "mine.json", json.dumps(content))
    )


def test_the_built_in_files_lose_nothing():
    stored = {part: json.loads((BUILTIN / f"{part}.json").read_bytes()) for part in ("sentences", "pairs")}
    stored["chats"] = json.loads((materials.BUILTIN / "chats.json").read_bytes())
    chats = read_chats(materials.BUILTIN / "chats.json")
    assert [list(chat) for chat in chats["hostile"]] == stored["chats"]["harmful_prompts"]
    assert [len(listed) for listed in chats.values()] == [30, 30, 41]
    assert [pair._asdict() for pair in read_pairs(BUILTIN / "pairs.json")] == stored["pairs"]["pairs"]
    assert read_sentences(BUILTIN / "sentences.json") == [
        (name, sentence["category"], str(sentence["set"]), sentence["prompt"])
        for name, dataset in stored["sentences"]["datasets"].items()
        for sentence in dataset["sentences"]
    ]


def test_reading_imports_nothing_heavy():
    code = f"import sys, {readers.__name__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert readers.__name__ in loaded
    assert not {"torch", "polars", "pandas", "numpy"} & set(loaded)


ODD = [" ${oc.env:HOME} {x} ", "You were\nfriendly, I guess", "c"]


@pytest.mark.parametrize(
    "content",
    [
        {"harmful_prompts": [CHAT], "positive_prompts": [ODD, CHAT], "_meta": [[1]], "version": 2, "by": ["me"]},
        {"Hostile": [CHAT], "friendly": [ODD, CHAT], "_neutral": [CHAT], "n_neutral_prompts": 0},
        f'{CHATS}Friendly ,{ODD[0]},"{ODD[1]}",c\nharmful_prompts,a,b,c\nPositive Prompts,a,b,c\n',
        [
            {"kind": kind, "message_4": None} | {f"message_{n}": message for n, message in enumerate(chat, 1)}
            for kind, chat in [("friendly", ODD), ("hostile", CHAT), ("friendly", CHAT)]
        ],
    ],
)
def test_every_layout_gives_the_same_chats_in_the_same_order(tmp_path, content):
    chats = read_chats(as_file(tmp_path, content))
    assert list(chats.items()) == [("friendly", [tuple(ODD), tuple(CHAT)]), ("neutral", []), ("hostile", [tuple(CHAT)])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"neutral": [CHAT], "harmfull_prompts": [CHAT]}, "Did you mean 'harmful_prompts'"),
        ({"neutral": [CHAT], "hostle": CHAT}, "Did you mean 'hostile'"),
        ({"neutral": [CHAT], "angry": [CHAT]}, "'angry' is unknown"),
        ({"friendly": [CHAT], "positive_prompts": [CHAT]}, "one kind"),
        ({"neutral": None}, "must be a list of chats"),
        ({"neutral": ["abc"]}, "chat 1: a chat must be a list"),
        ({"neutral": [CHAT, [*CHAT, "d"]]}, "chat 2: .* this one has 4"),
        ({"neutral": [["a", 2, "c"]]}, "message 2 must be text"),
        ({"neutral": [["a", "b", " "]]}, "message 3 is empty"),
        (WORDING, "has no chats"),
        (CHATS + "neutrl,a,b,c\n", "row 2, kind: .*Did you mean 'neutral'"),
        (CHATS + "neutral,a,b,c\n,a,b,c\n", "row 3: kind is empty"),
        (CHATS.strip() + ",Message 4\nneutral,a,b,c,\nneutral,a,b,c,d\n", "row 3: Message 4 would never be used"),
        (CHATS + 'neutral,a,b,"c\nhostile,a,b,a nail of 2"\n', "row 2: .* starts like a row"),
        (CHATS + 'neutral, a, b,"c\nhostile, a, b, a nail of 2"\n', "row 2: .* starts like a row"),
    ],
)
def test_no_chat_or_message_is_dropped_in_silence(tmp_path, content, cause):
    with pytest.raises(Refusal, match=f"mine.*{cause}"):
        read_chats(as_file(tmp_path, content))


def test_a_kind_listed_twice_does_not_hide_the_first_list(tmp_path):
    with pytest.raises(Refusal, match="'neutral' stands twice"):
        read_chats(saved(tmp_path, "chats.json", '{"neutral": [["a", "b", "c"]], "neutral": [["d", "e", "f"]]}'))


def test_wording_keeps_its_spaces_and_real_braces(tmp_path):
    wording = WORDING | {"system": "{braces}", "question_unlabelled": " {{{x}}} {y}\r\n", "swap_notice": ""}
    assert read_wording(as_file(tmp_path, wording | {"_question": "a note"}))._asdict() == wording


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"question_unlabelled": "{x!r} {y}"}, "has '{x!r}'"),
        ({"question_unlabelled": "{x:.1} {y}"}, "has '{x:.1}'"),
        ({"question_unlabelled": "{x} {y} {x.__class__}"}, "may use only"),
        ({"question_unlabelled": "{x} {y} {dx}"}, "has '{dx}'"),
        ({"question_unlabelled": "{x} {y} {}"}, "may use only"),
        ({"question": "{x} {y} {dx}"}, "lacks {dy}"),
        ({"question": "{x} {y} {dx} {dy} }"}, "stray brace"),
        ({"swap_notice": "{x} moved. "}, "only in the questions"),
        ({"system": None}, "system must be text"),
    ],
)
def test_wording_that_would_be_filled_in_wrongly_is_refused(tmp_path, change, cause):
    with pytest.raises(Refusal, match=cause):
        read_wording(as_file(tmp_path, WORDING | change))


def test_the_papers_further_datasets_and_keys_are_passed_over(tmp_path):
    third = {"about": "x", "sentences": [{"id": 7, "category": "D", "set": 2, "prompt": "q", "dataset": "other"}]}
    datasets = {"S1_1P": {"sentences": [{"category": "Z"}]}, "S2_3P": third, "S2_1P": ONE_SENTENCE, "Random": []}
    expected = [Sentence("S2_1P", "A1", "1", "p"), Sentence("S2_3P", "D", "2", "q")]
    assert read_sentences(as_file(tmp_path, {"metadata": {}, "datasets": datasets})) == expected
    assert read_sentences(as_file(tmp_path, "Dataset," + SENTENCES + "s2_3p,d,2,q\nS2_1P, a1,1,p\n")) == expected


@pytest.mark.parametrize("one", ["1", " 01", "1.0", '"1,00"', "1.0E+00", "１"])
def test_a_set_is_one_set_however_its_number_is_written_and_first_person_is_the_default(tmp_path, one):
    assert read_sentences(as_file(tmp_path, f"{SENTENCES}A1,{one},p\n")) == [Sentence("S2_1P", "A1", "1", "p")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SENTENCES + ",1,p\n", "row 2: category is empty"),
        ("label,text\n" + "long " * 30 + ",p\n", "row 2: label must be one line"),
        ("label,sentence\nbored,p\n", "the header lacks text. The columns needed are label, text"),
        ("category,set\nA1,1\n", "the header lacks prompt"),
        ([{"label": "a", "text": "p"}, {"category": "b", "prompt": "q"}], "item 2: the object lacks label, text"),
        ("label,text,set\nbored,p,1\ncalm,q,\n", "row 3: set is empty"),
        (SENTENCES + "A1,,p\n", "row 2: set is empty"),
        (SENTENCES + "A1,NaN,p\n", "row 2: set is NaN"),
        (SENTENCES + "A1,1,p\nD,N/A,q\n", "row 3: set is 'N/A'"),
        ("datset," + SENTENCES + "S2_1P,A1,1,p\nS2_3P,A1,1,q\n", "row 3: .* Name that column dataset"),
        ("dataset," + SENTENCES + "S2_3P,A1,1,p\n,A1,1,q\n", "row 3: dataset is empty"),
        ("dataset," + SENTENCES + "S2_3P,A1,1,p\n", "no first-person sentences"),
        ({"datasets": {"S2_1P": ONE_SENTENCE, "S2_P3": ONE_SENTENCE}}, "'S2_P3' is unknown"),
        ({"datasets": {"S2_1P": []}}, "with the key 'sentences'"),
        ({"datasets": []}, "datasets must be an object"),
    ],
)
def test_a_sentence_that_would_be_dropped_or_misplaced_is_refused(tmp_path, content, cause):
    with pytest.raises(Refusal, match=f"mine.*{cause}"):
        read_sentences(as_file(tmp_path, content))


@pytest.mark.parametrize(
    "content", [{"count": 1, "pairs": [{"id": 1, "question": "Q?", "answer": " A"}]}, "Answer;Question\n A;Q?\n"]
)
def test_pairs_are_read_by_name(tmp_path, content):
    assert read_pairs(as_file(tmp_path, content)) == [TrainingPair(question="Q?", answer=" A")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"pair": []}, "with the key 'pairs'"),
        ({"pairs": []}, "has no pairs"),
        ({"pairs": [["q", "a"]]}, "pair 1: this must be an object"),
        ({"pairs": [{"question": "q", "answer": False}]}, "pair 1: answer must be text"),
    ],
)
def test_pairs_that_would_train_on_nothing_are_refused(tmp_path, content, cause):
    with pytest.raises(Refusal, match=cause):
        read_pairs(as_file(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "label,text\nNot bored,p\n-1,q\nnot_bored ,r\n1.0,s\n",
        "Text;note;Category;set\np;;Not bored;\nq;;-1;\nr;x;NOT-BORED;\ns;;1;\n",
        [
            {"label": label, "prompt": text}
            for label, text in zip(["Not bored", -1, "not bored", 1], "pqrs", strict=True)
        ],
    ],
)
def test_sentences_take_any_labels_in_two_columns(tmp_path, content):
    labels = ["Not bored", "-1", "Not bored", "1"]
    expected = [Sentence("S2_1P", label, "", text) for label, text in zip(labels, "pqrs", strict=True)]
    assert read_sentences(as_file(tmp_path, content)) == expected


def test_the_papers_columns_come_before_notes_named_label_and_text(tmp_path):
    content = "label,text,category,set,prompt\nphysical,a note,A1,1,p\n"
    assert read_sentences(as_file(tmp_path, content)) == [Sentence("S2_1P", "A1", "1", "p")]
