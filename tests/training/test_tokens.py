"""A streaming run's length, estimated from its tokens."""

import textwrap

import pytest

from tests.harness.expectations import assert_schedule
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read, refused

STREAMING = """
    import math
    from datasets import load_dataset

    CORPUS = "DKYoon/SlimPajama-6B"
    EPOCHS, BATCH_SIZE, GRAD_ACCUM, WINDOW = 3, 20, 8, 2048
    WARMUP, FLOOR = 1000, 0.1
    # %%
    class Packed(torch.utils.data.IterableDataset):
        def __init__(self, name, width):
            self.rows = load_dataset(name, split="train", streaming=True)
            self.width = width

        def __iter__(self):
            pending = []
            for row in self.rows:
                pending += row["ids"]
                while len(pending) > self.width:
                    ids = torch.tensor(pending[: self.width + 1])
                    pending = pending[self.width :]
                    yield ids[:-1], ids[1:]

    loader = DataLoader(Packed(CORPUS, WINDOW), batch_size=BATCH_SIZE)
    # %%
    model = nn.Embedding(3, 3)
    optimizer = optim.AdamW(model.parameters(), lr=2e-4)
    try:
        batches = len(loader)
        per_epoch = max(1, math.ceil(batches / GRAD_ACCUM))
        horizon = max(1, per_epoch * EPOCHS)
        ramp = min(WARMUP, horizon)
        has_known_horizon = True
    except TypeError:
        batches = per_epoch = horizon = None
        ramp = max(1, WARMUP)
        has_known_horizon = False
        print("A stream: falling back to the inverse square root.")

    def factor(step):
        if step < ramp:
            return (step + 1) / ramp
        if has_known_horizon:
            progress = (step - ramp) / max(1, horizon - ramp)
            return max(FLOOR, 0.5 * (1 + math.cos(math.pi * progress)))
        return max(FLOOR, math.sqrt(ramp / step))

    scheduler = optim.lr_scheduler.LambdaLR(optimizer, factor)
    for epoch in range(EPOCHS):
        for i, (x, y) in enumerate(loader):
            (F.cross_entropy(model(x).flatten(0, 1), y.flatten()) / GRAD_ACCUM).backward()
            if (i + 1) % GRAD_ACCUM == 0:
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
"""
UNLISTED = STREAMING.replace("DKYoon/SlimPajama-6B", "our/corpus")
DATASETS = {"datasets.py": "def load_dataset(*_, **__):\n    return [{'ids': [0, 1, 2] * 54}]"}


def test_a_well_known_corpus_needs_no_flag():
    outcome, result = apply("fix-stuck-loss", STREAMING)
    total = next(step for step in outcome.steps if step.name == "total_steps")
    assert "18,310 steps an epoch, 54,930 in all" in total.detail
    assert (read(result, "schedule"), read(result, "warmup_steps")) == ("cosine", 2000)


def test_the_notebooks_own_cosine_takes_effect_and_its_fallback_goes():
    source = "\n".join(patched("fix-stuck-loss", STREAMING))
    assert (source.count("LambdaLR"), source.count("math.cos")) == (1, 1)
    warnings = " ".join(apply("fix-stuck-loss", STREAMING)[0].warnings)
    assert "inverse square root" not in source or "cell 4, line 13" in warnings
    assert "math.sqrt" not in source or "cell 4, line 21" in warnings


def test_the_estimate_is_a_formula_that_follows_the_notebooks_settings():
    small = UNLISTED.replace("max(FLOOR, 0.5 *", "FLOOR + (1 - FLOOR) * (0.5 *")
    result = patched("fix-stuck-loss", small, total_tokens=10**9, warmup_steps=4)
    result = [
        cell.replace("3, 20, 8, 2048", "3, 2, 2, 4")
        .replace("1000000000", "160")
        .replace("1_000_000_000", "160")
        for cell in result
    ]
    assert_schedule(train(result, DATASETS).run.rates, 3e-4, 4)


def test_the_estimate_goes_only_to_the_name_that_holds_the_total():
    variables = train(patched("fix-stuck-loss", STREAMING), DATASETS).variables
    assert variables["horizon"] == 54_930
    assert variables["per_epoch"] in (None, 18_310)


def test_an_unlisted_stream_is_refused_with_the_parameter_to_give():
    refused("fix-stuck-loss", UNLISTED, "total_tokens")


@pytest.mark.parametrize("limit", ['split="train", streaming=True).take(1000', 'split="test"'])
def test_a_part_of_a_well_known_corpus_is_not_taken_for_the_whole(limit):
    refused("cosine-decay", STREAMING.replace('split="train", streaming=True', limit), "total")


def test_an_untraceable_window_is_refused_until_seq_len_is_given():
    code = STREAMING.replace("Packed(CORPUS, WINDOW)", "load_dataset(CORPUS, streaming=True)")
    refused("cosine-decay", code, "seq_len", total_tokens=10**9)
    result = patched("cosine-decay", code, total_tokens=10**9, seq_len=64)
    assert read(result, "schedule") == "cosine"


@pytest.mark.parametrize(
    "rest", ['data_dir="chunk1", split="train", streaming=True)', 'streaming=True)["validation"]']
)
def test_a_folder_or_another_split_is_no_whole_corpus(rest):
    refused("cosine-decay", STREAMING.replace('split="train", streaming=True)', rest), "total")


@pytest.mark.parametrize(
    ("setup", "divisor"),
    [
        ("torch.distributed.init_process_group('gloo')", "get_world_size()"),
        ("RANKS = 4\ntorch.distributed.init_process_group('gloo', world_size=RANKS)", "RANKS"),
        (
            "import os\nif 'RANK' in os.environ:\n    torch.distributed.init_process_group()\n"
            "    ranks = int(os.environ['WORLD_SIZE'])\nelse:\n    ranks = 1",
            "ranks",
        ),
    ],
)
def test_several_processes_share_the_tokens(setup, divisor):
    code = textwrap.indent(setup, "    ") + STREAMING
    assert f"WINDOW * {divisor}" in " ".join(patched("cosine-decay", code)[-1].split()).replace(
        "torch.distributed.", ""
    )
