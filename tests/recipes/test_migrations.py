"""Each piece of old code fails or warns on the installed libraries, and runs once it is patched."""

import dataclasses
import inspect
import warnings

import pytest
import torch
import transformers

from nbpatch.recipe.bind import bind
from nbpatch.recipe.find import find_recipe
from tests.harness.patching import apply, becomes, cells, patched, refused, unchanged
from tests.harness.running import execute

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def run(sources):
    """The names that the cells define, and their warnings about anything but the missing GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.manual_seed(0)
        namespace = execute(sources)
    return namespace, [str(one.message) for one in caught if "deprecated" in str(one.message)]


def migrated(recipe, code):
    namespace, deprecations = run(patched(recipe, cells(code)))
    assert not deprecations
    return namespace


def same_result_without_the_warning(recipe, code):
    old, deprecations = run(cells(code))
    assert deprecations
    torch.testing.assert_close(migrated(recipe, code)["result"], old["result"], rtol=0, atol=0)


@pytest.mark.parametrize(
    "code",
    [
        "import torch\nresult = torch.cuda.amp.GradScaler(enabled=False).get_scale()",
        "from torch.cpu.amp import GradScaler\nresult = GradScaler(8.0).get_scale()",
        "from torch.cuda.amp.grad_scaler import GradScaler as G\nresult = G().is_enabled()",
        "from torch.cuda import amp\nresult = amp.autocast(False)._enabled",
        """
        import torch
        from torch.cpu.amp import autocast
        with autocast(True, torch.float16):
            result = torch.ones(2, 2) @ torch.ones(2, 2)
        """,
        """
        import torch
        from torch.cuda.amp import GradScaler
        result = isinstance(GradScaler(), GradScaler)
        """,
        """
        import torch
        from torch.cuda.amp import custom_bwd, custom_fwd
        class Double(torch.autograd.Function):
            @staticmethod
            @custom_fwd(cast_inputs=torch.float32)
            def forward(ctx, x):
                return 2 * x
            @staticmethod
            @custom_bwd
            def backward(ctx, grad):
                return 2 * grad
        x = torch.ones(1, requires_grad=True)
        Double.apply(x).backward()
        result = x.grad
        """,
    ],
)
def test_torch_amp(code):
    same_result_without_the_warning("torch-amp", code)


def test_torch_amp_leaves_what_it_cannot_reorder():
    code = "from torch.cuda.amp import autocast\nautocast(*options)"
    assert "by hand" in apply("torch-amp", code)[0].warnings[0]
    code = "from torch.cuda.amp import GradScaler\nclass Mine(GradScaler): ..."
    refused("torch-amp", code, "subclass")


TENSORS = """
    import torch
    import torch.nn.functional as F
    from torch import nn
    from torch.nn import init
    x, y = torch.randn(2, 2, 3, 3), torch.randn(2, 2, 3, 3)
    w = nn.Parameter(torch.randn(3, 3))
    w.sum().backward()
