"""A rate means the same at every size, and the large size's language needs its width."""

from dataclasses import replace

import pytest
import torch

from nbpatch.validate.reference.options import SIZES
from nbpatch.validate.reference.settings import TrainerSettings
from nbpatch.validate.reference.tasks import build_task
from nbpatch.validate.reference.words import generate_words
from tests.validate.reference.builders import CPU, TINY, experiment, summary, train


@pytest.mark.parametrize(("optimizer", "rate"), [("AdamW", 1e-5), ("SGD", 1e-3)])
def test_a_rate_gets_about_as_far_in_a_wide_deep_model_as_in_a_narrow_one(optimizer, rate):
    def fall(width, layers):
        size = replace(TINY, width=width, layers=layers, batch=8, heldout_batches=4)
        settings = TrainerSettings(optimizer=optimizer, rates=(rate,))
        result = train(build_task(size, None, 0.0, CPU), settings, steps=10)
        return result.initial_loss - result.heldout_loss

    assert 0.5 < fall(256, 4) / fall(32, 1) < 2


@pytest.mark.matrix
@pytest.mark.parametrize("size", ["tiny", "small"])
@pytest.mark.parametrize(("rate", "verdict"), [(3e-7, "fail"), (3e-6, "pass"), (1.0, "fail")])
def test_the_verdict_does_not_depend_on_the_size(size, rate, verdict):
    assert experiment(summary(lr=rate), size=size, steps=None, seeds=2).verdict == verdict


def test_the_large_language_uses_its_vocabulary_and_the_last_word_tells_of_the_next():
    words = SIZES["large"].words
    text = generate_words(words, 500_000, CPU).long()
    assert torch.equal(text, generate_words(words, 500_000, CPU))
    assert words * 0.9 < len(text.unique()) <= text.max() + 1 <= words

    def entropy(tokens):
        return torch.special.entr(tokens.unique(return_counts=True)[1] / len(tokens)).sum()

    common = text.bincount().argsort()[-20:]
    given_the_last = torch.stack([entropy(text[1:][text[:-1] == word]) for word in common])
    assert given_the_last.mean() < entropy(text) - 1
