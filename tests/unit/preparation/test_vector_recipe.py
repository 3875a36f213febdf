"""The recipe must find what sets pain apart, and not what merely varies most."""

import numpy as np
import pytest

from pain_cluster.inputs.parts import CONTROL_CATEGORIES, PAIN_CATEGORIES, Sentence
from pain_cluster.preparation.recipe import Contrast, steering_layer


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_direction_is_recovered_under_a_stronger_nuisance(seed):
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

    vector = Contrast(sentences, PAIN_CATEGORIES).extract(activations)
    assert vector.layer == 4
    assert cosine(vector.values, planted) > 0.97
    assert vector.norm == pytest.approx(2, rel=0.1)
    assert cosine(activations[4, pain].mean(0) - activations[4, ~pain].mean(0), planted) < 0.3


def test_the_steering_layer_is_the_nearest_candidate_and_not_the_nearest_layer():
    residual_norms = np.arange(1.0, 21.0)  # 0.6 of it is 8.4 at layer 13, and the candidates there are 12 and 15
    assert steering_layer(8.4, residual_norms, extraction_layer=2) == 12
    assert steering_layer(8.4, residual_norms, extraction_layer=13) == 13
