import math
from itertools import islice

import pytest
import torch

from nbpatch.validate.reference.tasks import UNSCORED, build_task
from tests.validate.reference.builders import CPU, TINY, tiny_task


def test_the_order_of_batches_depends_on_the_seed_alone():
    def inputs(seed):
        torch.rand(5)
        return torch.stack([batch.inputs for batch in islice(tiny_task(0.2).batches(seed), 20)])

    assert torch.equal(inputs(1), inputs(1))
    assert not torch.equal(inputs(1), inputs(2))


def test_training_never_sees_the_heldout_text():
    task = build_task(TINY, b"ab" * 4500 + b"yz" * 500, 0.0, CPU)
    trained = torch.cat([torch.cat(batch) for batch in islice(task.batches(0), 500)])
    assert trained.unique().tolist() == [0, 1]
    assert task.heldout.targets.unique().tolist() == [2, 3]
    assert task.frequency_loss() == pytest.approx(math.log(2))


def test_each_recall_answer_is_the_value_stated_earlier_and_not_yet_given():
    for inputs, targets in islice(tiny_task(1.0).batches(0), 10):
        for tokens, answers in zip(inputs.tolist(), targets.tolist(), strict=True):
            scored = [index for index, answer in enumerate(answers) if answer != UNSCORED]
            stated = dict(zip(tokens[: scored[0] : 2], tokens[1 : scored[0] : 2], strict=True))
            assert len(stated) == scored[0] // 2
            assert [answers[i] for i in scored] == [stated[tokens[i]] for i in scored]


def test_a_mixed_task_gives_recall_its_share_of_steps():
    batches = islice(tiny_task(0.2).batches(0), 500)
    assert 70 < sum(UNSCORED in batch.targets for batch in batches) < 130
