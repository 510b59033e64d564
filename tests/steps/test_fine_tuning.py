"""LoRA's settings, the seed, and a warmup as a share: read, set, compared, migrated and learned."""

import pytest

from nbpatch.engine.inspect import inspect_document
from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.files import document_from_sources
from nbpatch.transfer.compare import ROWS, compare_runs
from nbpatch.transfer.learn.lesson import learn
from nbpatch.transfer.migrate import MIGRATABLE, read_source
from tests.harness import snippets
from tests.harness.patching import applied, patched, refused, settings
from tests.harness.running import train
from tests.transfer.learn import lessons

TRAIN = """
import torch, transformers, peft, trl
from unsloth import FastLanguageModel
net = transformers.AutoModel.from_pretrained("m")
RANK = 4
config = peft.LoraConfig(r=RANK, lora_alpha=32, target_modules=["q", "v"])
{}
arguments = transformers.TrainingArguments("o", max_steps=80{})
trl.SFTTrainer(net, arguments{}).train()
"""
WAYS = {
    "wrapped": TRAIN.format("net = peft.get_peft_model(net, config)", "", ""),
    "in place": TRAIN.format("net.add_adapter(config)", "", ""),
    "by the trainer": TRAIN.format("", "", ", peft_config=config"),
    "unsloth": TRAIN.format(
        'net = FastLanguageModel.get_peft_model(net, RANK, ["q", "v"], lora_alpha=32)', "", ""
    ),
}
LORA, FULL = WAYS["wrapped"], TRAIN.format("", "", "")
NAMES = ("lora_rank", "lora_alpha", "lora_dropout", "lora_targets")


def lora(code):
    return [settings(code)[name] for name in NAMES]


def document(code):
    return document_from_sources([code])


@pytest.mark.parametrize("way", WAYS)
def test_an_adapter_is_read_and_set(way):
    assert lora(WAYS[way]) == [4, 32, 0.0, ["q", "v"]]
    step = {"set": dict(zip(NAMES, [16, 8, 0.1, "k, o"], strict=True))}
    code = patched(step, WAYS[way])
    assert lora(code) == [16, 8, 0.1, ["k", "o"]]


def test_targets_are_a_set_or_a_word():
    assert applied("set: {lora_targets: [v, q]}", LORA)[0].status == "unchanged"
    assert 'target_modules="all-linear"' in patched("set: {lora_targets: all-linear}", LORA)


def test_a_config_that_is_not_applied_is_no_adapter():
    assert lora(FULL) == ["absent"] * 4
    refused("set: {lora_rank: 8}", FULL, "no LoRA adapter")


def test_a_loaded_adapter_is_unknown():
    assert (
        lora(TRAIN.format('net = peft.PeftModel.from_pretrained(net, "a")', "", ""))[0] == "unknown"
    )


def differences(first, second):
    runs = (inspect_document(document(code)).runs[0] for code in (first, second))
    return [row.name for row in compare_runs(*runs, ROWS) if row.verdict == "different"]


def test_compare_sees_a_rank_and_a_seed_but_no_order_of_targets():
    other = "import torch\ntorch.manual_seed(1)" + LORA.replace("= 4", "= 8")
    assert differences(LORA, other.replace('"q", "v"', '"v", "q"')) == ["seed", "lora_rank"]


def migrated(source, target, **options):
    outcome, result = read_source(document(source), **options).patch(document(target), None)
    assert outcome.status in ("changed", "unchanged"), outcome.reason
    return result.cells[0].source


def test_migrate_carries_targets_only_when_asked_and_adds_no_adapter():
    source = LORA.replace("= 4", "= 8").replace('"q", "v"', '"k"')
    assert lora(migrated(source, LORA)) == [8, 32, 0.0, ["q", "v"]]
    assert lora(migrated(source, LORA, names=MIGRATABLE))[3] == ["k"]
    assert migrated(source, FULL) == FULL


def test_a_share_carries_between_trainers_of_other_lengths():
    source = TRAIN.format("", ", warmup_ratio=0.25", "")
    target = migrated(source, FULL.replace("80", "400"))
    assert (settings(target)["warmup_steps"], differences(source, target)) == (100, ["total_steps"])


def test_a_learned_rank_reaches_another_spelling():
    lesson = learn(document(LORA), document(LORA.replace("= 4", "= 8").replace("=32", "=64")))
    result = lessons.applied(lesson, document(WAYS["unsloth"]))
    assert lora(result.cells[0].source)[:2] == [8, 64]


LOOP = "optimizer = optim.SGD(model.parameters(), lr=0.1)\nEACH_BATCH"


def test_a_warmup_is_a_share_of_a_loop():
    rates = train(snippets.patched("warmup", LOOP, warmup_steps="20%")).run.rates
    assert rates.index(max(rates)) == pytest.approx(6, abs=1)


@pytest.mark.parametrize(
    ("step", "words"), [("warmup_steps: 100%", "between"), ("epochs: 3%", "percentage")]
)
def test_a_bad_share_is_an_error(step, words):
    with pytest.raises(NbpatchError, match=words):
        snippets.apply(f"set: {{{step}}}", LOOP)


def test_the_seed_is_set_in_a_loop_and_in_a_trainer():
    assert snippets.read(LOOP, "seed") == "absent"
    assert settings(snippets.patched("set: {seed: 7}", LOOP))["seed"] == 7
    code = patched("set: {seed: 7}", FULL)
    assert "manual_seed(7)" in code and "seed=7" in code


@pytest.mark.parametrize("seed", ["3", "int(input())"])
def test_require_seed_leaves_any_seed_alone(seed):
    assert (
        snippets.apply("require-seed", f"torch.manual_seed({seed})\n{LOOP}")[0].status
        == "unchanged"
    )
