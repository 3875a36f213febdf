"""The recipe must find what sets pain apart, and not what merely varies most."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

from pain_cluster.errors import Refusal
from pain_cluster.inputs.parts import CONTROL_CATEGORIES, PAIN_CATEGORIES, Sentence
from pain_cluster.preparation.recipe import Contrast, contrast_vector, steering_layer
from pain_cluster.preparation.scan import LayerScan


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.fixture
def one_shuffle(monkeypatch):
    monkeypatch.setattr("pain_cluster.preparation.held_out.SHUFFLES", 1)


def labelled(**counts):
    return [Sentence("S2_1P", label, "", f"{label} {n}") for label, count in counts.items() for n in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_direction_is_recovered_under_a_stronger_nuisance(seed, one_shuffle):
    random = np.random.default_rng(seed)
    planted, nuisance = np.linalg.qr(random.normal(size=(64, 2)))[0].T
    sentences = [
        Sentence(dataset, category, str(number), "")
        for dataset in ("S2_1P", "S2_3P")
        for category in PAIN_CATEGORIES + CONTROL_CATEGORIES
        for number in range(20)
    ]
    pain = np.array([sentence.category in PAIN_CATEGORIES for sentence in sentences])
    activations = random.normal(0, 0.3, (6, len(sentences), 64))
    # The nuisance varies among the controls, and is also five times the planted difference.
    activations += (random.normal(0, 10, len(sentences)) + 10 * pain)[:, None] * nuisance
    activations[4] += 2 * pain[:, None] * planted

    vector = LayerScan.of(Contrast(sentences, PAIN_CATEGORIES), activations).vector()
    assert vector.layer == 4
    assert cosine(vector.values, planted) > 0.97
    assert vector.norm == pytest.approx(2, rel=0.1)
    assert cosine(activations[4, pain].mean(0) - activations[4, ~pain].mean(0), planted) < 0.3


def test_the_steering_layer_is_the_nearest_candidate_and_not_the_nearest_layer():
    residual_norms = np.arange(1.0, 21.0)  # 0.6 of it is 8.4 at layer 13, and the candidates there are 12 and 15
    assert steering_layer(8.4, residual_norms, extraction_layer=2) == 12
    assert steering_layer(8.4, residual_norms, extraction_layer=13) == 13


@pytest.mark.parametrize("few_sentences", [500, 0])
def test_held_out_auc_is_that_of_the_plain_recipe_with_or_without_dot_products(monkeypatch, one_shuffle, few_sentences):
    monkeypatch.setattr("pain_cluster.preparation.held_out._FEW_SENTENCES", few_sentences)
    sentences = [Sentence("S2_1P", label, str(n), "") for label in ("A1", "B", "D") for n in range(12)]
    _, labels, sets, _ = map(np.array, zip(*sentences, strict=True))
    activations = np.random.default_rng(0).normal(50, np.linspace(0.5, 3, 16), (3, 36, 16)).astype(np.float32)
    activations[:, labels != "D", 0] += 1
    scan = LayerScan.of(Contrast(sentences, ["A1"]), activations)
    for layer, values in enumerate(activations):
        aucs = []
        for _, fold in KFold(5, shuffle=True, random_state=42).split(range(12)):
            held, target = np.isin(sets.astype(int), fold), labels == "A1"
            scores = values @ contrast_vector(values[~held & target], values[~held & ~target])
            against = [held, held & (labels != "D"), held & (labels != "B")]
            aucs.append([roc_auc_score(target[rows], scores[rows]) for rows in against])
        assert [scan.auc[layer], *scan.by_control[:, layer]] == pytest.approx(np.mean(aucs, 0))


def test_the_best_of_many_layers_of_noise_is_near_chance_and_a_real_direction_is_not():
    contrast = Contrast(labelled(bored=10, calm=10), ["bored"])
    activations = np.random.default_rng(0).normal(size=(30, 20, 24))
    noise = LayerScan.of(contrast, activations)
    found = noise.separation(noise.best_layer)
    assert found.auc > 0.75 and found.near_chance
    assert found.shuffled.mean() > noise.shuffled.mean() + 0.2

    contrast = Contrast(labelled(bored=30, calm=30), ["bored"])
    activations = np.random.default_rng(0).normal(size=(3, 60, 24))
    activations[1, :30] += 0.8
    real = LayerScan.of(contrast, activations)
    assert [real.separation(layer).near_chance for layer in range(3)] == [True, False, True]


def test_a_layer_that_is_the_same_for_every_sentence_is_at_chance(one_shuffle):
    assert LayerScan.of(Contrast(labelled(a=5, b=5), ["a"]), np.ones((1, 10, 4))).auc.tolist() == [0.5]


def test_folds_without_sets_are_balanced_hold_a_text_once_and_ignore_the_order_of_rows():
    def folds(sentences):
        (split,) = Contrast(sentences, ["bored"]).splits
        return [sorted(sentences[row].prompt for row in split.rows[split.fold == n]) for n in range(5)]

    sentences = labelled(calm=10, bored=5, tired=5)
    assert [[text.split()[0] for text in fold] for fold in folds(sentences)] == [["bored", "calm", "calm", "tired"]] * 5
    assert folds(sentences) == folds(sentences[::-1]) == folds(sentences * 2)


@pytest.mark.parametrize(
    ("sentences", "categories", "controls", "cause"),
    [
        (labelled(bored=4, calm=9) * 2, ["bored"], None, "4 different sentence.* labelled bored"),
        (labelled(bored=9, calm=3, sad=9), ["bored"], ["calm"], "3 different sentence.* labelled calm"),
        (labelled(bored=9, calm=9, bord=1), ["bored"], None, "only 1 sentence.* labelled 'bord'"),
        (labelled(bored=9, calm=9), ["boring"], None, "no category boring. Its labels are bored, calm"),
        (labelled(bored=9, calm=9), ["bored"], ["Bored", "calm"], "bored can't be among both"),
        (labelled(bored=9, calm=9), PAIN_CATEGORIES, None, "no category A1.* name them in categories"),
        (labelled(bored=9), ["bored"], None, "fewer than two controls"),
        (labelled(A1=9, A6=9, D=9), ["A1"], None, "A6 beside the paper's categories"),
        ([*labelled(a=9, b=9), Sentence("S2_1P", "b", "", "A  1")], ["a"], None, "both a target and a control"),
        ([each._replace(set=each.prompt[-1]) for each in labelled(a=9, b=9)[:13]], ["a"], ["b"], "every set needs"),
    ],
)
def test_sentences_that_would_give_an_unsound_direction_are_refused(sentences, categories, controls, cause):
    with pytest.raises(Refusal, match=cause):
        Contrast(sentences, categories, controls).require_enough(layer=0)


def test_the_papers_layout_needs_no_folds_at_a_given_layer():
    contrast = Contrast([Sentence("S2_1P", label, "1", "") for label in ("A1", "B", "D", "E")], ["B"])
    contrast.require_enough(layer=0)
    scan = LayerScan.of(contrast, np.random.default_rng(0).normal(size=(2, 4, 8)))
    assert (contrast.controls, scan.vector(1).layer, scan.separation(1)) == (["D", "E"], 1, None)
    with pytest.raises(Refusal, match="1 sets of sentences"):
        contrast.require_enough(layer=None)


def test_among_equal_layers_the_papers_layout_takes_the_first_and_others_the_midmost():
    auc = np.array([0.9, 1, 1, 1, 0.9, 0.9, 0.9, 1])
    assert Contrast(labelled(A1=5, D=5), ["A1"]).best_layer(auc) == 1
    assert Contrast(labelled(bored=5, calm=5), ["bored"]).best_layer(auc) == 3
