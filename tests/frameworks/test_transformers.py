"""What transformers, TRL and Unsloth really do with their arguments."""

import pytest
from pytest import approx

from tests.harness.expectations import warmup_of
from tests.harness.patching import settings
from tests.harness.running import train
from tests.harness.snippets import apply, patched, read, refused


def trainer(arguments="max_steps=20", between="", options="", model="bert", before=""):
    return f"""{before}
# %%
TINY_BERT
args = hf.TrainingArguments("out", {arguments}, **quiet)
{between}
hf.Trainer({model}, args, train_dataset=rows, {options}).train()
"""


def rates(code):
    return train(code).run.rates


UNKNOWN_SIZE = {"arguments": "num_train_epochs=4", "between": "rows = sorted(rows, key=id)"}
FLOOR = 'max_steps=9, learning_rate=1e-3, lr_scheduler_type="cosine_with_min_lr"'


@pytest.mark.parametrize(
    "code",
    [
        trainer(options='optimizer_cls_and_kwargs=(optim.SGD, {"lr": 0.1})'),
        trainer(options='optimizer_cls_and_kwargs=(optim.Adam, {"eps": 1e-6})'),
        trainer(between="args.set_optimizer(learning_rate=0.1)"),
        trainer("learning_rate=0.1", between="args = args.set_training(max_steps=5)"),
        trainer(FLOOR + ', lr_scheduler_kwargs={"min_lr": 5e-4}'),
    ],
    ids=["by class", "by class, default rate", "set_optimizer", "a setter's default", "a floor"],
)
def test_the_rate_is_set_wherever_the_trainer_takes_it_from(code):
    assert max(rates(patched("set-lr", code, lr=2e-5))) == approx(2e-5)


def test_a_cosine_of_several_cycles_is_no_decay():
    code = trainer('max_steps=9, lr_scheduler_type="cosine", lr_scheduler_kwargs={"num_cycles": 2}')
    seen = rates(patched("cosine-decay", code, min_lr_ratio=0))
    assert seen == sorted(seen, reverse=True)


def test_a_run_of_unknown_length_gets_its_warmup_by_one_keyword():
    outcome, result = apply("warmup", trainer(**UNKNOWN_SIZE))
    assert "warmup_steps=0.1" in result[-1] and "On 4.x" in outcome.warnings[0]
    assert warmup_of(train(result).run) == approx(2, abs=1)


@pytest.mark.parametrize(
    ("before", "keyword"),
    [
        ("%pip install transformers==4.57.1", "warmup_ratio"),
        ("%pip install transformers>=5", "warmup_steps"),
    ],
)
def test_the_keyword_for_a_share_suits_the_version(before, keyword):
    outcome, result = apply("warmup", trainer(**UNKNOWN_SIZE, before=before))
    assert f"{keyword}=0.1" in result[-1] and not outcome.warnings


def test_a_sound_share_stays():
    assert apply("warmup", trainer("warmup_ratio=0.03"))[0].status == "unchanged"


def test_an_old_version_gets_no_floor():
    code = trainer(before="!pip install transformers==4.33.0")
    refused("cosine-decay", code, "needs transformers 4.40")
    assert read(patched("cosine-decay", code, min_lr_ratio=0), "schedule") == "cosine"


def test_accumulation_under_max_steps_is_said_to_read_more_data():
    assert "max_steps" in " ".join(apply("grad-accumulation", trainer())[0].warnings)


def test_smoothing_goes_into_the_models_own_loss():
    own = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingBag(9, 3)
    def forward(self, input_ids, labels=None):
        if labels is not None:
            return {"loss": F.cross_entropy(self.table(input_ids), labels)}"""
    result = patched("label-smoothing", trainer(between=own, model="Net()"), label_smoothing=0.2)
    assert train(result).run.smoothings == {0.2}


def test_smoothing_is_refused_where_it_would_leave_labels_unshifted():
    own = "class Mine(hf.GPT2LMHeadModel):\n    pass"
    refused(
        "label-smoothing", trainer(between=own, model="Mine(config)"), "shift", label_smoothing=0.1
    )


def test_an_optimizer_that_picks_its_own_rate_is_refused():
    code = "import transformers\noptimizer = transformers.Adafactor(model.parameters())\nEACH_BATCH"
    refused("set-lr", code, "relative_step", lr=1e-3)


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        ('SFTTrainer("m")', {"lr": 2e-5, "precision": "unknown"}),
        ('SFTTrainer("m", SFTConfig(fp16=True))', {"precision": "fp16"}),
        ("KTOTrainer(m, None, KTOConfig(learning_rate=5e-7))", {"lr": 5e-7}),
        ("ORPOTrainer(m, ORPOConfig(learning_rate=8e-6))", {"lr": 8e-6}),
        ("GRPOTrainer(m, reward, GRPOConfig())", {"lr": "unknown", "label_smoothing": "absent"}),
        ("DPOTrainer(m, args=DPOConfig(label_smoothing=0.1))", {"label_smoothing": 0.1}),
    ],
)
def test_trls_defaults_and_positions(made, expected):
    names = ", ".join(
        f"{m}{kind}"
        for m in ("SFT", "KTO", "ORPO", "GRPO", "DPO")
        for kind in ("Trainer", "Config")
    )
    found = settings(f"from trl import {names}\n{made}.train()")
    assert {name: found[name] for name in expected} == expected


def test_unsloth_makes_trls_defaults_unknown():
    found = settings(
        "import unsloth, trl\ntrl.SFTTrainer(m, trl.SFTConfig(weight_decay=0.1)).train()"
    )
    assert [found[name] for name in ("lr", "accumulation", "warmup_steps")] == ["unknown"] * 3
    assert found["weight_decay"] == 0.1


def test_the_default_rate_of_sft_follows_the_pinned_version():
    code = '%pip install trl==0.11.4\nimport trl\ntrl.SFTTrainer("m", trl.SFTConfig("out")).train()'
    assert settings(code)["lr"] == 5e-5


def test_unsloth_has_a_seed_of_its_own():
    code = 'import unsloth, trl\ntrl.SFTTrainer("m", trl.SFTConfig("out")).train()'
    assert "seed=42" in patched("set-seed", code, seed=42)[-1]
