"""DeepSpeed's config, which may hold the optimizer, the scheduler and the clipping."""

from __future__ import annotations

from nbpatch.analysis import calls, stores
from nbpatch.analysis.machine import Machine
from nbpatch.analysis.values import Arguments, Call, Const, Holder, Ref, Table, Value
from nbpatch.configs import json_toml, loading
from nbpatch.configs.loading import UnreadableConfig
from nbpatch.configs.omegaconf import select

# The keywords of TrainingArguments that the config repeats, unless it says "auto".
REPEATED = {
    "learning_rate": "optimizer.params.lr",
    "weight_decay": "optimizer.params.weight_decay",
    "warmup_steps": "scheduler.params.warmup_num_steps",
    "max_grad_norm": "gradient_clipping",
    "gradient_accumulation_steps": "gradient_accumulation_steps",
    "per_device_train_batch_size": "train_micro_batch_size_per_gpu",
}
OPTIMIZERS = {"adam": "AdamW", "adamw": "AdamW", "sgd": "SGD"}  # its Adam decays as AdamW does


def _config(machine: Machine, given: Value) -> Value:
    is_dict = isinstance(given.root, Table) and not given.root.open
    return given if is_dict else loading.load_path(machine, given, json_toml.parse_json)


def override_arguments(machine: Machine, arguments: Call) -> None:
    """Put what the config decides into a `Trainer`'s arguments, as values that cannot be edited.

    transformers raises an error where the two disagree, so changing either alone would not do.
    """
    given = arguments.keywords.get("deepspeed")
    if not given or given.known is None:
        return
    try:
        config = _config(machine, given)
    except UnreadableConfig as error:
        # Whatever it repeats must agree with the arguments, but its scheduler simply wins.
        reason = f"DeepSpeed's config may have a scheduler of its own, and {error}"
        machine.write(arguments.store, "lr_scheduler_type", machine.unknown(reason))
        return
    for keyword, path in REPEATED.items():
        if (value := select(machine, config, path)) and value.known != "auto":
            machine.write(arguments.store, keyword, Const(value.known))
    if scheduler := select(machine, config, "scheduler.type"):
        reason = f"DeepSpeed's config has a scheduler of its own, {scheduler.known}"
        machine.write(arguments.store, "lr_scheduler_type", machine.unknown(reason))


def add_optimizer(machine: Machine, initialize: Call) -> None:
    """Give `deepspeed.initialize` the optimizer that it makes from its config."""
    given = initialize.keywords.get("config") or initialize.keywords.get("config_params")
    if not given or initialize.argument_or("optimizer", 2, None).known is not None:
        return
    try:
        config = _config(machine, given)
    except UnreadableConfig:
        return
    kind, options = (select(machine, config, f"optimizer.{key}") for key in ("type", "params"))
    name = OPTIMIZERS.get(str(kind.known).lower()) if kind else None
    if name and options and isinstance(options.root, Holder):
        keywords = {str(key): value for key, value in stores.entries(machine, options.root)}
        keywords.setdefault("weight_decay", Const(0))
        parameters = initialize.keywords.get("model_parameters") or machine.unknown("")
        maker = Ref(f"torch.optim.{name}", None, machine.moment)
        initialize.keywords["optimizer"] = calls.call(
            machine, maker, Arguments([parameters], keywords)
        )