"""
INITIALISERS = "eye kaiming_normal kaiming_uniform normal orthogonal uniform xavier_normal"


@pytest.mark.parametrize(
    "expression",
    [
        "nn.utils.clip_grad_norm([w], 0.5), w.grad",
        "nn.MSELoss(size_average=False)(x, y)",
        "F.l1_loss(x, y, size_average=True, reduce=True)",
        "F.mse_loss(x, y, size_average=False, reduce=False)",
        "nn.L1Loss(reduce=False)(x, y)",
        "nn.NLLLoss2d()(x, y.argmax(1))",
        "F.upsample(x, None, 2), F.upsample_nearest(x, 5), F.upsample_bilinear(x, scale_factor=2)",
        "init.constant(w, 2)",
        "init.sparse(w, 0.5)",
        "init.dirac(x)",
        "init.xavier_uniform(w, gain=2)",
        *(f"init.{name}(w)" for name in INITIALISERS.split()),
    ],
)
def test_torch_deprecations(expression):
    same_result_without_the_warning("torch-deprecations", [TENSORS, f"result = {expression}"])


@pytest.mark.parametrize(
    "call", ["StepLR(sgd, 1, verbose=True)", "ReduceLROnPlateau(sgd, verbose=0)"]
)
def test_a_schedulers_verbose_is_removed(call):
    code = [TENSORS, f"sgd = torch.optim.SGD([w], 0.1)\ns = torch.optim.lr_scheduler.{call}"]
    with pytest.raises(TypeError, match="verbose"):
        run(cells(code))
    namespace = migrated("torch-deprecations", code)
    assert namespace["s"].optimizer is namespace["sgd"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("evaluation_strategy='epoch'", {"eval_strategy": "epoch"}),
        ("no_cuda=True", {"use_cpu": True}),
        ("per_gpu_train_batch_size=3", {"per_device_train_batch_size": 3}),
        ("per_gpu_eval_batch_size=3", {"per_device_eval_batch_size": 3}),
        (
            "push_to_hub_token='a', push_to_hub_model_id='b'",
            {"hub_token": "a", "hub_model_id": "b"},
        ),
        ("optim='adamw_hf'", {"optim": "adamw_torch"}),
        ("adafactor=True", {"optim": "adafactor"}),
        ("include_inputs_for_metrics=True", {"include_for_metrics": ["inputs"]}),
        ("group_by_length=True", {"train_sampling_strategy": "group_by_length"}),
        ("group_by_length=1 > 2", {"train_sampling_strategy": "random"}),
        ("warmup_ratio=0.1", {"warmup_steps": 0.1}),
        ("warmup_ratio=0.1, warmup_steps=0", {"warmup_steps": 0.1}),
        ("warmup_ratio=0.1, warmup_steps=5", {"warmup_steps": 5}),
        ("warmup_ratio=0.1, warmup_steps=len('')", {"warmup_steps": 0.1}),
        ("overwrite_output_dir=True, seed=1, use_mps_device=False", {"seed": 1}),
        ("logging_dir='logs', save_safetensors=False, seed=1, use_ipex=False", {"seed": 1}),
        ("half_precision_backend='auto', seed=1", {"seed": 1}),
    ],
)
def test_training_arguments(old, new):
    code = f"from transformers import TrainingArguments\nargs = TrainingArguments('out', {old})"
    with pytest.raises((TypeError, ValueError)):
        run([code])
    args = migrated("transformers-5", code)["args"]
    assert {name: getattr(args, name) for name in new} == new


def test_every_argument_that_is_taken_for_gone_is_gone():
    steps = [s for s in bind(find_recipe("transformers-5"), {}) if "ARGS" in s.where]
    listed = {key for step in steps for key in step.where.get("KEY", ())}
    fields = dataclasses.fields(transformers.Seq2SeqTrainingArguments)
    assert listed and not listed & {field.name for field in fields}
    code = "import transformers\ntransformers.TrainingArguments(past_index=2)"
    refused("transformers-5", code, "version 5 has no past_index")


def test_a_trainer_subclass_trains():
    code = """
        import torch
        from transformers import BertConfig, BertForSequenceClassification, Trainer
        from transformers import TrainingArguments
        config = BertConfig(
            vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1,
            intermediate_size=4,
        )
        class Mine(Trainer): ...
        trainer = Mine(
            BertForSequenceClassification(config),
            TrainingArguments("out", max_steps=2, save_strategy="no", use_cpu=True),
            train_dataset=[{"input_ids": [1, 2], "labels": 0}] * 4,
            tokenizer=None,
        )
        result = trainer.train().global_step
    """
    with pytest.raises(TypeError, match="tokenizer"):
        run(cells(code))
    assert migrated("transformers-5", code)["result"] == 2


def test_loading_arguments():
    load = "from transformers import AutoModel\nAutoModel.from_pretrained('a', {}=1, {}=2)"
    becomes(
        "transformers-5",
        load.format("torch_dtype", "use_auth_token"),
        load.format("dtype", "token"),
    )
    assert {"dtype", "token"} <= set(inspect.signature(transformers.pipeline).parameters)
    unchanged(
        "transformers-5", load.format("torch_dtype", "a").replace("transformers", "diffusers")
    )


@pytest.mark.parametrize(
    ("arguments", "eps", "weight_decay"),
    [
        ("lr=0.1, no_deprecation_warning=True", 1e-6, 0.0),
        ("weight_decay=0.2, correct_bias=True", 1e-6, 0.2),
        ("0.1, (0.9, 0.99), 1e-5", 1e-5, 0.0),
    ],
)
def test_adamw_keeps_the_defaults_that_it_had(arguments, eps, weight_decay):
    code = ["from transformers import AdamW", TENSORS, f"optimizer = AdamW([w], {arguments})"]
    with pytest.raises(ImportError):
        run(cells(code))
    defaults = migrated("transformers-5", code)["optimizer"].defaults
    assert (defaults["eps"], defaults["weight_decay"]) == (eps, weight_decay)
